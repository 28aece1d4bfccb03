from collections.abc import Iterator

from twice_audit._rules.conditions import same_repeats
from twice_audit._rules.findings import about_effect
from twice_audit._rules.rule import Rule
from twice_audit.model.effects import Effect
from twice_audit.model.findings import Finding
from twice_audit.model.phrases import key_advice, name_of, why_sent_again
from twice_audit.model.wording import listed, sentence


def unstable_key(effect: Effect) -> Iterator[Finding]:
    """A key that changes between tries gives the provider nothing to recognise."""
    # A provider repeats a decline under its key, so the next try needs a new one.
    keyed = [r for r in effect.requests if r.own_key and not r.declined]
    keys = list(dict.fromkeys(request.key for request in keyed))
    if len(keys) < 2:
        return
    # Tries that are only perhaps the same change may rightly have their own keys.
    sure = len({(request.strand, request.key) for request in keyed}) > len(
        {r.strand for r in keyed}
    )
    yield about_effect(
        RULE,
        effect,
        keyed,
        severity="warning",
        certainty="confirmed" if sure else "possible",
        what=sentence(
            f"{name_of(effect)} was sent under {len(keys)} different keys: "
            + listed(f"`{key}`" for key in keys)
        ),
        why=f"{sentence(why_sent_again(effect))} The provider took each key for a new request.",
        fix=f"Keep the clock and fresh UUIDs out of the key. {key_advice(effect)}",
        by_rerun=True,
    )


RULE = Rule(
    "unstable-key",
    "The key changed between tries",
    unstable_key,
    looks_at=Effect,
    nature="weakness",
    exercised_by=same_repeats,
    when_fixed="and the fix held",
)
