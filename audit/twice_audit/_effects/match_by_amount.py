"""Records that no id, key or subject claims, set against requests that have no record.

This is where the first payment of a lost-response duplicate is found: the app never saw its id.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from twice_audit._effects.log_calibration import LogCalibration
from twice_audit._effects.matching import fits_money, guard_of, normal, pair, without_record
from twice_audit.model.effects import Basis, Match, Request
from twice_audit.model.provider import Record

# A wrong time zone, or a provider that books in batches, moves a record by up to this much.
_FAR = 26 * 3600 * 10**9
# So many requests for one amount at one time cannot be told apart, and are not compared.
_CROWD = 64


@dataclass(frozen=True, slots=True)
class Unclaimed:
    row: int
    log: int
    record: Record
    calibration: LogCalibration


@dataclass(frozen=True, slots=True)
class AmountMatch:
    row: int
    effect: str
    basis: Basis


@dataclass(frozen=True, slots=True)
class Doubt:
    """A record that may be any of these requests', or none's."""

    unclaimed: Unclaimed
    requests: list[Request]


@dataclass(eq=False, slots=True)
class _Opening:
    """An effect that has requests with no record."""

    id: str
    # What its sure records, and its own requests, call the thing that it is about.
    subjects: set[str]
    names: set[str]
    has_records: bool
    # How many more records its requests can account for.
    room: int
    # Tries under a key that already has its record.
    guarded: set[str]


@dataclass
class _Queue:
    """Requests in the order of their starts."""

    requests: list[Request] = field(default_factory=list)
    # Those before this one have been given to some doubt as part of a crowd.
    reported: int = 0

    def between(self, earliest: int, latest: int) -> range:
        return range(
            bisect_left(self.requests, earliest, key=_start),
            bisect_right(self.requests, latest, key=_start),
        )


class _Crowded(Exception):
    def __init__(self, queue: _Queue, places: range) -> None:
        self.queue, self.places = queue, places


class OpenRequests:
    def __init__(self, effects: Iterable[tuple[Sequence[Request], Sequence[Match]]]) -> None:
        self._openings: dict[str, _Opening] = {}
        # By name, by subject, by currency, and by amount: of all, of those whose payment no record
        # has named, and of those with no subject at all.
        self._queues: dict[tuple[str, object], _Queue] = defaultdict(_Queue)
        self._currencies: set[str] = set()
        for requests, matches in effects:
            self._add(requests, pair(requests, matches))
        for queue in self._queues.values():
            queue.requests.sort(key=_start)

    def place(self, records: Iterable[Unclaimed]) -> Iterator[AmountMatch | Doubt]:
        """Give them oldest first. Nothing is said of a record that no request can have made."""
        contested: list[Unclaimed] = []
        yield from self._round(records if self._openings else (), contested)
        # A request that has now found its record is no longer anyone else's rival.
        yield from self._round(contested, None)

    def _add(self, requests: Sequence[Request], matches: Sequence[Match]) -> None:
        if not (unrecorded := without_record(requests, matches)):
            return
        paired = {match.request for match in matches}
        spent = {guard_of(request) for request in requests if request.id in paired} - {None}
        records = [match.record for match in matches]
        subjects = {record.subject for record in records if record.subject}
        own = {name for request in requests if (name := normal(request.subject))}
        opening = self._openings[requests[0].effect] = _Opening(
            id=requests[0].effect,
            subjects=subjects | own,
            names={name for record in records for name in record.names} | own,
            has_records=bool(records),
            room=len({guard_of(r) or r.id for r in unrecorded} - spent),
            guarded={request.id for request in unrecorded if guard_of(request) in spent},
        )
        for request in unrecorded:
            places: list[tuple[str, object]] = [("name", name) for name in opening.names]
            places += (("subject", subject) for subject in opening.subjects)
            if request.id not in opening.guarded:
                places.append(("amount", request.money))
                if not subjects - own:
                    places.append(("unnamed", request.money))
                if not opening.subjects:
                    places.append(("anonymous", request.money))
                if request.money:
                    places.append(("currency", request.money.currency))
                    self._currencies.add(request.money.currency)
            for place in places:
                self._queues[place].requests.append(request)

    def _round(
        self, records: Iterable[Unclaimed], contested: list[Unclaimed] | None
    ) -> Iterator[AmountMatch | Doubt]:
        claims: dict[str, list[tuple[Unclaimed, Basis, list[Request]]]] = defaultdict(list)
        for unclaimed in records:
            try:
                requests, basis = self._candidates(unclaimed)
            except _Crowded as crowd:
                queue, end = crowd.queue, crowd.places.stop
                yield Doubt(
                    unclaimed, queue.requests[max(crowd.places.start, queue.reported) : end]
                )
                queue.reported = max(queue.reported, end)
                continue
            if basis and len({request.effect for request in requests}) == 1:
                claims[requests[0].effect].append((unclaimed, basis, requests))
            elif basis and contested is not None:
                contested.append(unclaimed)
            elif requests:
                yield Doubt(unclaimed, requests)
            elif contested is None:
                # Each request that could have made it has another record. Which is the odd one?
                yield Doubt(unclaimed, self._candidates(unclaimed, full_too=True)[0])
        for effect, claimed in claims.items():
            yield from self._settle(self._openings[effect], claimed)

    def _settle(
        self, opening: _Opening, claims: list[tuple[Unclaimed, Basis, list[Request]]]
    ) -> Iterator[AmountMatch | Doubt]:
        sure = [claim for claim in claims if claim[1] == "subject"]
        if len({unclaimed.record.subject for unclaimed, _, _ in claims}) > 1 and not sure:
            # Refunds of different payments are not one refund made twice.
            yield from (Doubt(unclaimed, requests) for unclaimed, _, requests in claims)
            return
        # With more records than requests, one is a refund of its own, and nothing says which.
        is_certain = len(sure) <= opening.room
        for unclaimed, basis, _ in sure or claims:
            yield AmountMatch(unclaimed.row, opening.id, basis if is_certain else "amount-and-time")
        opening.room = max(opening.room - len(sure or claims), 0)

    def _candidates(
        self, unclaimed: Unclaimed, *, full_too: bool = False
    ) -> tuple[list[Request], Basis | None]:
        """The requests that may have made a record, and the basis if they are all one effect's."""
        record, calibration = unclaimed.record, unclaimed.calibration
        near, far = calibration.on_our_clock(record), calibration.on_our_clock(record, _FAR)
        by_amount = "unnamed" if record.subject else "amount"
        if record.subject and calibration.shares_subjects:
            # A log that has the app's own subjects says whose each record is, however busy the day.
            by_amount = "anonymous"
        search = partial(self._search, unclaimed, full_too=full_too)
        links = [("name", record.subject), *(("subject", name) for name in record.references)]
        siblings = [r for link in links for r in search(link, far) if fits_money(record, r)]
        close = [r for r in siblings if _overlaps(r, near) and not self._is_guarded(r)]
        alike = search((by_amount, record.money), near) if record.money else []
        if close:
            return [*close, *(r for r in alike if r not in close)], "subject"
        if alike or siblings:
            return alike or siblings, "amount-and-time"
        unpriced = search((by_amount, None), near)
        if record.money and record.measure != "paid":
            # Its amount may be a conversion or a part of the one that was asked for.
            own = {record.money.currency}
            codes = sorted(own if record.measure == "part" else self._currencies - own)
            found = (r for code in codes for r in search(("currency", code), near))
            unpriced += (request for request in found if fits_money(record, request))
        if unpriced or calibration.skew is not None or not record.money:
            return unpriced, None
        # Nothing has shown how the two clocks agree, so a far-off time rules nothing out.
        distant = search((by_amount, record.money), far)
        return [r for r in distant if not self._openings[r.effect].has_records], None

    def _search(
        self, unclaimed: Unclaimed, place: tuple[str, object], when: tuple[int, int], full_too: bool
    ) -> list[Request]:
        if not (queue := self._queues.get(place)):
            return []
        places = queue.between(*when)
        able = (
            request
            for request in map(queue.requests.__getitem__, places)
            if full_too or self._openings[request.effect].room or self._is_guarded(request)
            if self._can_have_made(request, unclaimed)
        )
        if len(places) > _CROWD and any(able):
            raise _Crowded(queue, places)
        return list(able)

    def _can_have_made(self, request: Request, unclaimed: Unclaimed) -> bool:
        record, calibration = unclaimed.record, unclaimed.calibration
        if calibration.contradicts_id(record, request) or not calibration.is_addressed_by(request):
            return False
        if record.key and request.key and record.key != normal(request.key):
            return False
        # A bare route may be of any kind, until the log shows which route it is about.
        may_be_any = request.kind == request.route and (request.money or not calibration.kinds)
        if not (may_be_any or calibration.is_kind(record.kind, request)):
            return False
        subjects = self._openings[request.effect].subjects
        return self._is_sibling(record, request) or not any(
            calibration.contradicts_subject(record, subject) for subject in subjects
        )

    def _is_sibling(self, record: Record, request: Request) -> bool:
        """Metadata that two refunds merely share, such as a reason, does not link them."""
        opening = self._openings[request.effect]
        return record.subject in opening.names or not opening.subjects.isdisjoint(record.names)

    def _is_guarded(self, request: Request) -> bool:
        return request.id in self._openings[request.effect].guarded


def _start(request: Request) -> int:
    return request.start


def _overlaps(request: Request, when: tuple[int, int]) -> bool:
    return request.start <= when[1] and when[0] <= (request.end or request.start)
