"""The audit's conclusions, as the index hands them out."""

from typing import Literal

from msgspec import Struct

from twice_audit.model.accounts import BlindSpot
from twice_audit.model.effects import Effect, Excess
from twice_audit.model.findings import Finding, Verdict
from twice_audit.model.run import Ending, Run

ThreadOrder = Literal["worst", "newest", "oldest", "reruns", "name"]
FindingOrder = Literal["worst", "newest", "oldest"]
EffectFilter = Literal["all", "duplicates", "repeated-keys", "missing-keys", "unknown"]


class Totals(Struct, frozen=True, kw_only=True):
    threads: int
    checkpoints: int
    spans: int
    provider_records: int
    effects: int
    excess: tuple[Excess, ...]
    # How many threads have each verdict, and how many findings each severity.
    verdicts: dict[str, int]
    severities: dict[str, int]
    # Gaps that belong to no one thread.
    case_gaps: int
    # To customers. Like `excess`, it is the sum of the findings'.
    owed: tuple[Excess, ...] = ()
    # By the guard.
    kept: tuple[Excess, ...] = ()
    # The findings that keep `excess` from being the whole story.
    gaps: int = 0
    unpriced: int = 0
    wrong_amounts: int = 0
    # With any of these, more may have been overpaid than `excess`.
    blind_spots: tuple[BlindSpot, ...] = ()
    # Whether the only gap is that there is no journal, and the exports settle every payment.
    is_reconciled: bool = False


class ThreadSummary(Struct, frozen=True, kw_only=True):
    thread: str
    verdict: Verdict
    state: Ending
    first: int | None
    last: int | None
    version: str | None
    checkpoints: int
    invocations: int
    reruns: int
    effects: int
    gaps: int


class ThreadReport(Struct, frozen=True):
    summary: ThreadSummary
    run: Run
    # Oldest first. An effect may have requests from other threads too.
    effects: tuple[Effect, ...]
    # Worst first.
    findings: tuple[Finding, ...]

    @property
    def verdict(self) -> Verdict:
        return self.summary.verdict
