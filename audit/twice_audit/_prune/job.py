"""One run of `twice prune` or `twice forget`, as each thing that holds data is told of it."""

from dataclasses import dataclass, field
from pathlib import Path

from twice_audit._case import Case
from twice_audit._sources.removals import Forgotten, Removals
from twice_audit.model.removals import RemovalReport


@dataclass
class Job:
    case: Case
    folder: Path
    # If not, it only fills in the report.
    is_real: bool
    removals: Removals
    # The name of the latest record of a removal, which is this one's once that is written.
    record: str = ""
    # By thread, the short ids of the spans that this run or an earlier one pruned.
    pruned: dict[str, set[str]] = field(default_factory=dict)
    # The pruned threads that have done nothing since, with the last time of each.
    gone: dict[str, int] = field(default_factory=dict)
    # The checkpoint files that the journal leads to.
    databases: tuple[str, ...] = ()
    # Of `twice forget`.
    thread: str = ""
    forgotten: Forgotten | None = None
    report: RemovalReport = field(default_factory=RemovalReport)

    @property
    def journal(self) -> Path:
        return self.folder / "journal"

    def forgotten_until(self, thread: str) -> int:
        """0 for a thread that never was."""
        forgotten = self.forgotten if thread == self.thread else self.removals.forgotten(thread)
        return forgotten.until if forgotten else 0

    def could_not(self, what: str) -> None:
        self.report.left.append(what)
        self.report.is_incomplete = True
