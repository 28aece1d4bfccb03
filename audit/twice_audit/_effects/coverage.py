"""What it proves when a log has no record of a request."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from twice_audit._effects.log_calibration import LogCalibration
from twice_audit._effects.matching import CLOCK_SLACK, guard_of, without_record
from twice_audit.model.effects import Match, Request
from twice_audit.model.provider import Absence, Reach, Record, Stretch

_SECOND = 10**9
Extent = tuple[Reach, int]


@dataclass
class Coverage:
    """What one provider log holds."""

    name: str
    calibration: LogCalibration
    # For which twice.toml says that it is complete.
    period: tuple[int, int] | None
    kinds: set[str] = field(default_factory=set)
    # The times of its first and last rows.
    first: int | None = None
    last: int | None = None
    # The start of the latest request that it surely has a record of.
    reached: int = 0
    # False if rows are known to be missing or unreadable.
    is_whole: bool = True
    reach: Reach = field(default_factory=Reach)

    @property
    def extent(self) -> Extent:
        """What moves whenever the log grows."""
        return self.reach, self.reached

    @property
    def nature(self) -> tuple[object, ...]:
        """All else that the functions in this file depend on."""
        calibration = self.calibration
        names = (
            sorted(self.kinds),
            calibration.provider,
            sorted(calibration.kinds),
            sorted(calibration.providers),
        )
        timing = self.period, self.reach.lag, self.first is None, self._skew
        return self.name, self.is_whole, timing, names

    def is_about(self, request: Request) -> bool:
        # A log with no rows at all is taken to be one of payments.
        of_kind = any(self.calibration.is_kind(kind, request) for kind in self.kinds)
        is_empty = not self.kinds and self.first is None
        return self.calibration.is_addressed_by(request) and (
            of_kind or (is_empty and bool(request.money))
        )

    def is_stated_for(self, request: Request, *, settled: bool = True) -> bool:
        """A request at the period's very edge may be booked beyond it by the provider's clock."""
        if not self.period:
            return False
        skew, (start, end) = self._skew, self.period
        latest = _end(request) + max(skew, 0) + self.reach.lag * settled
        return start <= request.start + min(skew, 0) and latest <= end

    def began_before(self, request: Request) -> bool:
        """Settlement may put two tries in two batches, unless the batch has older rows too."""
        start = request.start + self._skew - CLOCK_SLACK
        return not self.reach.lag or any(s.first <= start <= s.last for s in self.reach.stretches)

    def spans(self, request: Request, logs: Sequence["Coverage"]) -> bool:
        """Whether rows from before and after a request were exported with no hole between."""
        skew, lag, own = self._skew, self.reach.lag, self.reach.stretches
        start = request.start + skew + CLOCK_SLACK
        # A clock that seems right may be up to a second ahead.
        end = _end(request) + skew + lag + (CLOCK_SLACK if skew else _SECOND)
        if own and not lag and own[-1].first <= start and request.start < self.reached:
            return True
        if lag:
            kin = (log for log in logs if log.calibration.provider == self.calibration.provider)
            own = _joined(tuple(log.reach.stretches for log in kin), lag)
        return any(stretch.first <= start and end <= stretch.last for stretch in own)

    @property
    def _skew(self) -> int:
        """Less than a second is only a log that drops the fractions."""
        skew = self.calibration.skew or 0
        return skew if abs(skew) > _SECOND else 0


def is_covered(
    requests: Sequence[Request], matches: Sequence[Match], logs: Sequence[Coverage]
) -> bool:
    """Whether a request of this effect that has no record did not happen."""
    first = requests[0]
    kinds = {match.record.kind for match in matches}
    relevant = [log for log in logs if log.kinds & kinds or log.is_about(first)]
    if not all(match.is_sure for match in matches) or not all(log.is_whole for log in relevant):
        return False
    # A log that has no record of the effect may be another account's, unless the settings vouch.
    unstated = [log for log in relevant if kinds and not log.period]
    paired = {match.request for match in matches}
    recorded = [request.start for request in requests if request.id in paired]

    def is_settled(request: Request) -> bool:
        if any(log.is_stated_for(request) for log in relevant):
            return True
        # A try and its prompt retry are exported together. A log may end on the try before.
        after = bisect_left(recorded, request.start)
        is_retried = after < len(recorded) and recorded[after] - request.start <= CLOCK_SLACK
        return any(
            (is_retried and log.began_before(request)) or log.spans(request, unstated)
            for log in unstated
        )

    findable = bool(kinds or first.subject or first.money)
    in_question = without_record(requests, matches) if kinds else requests
    return findable and all(map(is_settled, in_question))


def moved_from(logs: Sequence[Coverage], before: Sequence[Extent]) -> int | None:
    """Requests that ended before this time are judged as they were when the logs reached so far."""
    times: list[int] = []
    for log, (reach, reached) in zip(logs, before, strict=False):
        old, new = reach.stretches, log.reach.stretches
        is_settled_late = any(each.reach.lag for each in logs)
        if old != new and (is_settled_late or [s.first for s in old] != [s.first for s in new]):
            return 0
        ends = (min(a.last, b.last) for a, b in zip(old, new, strict=True) if a != b)
        times += (end - log._skew - CLOCK_SLACK for end in ends)
        if reached != log.reached:
            times.append(min(reached, log.reached))
    return min(times, default=None)


def awaits(requests: Sequence[Request], matches: Sequence[Match], logs: Sequence[Coverage]) -> bool:
    """Whether a log that reached further could show that a request with no record has none."""
    if not (logs and (missing := without_record(requests, matches))):
        return False
    return bool(matches) or any(log.is_about(request) for request in missing for log in logs)


def find_absences(
    requests: Sequence[Request], matches: Sequence[Match], logs: Sequence[Coverage]
) -> Iterator[Absence]:
    """`matches` are paired, and include the records that failed."""
    happened = [match for match in matches if match.record.status == "done"]
    failures = {m.request: m.record for m in matches if m.record.status != "done"}
    paired = {match.request for match in happened}
    # What a guard made one change is looked for once, unless the provider gave it several ids.
    known = {guard_of(request): request.provider_id for request in requests if request.id in paired}
    for request in sorted(without_record(requests, happened), key=lambda r: r.id not in failures):
        guard, id = guard_of(request), request.provider_id
        if request.outcome == "unknown" or (request.outcome == "replayed" and happened):
            continue
        if guard and guard in known and (request.guard or not id or known[guard] in (None, id)):
            continue
        known[guard] = id
        failure = failures.get(request.id)
        # A refund that failed and was made again is at the provider.
        if not (failure and happened) and (absence := _absence(request, failure, logs)):
            yield absence


def _absence(request: Request, failure: Record | None, logs: Sequence[Coverage]) -> Absence | None:
    relevant = [log for log in logs if log.is_about(request)]
    stated = next((log for log in relevant if log.is_stated_for(request)), None)
    if failure:
        return Absence(request.id, failure.pointer.at.rpartition(":")[0], bool(stated), failure)
    if not all(log.is_whole for log in relevant):
        return None
    likely = (
        log
        for log in relevant
        if (log.is_stated_for(request, settled=False) if log.period else log.spans(request, logs))
    )
    log = stated or next(likely, None)
    return Absence(request.id, log.name, bool(stated)) if log else None


@lru_cache(maxsize=16)
def _joined(of_logs: tuple[tuple[Stretch, ...], ...], lag: int) -> tuple[Stretch, ...]:
    """Consecutive batches as one stretch, whichever files hold them."""
    # A batch's oldest row may have been settled late, and its peers be in the batch before.
    batches = [
        Stretch(min(s.first + lag, s.last), s.last, s.batch) for of_log in of_logs for s in of_log
    ]
    ending_in: dict[tuple[str, int], Stretch] = {}
    for batch, first, last in sorted((s.batch, s.first, s.last) for s in batches if s.batch):
        if before := ending_in.pop(batch, None) or ending_in.pop((batch[0], batch[1] - 1), None):
            first, last = before.first, max(last, before.last)
        ending_in[batch] = Stretch(first, last)
    return (*(stretch for stretch in batches if not stretch.batch), *ending_in.values())


def _end(request: Request) -> int:
    return request.end or request.start
