"""The times that an effect happened or may have, from its requests and the provider's records."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import product

from msgspec import Struct
from msgspec.structs import replace

from twice_audit.model.base import Money
from twice_audit.model.effects import Delivered, Excess, Match, Request

_ANSWERED = ("applied", "replayed")


class Delivery(Struct, frozen=True, gc=False):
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
    # For each key, whether the id of all that surely happened under it is known.
    keys_used: dict[tuple[str | None, str | None], bool] = {}
    known: set[str | None] = set()
    for tries in _bundles(requests, window):
        first = tries[0]
        if all(request.ledger_hit for request in tries):
            happened = happened or first
            continue
        if rival := rival_of.get(first.key):
            deliveries += _contested(tries, rival)
            continue
        happened = happened or next(filter(_is_proof, tries), None)
        key = first.key, first.key_account
        # The provider may still have known this key, though it was junk or past its window.
        doubtful = key in keys_used
        new = list(_of_bundle(tries, known, doubtful=doubtful))
        if doubtful:
            new = [replace(d, sure=d.sure and keys_used[key] and bool(d.provider_id)) for d in new]
        deliveries += new
        known.update(delivery.provider_id for delivery in new)
        if first.key:
            # A new id proves a second delivery only if the first one's id is known.
            keys_used[key] = keys_used.get(key, True) and all(
                delivery.provider_id or not delivery.sure for delivery in new
            )
    if happened and not any(delivery.sure for delivery in deliveries):
        # A replay does not say which try it repeats, but proves that one of them was applied.
        deliveries[:1] = [Delivery(happened.strand, happened.money, True, happened.provider_id)]
    return deliveries


def _is_proof(request: Request) -> bool:
    return request.outcome in _ANSWERED and not request.receipt


def _bundles(requests: Sequence[Request], window: int | None) -> list[list[Request]]:
    """Requests that the provider takes as one: those under one live key."""
    bundles: list[list[Request]] = []
    # Under each name, a bundle for each provider and account that it was sent to.
    live: dict[tuple[str, str], list[list[Request]]] = defaultdict(list)
    for request in requests:
        if request.outcome == "refused":
            if request.declined and request.provider and not request.id_guessed:
                _drop_unanswered(live["key", request.key or ""], request, window)
            continue
        # A ledger is not such a guard: whatever it lets through reaches the provider.
        by_method = request.guard == "method"
        if by_method:
            named = live["method", request.strand]
        elif request.key and request.key_origin != "junk":
            named = live["key", request.key]
        else:
            named = []
        if window and not by_method:
            named[:] = (bundle for bundle in named if request.start - bundle[0].start <= window)
        bundle = next((b for b in named if by_method or request.shares_keys_with(b[-1])), None)
        if bundle is None:
            bundles.append(bundle := [])
            named.append(bundle)
        bundle.append(request)
    return [bundle for bundle in bundles if bundle]


def _drop_unanswered(named: list[list[Request]], decline: Request, window: int | None) -> None:
    """Had an earlier try under this key been applied, the provider would have said so instead."""
    for bundle in list(named):
        is_live = not window or decline.start - bundle[0].start <= window
        is_open = all(request.outcome == "unknown" for request in bundle)
        if is_live and is_open and decline.shares_keys_with(bundle[-1]):
            named.remove(bundle)
            bundle.clear()


def _of_bundle(
    tries: list[Request], known: set[str | None], *, doubtful: bool
) -> Iterator[Delivery]:
    """`known` has the ids of what earlier bundles delivered."""
    first = tries[0]
    if (doubtful or not first.key) and all(request.outcome == "replayed" for request in tries):
        # It repeats some other bundle's request.
        return
    by_id = {r.provider_id: r for r in reversed(tries) if r.provider_id and r.outcome in _ANSWERED}
    if first.guard == "method" and first.nature != "declared":
        # Each PUT may be answered with a new version id, and is still one change.
        by_id = dict(list(by_id.items())[:1])
    sure = any(map(_is_proof, tries))
    if not by_id:
        yield Delivery(first.strand, first.money, sure)
        return
    for provider_id, request in reversed(by_id.items()):
        if provider_id not in known:
            is_sure = sure if len(by_id) == 1 else not request.receipt
            yield Delivery(request.strand, request.money, is_sure, provider_id)
        elif request.id_guessed and not doubtful:
            yield Delivery(request.strand, request.money, sure=False)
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
        yield Delivery(proof.strand, proof.money, _is_proof(proof), proof.provider_id)
    elif own:
        yield Delivery(own[0].strand, own[0].money, sure=False)


def with_records(
    claimed: list[Delivery], requests: Sequence[Request], matches: Sequence[Match], covered: bool
) -> list[Delivery]:
    """Each record is a delivery. Claims that no record accounts for are added to them."""
    records = [match.record for match in matches if match.is_sure]
    by_id = {claim.provider_id: claim for claim in claimed if claim.provider_id}
    ids = {record.id for record in records}
    # A log may number its rows in its own way. Then an id that it lacks proves nothing.
    same_ids = not ids.isdisjoint(by_id)
    surest_first = sorted(claimed, key=lambda claim: not claim.sure)
    unproven = dict(enumerate(claim for claim in surest_first if claim.provider_id not in ids))
    # Their numbers: by whether they must have no id, and by their amount or any (`...`).
    queues: dict[tuple[bool, object], deque[int]] = defaultdict(deque)
    for number, each in unproven.items():
        for name in product({False, not each.provider_id}, (each.money, ...)):
            queues[name].append(number)

    def take(idless: bool, money: object) -> Delivery | None:
        queue = queues[idless, money]
        while queue and queue[0] not in unproven:
            queue.popleft()
        return unproven.pop(queue[0]) if queue else None

    # A record that no request accounts for is surely the same change only at the same amount.
    strands = {request.money: request.strand for request in reversed(requests)}
    deliveries = []
    for record in records:
        idless = same_ids and record.has_id
        claim = by_id.get(record.id) or take(idless, record.money) or take(idless, ...)
        money = record.paid((claim or requests[0]).money)
        if claim or record.money is None:
            strand = (claim or requests[0]).strand
        else:
            strand = strands.get(money) or strands.get(None) or str(money)
        deliveries.append(Delivery(strand, money, True, record.id))
    deliveries += (claim for claim in unproven.values() if claim.sure or not covered)
    possible = [match.record for match in matches if not match.is_sure]
    beyond = len(records) + len(possible) - len(deliveries)
    first = requests[0]
    deliveries += (
        Delivery(first.strand, r.paid(first.money), False) for r in possible[: max(beyond, 0)]
    )
    return deliveries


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
