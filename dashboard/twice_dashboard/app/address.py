"""Filters and paging that live in the address, so that a link shows what its sender saw.

Streamlit's own binding drops a value that it has no option for, and would then show every row
under a link that asked for a few.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from typing import Any, NoReturn, TypeVar

import streamlit as st
from markupsafe import Markup

from twice_audit.cases import AuditedCase, Listing
from twice_audit.model.wording import counted
from twice_dashboard.app.components import empty
from twice_dashboard.app.markup import Content, put, tag
from twice_dashboard.app.view import KEPT, Links
from twice_report.text import one_line

T = TypeVar("T")
Word = TypeVar("Word", bound=str)
PAGE_SIZE = 25
# Rows are counted only this far past the page, which keeps a large case as quick as a small one.
COUNT_AHEAD = 1000
# Past this none is offered, or Enter could choose another than the one that was typed.
_MOST_OFFERED = 2000
# Nanoseconds since the epoch must fit SQLite's integers.
_DAYS = (date(1970, 1, 1), date(2200, 1, 1))
_CHOICES, _HAS_CHOSEN = "choices-in-a-row", "has-chosen"


def here(path: str, **changes: str | None) -> str:
    """The present address, with some parameters changed, or removed by None."""
    parameters: dict[str, str | None] = {**st.query_params, **changes}
    return Links(parameters.pop("case", None)).to(path, **parameters)


def go_to(path: str, **parameters: str | None) -> NoReturn:
    given = {name: value for name, value in parameters.items() if value is not None}
    # Streamlit knows a page by its path alone.
    st.switch_page(
        st.Page(lambda: None, title=path or "overview", url_path=path or "overview"),
        query_params=given,
    )


def search_box(name: str, label: str, placeholder: str) -> str | None:
    text = st.query_params.get(name, "")
    st.text_input(label, placeholder=placeholder, type="search", live=True, **_bound(name, text))
    return text or None


def choice(
    name: str,
    label: str,
    options: Iterable[str | None],
    words: Callable[[str], str] = str,
    *,
    placeholder: str = "Any",
    default: str | None = None,
    keep: Mapping[str, str] | None = None,
    typed: bool = False,
) -> str | None:
    """`typed` takes a value that is not offered. A change also writes `keep` into the address."""
    chosen = st.query_params.get(name, default)
    st.selectbox(
        label,
        [option for option in dict.fromkeys((*options, chosen)) if option is not None],
        index=None if default is None else 0,
        format_func=lambda option: one_line(words(option)) or "(none)",
        placeholder=placeholder,
        accept_new_options=typed,
        filter_mode="contains" if typed else "fuzzy",
        **_bound(name, chosen, keep),
    )
    return chosen


def offered_threads(audited: AuditedCase) -> list[str]:
    """For a box in which an id can be typed, with `filter_mode="contains"`."""
    known = [summary.thread for summary in audited.threads(_MOST_OFFERED + 1)]
    if len(known) > _MOST_OFFERED:
        return []
    # Worst first. But Enter takes the first match, so an id must come before any that holds it.
    text = "\n".join(known).casefold()
    held = sorted((id for id in known if text.count(id.casefold()) > 1), key=len)
    return list(dict.fromkeys((*held, *known)))


def one_of(name: str, options: Iterable[Word]) -> Word:
    """The first, unless the address names another."""
    known = {str(option): option for option in options}
    return known.get(st.query_params.get(name, ""), next(iter(known.values())))


def one_choice(name: str, label: str, options: Mapping[Word, str]) -> Word:
    chosen = one_of(name, options)
    st.selectbox(label, list(options), format_func=options.__getitem__, **_bound(name, chosen))
    return chosen


def tabs(path: str, titles: Mapping[Word, str], current: Word) -> Markup:
    """The views of a page, which keep its filters."""
    links = (
        tag(
            "a",
            title,
            href=here(path, view=name, page=None, open=None),
            aria_current="true" if name == current else None,
        )
        for name, title in titles.items()
    )
    return tag("nav.tabs", links, aria_label="Views")


def order_choice(orders: Mapping[Word, str]) -> Word:
    return one_choice("sort", "Sort", orders)


def moment_in(name: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(st.query_params.get(name, ""))
    except ValueError:
        return None
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return aware if _DAYS[0] <= aware.date() <= _DAYS[1] else None


def show_page(
    path: str,
    listing: Listing[T],
    noun: str,
    layout: Callable[[Sequence[T]], Content],
    if_none: Content = None,
    count: int | None = None,
) -> None:
    """One page of a list, with its count above and the way to the others below.

    Give `count` if it is known, and it is shown in full.
    """
    number = _page_number()
    most = max((number - 1) * PAGE_SIZE + COUNT_AHEAD, count or 0)
    count = listing.count(most + 1)
    clear = tag(
        "a",
        "Clear the filters",
        href=Links().to(path, **{name: st.query_params.get(name) for name in KEPT}),
    )
    if not count:
        put(if_none or empty(f"No {noun} matches", clear, " to see them all."))
        return
    pages = -(-count // PAGE_SIZE)
    number = min(number, pages)
    start = (number - 1) * PAGE_SIZE
    rows = list(listing.rows(PAGE_SIZE, start))
    total = f"more than {counted(most, noun)}" if count > most else counted(count, noun)
    shown = f"{start + 1:,} to {start + len(rows):,} of " if pages > 1 else ""
    filtered = set(st.query_params) - {*KEPT, "page", "sort", "open"}
    steps = _steps(path, number, pages)
    put(
        tag("div.pager", tag("span.count", shown, total), clear if filtered else None, steps),
        layout(rows),
        steps and tag("div.pager", steps),
    )


def paged(path: str, items: Sequence[T], size: int) -> tuple[Sequence[T], Markup | None]:
    """One page of a list that is in memory, and the way to the others."""
    pages = max(-(-len(items) // size), 1)
    number = min(_page_number(), pages)
    steps = _steps(path, number, pages)
    where = tag("span.count", f"Page {number:,} of {pages:,}")
    return items[(number - 1) * size : number * size], steps and tag("div.pager", where, steps)


def _page_number() -> int:
    asked = st.query_params.get("page", "")
    return max(int(asked), 1) if asked.isdecimal() and len(asked) < 10 else 1


def _steps(path: str, number: int, pages: int) -> Markup | None:
    def step(label: str, to: int) -> Markup:
        address = here(path, page=str(to), open=None) if 1 <= to <= pages else None
        return tag("a.button", label, href=address)

    steps = (step("Previous", number - 1), step("Next", number + 1))
    return tag("nav", steps, aria_label="Paging") if pages > 1 else None


def follow_address() -> None:
    """Call it first in each run. Unless a choice began the run, the address alone counts."""
    if not st.session_state.pop(_HAS_CHOSEN, False):
        st.session_state.pop(_CHOICES, None)


def _bound(name: str, value: object, keep: Mapping[str, str] | None = None) -> dict[str, Any]:
    """The arguments that make a widget show a parameter's value, and change it."""
    key = f"address-{name}"
    # Setting it every time would wipe what is being typed when new evidence redraws the page.
    if key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value

    def write() -> None:
        # The address comes from the browser, which may not have heard of the last choice yet.
        choices = st.session_state.setdefault(_CHOICES, {})
        choices[name] = st.session_state[key]
        st.session_state[_HAS_CHOSEN] = True
        given = {**(keep or {}), **st.query_params}
        kept = {k: v for k, v in given.items() if k not in (*choices, "page", "open", "at")}
        st.query_params.from_dict(kept | {k: str(v) for k, v in choices.items() if v})

    return {"key": key, "on_change": write}
