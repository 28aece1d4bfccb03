from collections.abc import Iterator

from msgspec.structs import replace

from twice_audit._rules.conditions import Occasion
from twice_audit._rules.findings import about_effect
from twice_audit._rules.rule import Rule
from twice_audit.model.base import Money
from twice_audit.model.effects import Effect, Excess, Match, Request
from twice_audit.model.findings import Finding
from twice_audit.model.phrases import name_of, sender
from twice_audit.model.report import ThreadReport
from twice_audit.model.wording import money, sentence

_HOUR = 3600 * 10**9


def provider_amount_differs(effect: Effect) -> Iterator[Finding]:
    """The provider's record of a request has another amount or currency than was asked for."""
    if not (differing := list(_differing(effect))):
        return
    request, match, asked, paid = max(differing, key=lambda found: _is_its_own(*found[:2]))
    is_sure = _is_its_own(request, match)
    more = f" {len(differing) - 1:,} more of its records differ." * (len(differing) > 1)
    finding = about_effect(
        RULE,
        effect,
        [request for request, *_ in differing],
        severity="critical" if is_sure else "warning",
        certainty="confirmed" if is_sure else "possible",
        what=sentence(
            f"{name_of(effect)} was sent as {money(asked)}, and the provider "
            f"{'paid' if is_sure else 'may have paid'} {money(paid)}{_difference(asked, paid)}"
        ),
        why=f"It was sent by {sender(request)}, and its record is {match.record.id} at "
        f"{match.record.pointer.at}.{more}",
        fix="Check the amount, its units and its currency in what the app sends, and settle the "
        "difference at the provider.",
    )
    yield replace(finding, excess=Excess.of(effect.above_asked, is_sure=is_sure))


def _differing(effect: Effect) -> Iterator[tuple[Request, Match, Money, Money]]:
    if not effect.matches:
        return
    unpaired = {request.id: request for request in effect.requests}
    made = [(unpaired.pop(m.request), m) for m in effect.matches if m.request in unpaired]
    # A replay is told the id of what an earlier try asked for.
    others = {(r.key, r.money) for r in unpaired.values() if r.key and r.outcome != "refused"}
    for request, match in made:
        asked, paid = request.money, match.record.money
        if not (asked and paid and match.is_sure and match.record.differs_from(asked)):
            continue
        if (request.key, paid) not in others:
            yield request, match, asked, paid


def _is_its_own(request: Request, match: Match) -> bool:
    """With only a subject in common, a record from another time may be another payment."""
    record = match.record
    is_near = record.time - _HOUR <= request.start <= record.time + record.spread + _HOUR
    return match.basis != "subject" or (is_near and request.outcome == "applied")


def _difference(asked: Money, paid: Money) -> str:
    if asked.currency != paid.currency:
        return ""
    over = paid.amount - abs(asked.amount)
    return f": {money(Money(abs(over), paid.currency))} too {'much' if over > 0 else 'little'}"


def _priced_on_both_sides(report: ThreadReport) -> Iterator[str]:
    for effect in report.effects:
        is_logged = any(match.is_sure and match.record.money for match in effect.matches)
        if is_logged and any(request.money for request in effect.requests):
            yield effect.kind


RULE = Rule(
    "provider-amount-differs",
    "The provider paid another amount",
    provider_amount_differs,
    looks_at=Effect,
    nature="harm",
    from_history=True,
    figure="wrong-amounts",
    exercised_by=Occasion("the provider's log gave the amount of the {}", _priced_on_both_sides),
    when_fixed="and it was the one that was sent",
)
