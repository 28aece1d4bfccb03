"""What the findings about an effect, a thread or an approval have in common."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from twice_audit._rules.rule import Rule, exact, extent
from twice_audit.model.accounts import About
from twice_audit.model.approvals import Clearance, Decision
from twice_audit.model.base import Pointer
from twice_audit.model.effects import Effect, Excess, Request
from twice_audit.model.findings import Certainty, Finding, Severity, amounts
from twice_audit.model.payments import Account, Paid
from twice_audit.model.phrases import request_name, settle_advice

_MAX_POINTERS = 50


def about_effect(
    rule: Rule[Any],
    effect: Effect,
    culprits: Sequence[Request],
    *,
    severity: Severity,
    what: str,
    why: str,
    fix: str,
    certainty: Certainty = "confirmed",
    by_rerun: bool = False,
) -> Finding:
    """`culprits` are the requests that it is about. Their threads take its verdict.

    `by_rerun` says that a re-run is its root cause. A key is missing whether or not there was one.
    """
    # References or money vouch for a duplicate. A weakness needs more.
    if effect.may_change_nothing if rule.figure == "duplicates" else effect.nature == "presumed":
        severity, certainty = "warning" if severity == "critical" else severity, "possible"
    last = culprits[-1] if culprits else None
    threads = [request.thread for request in culprits] or effect.threads
    pointers = (
        *(request.pointer for request in culprits[:_MAX_POINTERS]),
        *(match.record.pointer for match in effect.matches[:_MAX_POINTERS]),
    )
    return rule.finding(
        effect.name,
        severity=severity,
        certainty=certainty,
        threads=tuple(dict.fromkeys(filter(None, threads))),
        node=last.node if last else None,
        what=what,
        why=why,
        fix=fix + settle_advice(effect) * (rule.nature == "harm"),
        time=last.start if last else effect.matches[-1].record.time,
        evidence=pointers,
        causes=effect.repeats or tuple(r.cause for r in culprits[1:] if r.cause)
        if by_rerun
        else (),
        effect=effect.id,
        kind=effect.kind,
        subject=effect.subject,
        about=effect.about,
        paid_at=effect.paid_at,
    )


def is_unguarded(request: Request) -> bool:
    """Whether a re-run would send it in a way that the provider cannot recognise."""
    return not (request.own_key or request.guard or request.guarded or request.key_unseen)


def own_keys(effect: Effect) -> list[str]:
    """The keys that the app chose for it, leaving out tries that certainly changed nothing."""
    keys = (request.own_key for request in effect.requests if request.outcome != "refused")
    return list(dict.fromkeys(filter(None, keys)))


def about_thread(
    rule: Rule[Any],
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
    return rule.finding(
        thread,
        name,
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


def about_clearance(
    rule: Rule[Any], thread: str, clearance: Clearance, *, what: str, why: str, fix: str
) -> Finding:
    decision = clearance.decision
    return rule.finding(
        thread,
        clearance.effect,
        clearance.gate,
        severity="critical",
        certainty="confirmed" if clearance.is_certain else "possible",
        threads=(thread,),
        node=clearance.node,
        what=what,
        why=f"{why} {account_of(decision)}".lstrip() if decision else why,
        fix=fix,
        time=clearance.time,
        evidence=(clearance.pointer, *((decision.pointer,) if decision else ())),
        effect=clearance.effect,
        kind=clearance.kind,
        subject=clearance.subject,
        about=clearance.about or About(order=clearance.subject),
        paid_at=clearance.time,
        excess=Excess.of(clearance.beyond, is_sure=clearance.is_loss),
        causes=(clearance.standing,) if clearance.standing == "paid-by-hand" else (),
    )


def about_payments(
    rule: Rule[Any],
    account: Account,
    payments: Sequence[Paid],
    name: str,
    *,
    evidence: tuple[Pointer, ...] = (),
    **fields: Any,
) -> Finding:
    """A finding about several payments of one account. The last of them caused it."""
    last, ids = payments[-1], (paid.provider_id for paid in payments)
    pointers = (pointer for paid in payments[:_MAX_POINTERS] for pointer in paid.pointers)
    return rule.finding(
        name,
        threads=tuple(dict.fromkeys(paid.thread for paid in payments if paid.thread)),
        node=None,
        time=last.time,
        evidence=tuple(dict.fromkeys((*pointers, *evidence))),
        effect=last.effect,
        kind=last.kind,
        subject=account.subject,
        about=replace(account.about, provider_ids=tuple(dict.fromkeys(filter(None, ids)))),
        paid_at=last.time,
        **fields,
    )


def money_pinned(finding: Finding, effect: Effect | None) -> dict[str, str]:
    parts = (*finding.excess, *finding.owed)
    return extent(finding, effect) | {
        "confirmed": exact(amounts(parts, "confirmed")),
        "possible": exact(amounts(parts, "possible")),
    }


def name_in(clearance: Clearance) -> str:
    return request_name(clearance.kind, clearance.subject, None)


def account_of(decision: Decision) -> str:
    """What the approver saw, what they answered, and who they were."""
    who = f"The approver, {decision.approver}," if decision.approver else "The approver"
    saw = f"saw `{decision.saw}` and " if decision.saw else ""
    did = f"answered `{decision.answer}`" if decision.answer else "let the thread go on"
    return f"{who} {saw}{did}."
