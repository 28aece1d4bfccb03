"""One row for each intended effect, opening to its requests, keys and records."""

import io
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import streamlit as st
from markupsafe import Markup

from twice_audit.cases import AuditedCase, Listing
from twice_audit.model.effects import Effect
from twice_audit.model.report import EffectFilter
from twice_dashboard.app.address import choice, here, one_of, search_box, show_page
from twice_dashboard.app.cards import (
    delivered_badge,
    finding_cards,
    keys_text,
    requests_and_records,
)
from twice_dashboard.app.components import empty, excess_text, heading, table, thread_links
from twice_dashboard.app.markup import Content, prose, put, tag
from twice_dashboard.app.view import View
from twice_report.documents.workpaper import effects_sheet
from twice_report.effects import EffectView
from twice_report.exports import write_csv
from twice_report.formats import money
from twice_report.workbook import write_workbook

Search = Callable[[AuditedCase], Listing[Effect]]
_VIEWS: dict[EffectFilter, str] = {
    "all": "All",
    "duplicates": "Duplicates",
    "repeated-keys": "Repeated keys",
    "missing-keys": "Missing keys",
    "unknown": "Unknown outcome",
}
_HEADERS = ("Effect", "Thread", "Happened", "Requests", "Key", "Amount", "Overpaid")
_NUMBERS = ("Requests", "Amount", "Overpaid")
_NONE_SEEN = (
    "Checkpoints do not show what was sent. Record the app with `twice run -- python app.py`, or "
    "upload its spans on the Evidence page."
)


def show(view: View) -> None:
    totals, shown = view.index.totals(), one_of("view", _VIEWS)
    heading("Effects", "Each is one intended change to the outside world, such as a refund.")
    if not totals.effects:
        put(empty("No effect was seen", prose(_NONE_SEEN)))
        return
    put(tag("nav.tabs", (_tab(name, name == shown) for name in _VIEWS), aria_label="Views"))
    wide, narrow, buttons = st.columns((5, 2, 5), vertical_alignment="bottom")
    with wide:
        text = search_box("q", "Search", "Thread, subject, key or provider id")
    with narrow:
        currency = choice("currency", "Overpaid in", (part.currency for part in totals.excess))
    search = partial(AuditedCase.search_effects, text=text, view=shown, currency=currency)
    with buttons, st.container(horizontal=True, horizontal_alignment="right"):
        for label, suffix in (("Download CSV", "csv"), ("Download Excel", "xlsx")):
            file = partial(_file, view, search, suffix)
            st.download_button(label, file, f"effects-{shown}.{suffix}", on_click="ignore")
    show_page("effects", search(view.index), "effect", partial(_table, view))


def _tab(name: EffectFilter, current: bool) -> Markup:
    address = here("effects", view=name, page=None, open=None)
    return tag("a", _VIEWS[name], href=address, aria_current="true" if current else None)


def _file(view: View, search: Search, suffix: str) -> io.BytesIO:
    """Made only when its button is pressed, from every row that the filters let through."""
    out = io.BytesIO()
    with view.case.read() as index:
        sheet = effects_sheet(search(index).rows())
        if suffix == "csv":
            write_csv(sheet.header, sheet.rows, out)
        else:
            write_workbook([sheet], out)
    return out


def _table(view: View, effects: Sequence[Effect]) -> Markup:
    opened = st.query_params.get("open")
    # New evidence may have pushed the open one to another page.
    if opened and all(effect.id != opened for effect in effects):
        effects = [*view.index.search_effects(id=opened).rows(), *effects]

    def rows() -> Iterator[Sequence[Content]]:
        for effect in effects:
            yield _row(view, effect, effect.id == opened)
            if effect.id == opened:
                findings = view.index.search_findings(effect=effect.id).rows()
                cards = finding_cards(findings, view, with_threads=False)
                details = requests_and_records(EffectView(effect), view.links), cards
                yield (tag("div.opened", details),)

    return table(_HEADERS, rows(), _NUMBERS)


def _row(view: View, effect: Effect, opened: bool) -> tuple[Content, ...]:
    told = EffectView(effect)
    name = tag(
        "a.strong.id.opener",
        told.label,
        href=here("effects", open=None if opened else effect.id),
        aria_expanded=str(opened).lower(),
    )
    return (
        (
            name,
            tag("div.quiet", "presumed to be an effect") if effect.may_change_nothing else None,
        ),
        tag("span.id", thread_links(effect.threads, view.links) or "Outside any thread"),
        delivered_badge(told),
        len(effect.requests),
        tag("span.id", keys_text(effect.requests)),
        money(effect.money) if effect.money else told.unpriced_figure,
        excess_text(effect.excess),
    )
