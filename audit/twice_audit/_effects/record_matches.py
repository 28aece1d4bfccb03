"""Giving each of the providers' records to its effect."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

from msgspec import Struct

from twice_audit._effects.log_accounts import LogAccount
from twice_audit._effects.log_calibration import (
    MOST_OFFSETS,
    LogCalibration,
    Sample,
    offset_of,
    sample_of,
)
from twice_audit._effects.match_by_amount import AmountMatch, OpenRequests, Unclaimed
from twice_audit._effects.matching import CLOCK_SLACK, match_surely
from twice_audit._effects.record_folding import Held
from twice_audit._ids import stable_id
from twice_audit.model.base import Money
from twice_audit.model.effects import Match, Request
from twice_audit.model.provider import Orphan, Record

# The basis of a record that has no effect, because it could be several's.
_AMBIGUOUS = "ambiguous"
# A key or a subject of more effects than this settles no record, and leaves a gap.
_CROWD = 1000
_EARLIEST = 64
# A record's row, its effect and the basis.
Placed = Iterator[tuple[int, str | None, str]]


class SureMatch(NamedTuple):
    """With no effect, a record whose key or subject is that of a crowd."""

    row: int
    effect: str | None
    basis: str
    log: int
    # What it shows of its log.
    sample: Sample | None = None
    offset: int | None = None
    reached: int | None = None


class Circumstances(Struct, frozen=True, omit_defaults=True):
    """What matching learned of an effect, beside its records."""

    # Whether a row in doubt may have been about it. That it has no record then proves nothing.
    has_doubtful_row: bool = False
    # Of an effect that has no request.
    subject: str = ""
    threads: tuple[str, ...] = ()
    has_failed: bool = False


class Runs(Protocol):
    """What all the threads show. `_index.lookup` says what each member gives."""

    @property
    def kinds(self) -> dict[str, bool]: ...
    @property
    def recorded_period(self) -> tuple[int, int] | None: ...
    @property
    def has_subjects(self) -> bool: ...
    def requests(self, field: str, value: str) -> Iterator[Request]: ...
    def has_effect(self, effect: str) -> bool: ...
    def without_own_record(self, kinds: Iterable[str]) -> Iterator[list[Request]]: ...
    def ran_unrecorded(self, earliest: int, latest: int) -> bool: ...
    def is_unrecorded(self, thread: str) -> bool: ...
    def holding(self, subject: str) -> list[str]: ...
    def has_failed_since(self, thread: str, time: int) -> bool: ...


class Records(Protocol):
    """The records, once the sure matches are made. Lists come oldest first."""

    def offsets(self, log: int, most: int) -> list[int]: ...
    def crowded(self) -> Iterator[Held]: ...
    def unclaimed(self) -> Iterator[Held]: ...
    def unclaimed_kinds(self) -> set[str]: ...
    def claim(self, placed: Placed) -> None: ...
    def matches(self, effect: str) -> list[Match]: ...

    def unclaimed_repeats(self) -> Iterator[Held]:
        """Those that share kind, subject and amount with another."""

    def samples(self) -> Iterator[tuple[int, Sample, int]]:
        """Each log's different samples, with the start of the latest request that gave one."""

    def tallies(self) -> Iterator[tuple[int, Money | None, bool, bool, int]]:
        """Counts by log, amount, whether they have an effect, and whether they have a basis."""


class Accounts(Protocol):
    """What history shows. `_engine.accounts` says which records each member claims."""

    def match(self) -> None: ...
    def match_the_rest(self) -> None: ...


def sure_matches(records: Iterable[Held], runs: Runs) -> Iterator[SureMatch]:
    """Each depends only on the record, and on the requests that bear one of its names."""
    requests = _Candidates(runs)
    for row, log, record in records:
        requests.met_a_crowd = False
        found = match_surely(record, requests)
        if requests.met_a_crowd and not (found and found[1] == "id"):
            yield SureMatch(row, None, _AMBIGUOUS, log)
        elif found:
            request, basis = found
            shown = sample_of(record, *found), offset_of(record, *found), request.start
            yield SureMatch(row, request.effect, basis, log, *shown)


