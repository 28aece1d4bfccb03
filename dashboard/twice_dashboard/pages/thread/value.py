"""Following a value, or a request's amount, back to its writer."""

from collections.abc import Iterable

import streamlit as st
from markupsafe import Markup

from twice_audit.cases import ThreadState, follow, follow_amount
from twice_audit.model.errors import AuditError
from twice_audit.model.report import ThreadReport
from twice_audit.model.values import Spot, Trace
from twice_dashboard.app.address import search_box
from twice_dashboard.app.cards import follow_link, trace_block
from twice_dashboard.app.components import empty, section, table
from twice_dashboard.app.markup import prose, put, tag
from twice_dashboard.pages.thread.address import Address
from twice_report.traces import priced_requests

_AMOUNTS_A_PAGE = 10


def show(state: ThreadState, report: ThreadReport, address: Address) -> None:
    path = search_box("follow", "A field, or a path into one", "order.items.0.price")
    if not path:
        _show_choices(state, report, address)
        return
    task = st.query_params.get("task") if address.at else None
    try:
        trace = follow(state, report.run, path.strip(), address.at, task)
    except AuditError as error:
        put(empty("There is no such value", prose(str(error))))
        return
    put(_card(trace, address))
    if trace.parts:
        section("Within it", "Each part may have another writer.")
        put(_values(((part.spot, part.value) for part in trace.parts), address))


def _show_choices(state: ThreadState, report: ThreadReport, address: Address) -> None:
    if requests := priced_requests(report):
        section("Amounts that were sent")
        part, steps = address.page(len(requests), _AMOUNTS_A_PAGE)
        traces = (follow_amount(state, report.run, request) for request in requests[part])
        put((_card(trace, address) for trace in traces if trace), steps)
    for latest in state.line()[-1:]:
        section("Fields", "As of the latest checkpoint.")
        fields = state.step(latest.id).fields
        rows = ((Spot(latest.id, f.field), f.after.line) for f in fields if f.after)
        put(_values(rows, address))


def _card(trace: Trace, address: Address) -> Markup:
    title = tag("h3", trace.path, " ", tag("span.value", trace.value))
    return tag("section.card.followed", title, trace_block(trace, address.links, address.thread))


def _values(values: Iterable[tuple[Spot, str]], address: Address) -> Markup:
    rows = (
        (follow_link(address.links, address.thread, spot, spot.path), tag("span.value", text))
        for spot, text in values
    )
    return table(("Follow", "Value"), rows)
