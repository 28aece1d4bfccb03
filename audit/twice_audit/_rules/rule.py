"""What a rule is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from twice_audit._ids import stable_id
from twice_audit.model.base import Pointer
from twice_audit.model.findings import Certainty, Finding, Severity

Subject = TypeVar("Subject")


@dataclass(frozen=True)
class Rule(Generic[Subject]):
    """A pure function from a thread or an effect to findings, with its words for people."""

    name: str
    # A heading for a group of its findings, for a reader who has never heard of a checkpoint.
    title: str
    check: Callable[[Subject], Iterator[Finding]]


def thread_finding(
    rule: str,
    thread: str,
    name: str,
    *,
    severity: Severity,
    what: str,
    why: str,
    fix: str,
    node: str | None,
    time: int | None,
    evidence: tuple[Pointer, ...],
    certainty: Certainty = "confirmed",
) -> Finding:
    """A finding about one thread. `name` tells it from the rule's others there, for good."""
    return Finding(
        id=stable_id(rule, thread, name),
        rule=rule,
        severity=severity,
        certainty=certainty,
        threads=(thread,),
        node=node,
        what=what,
        why=why,
        fix=fix,
        time=time,
        evidence=evidence,
    )
