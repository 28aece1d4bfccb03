"""What is known of one effect."""

from collections.abc import Sequence

from markupsafe import Markup

from twice_audit.model.effects import Effect, Match, Request
from twice_audit.model.wording import counted, times
from twice_dashboard.app.components import badge, table, thread_links
from twice_dashboard.app.markup import Content, joined, tag
from twice_dashboard.app.view import Links
from twice_report.formats import cause_label, money
from twice_report.timeline.facts import instant, key_of

_MOST_ROWS = 50
_OUTCOMES = {
    "applied": "Applied",
    "replayed": "Recognised as a repeat",
    "refused": "Refused",
    "unknown": "Unknown",
}
_BASES = {"amount-and-time": "amount and time only"}


def delivered_badge(effect: Effect) -> Markup:
    least, most = effect.delivered.min, effect.delivered.max
    if least != most:
        return badge("warning" if most > 1 else "inconclusive", f"{least:,} to {most:,} times")
    words = times(most).capitalize() if most else "Never"
    if most > 1:
        return badge(
            "critical" if effect.money and effect.nature != "presumed" else "warning", words
        )
    return tag("span", words)


def keys_text(requests: Sequence[Request]) -> Markup:
    if not requests:
        return tag("span.quiet", "no request on record")
    keys = {request.key for request in requests}
    if len(keys) > 1:
        return tag("span", f"{len(keys):,} different" if all(keys) else "only on some requests")
    return tag("code" if requests[0].own_key else "span.quiet", key_of(requests[0]))


def requests_and_records(effect: Effect, links: Links) -> Content:
    requests, matches = effect.requests, effect.matches
    tries = table(
        ("Sent", "From", "Outcome", "Key", "Provider's id", "Span"),
        (_request(request, links) for request in requests[:_MOST_ROWS]),
    )
    records = table(
        ("Created", "Provider's id", "Key", "Matched by", "Row", "Amount"),
        map(_record, matches[:_MOST_ROWS]),
        numbers=("Amount",),
    )
    absent = (
        "The provider's log covers it, and has none."
        if effect.covered
        else "No log is known to cover it."
    )
    return (
        _caption(len(requests), "request"),
        tries,
        (_caption(len(matches), "provider record"), records)
        if matches
        else (tag("h3", "No provider record"), tag("p.quiet", absent)),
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
        (_OUTCOMES[request.outcome], tag("div.quiet", answer)),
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
        _BASES.get(match.basis, match.basis),
        record.pointer.at,
        money(record.money) if record.money else None,
    )
