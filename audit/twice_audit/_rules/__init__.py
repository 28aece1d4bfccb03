"""Every rule, listed once. docs/findings.md describes them for users."""

from collections.abc import Iterator

from twice_audit._rules import (
    ambiguous_write,
    differs_from_approval,
    duplicate_effect,
    effect_before_interrupt,
    events_echo,
    events_rewritten,
    evidence_gap,
    expired_key,
    key_collision,
    missing_key,
    node_reran,
    not_at_provider,
    orphan_record,
    paid_but_failed,
    repeated_key,
    resume_ignored,
    tool_error,
    unapproved_effect,
    unknown_outcome,
    unsafe_to_resume,
    unstable_key,
)
from twice_audit._rules.rule import Rule
from twice_audit.model.effects import Effect
from twice_audit.model.findings import Finding
from twice_audit.model.history import History
from twice_audit.model.provider import Orphan
from twice_audit.model.run import Run

RUN_RULES: tuple[Rule[Run], ...] = (
    node_reran.RULE,
    evidence_gap.RULE,
    unapproved_effect.RULE,
    differs_from_approval.RULE,
)
HISTORY_RULES: tuple[Rule[History], ...] = (
    ambiguous_write.RULE,
    events_echo.RULE,
    events_rewritten.RULE,
    resume_ignored.RULE,
    tool_error.RULE,
)
EFFECT_RULES: tuple[Rule[Effect], ...] = (
    duplicate_effect.RULE,
    missing_key.RULE,
    repeated_key.RULE,
    unstable_key.RULE,
    key_collision.RULE,
    expired_key.RULE,
    effect_before_interrupt.RULE,
    unknown_outcome.RULE,
    unsafe_to_resume.RULE,
    not_at_provider.RULE,
    paid_but_failed.RULE,
)
ORPHAN_RULES: tuple[Rule[Orphan], ...] = (orphan_record.RULE,)

TITLES = {
    rule.name: rule.title
    for rules in (RUN_RULES, HISTORY_RULES, EFFECT_RULES, ORPHAN_RULES)
    for rule in rules
}


def check_run(run: Run) -> Iterator[Finding]:
    for rule in RUN_RULES:
        yield from rule.check(run)
    for history_rule in HISTORY_RULES:
        yield from history_rule.check(run.history)


def check_orphan(orphan: Orphan) -> Iterator[Finding]:
    for rule in ORPHAN_RULES:
        yield from rule.check(orphan)


def check_effect(effect: Effect) -> Iterator[Finding]:
    # Most POSTs that nothing vouches for change nothing, so one alone is no cause for alarm.
    if effect.nature == "presumed" and len(effect.requests) < 2:
        return
    for rule in EFFECT_RULES:
        yield from rule.check(effect)
