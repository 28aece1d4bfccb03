from collections.abc import Iterator

from twice_audit._rules.conditions import when
from twice_audit._rules.findings import about_effect
from twice_audit._rules.rule import Rule
from twice_audit.model.effects import Effect
from twice_audit.model.findings import Finding
from twice_audit.model.phrases import name_of, sender, trouble
from twice_audit.model.wording import sentence


def unknown_outcome(effect: Effect) -> Iterator[Finding]:
    """The last word on the effect is no answer, and neither a key nor a log makes up for it."""
    # A refusal says nothing about the tries before it.
    tries = [request for request in effect.requests if request.outcome != "refused"]
    if not tries or tries[-1].outcome != "unknown":
        return
    if effect.covered or effect.delivered.min == effect.delivered.max:
        return
    last = tries[-1]
    if last.end is None:
        why = "the process died, or is still waiting, with the request under way"
    else:
        why = f"{sender(last)} got {trouble(last)}, which does not prove that nothing happened"
    yield about_effect(
        RULE,
        effect,
        [last],
        severity="warning",
        what=f"Nobody knows whether the last request for {name_of(effect)} was applied."
        if effect.kind != last.route
        else f"Nobody knows whether {name_of(effect)} was applied.",
        why=sentence(why),
        fix="Look it up at the provider before it is sent again, or give the audit its log.",
    )


RULE = Rule(
    "unknown-outcome",
    "Nobody knows whether it happened",
    unknown_outcome,
    looks_at=Effect,
    nature="harm",
    figure="unknown-outcomes",
    exercised_by=when("unsettled"),
    when_fixed="and the fix held",
)
