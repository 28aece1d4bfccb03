"""What a rule is."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from twice_audit._ids import stable_id
from twice_audit._rules.conditions import Exercise
from twice_audit.model.base import Money, summed
from twice_audit.model.effects import Effect
from twice_audit.model.findings import Figure, Finding, RuleNature
from twice_audit.model.payments import Census

Subject = TypeVar("Subject")


def extent(finding: Finding, effect: Effect | None) -> dict[str, str]:
    """What a review pins unless the rule says otherwise: how often the thing was done."""
    if effect:
        return {"requests": str(len(effect.requests))}
    return {"occurrences": str(len(finding.evidence))}


class Tested(NamedTuple):
    """As in `AuditTest`."""

    rows: int
    untested: int
    needs: str | None


@dataclass(frozen=True)
class SharedKey:
    """The effects, from any threads, to which a rule's `keys` gave one key."""

    key: str
    # Oldest first.
    effects: Sequence[Effect]


@dataclass(frozen=True)
class Rule(Generic[Subject]):
    """A pure function from what it looks at to findings, with all else that Twice knows of it."""

    name: str
    # A heading for a group of its findings, for a reader who has never heard of a checkpoint.
    title: str
    check: Callable[[Subject], Iterator[Finding]]
    _: KW_ONLY
    looks_at: type[Subject]
    # Of a rule that looks at a `SharedKey`: an effect's keys. No two may give the same finding.
    keys: Callable[[Effect], Iterable[str]] = lambda _: ()
    # The key, if any, under which it wants to see an effect though no other shares it.
    alone_under: Callable[[Effect], str | None] = lambda _: None
    nature: RuleNature
    figure: Figure | None = None
    # What has to happen again before its silence means anything. Each harm and weakness has one.
    exercised_by: Exercise | None = None
    # Completes "In 3 threads, the refund was sent, ...".
    when_fixed: str = "and the fix held"
    # Its own part of `facts`.
    pins: Callable[[Finding, Effect | None], dict[str, str]] = extent
    # Whether it holds for an effect that only history shows, and so has no keys and no tries.
    from_history: bool = False
    # Of one of an auditor's tests: what it could be applied to.
    tested: Callable[[Census], Tested] | None = None

    def __post_init__(self) -> None:
        if self.nature in ("harm", "weakness") and not self.exercised_by:
            raise TypeError(f"{self.name} needs `exercised_by`, or no fix of it can be shown.")

    def finding(self, *identity: object, **fields: Any) -> Finding:
        """`identity` tells it from the rule's other findings for good: reviews refer to it."""
        id = stable_id(self.name, *identity)
        return Finding(id=id, rule=self.name, nature=self.nature, figure=self.figure, **fields)

    def facts(self, finding: Finding, effect: Effect | None) -> dict[str, str]:
        """What a review rests on. They are stored: another spelling would reopen every review."""
        amount = effect.money if effect else finding.money
        return {
            "severity": finding.severity,
            "certainty": finding.certainty,
            "threads": ", ".join(sorted(finding.threads)),
            "amount": exact([amount] if amount else ()),
            **self.pins(finding, effect),
        }


def exact(amounts: Iterable[Money]) -> str:
    """Money as a fact spells it."""
    return ", ".join(f"{m.amount.normalize():f} {m.currency}" for m in summed(amounts) if m.amount)
