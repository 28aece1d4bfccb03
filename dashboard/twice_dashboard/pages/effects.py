"""One row for each intended effect, opening to its requests, keys and records."""

from collections.abc import Iterator, Sequence
from functools import partial

import streamlit as st
from markupsafe import Markup

from twice_audit.cases import AuditedCase
from twice_audit.model.effects import Effect
from twice_audit.model.report import EffectFilter
from twice_audit.model.wording import money
from twice_dashboard.app.address import choice, here, one_of, search_box, show_page, tabs
from twice_dashboard.app.cards import (
    also_found,
    delivered_badge,
    finding_cards,
    keys_text,
    requests_and_records,
)
from twice_dashboard.app.components import empty, excess_text, heading, table, thread_links
from twice_dashboard.app.downloads import download_buttons
from twice_dashboard.app.markup import Content, joined, put, tag
from twice_dashboard.app.view import View
from twice_report.documents.workpaper import effects_sheet
from twice_report.effects import EffectView

_VIEWS: dict[EffectFilter, str] = {
    "all": "All",
    "duplicates": "Duplicates",
    "repeated-keys": "Repeated keys",
    "missing-keys": "Missing keys",
    "unknown": "Unknown outcome",
}
_HEADERS = ("Effect", "Thread", "Happened", "Requests", "Key", "Amount", "Overpaid")
_NUMBERS = ("Requests", "Amount", "Overpaid")
_NONE_SEEN = "Nothing that was read shows one. The provider's export or the app's spans would."


def show(view: View) -> None:
    totals, shown = view.index.totals(), one_of("view", _VIEWS)
    heading("Effects", "Each is one intended change to the outside world, such as a refund.")
    if not totals.effects:
        put(empty("No effect was seen" + " in this period" * bool(view.period), _NONE_SEEN))
        return
    put(tabs("effects", _VIEWS, shown))
    wide, narrow, buttons = st.columns((5, 2, 5), vertical_alignment="bottom")
    with wide:
        text = search_box("q", "Search", "Order, charge, customer, thread or key")
    with narrow:
        currency = choice("currency", "Overpaid in", (part.currency for part in totals.excess))
    search = partial(AuditedCase.search_effects, text=text, view=shown, currency=currency)
    with buttons:
        download_buttons(
            view, f"effects-{shown}", lambda index: effects_sheet(search(index).rows())
        )
    put(also_found(view, text, "effects"))
    count = None if text or currency or shown != "all" else totals.effects
    show_page("effects", search(view.index), "effect", partial(_table, view), count=count)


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
    told, about = EffectView(effect), effect.about
    names = filter(None, (about.order, about.charge, about.customer))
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
            tag("div.quiet", joined(" · ", (name for name in names if name not in told.label))),
        ),
        tag("span.id", thread_links(effect.threads, view.links) or "Outside any thread"),
        delivered_badge(told),
        len(effect.requests),
        tag("span.id", keys_text(effect.requests)),
        money(effect.money) if effect.money else told.unpriced_figure,
        excess_text(effect.excess),
    )
