"""What it proves when a log has no record of a request."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from twice_audit._effects.log_calibration import LogCalibration
from twice_audit._effects.matching import CLOCK_SLACK, guard_of, without_record
from twice_audit.model.effects import Match, Request
from twice_audit.model.provider import Absence, Record

_SECOND = 10**9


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

    @property
    def extent(self) -> tuple[int | None, ...]:
        """All that `spans` depends on, beside `nature`. It moves whenever the log grows."""
        return self.first, self.last, self.reached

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
        return self.name, self.period, self.is_whole, self.first is None, self._skew, names

    def is_about(self, request: Request) -> bool:
        # A log with no rows at all is taken to be one of payments.
        of_kind = any(self.calibration.is_kind(kind, request) for kind in self.kinds)
        is_empty = not self.kinds and self.first is None
        return self.calibration.is_addressed_by(request) and (
            of_kind or (is_empty and bool(request.money))
        )

    def is_stated_for(self, request: Request) -> bool:
        """A request at the period's very edge may be booked beyond it by the provider's clock."""
        if not self.period:
            return False
        skew, (start, end) = self._skew, self.period
        return start <= request.start + min(skew, 0) and _end(request) + max(skew, 0) <= end

    def spans(self, request: Request) -> bool:
        """Only a later row shows that the log was exported after the request."""
        if self.first is None or self.last is None:
            return False
        skew = self._skew
        margin = CLOCK_SLACK if skew else 0
        is_followed = request.start < self.reached or _end(request) + skew + margin <= self.last
        return self.first - CLOCK_SLACK <= request.start + skew and is_followed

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
    if kinds and not all(log.period for log in relevant):
        return True
    findable = bool(kinds or first.subject or first.money)
    return findable and all(any(log.is_stated_for(r) for log in relevant) for r in requests)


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
    log = stated or next((log for log in relevant if not log.period and log.spans(request)), None)
    return Absence(request.id, log.name, bool(stated)) if log else None


def _end(request: Request) -> int:
    return request.end or request.start
