"""Findings, reviews, effects and a value's way from its writer, as several pages lay them out."""

from collections.abc import Iterable, Sequence

from markupsafe import Markup

from twice_audit.model.effects import Match, Request
from twice_audit.model.findings import Finding
from twice_audit.model.phrases import where_read
from twice_audit.model.values import Spot, Trace
from twice_audit.model.wording import counted, in_words, money
from twice_dashboard.app.components import badge, table, thread_links
from twice_dashboard.app.markup import Content, joined, prose, tag
from twice_dashboard.app.theme import GRADES
from twice_dashboard.app.view import Links, View
from twice_report import traces as words
from twice_report.effects import BASES, OUTCOMES, EffectView, keys_of, outcome_of
from twice_report.findings import FindingView, GroupView, advised_once, finding_view
from twice_report.formats import cause_label, instant, when
from twice_report.overview import Headline

_TONES = {"open": "open", "reopened": "warn", "confirmed": "bad", "written-off": "note"}
_MOST_ROWS = 50
_MOST_COUNTED = 100


def finding_card(told: FindingView, view: View, *, with_threads: bool = True) -> Markup:
    """With its review, and the way to make one."""
    (finding, standing), links = told, view.links
    about = (
        thread_links(finding.threads, links) if with_threads else None,
        finding.about.order or finding.about.charge,
        finding.about.customer,
        tag("code", finding.rule),
        "possible, not confirmed" if finding.certainty == "possible" else None,
        when(finding.date) if finding.date else None,
    )
    actions = [tag("a", "Review again" if standing else "Review", href=links.review(finding.id))]
    if standing and told.awaits_sign_off:
        actions.insert(0, tag("a", "Sign off", href=links.review(standing.review.id)))
    return tag(
        f"article.card.finding.{GRADES[finding.severity].tone}",
        tag("header", badge(finding.severity), tag("span.quiet", joined(" · ", about))),
        tag("p", tag("strong", prose(finding.what)), " ", prose(finding.why)),
        tag("p.fix", tag("b", "Fix"), prose(finding.fix)) if finding.fix else None,
        tag(
            f"p.review.{_TONES.get(told.status, 'good')}",
            tag("span", told.review) if standing else None,
            None if view.case.case.pack else tag("span.nowrap", joined(" · ", actions)),
        ),
    )


def finding_cards(findings: Iterable[Finding], view: View, *, with_threads: bool = True) -> Content:
    told = advised_once(finding_view(finding, view.reviews) for finding in findings)
    return [finding_card(each, view, with_threads=with_threads) for each in told]


def review_totals(told: Headline, links: Links) -> Markup | None:
    parts = (
        tag("span.toned.good", f"Recovered {in_words(told.recovered)}") if told.recovered else None,
        tag("a", f"Reviewed: {told.reviewed}", href=links.to("reviews")),
    )
    return tag("p.reviewed", joined(" · ", parts)) if told.reviewed else None


def also_found(view: View, text: str | None, path: str) -> Markup | None:
    """What the same search finds in the other lists."""
    if not text:
        return None
    index = view.index
    counts = {
        "finding": index.search_findings(text=text).count(_MOST_COUNTED + 1),
        "effect": index.search_effects(text=text).count(_MOST_COUNTED + 1),
        "thread": index.search_threads(text=text).count(_MOST_COUNTED + 1),
    }
    others = [
        tag(
            "a",
            "more than " * (count > _MOST_COUNTED) + counted(min(count, _MOST_COUNTED), noun),
            href=view.links.to(f"{noun}s", q=text),
        )
        for noun, count in counts.items()
        if count and path != f"{noun}s"
    ]
    return (
        tag("p.quiet", "This search also finds ", joined(" and ", others), ".") if others else None
    )


def group_place(told: GroupView) -> Markup:
    return joined(", ", (told.group.node and ("in ", tag("code", told.group.node)), told.cause))


def delivered_badge(told: EffectView) -> Markup:
    return badge(told.grade, told.happened) if told.grade else tag("span", told.happened)


def keys_text(requests: Sequence[Request]) -> Markup:
    words, sort = keys_of(requests)
    return tag({"key": "code", "several": "span", "none": "span.quiet"}[sort], words)


def requests_and_records(told: EffectView, links: Links) -> Content:
    requests, matches = told.effect.requests, told.effect.matches
    tries = table(
        ("Sent", "From", "Outcome", "Key", "Provider's id", "Span"),
        (_request(request, links) for request in requests[:_MOST_ROWS]),
    )
    records = table(
        ("Created", "Provider's id", "Key", "Matched by", "Row", "Amount"),
        map(_record, matches[:_MOST_ROWS]),
        numbers=("Amount",),
    )
    read = where_read(told.effect)
    return (
        (tag("h3", "What Twice inferred"), tag("p", prose(read))) if read else None,
        _caption(len(requests), "request"),
        tries,
        (_caption(len(matches), "provider record"), records)
        if matches
        else (tag("h3", "No provider record"), tag("p.quiet", told.no_record)),
    )


def _caption(count: int, noun: str) -> Markup:
    return tag("h3", counted(count, noun), f", the first {_MOST_ROWS} shown" * (count > _MOST_ROWS))


def _request(request: Request, links: Links) -> tuple[Content, ...]:
    sender = (
        thread_links([request.thread] if request.thread else [], links),
        request.node and tag("code", request.node),
    )
    answer = request.answer or request.error
    return (
        tag("span.nowrap", instant(request.start)),
        (joined(" · ", sender), tag("div.quiet", cause_label(request.cause or ""))),
        (OUTCOMES[outcome_of(request)], tag("div.quiet", answer)),
        keys_text([request]),
        request.provider_id and tag("code", request.provider_id),
        tag("code.nowrap", request.pointer.id, title=request.pointer.at),
    )


def _record(match: Match) -> tuple[Content, ...]:
    record = match.record
    return (
        tag("span.nowrap", instant(record.time)),
        tag("code", record.id),
        tag("code", record.key) if record.key else tag("span.quiet", "none"),
        BASES.get(match.basis, match.basis),
        record.pointer.at,
        money(record.money) if record.money else None,
    )


def follow_link(links: Links, thread: str, spot: Spot, *text: Content) -> Markup:
    address = links.to(
        "thread", id=thread, tab="value", at=spot.checkpoint, task=spot.task, follow=spot.path
    )
    return tag("a.to-top", text, href=address, title="Follow it to its writer")


def trace_block(trace: Trace, links: Links, thread: str) -> Markup:
    hops = (
        tag(
            "li",
            prose(told),
            " · ",
            tag(
                "a.nowrap.to-top",
                f"step {hop.step}",
                href=links.to("thread", id=thread, tab="checkpoints", at=hop.checkpoint),
            ),
        )
        for hop, told in words.course(trace)
    )
    leads = (
        tag(
            "p.quiet",
            f"{words.LEADS[lead.kind]}: ",
            follow_link(links, thread, lead.spot, lead.path),
            " = ",
            tag("span.value", lead.value),
        )
        for lead in trace.leads
    )
    conclusion = tag("p.writer", tag("strong", prose(words.conclusion(trace))))
    return tag("div.trace", conclusion, tag("ol", hops), leads)
