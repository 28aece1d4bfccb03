"""What a drill found."""

from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct

from twice import hooks

FORMAT = 1
Fault = Literal["none", hooks.Fault, "resumed-twice", "redelivered", "model-repeat"]
FAULTS: tuple[Fault, ...] = get_args(Fault)
# The strongest first.
Durability = Literal["sync", "async", "exit"]
DURABILITIES: tuple[Durability, ...] = get_args(Durability)


class DrilledEffect(Struct, frozen=True, kw_only=True):
    kind: str
    subject: str | None
    node: str | None
    # "file:line"
    code: str | None
    # For each fault, the worst of its trials. Left out if none of them tells.
    reached: dict[Fault, int]
    # Those that could befall it, and that the drill cannot act out.
    untried: tuple[Fault, ...]


class Failure(Struct, frozen=True, kw_only=True):
    problem: Literal["duplicate", "lost"]
    kind: str
    subject: str | None
    node: str | None
    code: str | None
    faults: tuple[Fault, ...]
    what: str
    why: str
    fix: str
    # The case of the first trial that shows it.
    case: str


class TrialSummary(Struct, frozen=True, kw_only=True):
    case: str
    thread: str
    fault: Fault
    ended: str
    # The claims that the drill had to settle or release, as a person would have to.
    resolved: tuple[str, ...]


class Drill(Struct, frozen=True, kw_only=True):
    """What `twice drill` prints. It is true only if the drill passed."""

    effects: tuple[DrilledEffect, ...]
    failures: tuple[Failure, ...]
    # Whole sentences on what the drill could not tell.
    doubts: tuple[str, ...]
    trials: tuple[TrialSummary, ...]
    # It holds a case for each trial.
    folder: str
    # None if the graph never ran.
    durability: Durability | None
    guard: bool
    skipped: tuple[Fault, ...]
    # What kept the trials apart: ids of their own in the input, or copies of these SQLite files.
    fresh_ids: bool
    copied: tuple[str, ...]

    @property
    def verdict(self) -> Literal["passed", "failed", "inconclusive"]:
        return "failed" if self.failures else "inconclusive" if self.doubts else "passed"

    def to_dict(self) -> dict[str, Any]:
        """What `twice drill --format json` prints."""
        fields = msgspec.json.decode(msgspec.json.encode(self))
        return {"format": FORMAT, "verdict": self.verdict, **fields}

    def __bool__(self) -> bool:
        return self.verdict == "passed"

    def __repr__(self) -> str:
        failures = (f"{f.what} {f.why} {f.fix} ({f.code})" for f in self.failures)
        return " ".join((f"<Drill: {self.verdict}.", *failures, *self.doubts)) + ">"
