"""Every rule, listed once. docs/findings.md describes them for users."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from twice_audit._rules import (
    ambiguous_write,
    differs_from_approval,
    duplicate_effect,
    effect_before_interrupt,
    events_echo,
    events_rewritten,
    evidence_gap,
    exceeds_charge,
    expired_key,
    guard_stopped,
    key_collision,
    lost_turn,
    misapplied_answer,
    missing_key,
    never_paid,
    node_reran,
    not_at_provider,
    orphan_record,
    paid_but_failed,
    provider_amount_differs,
    repeated_entry,
    repeated_key,
    resume_ignored,
    split_under_limit,
    tool_error,
    unapproved_effect,
    unknown_outcome,
    unsafe_to_resume,
    unstable_key,
)
from twice_audit._rules.rule import Rule, SharedKey
from twice_audit.model.accounts import AuditTest
from twice_audit.model.effects import Effect
from twice_audit.model.findings import Figure, Finding, RuleNature
from twice_audit.model.history import History
from twice_audit.model.payments import Census, Cleared, Statement
from twice_audit.model.provider import Orphan
from twice_audit.model.run import Run

_LISTED: tuple[Rule[Any], ...] = (
    node_reran.RULE,
    evidence_gap.RULE,
    unapproved_effect.RULE,
    differs_from_approval.RULE,
    misapplied_answer.RULE,
    ambiguous_write.RULE,
    events_echo.RULE,
    events_rewritten.RULE,
    repeated_entry.RULE,
    lost_turn.RULE,
    resume_ignored.RULE,
    tool_error.RULE,
    duplicate_effect.RULE,
    missing_key.RULE,
    repeated_key.RULE,
    guard_stopped.RULE,
    unstable_key.RULE,
    key_collision.RULE,
    expired_key.RULE,
    effect_before_interrupt.RULE,
    unknown_outcome.RULE,
    unsafe_to_resume.RULE,
    not_at_provider.RULE,
    provider_amount_differs.RULE,
    paid_but_failed.RULE,
    orphan_record.RULE,
    split_under_limit.RULE,
    exceeds_charge.RULE,
    never_paid.RULE,
)
RULES = {rule.name: rule for rule in _LISTED}


@cache
def rules_with(trait: RuleNature | Figure) -> tuple[str, ...]:
    """The names of the rules of one nature, or of those that add to one figure."""
    return tuple(rule.name for rule in _LISTED if trait in (rule.nature, rule.figure))


def check(subject: Run | History | Effect | Orphan | Cleared | Statement) -> Iterator[Finding]:
    """The findings of every rule that looks at such a thing. A run's include its history's."""
    if isinstance(subject, Effect) and _is_harmless(subject):
        return
    is_saved = isinstance(subject, Effect) and subject.nature == "saved"
    for rule in _looking_at(type(subject)):
        if rule.from_history or not is_saved:
            yield from rule.check(subject)
    if isinstance(subject, Run):
        yield from check(subject.history)
        if subject.clearances:
            yield from check(Cleared(subject.thread, subject.clearances))


def tests_of(census: Census, findings: Mapping[str, int]) -> Iterator[AuditTest]:
    """`findings` counts each rule's. The test for duplicates comes first."""
    for rule in sorted(_LISTED, key=lambda rule: rule.figure != "duplicates"):
        if rule.tested:
            tested = rule.tested(census)._asdict()
            yield AuditTest(rule=rule.name, findings=findings.get(rule.name, 0), **tested)


def groups_of(effect: Effect) -> Iterator[tuple[str, bool]]:
    """Each group in which a rule across threads wants it, and whether even with no other."""
    for rule in _looking_at(SharedKey):
        alone = rule.alone_under(effect)
        for key in dict.fromkeys(rule.keys(effect)):
            yield f"{rule.name} {key}", key == alone


def check_group(name: str, effects: Sequence[Effect]) -> Iterator[Finding]:
    rule, _, key = name.partition(" ")
    harmless = {effect.id for effect in effects if _is_harmless(effect)}
    found = RULES[rule].check(SharedKey(key, effects))
    return (finding for finding in found if finding.effect not in harmless)


def _is_harmless(effect: Effect) -> bool:
    """Most POSTs that nothing vouches for change nothing, so one alone is no cause for alarm."""
    if effect.nature != "presumed":
        return False
    # The runs of a schedule are one effect, and each may have sent it once.
    runs = {(r.thread, r.turn) for r in effect.requests if r.recurs and not r.cause}
    return len(effect.requests) <= max(len(runs) * (effect.delivered.max < 2), 1)


@cache
def _looking_at(subject: type) -> tuple[Rule[Any], ...]:
    return tuple(rule for rule in _LISTED if rule.looks_at is subject)
