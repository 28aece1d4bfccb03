"""What the providers' logs leave open, as gaps on the threads concerned."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from twice_audit._rules.evidence_gap import about_gap
from twice_audit.model.base import Gap, Pointer
from twice_audit.model.findings import Finding
from twice_audit.model.provider import Record, RejectedRow
from twice_audit.model.wording import counted, moment, money

_MAX_POINTERS = 20


class LogGaps:
    """The rows of one log that are in doubt, gathered into one gap of each sort for each thread."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._counts: Counter[tuple[str, str | None]] = Counter()
        self._pointers: dict[tuple[str, str | None], list[Pointer]] = defaultdict(list)
        self._examples: dict[tuple[str, str | None], str] = {}

    def unreadable(self, row: RejectedRow, threads: Iterable[str | None]) -> None:
        self._add("rows", threads, row.pointer, row.reason.rstrip("."))

    def ambiguous(self, record: Record, threads: Iterable[str | None]) -> None:
        amount = f" of {money(record.money)}" if record.money else ""
        example = f"a {record.kind}{amount} at {moment(record.time)}"
        self._add("ambiguous", threads, record.pointer, example)

    def findings(self, lack: str | None) -> Iterator[Finding]:
        if lack:
            what = f"{self._name} is incomplete: {lack}. That a record is not in it proves nothing."
            fix = "Export all of it into one file; pages may follow one another as JSON Lines."
            yield about_gap(Gap(f"incomplete:{self._name}", what, fix), ())
        for (sort, thread), count in self._counts.items():
            pointers = self._pointers[sort, thread]
            example = f"{pointers[0].at}: {self._examples[sort, thread]}"
            if sort == "rows":
                what = f"{counted(count, 'row')} of {self._name} could not be read, and may show"
                what += f" a duplicate ({example})."
                fix = "Correct it, or export the log again."
            else:
                what = f"{counted(count, 'record')} of {self._name} may be this thread's, and the"
                what += f" evidence does not settle it ({example})."
                fix = (
                    "Give an export that has the provider's ids or the keys, and have the app note "
                    "each id with `call.applied(id)`."
                )
            gap = Gap(f"{sort}:{self._name}", what, fix, evidence=tuple(pointers))
            yield about_gap(gap, (thread,) if thread else ())

    def _add(
        self, sort: str, threads: Iterable[str | None], pointer: Pointer, example: str
    ) -> None:
        for thread in dict.fromkeys(threads):
            self._counts[sort, thread] += 1
            self._examples.setdefault((sort, thread), example)
            if len(pointers := self._pointers[sort, thread]) < _MAX_POINTERS:
                pointers.append(pointer)
