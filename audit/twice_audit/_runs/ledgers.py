"""What `twice.Ledger` adds to a thread's requests. A ledger is a guard, never proof of one try."""

from collections import defaultdict

from msgspec.structs import replace

from twice_audit._ids import stable_id
from twice_audit.model.effects import Request
from twice_audit.model.spans import Span

_RAN = ("applied", "unknown")


def is_hit(once: Span) -> bool:
    """A call that was refused with no error met the result of some other effect."""
    return once.outcome in ("replayed", "refused") and not once.error


def stood_for(replay: Span) -> Span:
    """The block or the request that a hit skipped."""
    return replace(replay, type="request" if any(replay.destination) else "effect")


def tries_in_block(block: Request, marked: bool, calls: list[Request]) -> list[Request]:
    """The calls of `once` in a block that sent nothing seen. Several keys are still one effect."""
    ran = [call for call in calls if call.outcome in _RAN]
    tries = [
        replace(
            block,
            id=call.id,
            start=call.start,
            end=call.end,
            outcome=call.outcome,
            pointer=call.pointer,
            error=call.error,
            ledger_key=call.ledger_key,
            ledger_hit=call.ledger_hit,
            provider_id=None,
            key=block.key if call.outcome in _RAN else None,
            key_origin=block.key_origin if call.outcome in _RAN else None,
        )
        for call in calls
        if call.ledger_key == (ran or calls)[-1].ledger_key
    ]
    # The app cannot tell a hit from a first run, so its mark speaks only of an action that ran.
    if marked and ran and tries[-1].id == ran[-1].id:
        tries[-1] = replace(tries[-1], outcome=block.outcome, provider_id=block.provider_id)
    return tries


def with_ledgers(requests: list[Request]) -> list[Request]:
    by_effect: dict[str, list[Request]] = defaultdict(list)
    for request in requests:
        by_effect[request.effect].append(request)
    if not any(request.ledger_key for request in requests):
        return [request for tries in by_effect.values() for request in tries]
    return [request for tries in by_effect.values() for request in _named(_guarded(tries))]


def _guarded(tries: list[Request]) -> list[Request]:
    """A key that changes between runs guards nothing, nor does one that another effect had."""
    keys: dict[str | None, set[str]] = defaultdict(set)
    for request in tries:
        if request.ledger_key:
            keys[request.work].add(request.ledger_key)
    return [
        replace(r, guard=r.guard or "ledger")
        if r.ledger_key and len(keys[r.work]) == 1 and not r.swallowed
        else r
        for r in tries
    ]


def _named(tries: list[Request]) -> list[Request]:
    """Name an undeclared effect without its thread, so that a hit in another thread joins it."""
    first = tries[0]
    if first.nature == "declared" or first.own_key or not first.ledger_key:
        return tries
    id = stable_id("ledger", first.ledger_key, first.route, first.content)
    return [replace(r, effect=id, strand=id if r.strand == r.effect else r.strand) for r in tries]
