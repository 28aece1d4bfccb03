"""An effect, with its requests and the provider's records of it."""

from markupsafe import Markup

from twice_audit._records.effects import Effect, Match, Request
from twice_audit._rules.phrases import name_of
from twice_audit._wording import counted, sentence
from twice_dashboard.app.components import badge, table
from twice_dashboard.app.formats import money
from twice_dashboard.app.markup import Content, joined, tag
from twice_dashboard.pages.thread.address import Address
from twice_dashboard.story import how_often
from twice_dashboard.timeline.facts import instant, key_of
from twice_dashboard.timeline.marks import record_id

_MOST_ROWS = 25
_HEADERS = ("Evidence", "Time", "From", "Outcome", "Idempotency key", "Provider's id")
_OUTCOMES = {"replayed": "replayed: not applied again", "unknown": "unknown: may have applied"}


def effect_card(effect: Effect, address: Address) -> Markup:
    about = (
        money(effect.money) if effect.money else None,
        "only presumed to change something" if effect.nature == "presumed" else None,
        counted(len(effect.requests), "request"),
        counted(len(effect.matches), "provider record"),
    )
    rows = [
        *(_request(request, address) for request in effect.requests[:_MOST_ROWS]),
        *(_record(match, address) for match in effect.matches[:_MOST_ROWS]),
    ]
    hidden = len(effect.requests) + len(effect.matches) - len(rows)
    title = sentence(name_of(effect)).removesuffix(".")
    return tag(
        "section.effect",
        tag("h3", title, " ", badge(_grade(effect), how_often(effect))),
        tag("p.quiet", joined(" · ", about)),
        table(_HEADERS, rows),
        tag("p.quiet", f"{hidden:,} more are in the timeline.") if hidden else None,
    )


def _grade(effect: Effect) -> str:
    least, most = effect.delivered.min, effect.delivered.max
    if most > 1:
        return "critical" if least > 1 and effect.money else "warning"
    return "clean" if least == 1 else "inconclusive" if most else "info"


def _request(request: Request, address: Address) -> list[Content]:
    thread = request.thread
    there = Address(address.links, thread) if thread is not None else None
    elsewhere = there.mark_link(request.id, thread) if there and thread != address.thread else None
    return [
        there.mark_link(request.id, "Request") if there else "Request",
        instant(request.start),
        joined(" in ", (tag("code", request.node) if request.node else "no node", elsewhere)),
        _OUTCOMES.get(request.outcome, request.outcome),
        key_of(request),
        request.provider_id,
    ]


def _record(match: Match, address: Address) -> list[Content]:
    record = match.record
    return [
        address.mark_link(record_id(record), "Record"),
        instant(record.time),
        record.pointer.at,
        "a possible match" if match.basis == "amount-and-time" else "logged by the provider",
        record.key,
        record.id,
    ]
