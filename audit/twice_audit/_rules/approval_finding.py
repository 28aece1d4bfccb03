"""What the findings about approvals have in common."""

from twice_audit._ids import stable_id
from twice_audit._rules.phrases import request_name
from twice_audit.model.approvals import Clearance, Decision
from twice_audit.model.findings import Finding


def about_clearance(
    rule: str, thread: str, clearance: Clearance, *, what: str, why: str, fix: str
) -> Finding:
    decision = clearance.decision
    return Finding(
        id=stable_id(rule, thread, clearance.effect, clearance.gate),
        rule=rule,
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
    )


def name_in(clearance: Clearance) -> str:
    return request_name(clearance.kind, clearance.subject, None)


def account_of(decision: Decision) -> str:
    """What the approver saw, what they answered, and who they were."""
    who = f"The approver, {decision.approver}," if decision.approver else "The approver"
    saw = f"saw `{decision.saw}` and " if decision.saw else ""
    did = f"answered `{decision.answer}`" if decision.answer else "let the thread go on"
    return f"{who} {saw}{did}."
