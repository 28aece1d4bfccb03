from collections.abc import Iterator

from twice_audit._rules.conditions import when
from twice_audit._rules.findings import about_effect, is_unguarded
from twice_audit._rules.rule import Rule
from twice_audit.model.effects import Effect
from twice_audit.model.findings import Finding
from twice_audit.model.phrases import key_advice, name_of, sender
from twice_audit.model.wording import sentence


def missing_key(effect: Effect) -> Iterator[Finding]:
    """Without a key of the app's own, the provider cannot tell a repeat from a new request."""
    bare = [request for request in effect.requests if is_unguarded(request)]
    if not bare:
        return
    last = bare[-1]
    how = {
        "sdk": "with a key that the SDK made up for that one call",
        "junk": f"with the key `{last.key}`, which names nothing",
    }.get(last.key_origin or "", "with no idempotency key")
    if last.key_expected:
        how = f"with a key that the provider does not read: it is not in `{last.key_expected}`"
    yield about_effect(
        RULE,
        effect,
        bare,
        severity="info" if all(request.keyless for request in bare) else "warning",
        what=sentence(f"{name_of(effect)} was sent {how}"),
        why=f"If {sender(last)} runs again, the provider has no way to recognise the repeat.",
        fix=key_advice(effect),
    )


RULE = Rule(
    "missing-key",
    "Sent with nothing to stop a repeat",
    missing_key,
    looks_at=Effect,
    nature="weakness",
    figure="missing-keys",
    exercised_by=when("sent"),
    when_fixed="never without a key or a guard",
)
