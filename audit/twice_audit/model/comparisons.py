"""What comparing two threads, or two sets of threads, found. Its texts hold users' own."""

from typing import Literal, NamedTuple

from msgspec import Struct

from twice_audit.model.effects import Effect, Request
from twice_audit.model.findings import Severity
from twice_audit.model.report import ThreadReport
from twice_audit.model.run import Work
from twice_audit.model.values import Hop, Spot, Trace

Standing = Literal["new", "remains", "untested", "fixed"]
# Worst first, each with its label.
STANDINGS: dict[Standing, str] = {
    "new": "New",
    "remains": "Remains",
    "untested": "Not exercised",
    "fixed": "Fixed",
}


class Note(Struct, frozen=True):
    standing: Standing
    # Holds users' text.
    text: str
    # A thread of the later group that shows it.
    example: str | None = None


class RuleChange(Struct, frozen=True, kw_only=True):
    rule: str
    severity: Severity
    before: int
    after: int
    # None for a rule that finds no problems.
    standing: Standing | None
    # Worst first.
    notes: tuple[Note, ...]
    notes_left_out: int


class RuleComparison(Struct, frozen=True):
    headline: str
    changes: tuple[RuleChange, ...]
    limits: tuple[str, ...]


class Step(Struct, frozen=True):
    work: Work
    # Oldest first.
    requests: tuple[Request, ...]
    # The work of its subgraph, and the tasks that it called.
    inner: tuple["Step", ...]

    @property
    def at_least(self) -> bool:
        return not all(execution.recorded for execution in self.work.executions)


Outside = Literal["input", "answer", "edit"]


class Held(Struct, frozen=True):
    """One side's value, masked."""

    text: str
    spot: Spot | None
    # Looked for only where the runs part.
    writer: Hop | None = None


class ValueDifference(Struct, frozen=True):
    path: str
    left: Held | None
    right: Held | None


class Pair(Struct, frozen=True):
    """The same step in both threads, one that only one of them took, or what came from outside."""

    left: Step | None
    right: Step | None
    is_different: bool
    # How many steps hold it.
    depth: int = 0
    # It then has no steps, and `came` says which threads it reached.
    outside: Outside | None = None
    came: tuple[bool, bool] = (False, False)
    # Those that first differ here, amounts first, and how many more there are.
    values: tuple[ValueDifference, ...] = ()
    more_values: int = 0
    # How many differences of earlier steps it wrote again.
    passed_on: int = 0

    @property
    def sides(self) -> tuple[bool, bool]:
        return self.came if self.outside else (bool(self.left), bool(self.right))

    @property
    def work(self) -> Work:
        return next(step.work for step in (self.left, self.right) if step)


class Side(NamedTuple):
    name: str
    report: ThreadReport

    @property
    def has_spans(self) -> bool:
        return any(e.recorded for work in self.report.run.works for e in work.executions)

    @property
    def has_history(self) -> bool:
        return bool(self.report.run.history.checkpoints)

    def effects(self, kind: str) -> list[Effect]:
        return [effect for effect in self.report.effects if effect.kind == kind]

    def requests(self, kind: str) -> list[Request]:
        thread = self.report.summary.thread
        return [r for effect in self.effects(kind) for r in effect.requests if r.thread == thread]


class Difference(Struct, frozen=True):
    topic: str
    text: str


class Amounts(Struct, frozen=True):
    """One effect that was sent at different amounts, and where each came from, if that is saved."""

    kind: str
    requests: tuple[Request, Request]
    traces: tuple[Trace | None, Trace | None]


class ThreadComparison(Struct, frozen=True):
    # What matters most comes first.
    differences: tuple[Difference, ...]
    # What the evidence does not let anyone compare.
    limits: tuple[str, ...]
    pairs: tuple[Pair, ...]
    # The first that differs, counting a subgraph's steps before the node that holds them.
    parting: Pair | None
    amounts: tuple[Amounts, ...]
    # The names of the ids and times that differ between any two runs.
    left_out: tuple[str, ...]
