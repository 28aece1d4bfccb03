"""Every place that the app wrote to, or the one that `route` names with the forms to correct it."""

from collections.abc import Callable
from functools import partial
from pathlib import PurePath

import streamlit as st
from markupsafe import Markup

from twice.formats.inference.choice import Chosen
from twice.formats.inference.figures import CODES, read_figure
from twice_audit import actions
from twice_audit.model.destinations import SettledRole
from twice_audit.model.errors import AuditError
from twice_audit.model.wording import counted, listed
from twice_dashboard.app.address import PAGE_SIZE, paged, search_box
from twice_dashboard.app.components import (
    ask_name,
    attempt,
    badge,
    definitions,
    empty,
    heading,
    notice,
    reviewer,
    section,
    show_outcome,
)
from twice_dashboard.app.markup import Content, joined, prose, put, tag
from twice_dashboard.app.view import View
from twice_report.destinations import NONE_SEEN, DestinationView, ReadingView, destination_views
from twice_report.text import one_line

_LEAD = "Every route, table, queue and tool that the app wrote to, and how Twice reads its writes."
_INFERRED = "As inferred"
# No field has a name like this.
_NONE = "(none)"
_SAVED = "It is in twice.toml, and applies to all that was recorded."


def show(view: View) -> None:
    route = st.query_params.get("route")
    if route is None:
        _show_all(view)
    elif told := next(destination_views(view.index, [route]), None):
        _show_one(view, told)
    else:
        put(empty("The app did not write there", _way_back(view)))


def _show_all(view: View) -> None:
    heading("Destinations", _LEAD)
    if not (routes := view.index.routes()):
        put(empty("No write was seen", prose(NONE_SEEN)))
        return
    text = (search_box("q", "Search", "Route, table, queue or tool") or "").casefold()
    routes = [route for route in routes if text in route.casefold()]
    shown, pager = paged("destinations", routes, PAGE_SIZE)
    count = counted(len(routes), "destination")
    put(
        tag("div.pager", tag("span.count", f"{count}. In brackets are the latest values.")),
        (_card(view, told, is_link=True) for told in destination_views(view.index, shown)),
        pager,
    )


def _show_one(view: View, told: DestinationView) -> None:
    heading("Destination", _way_back(view))
    put(_card(view, told, is_link=False))
    show_outcome()
    try:
        actions.settings_file(view.case.case)
    except AuditError as error:
        put(notice("info", "Read only", str(error)))
        return
    _role_buttons(view, told)
    if told.destination.fields and told.correction.role != "read":
        _fields_form(view, told)


def _way_back(view: View) -> Markup:
    return tag("a", "All destinations", href=view.links.to("destinations"))


def _card(view: View, told: DestinationView, *, is_link: bool) -> Markup:
    route = told.destination.route
    address = view.links.to("destinations", route=route) if is_link else None
    corrected = listed(told.corrected)
    return tag(
        "article.card.destination",
        tag(
            "header",
            tag("h3", route),
            tag("span.quiet", f"{told.kind} · {told.how_often}"),
            tag("a.button", "Correct", href=address, aria_label=f"Correct {route}")
            if is_link
            else None,
        ),
        (_reading(view, each, is_alone=len(told.readings) == 1) for each in told.readings),
        tag("p.quiet", told.others) if told.others else None,
        tag("p", badge("info", "Corrected"), f" twice.toml sets its {corrected}.")
        if corrected
        else None,
    )


def _reading(view: View, told: ReadingView, *, is_alone: bool) -> Markup:
    example = told.example
    thread = tag("a", example.thread, href=view.links.thread(example.thread))
    code = example.code and tag("code", PurePath(example.code).name, title=example.code)
    amount = prose(told.amount)
    terms: dict[str, Content] = {
        "Role": told.role if is_alone else f"{told.role} ({counted(told.requests, 'request')})",
        "References": prose(told.references),
        "Amount": tag("span.toned.warn", amount) if told.is_unpriced else amount,
        "Latest": joined(", from ", (thread, code)),
    }
    return definitions(terms)


def _saving(view: View, correct: Callable[[], None]) -> None:
    def save() -> str:
        correct()
        view.case.keep_up(0)
        return _SAVED

    attempt(save)


def _role_buttons(view: View, told: DestinationView) -> None:
    section("Role", "A read changes nothing, so no repeat of it is ever reported.")
    settled, roles = told.correction.role, {each.example.reading.role for each in told.readings}
    offers: dict[SettledRole | None, tuple[str, bool]] = {
        "read": ("Mark as a read", roles != {"read"}),
        "effect": ("Mark as a write", bool(roles & {"read", "presumed"})),
        None: ("Undo the mark", settled is not None),
    }

    def mark(role: SettledRole | None) -> None:
        actions.correct_role(view.case.case, told.destination, role, by=reviewer())

    put(tag("p.quiet", each) for each in actions.marks_of(view.case.case, told.destination)[:5])
    with (
        st.form("role", enter_to_submit=False),
        st.container(horizontal=True, vertical_alignment="bottom"),
    ):
        ask_name()
        for role, (label, is_offered) in offers.items():
            if is_offered:
                st.form_submit_button(label, on_click=_saving, args=(view, partial(mark, role)))


def _fields_form(view: View, told: DestinationView) -> None:
    section("Fields", "Writes with the same references and amount are tries at one effect.")
    destination, saved, state = told.destination, told.correction.fields, st.session_state
    fields = destination.fields
    # What is saved is part of each key, so that the form starts afresh once that changes.
    key = {name: repr((name, view.case.name, destination.route, saved)) for name in saved._fields}

    def words(name: str) -> str:
        return one_line(f"{name} ({fields[name]})" if fields.get(name) else name)

    def one_of(name: str, options: list[str], chosen: str | None) -> None:
        offered = list(dict.fromkeys((*options, *filter(None, [chosen]))))
        # With no default, the box can be cleared.
        state.setdefault(key[name], chosen)
        st.selectbox(name.title(), offered, None, words, key[name], placeholder=_INFERRED)

    def correct() -> None:
        references, amount, units, currency = (state[each] for each in key.values())
        chosen = Chosen(
            tuple(name for name in references if name != _NONE) if references else None,
            "" if amount == _NONE else amount,
            units,
            currency,
        )
        actions.correct_fields(view.case.case, destination, chosen)

    with st.form("fields", enter_to_submit=False):
        references = [] if saved.references is None else list(saved.references) or [_NONE]
        options = list(dict.fromkeys((*fields, *references, _NONE)))
        st.multiselect(
            "References", options, references, words, key["references"], placeholder=_INFERRED
        )
        amount, units, currency = st.columns(3)
        with amount:
            figures = [name for name, value in fields.items() if read_figure(value)]
            one_of("amount", [*figures, _NONE], _NONE if saved.amount == "" else saved.amount)
        with units:
            one_of("units", ["major", "minor"], saved.units)
        with currency:
            holders = [name for name, value in fields.items() if value in CODES]
            one_of("currency", [*holders, *sorted(CODES)], saved.currency)
        with st.container(horizontal=True):
            st.form_submit_button("Save", type="primary", on_click=_saving, args=(view, correct))
            if saved != Chosen():
                forget = partial(actions.correct_fields, view.case.case, destination, Chosen())
                st.form_submit_button("Infer them again", on_click=_saving, args=(view, forget))