class _Candidates:
    """Of an effect's many requests under one name, the first at each amount stands for the rest."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._recall = lru_cache(256)(self._distinct)
        self.met_a_crowd = False

    def with_provider_id(self, id: str) -> list[Request]:
        return self._with("provider_id", id)

    def with_key(self, key: str) -> list[Request]:
        return self._with("key", key)

    def with_subject(self, subject: str) -> list[Request]:
        return self._with("subject", subject)

    def _with(self, field: str, value: str) -> list[Request]:
        found = self._recall(field, value)
        if len(found) <= _CROWD:
            return found
        self.met_a_crowd = True
        # Only an id can settle the record, so the rest of a crowd need not be gone through.
        return found if field == "provider_id" else found[:_EARLIEST]

    def _distinct(self, field: str, value: str) -> list[Request]:
        found: dict[object, Request] = {}
        for number, request in enumerate(self._runs.requests(field, value)):
            if field != "key" or request.key_origin != "junk":
                # The earliest all count: each may have been told another id, or sent another key.
                found.setdefault(
                    number if number < _EARLIEST else (request.effect, request.money), request
                )
            if len(found) > _CROWD:
                break
        return list(found.values())


class RemainingRecords:
    """Those that no id, key or subject settles. Each depends on all the others."""

    def __init__(self, records: Records, runs: Runs, logs: Sequence[LogAccount]) -> None:
        self._records = records
        self._runs = runs
        self._logs = logs
        self._holding = lru_cache(256)(runs.holding)
        self._unrequested: set[str] = set()
        self._doubted: set[str] = set()

    def match(self, history: Accounts) -> tuple[list[Orphan], dict[str, Circumstances]]:
        """Also brings each log's account up to date."""
        records = self._records
        self._calibrate()
        for _, log, record in records.crowded():
            self._logs[log].gaps.ambiguous(record, [None])
            self._logs[log].coverage.is_whole = False
        records.claim(self._by_amount())
        history.match()
        orphans = list(self._orphans())
        records.claim(self._by_state())
        records.claim(self._paid_twice())
        history.match_the_rest()
        for account in self._logs:
            self._doubt_rejected(account)
        for log, money, has_effect, has_basis, count in records.tallies():
            of = self._logs[log]
            part = of.matched if has_effect else of.ambiguous if has_basis else of.unmatched
            part.add(money, count)
        doubted = dict.fromkeys(self._doubted, Circumstances(has_doubtful_row=True))
        return orphans, doubted | {id: self._circumstances(id) for id in self._unrequested}

    def _calibrate(self) -> None:
        """Tells each log what its sure matches show."""
        for log, sample, reached in self._records.samples():
            coverage = self._logs[log].coverage
            coverage.calibration.learn(sample)
            coverage.reached = max(coverage.reached, reached)
        for log in range(len(self._logs)):
            offsets = self._calibration(log).offsets
            offsets += self._records.offsets(log, MOST_OFFSETS - len(offsets))

    def _by_amount(self) -> Placed:
        if not self._runs.kinds or not (kinds := self._records.unclaimed_kinds()):
            return
        named = (pair for log in self._logs for pair in log.coverage.calibration.kinds)
        kinds |= {ours for theirs, ours in named if theirs in kinds}
        open_requests = OpenRequests(
            (requests, self._records.matches(requests[0].effect))
            for requests in self._runs.without_own_record(kinds)
        )
        unclaimed = (Unclaimed(*h, self._calibration(h.log)) for h in self._records.unclaimed())
        for found in open_requests.place(unclaimed):
            if isinstance(found, AmountMatch):
                yield found.row, found.effect, found.basis
                continue
            doubted, threads = found.unclaimed, (request.thread for request in found.requests)
            self._doubted.update(request.effect for request in found.requests)
            self._logs[doubted.log].gaps.ambiguous(doubted.record, threads)
            yield doubted.row, None, _AMBIGUOUS

    def _orphans(self) -> Iterator[Orphan]:
        if not (period := self._runs.recorded_period):
            return
        for _, log, record in self._records.unclaimed():
            earliest, latest = self._calibration(log).on_our_clock(record)
            # Would a request that the app made at about this time be in the journal?
            if latest < period[0] or period[1] < earliest or not self._is_asked_for(record, log):
                continue
            if not self._runs.ran_unrecorded(earliest, latest):
                holders = self._holders(record.names)
                if not any(map(self._runs.is_unrecorded, holders)):
                    yield Orphan(record, holders)

    def _is_asked_for(self, record: Record, log: int) -> bool:
        """A provider does much that is no business of the graph's, such as taking payments."""
        kinds, learned = self._runs.kinds, self._calibration(log).kinds
        if record.kind in kinds or any(kind == record.kind for kind, _ in learned):
            return True
        # Runs that refunded nothing have named no kind, and any refund is then a surprise.
        return record.kind == "refund" and not any(kinds.values())

    def _by_state(self) -> Placed:
        """A thread that ran unrecorded, and whose state holds a record's subject, claims it."""
        for row, _, record in self._records.unclaimed() if self._runs.has_subjects else ():
            subject = next(filter(self._holding, record.names), None)
            if subject and any(map(self._runs.is_unrecorded, self._holding(subject))):
                yield from self._without_request(row, record, subject)

    def _paid_twice(self) -> Placed:
        """In a plain log, a subject names one effect even if nothing else is known of it."""
        for row, log, record in self._records.unclaimed_repeats():
            if not record.provider and (not self._runs.kinds or self._is_asked_for(record, log)):
                yield from self._without_request(row, record, record.subject)

    def _without_request(self, row: int, record: Record, subject: str | None) -> Placed:
        """Under the id that the effect would have if it had been declared, unless it was."""
        effect = stable_id("declared", record.kind, subject)
        if not self._runs.has_effect(effect):
            self._unrequested.add(effect)
            yield row, effect, "subject"

    def _circumstances(self, effect: str) -> Circumstances:
        matches = self._records.matches(effect)
        names, time = matches[0].record.names, matches[-1].record.time + CLOCK_SLACK
        subject = next(filter(self._holding, names), names[0])
        threads = self._holders([subject])
        # One thread that saw the effect through is enough.
        has_failed = all(self._runs.has_failed_since(thread, time) for thread in threads)
        return Circumstances(subject=subject, threads=threads, has_failed=has_failed)

    def _doubt_rejected(self, log: LogAccount) -> None:
        """A row that cannot be read is a gap in the threads of its subject, or else the case's."""

        @lru_cache(256)
        def senders(subject: str) -> list[str | None]:
            about = list(self._runs.requests("subject", subject))
            self._doubted.update(request.effect for request in about)
            return list(dict.fromkeys(request.thread for request in about))

        for row in log.intake.rejected:
            threads = senders(row.subject) if row.subject else []
            holders = self._holders([row.subject] if row.subject else [])
            log.gaps.unreadable(row, [*threads, *holders] or [None])
            if not threads:
                # It could be about any effect, so no missing record proves anything.
                log.coverage.is_whole = False

    def _holders(self, subjects: Iterable[str]) -> tuple[str, ...]:
        subjects = subjects if self._runs.has_subjects else ()
        return tuple(dict.fromkeys(t for subject in subjects for t in self._holding(subject)))

    def _calibration(self, log: int) -> LogCalibration:
        return self._logs[log].coverage.calibration
