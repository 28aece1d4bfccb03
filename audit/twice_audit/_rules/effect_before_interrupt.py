from collections.abc import Iterator

from twice_audit._rules.conditions import sent_then
from twice_audit._rules.findings import about_effect, is_unguarded, own_keys
from twice_audit._rules.rule import Rule
from twice_audit.model.effects import Effect
from twice_audit.model.findings import Finding
from twice_audit.model.phrases import key_advice, name_of, sender
from twice_audit.model.wording import sentence


def effect_before_interrupt(effect: Effect) -> Iterator[Finding]:
    """A resume runs a node again from its first line, and so repeats all above `interrupt()`."""
    unstable = len(own_keys(effect)) > 1
    resumed = {r.work for r in effect.requests[1:] if r.cause == "interrupt-resume"}
    exposed = [
        request
        for request in effect.requests
        if (is_unguarded(request) or unstable) and request.outcome != "refused"
        # A subgraph that saves nothing repeats even the nodes that had finished.
        if request.ending == "interrupted"
        or (
            request.work in resumed
            and request.ending == "finished"
            and request.cause != "interrupt-resume"
        )
        # If the resumed node left it out, the app has a guard of its own.
        if not request.spared
    ]
    if exposed:
        yield about_effect(
            RULE,
            effect,
            exposed,
            severity="warning",
            what=sentence(
                f"{sender(exposed[0])} sends {name_of(effect)} before it pauses at `interrupt()`"
            ),
            why="Every resume starts the node from the top, and sends it again.",
            fix=f"Move it to a node of its own, before the one that pauses. {key_advice(effect)}",
        )


RULE = Rule(
    "effect-before-interrupt",
    "Sent before a pause, so each resume repeats it",
    effect_before_interrupt,
    looks_at=Effect,
    nature="weakness",
    exercised_by=sent_then("interrupt-resume"),
    when_fixed="and the fix held",
)
