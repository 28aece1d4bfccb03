"""The times that an effect happened or may have, from its requests and the provider's records."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from twice_audit.model.base import Money
from twice_audit.model.effects import Delivered, Excess, Match, Request


@dataclass(frozen=True)
class Delivery:
    strand: str
    money: Money | None
    sure: bool
    provider_id: str | None = None


def from_requests(
    requests: Sequence[Request], window: int | None, earlier_key_users: Sequence[Request]
) -> list[Delivery]:
    """What the run's own side of the story allows."""
    rival_of = {rival.key: rival for rival in earlier_key_users}
    deliveries: list[Delivery] = []
    happened: Request | None = None
    keys_used: dict[str, bool] = {}
    for tries in _bundles(requests, window):
        first = tries[0]
        answered = [r for r in tries if r.outcome in ("applied", "replayed")]
        if all(request.ledger_hit for request in tries):
            happened = happened or first
            continue
        if rival := rival_of.get(first.key):
            deliveries += _contested(tries, rival)
            continue
        happened = happened or next(iter(answered), None)
        # The provider may still have known this key, though it was junk or past its window.
        doubtful = first.key in keys_used
        # With no key, an id that comes back again proves nothing: it may name the order or a queue.
        known = {delivery.provider_id for delivery in deliveries} if doubtful else set()
        new = list(_of_bundle(tries, answered, known, repeat=doubtful or not first.key))
        if doubtful:
            proven = keys_used[first.key or ""]
            new = [replace(d, sure=d.sure and proven and bool(d.provider_id)) for d in new]
        deliveries += new
        if first.key:
            # A new id proves a second delivery only if the first one's id is known.
            keys_used[first.key] = keys_used.get(first.key, True) and all(
                delivery.provider_id or not delivery.sure for delivery in new
            )
    if happened and not any(delivery.sure for delivery in deliveries):
        # A replay does not say which try it repeats, but proves that one of them was applied.
        deliveries[:1] = [Delivery(happened.strand, happened.money, True, happened.provider_id)]
    return deliveries


def _bundles(requests: Sequence[Request], window: int | None) -> list[list[Request]]:
    """Requests that the provider takes as one: those under one live key."""
    bundles: list[list[Request]] = []
    live: dict[tuple[str, str], list[Request]] = {}
    for request in requests:
        if request.outcome == "refused":
            continue
        # A ledger is not such a guard: whatever it lets through reaches the provider.
        by_method = request.guard == "method"
        if by_method:
            name: tuple[str, str] = ("method", request.strand)
        elif request.key and request.key_origin != "junk":
            name = ((request.provider or "").lower(), request.key)
        else:
            name = ("", request.id)
        bundle = live.get(name)
        lapsed = bundle and window and not by_method and request.start - bundle[0].start > window
        if bundle is None or lapsed:
            bundles.append(bundle := [])
            live[name] = bundle
        bundle.append(request)
    return bundles


def _of_bundle(
    tries: list[Request], answered: list[Request], known: set[str | None], *, repeat: bool
) -> Iterator[Delivery]:
    """`repeat` says that a replay here would repeat some other bundle's request."""
    first = tries[0]
    if repeat and answered and all(request.outcome == "replayed" for request in tries):
        return
    by_id = {r.provider_id: r for r in reversed(answered) if r.provider_id}
    if first.guard == "method" and first.nature != "declared":
        # Each PUT may be answered with a new version id, and is still one change.
        by_id = dict(list(by_id.items())[:1])
    if not by_id:
        yield Delivery(first.strand, first.money, sure=bool(answered))
        return
    for provider_id, request in reversed(by_id.items()):
        if provider_id not in known:
            yield Delivery(request.strand, request.money, True, provider_id)
    if len(by_id) > 1:
        # The provider ignored the key, so any other try may have been applied as well.
        loose = (r for r in tries if not r.provider_id and r.outcome != "replayed")
        yield from (Delivery(request.strand, request.money, sure=False) for request in loose)


def _contested(tries: list[Request], rival: Request) -> Iterator[Delivery]:
    """Under a key that another effect had used, a good answer may be that effect's."""
    own = [
        request
        for request in tries
        if request.outcome != "replayed"
        and not (request.provider_id and request.provider_id == rival.provider_id)
    ]
    proof = next((r for r in own if r.provider_id and rival.provider_id), None)
    if proof:
        yield Delivery(proof.strand, proof.money, True, proof.provider_id)
    elif own:
        yield Delivery(own[0].strand, own[0].money, sure=False)


def with_records(
    claimed: list[Delivery], requests: Sequence[Request], matches: Sequence[Match], covered: bool
) -> list[Delivery]:
    """Each record is a delivery. Claims that no record accounts for are added to them."""
    records = [match.record for match in matches if match.is_sure]
    by_id = {claim.provider_id: claim for claim in claimed if claim.provider_id}
    # A log may number its rows in its own way. Then an id that it lacks proves nothing.
    same_ids = any(record.id in by_id for record in records)
    unproven = [claim for claim in claimed if claim.provider_id not in {r.id for r in records}]
    unproven.sort(key=lambda claim: not claim.sure)
    deliveries = []
    for record in records:
        claim = by_id.get(record.id)
        if not claim:
            free = [c for c in unproven if not (same_ids and record.has_id and c.provider_id)]
            claim = next((c for c in free if c.money == record.money), next(iter(free), None))
            if claim:
                unproven.remove(claim)
        strand = claim.strand if claim else _strand_for(record.money, requests)
        money = record.money or (claim.money if claim else requests[0].money)
        deliveries.append(Delivery(strand, money, True, record.id))
    deliveries += (claim for claim in unproven if claim.sure or not covered)
    possible = [match.record for match in matches if not match.is_sure]
    beyond = len(records) + len(possible) - len(deliveries)
    deliveries += (Delivery(requests[0].strand, r.money, False) for r in possible[: max(beyond, 0)])
    return deliveries


def _strand_for(money: Money | None, requests: Sequence[Request]) -> str:
    """A record that no request accounts for is surely the same change only at the same amount."""
    same = (r.strand for r in requests if money is None or r.money in (None, money))
    return next(same, str(money))


def delivered(deliveries: list[Delivery]) -> Delivered:
    sure = Counter(delivery.strand for delivery in deliveries if delivery.sure)
    return Delivered(max(sure.values(), default=0), len(deliveries))


def excess(deliveries: list[Delivery], *, presumed: bool) -> tuple[Excess, ...]:
    """The first delivery was rightful. The second sure one of a strand is surely too much."""
    sums: dict[str, list[Decimal]] = defaultdict(lambda: [Decimal(0), Decimal(0)])
    paid: set[str] = set()
    for number, delivery in enumerate(sorted(deliveries, key=lambda d: not d.sure)):
        if number and delivery.money:
            confirmed = delivery.sure and delivery.strand in paid and not presumed
            sums[delivery.money.currency][0 if confirmed else 1] += abs(delivery.money.amount)
        paid.add(delivery.strand)
    return tuple(Excess(currency, *amounts) for currency, amounts in sorted(sums.items()))
