"""What the rules concluded."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from twice_audit._ids import stable_id
from twice_audit.model.accounts import About
from twice_audit.model.base import Money, Pointer
from twice_audit.model.effects import Excess

Severity = Literal["critical", "warning", "info"]
Certainty = Literal["confirmed", "possible"]
Verdict = Literal["incident", "at-risk", "inconclusive", "clean"]
# What a rule finds. harm: it has happened, or may have. weakness: it lets harm happen.
# guard-held: something stopped a harm. gap: evidence is missing. note: it only explains.
RuleNature = Literal["harm", "weakness", "guard-held", "gap", "note"]
# A figure or list of the case's, to which a rule's findings add.
Figure = Literal[
    "duplicates",
    "reruns",
    "unsafe-threads",
    "missing-keys",
    "unknown-outcomes",
    "wrong-amounts",
    "debts",
]

# Both worst first.
SEVERITIES: tuple[Severity, ...] = ("critical", "warning", "info")
VERDICTS: tuple[Verdict, ...] = ("incident", "at-risk", "inconclusive", "clean")


class Finding(Struct, frozen=True, kw_only=True):
    id: str
    rule: str
    # What its rule declares. Code outside the rules goes by these, and never by the name.
    nature: RuleNature
    figure: Figure | None = None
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
    # Of a re-run. `at_least` says that `runs` is a lower bound.
    runs: int | None = None
    at_least: bool = False
    # Of findings about an effect.
    effect: str | None = None
    kind: str | None = None
    subject: str | None = None
    # Of a finding about a record that has no effect.
    money: Money | None = None
    # What it says was overpaid. No two findings claim the same money.
    excess: tuple[Excess, ...] = ()
    # What it says a customer is still owed.
    owed: tuple[Excess, ...] = ()
    # What it says the guard kept from being paid again.
    kept: tuple[Excess, ...] = ()
    # Of a finding about a payment: what that was for, and when it was made or should have been.
    about: About = About()
    paid_at: int | None = None
    # What format 1 reviews and packs may call it. They digest what is masked, so never export them.
    former_ids: tuple[str, ...] = ()
    # Of a gap: its sort, such as "no-spans".
    gap: str | None = None

    @property
    def date(self) -> int | None:
        """What puts it in a period."""
        return self.paid_at or self.time

    @property
    def cause(self) -> str | None:
        return self.causes[-1] if self.causes else None

    @property
    def message(self) -> str:
        return " ".join(part for part in (self.what, self.why, self.fix) if part)

    @property
    def group(self) -> str:
        return group_id(self.rule, self.node, self.cause)

    @property
    def rank(self) -> int:
        """By severity. Within one, what has happened comes before what could."""
        is_duplicate, is_sure = self.figure == "duplicates", self.certainty == "confirmed"
        return SEVERITIES.index(self.severity) * 4 + (not is_duplicate) * 2 + (not is_sure)

    @property
    def is_unpriced(self) -> bool:
        """A critical duplicate has a price, even if its money is counted with another."""
        return self.figure == "duplicates" and self.severity != "critical" and not self.excess

    @property
    def is_debt(self) -> bool:
        """Whether its money is owed to a customer, even if it has no price."""
        return self.figure == "debts" or bool(self.owed)

    @property
    def weight(self) -> float:
        """Orders findings of one rank, the heavier first. It is no amount: it mixes currencies."""
        parts = *self.excess, *self.owed
        return float(sum(part.confirmed + part.possible for part in parts)) if parts else 0.0


def group_id(rule: str, node: str | None, cause: str | None) -> str:
    return f"group-{stable_id(rule, node, cause)[:10]}"


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """The one order of findings. The index sorts by the same four values."""
    return sorted(findings, key=lambda f: (f.rank, -f.weight, f.date or 0, f.id))


def total_excess(parts: Iterable[Excess]) -> tuple[Excess, ...]:
    """The one sum of excess: a part for each currency that has any, in the order of their codes."""
    sums: dict[str, tuple[Decimal, Decimal]] = {}
    for part in parts:
        if part.confirmed or part.possible:
            confirmed, possible = sums.get(part.currency, (0, 0))
            sums[part.currency] = confirmed + part.confirmed, possible + part.possible
    return tuple(Excess(currency, *sums[currency]) for currency in sorted(sums))


def amounts(excess: Iterable[Excess], certainty: Certainty) -> tuple[Money, ...]:
    """What was surely overpaid, or what perhaps was as well, where that is anything."""
    found = (Money(getattr(part, certainty), part.currency) for part in excess)
    return tuple(each for each in found if each.amount)


def verdict_of(findings: Sequence[Finding]) -> Verdict:
    severities = {finding.severity for finding in findings}
    if "critical" in severities:
        return "incident"
    if "warning" in severities:
        return "at-risk"
    return "inconclusive" if any(finding.nature == "gap" for finding in findings) else "clean"
