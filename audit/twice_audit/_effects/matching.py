"""Which effect a provider's record belongs to, and what a missing record proves."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from twice_audit._records.base import Money
from twice_audit._records.effects import Match, Request
from twice_audit._records.provider import Record

# How far a provider's clock, or a log that drops the seconds, may be from the app's.
CLOCK_SLACK = 120 * 10**9


class Requests(Protocol):
    """Look-ups over every thread's requests. Each answers oldest first, and with a bounded list."""

    def with_provider_id(self, id: str) -> list[Request]: ...
    def with_key(self, key: str) -> list[Request]: ...
    def with_subject(self, subject: str) -> list[Request]: ...
    def with_money(self, money: Money, earliest: int, latest: int) -> list[Request]: ...


@dataclass
class Coverage:
    """What one provider log is known to hold in full."""

    period: tuple[int, int] | None
    kinds: set[str] = field(default_factory=set)


def match_surely(record: Record, requests: Requests) -> tuple[str, Match] | None:
    """By id, then key, then subject."""
    about = requests.with_subject(record.subject) if record.subject else []
    named = [r for r in about if r.nature == "declared" and r.kind.lower() == record.kind]
    # When one key named two effects, both were told the same id. The record knows whose it is.
    by_id = [r for r in named if r.provider_id == record.id] or [
        request
        for request in requests.with_provider_id(record.id)
        if _may_be(record, request, named)
    ]
    if by_id:
        return by_id[0].effect, Match(record, "id")
    if record.key:
        by_key = [r for r in named if r.key == record.key] or [
            request
            for request in requests.with_key(record.key)
            if request.key_origin != "junk" and _may_be(record, request, named)
        ]
        if by_key:
            return by_key[0].effect, Match(record, "key")
    # A captured subject may be an order with several rightful refunds, so the amount must agree.
    captured = [r for r in about if r.nature != "declared" and _same_change(record, r)]
    effects = {request.effect for request in named or captured}
    return (effects.pop(), Match(record, "subject")) if len(effects) == 1 else None


def match_loosely(record: Record, requests: Requests) -> tuple[str, Match] | None:
    """By amount and time, if they point to one effect and nothing speaks against it."""
    if not record.money:
        return None
    nearby = requests.with_money(record.money, record.time - CLOCK_SLACK, record.time + CLOCK_SLACK)
    effects = {
        request.effect
        for request in nearby
        if request.outcome != "refused" and not request.provider_id
        if not (request.subject and record.subject) and _same_change(record, request)
    }
    return (effects.pop(), Match(record, "amount-and-time")) if len(effects) == 1 else None


def is_covered(
    requests: Sequence[Request], matches: Sequence[Match], logs: Sequence[Coverage]
) -> bool:
    """Whether a request of this effect that has no record did not happen."""
    kinds = {match.record.kind for match in matches if match.basis != "amount-and-time"}
    first = requests[0]
    relevant = [log for log in logs if log.kinds & (kinds or {first.kind.lower()})]
    periods = [log.period for log in relevant if log.period]
    if kinds and len(periods) < len(relevant):
        return True
    # A record could not have been told to be this effect's without a subject.
    findable = bool(kinds) or (first.nature == "declared" and bool(first.subject))
    return findable and all(
        any(
            start <= request.start and (request.end or request.start) <= end
            for start, end in periods
        )
        for request in requests
    )


def _may_be(record: Record, request: Request, named: list[Request]) -> bool:
    """Short ids and keys recur between providers, so the rest must not contradict them."""
    if named:
        return False
    other_kind = request.nature == "declared" and request.kind.lower() != record.kind
    return not (
        other_kind
        and record.subject
        and request.subject != record.subject
        and not (record.money and record.money == request.money)
    )


def _same_change(record: Record, request: Request) -> bool:
    kind_fits = request.kind == request.route or request.kind.lower() == record.kind
    return kind_fits and (not record.money or not request.money or record.money == request.money)
