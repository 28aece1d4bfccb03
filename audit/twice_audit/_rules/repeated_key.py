from collections.abc import Iterator

from twice_audit._rules.findings import about_effect
from twice_audit._rules.rule import Rule
from twice_audit.model.effects import Effect, Request
from twice_audit.model.findings import Finding
from twice_audit.model.phrases import name_of, why_sent_again
from twice_audit.model.wording import sentence, times


def repeated_key(effect: Effect) -> Iterator[Finding]:
    """A key sent again for an effect that happened once is the guard at work, not a fault."""
    is_answered = effect.delivered.min or any(
        request.receipt and request.outcome in ("applied", "replayed")
        for request in effect.requests
    )
    if effect.delivered.max != 1 or not is_answered or effect.earlier_key_users:
        return
    by_key: dict[str, list[Request]] = {}
    for request in effect.requests:
        if request.key and request.key_origin in ("app", "sdk") and not request.is_stopped:
            by_key.setdefault(request.key, []).append(request)
    key, tries = max(by_key.items(), key=lambda item: len(item[1]), default=("", []))
    if len(tries) > 1:
        yield about_effect(
            RULE,
            effect,
            tries,
            severity="info",
            what=sentence(
                f"{name_of(effect)} was sent {times(len(tries))} under the key `{key}`, "
                f"and {'happened' if effect.delivered.min else 'was accepted'} once"
            ),
            why=sentence(why_sent_again(effect)),
            fix="The key did its job.",
            by_rerun=True,
        )


RULE = Rule(
    "repeated-key",
    "A key stopped a repeat",
    repeated_key,
    looks_at=Effect,
    nature="guard-held",
)
