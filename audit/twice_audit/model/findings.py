"""What the rules concluded."""

from typing import Literal

from msgspec import Struct

from twice_audit.model.base import Money, Pointer

Severity = Literal["critical", "warning", "info"]
Certainty = Literal["confirmed", "possible"]
Verdict = Literal["incident", "at-risk", "inconclusive", "clean"]

# Both worst first.
SEVERITIES: tuple[Severity, ...] = ("critical", "warning", "info")
VERDICTS: tuple[Verdict, ...] = ("incident", "at-risk", "inconclusive", "clean")


class Finding(Struct, frozen=True, kw_only=True):
    id: str
    rule: str
    severity: Severity
    certainty: Certainty
    threads: tuple[str, ...]
    node: str | None
    # Whole sentences of plain text, which may hold users' text: never render them as markup.
    what: str
    why: str
    fix: str
    time: int | None
    evidence: tuple[Pointer, ...]
    causes: tuple[str, ...] = ()
    # Of `node-reran`. `at_least` says that `runs` is a lower bound.
    runs: int | None = None
    at_least: bool = False
    # Of findings about an effect.
    effect: str | None = None
    kind: str | None = None
    subject: str | None = None
    # Of a finding about a record that has no effect.
    money: Money | None = None

    @property
    def message(self) -> str:
        return " ".join(part for part in (self.what, self.why, self.fix) if part)
