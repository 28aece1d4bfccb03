"""The overview's figures. Each is a link to the rows that it counts."""

from collections.abc import Sequence

from markupsafe import Markup

from twice_audit.cases import rules_with
from twice_audit.model.base import Money
from twice_audit.model.errors import AuditError
from twice_audit.model.report import Totals
from twice_audit.model.summary import Summary
from twice_audit.model.wording import counted, listed
from twice_dashboard.app.cases import OpenCase
from twice_dashboard.app.components import badge, verdict_count
from twice_dashboard.app.markup import Content, tag
from twice_dashboard.app.theme import GRADES
from twice_dashboard.app.view import Links, View
from twice_report.formats import confirmed, money, possible


def case_cards(view: View) -> Markup:
    """The open cases, side by side."""

    def card(case: OpenCase) -> Markup:
        return tag(
            "a.card",
            _glance(case),
            href=Links(case.name).to(""),
            aria_current="true" if case is view.case else None,
        )

    return tag("nav.case-cards", map(card, view.cases), aria_label="Open cases")


def key_figures(totals: Totals, summary: Summary, links: Links) -> Markup:
    sure = [Money(part.confirmed, part.currency) for part in totals.excess]
    unsure = [Money(part.possible, part.currency) for part in totals.excess]
    (unsafe_rule,) = rules_with("unsafe-threads")
    unsafe = summary.threads_by_rule.get(unsafe_rule, 0)
    gaps = sum(group.count for group in summary.groups if group.rule in rules_with("gap"))
    parked = _count(unsafe, "thread", links.to("threads", rule=unsafe_rule))
    missing = _count(gaps, "gap", links.to("evidence"))
    # With no effect on record, "None" would claim more than the evidence shows.
    nothing = "No effect seen" if not totals.effects else "None found" if gaps else "None"
    return tag(
        "div.figures",
        _tile("bad", "Overpaid by duplicates", _amounts(sure, links), nothing, "Confirmed"),
        _tile(
            "warn", "Perhaps overpaid", _amounts(unsure, links), nothing, "Possible, in addition"
        ),
        _tile("warn", "Unsafe to resume", parked, nothing, "Parked, and would send again"),
        _tile("note", "Missing evidence", missing, "None", "A gap may hide a duplicate"),
        tag("section.card", tag("h3", "Threads by verdict"), _verdicts(totals, links)),
    )


def _tile(tone: str, label: str, figures: Sequence[Markup], none: str, note: str) -> Markup:
    shown: Content = figures or tag("span.figure.quiet", none)
    return tag(f"section.card.{tone}", tag("h3", label), shown, tag("p.quiet", note))


def _amounts(amounts: Sequence[Money], links: Links) -> list[Markup]:
    return [
        tag("a.figure.toned", money(each), href=links.to("effects", currency=each.currency))
        for each in amounts
        if each.amount
    ]


def _count(count: int, noun: str, address: str) -> list[Markup]:
    return [tag("a.figure.toned", counted(count, noun), href=address)] if count else []


def _verdicts(totals: Totals, links: Links) -> Markup:
    shares = (
        tag(f"span.{GRADES[verdict].tone}", style=f"flex: {count}")
        for verdict, count in totals.verdicts.items()
        if count
    )
    counts = (
        tag(
            f"a.plain.{GRADES[verdict].tone}" + ".zero" * (not count),
            tag("span.toned.shape", GRADES[verdict].shape, aria_hidden="true"),
            verdict_count(verdict, count),
            href=links.to("threads", verdict=verdict),
        )
        for verdict, count in totals.verdicts.items()
    )
    return tag("div.verdicts", tag("div.shares", shares), counts)


def _glance(case: OpenCase) -> Content:
    name = tag("strong", case.name)
    try:
        with case.read() as index:
            totals = index.totals()
    except AuditError:
        return tag("header", name), badge("critical", "Cannot be read")
    badges = [
        badge(verdict, verdict_count(verdict, count))
        for verdict, count in totals.verdicts.items()
        if count
    ]
    if totals.case_gaps:
        badges.append(badge("inconclusive", counted(totals.case_gaps, "gap")))
    if case.failure:
        badges = [badge("critical", "Out of date")]
    return tag("header", name), _overpaid(totals), tag("div.badges", badges)


def _overpaid(totals: Totals) -> Markup:
    if amounts := confirmed(totals.excess):
        return tag("p.toned.bad", f"Overpaid {listed(amounts)}")
    if amounts := possible(totals.excess):
        return tag("p.toned.warn", f"Perhaps overpaid {listed(amounts)}")
    if totals.effects:
        return tag("p.quiet", f"Nothing paid twice in {counted(totals.effects, 'effect')}")
    return tag("p.quiet", "No effect was seen")
