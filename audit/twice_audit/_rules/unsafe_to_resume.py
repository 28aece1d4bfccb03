from collections.abc import Iterator

from twice_audit._rules.conditions import sent_then
from twice_audit._rules.findings import about_effect, is_unguarded, own_keys
from twice_audit._rules.rule import Rule
from twice_audit.model.effects import Effect
from twice_audit.model.findings import Finding
from twice_audit.model.phrases import name_of, sender
from twice_audit.model.wording import money


def unsafe_to_resume(effect: Effect) -> Iterator[Finding]:
    """A parked thread's unsaved work runs again on resume, and sends again what it had sent."""
    if effect.delivered.max == 0:
        return
    unstable = len(own_keys(effect)) > 1
    exposed = [
        request
        for request in effect.requests
        if request.pending and request.outcome != "refused" and not request.guard
        if not request.guarded
        if is_unguarded(request) or unstable or effect.key_lapsed
    ]
    if not exposed:
        return
    last = exposed[-1]
    if is_unguarded(last):
        reason = "it has no idempotency key of its own"
    else:
        reason = (
            "its key changes each time"
            if unstable
            else "the provider may have forgotten its key by now"
        )
    amount = f" ({money(effect.money)})" if effect.money else ""
    before = "has already happened" if effect.delivered.min else "may already have happened"
    would = "could" if last.ahead else "would"
    yield about_effect(
        RULE,
        effect,
        exposed,
        severity="warning",
        certainty="confirmed" if effect.delivered.min and not last.ahead else "possible",
        what=f"Resuming this thread {would} send {name_of(effect)}{amount} again.",
        why=f"It {before}, {sender(last)} {would} run again from the top, and {reason}.",
        fix=f"Check with the provider first. If it happened, step over {sender(last)} with "
        "`update_state(..., as_node=...)`; a key added now cannot match the earlier request.",
    )


RULE = Rule(
    "unsafe-to-resume",
    "Resuming would send it again",
    unsafe_to_resume,
    looks_at=Effect,
    nature="weakness",
    figure="unsafe-threads",
    exercised_by=sent_then("parked"),
    when_fixed="and the fix held",
)
