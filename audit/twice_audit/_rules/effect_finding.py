"""What all findings about an effect have in common."""

from collections.abc import Sequence

from twice_audit._ids import stable_id
from twice_audit._rules.phrases import settle_advice
from twice_audit.model.effects import Effect, Request
from twice_audit.model.findings import Certainty, Finding, Severity

_MAX_POINTERS = 50
# The rules whose root cause is a re-run. A key is missing whether or not anything ran again.
_OF_REPEATS = ("duplicate-effect", "repeated-key", "unstable-key", "expired-key")


def about_effect(
    rule: str,
    effect: Effect,
    culprits: Sequence[Request],
    *,
    severity: Severity,
    what: str,
    why: str,
    fix: str,
    certainty: Certainty = "confirmed",
) -> Finding:
    """`culprits` are the requests that it is about. Their threads take its verdict."""
    if effect.nature == "presumed":
        severity, certainty = "warning" if severity == "critical" else severity, "possible"
    last = culprits[-1] if culprits else None
    threads = [request.thread for request in culprits] or effect.threads
    pointers = (
        *(request.pointer for request in culprits[:_MAX_POINTERS]),
        *(match.record.pointer for match in effect.matches[:_MAX_POINTERS]),
    )
    return Finding(
        id=stable_id(rule, effect.id),
        rule=rule,
        severity=severity,
        certainty=certainty,
        threads=tuple(dict.fromkeys(filter(None, threads))),
        node=last.node if last else None,
        what=what,
        why=why,
        fix=fix + settle_advice(effect),
        time=last.start if last else effect.matches[-1].record.time,
        evidence=pointers,
        causes=tuple(r.cause for r in culprits[1:] if r.cause) if rule in _OF_REPEATS else (),
        effect=effect.id,
        kind=effect.kind,
        subject=effect.subject,
    )


def is_unguarded(request: Request) -> bool:
    """Whether a re-run would send it in a way that the provider cannot recognise."""
    return not (request.own_key or request.guard or request.key_unseen)


def own_keys(effect: Effect) -> list[str]:
    """The keys that the app chose for it, leaving out tries that certainly changed nothing."""
    keys = (request.own_key for request in effect.requests if request.outcome != "refused")
    return list(dict.fromkeys(filter(None, keys)))
