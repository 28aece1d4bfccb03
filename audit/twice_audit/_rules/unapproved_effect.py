from collections.abc import Iterator

from twice_audit._rules.conditions import Condition, Occasion
from twice_audit._rules.findings import about_clearance, name_in
from twice_audit._rules.rule import Rule, Tested
from twice_audit.model.approvals import Standing
from twice_audit.model.effects import Effect
from twice_audit.model.findings import Finding
from twice_audit.model.payments import Census, Cleared
from twice_audit.model.phrases import gate_name
from twice_audit.model.report import ThreadReport
from twice_audit.model.wording import money, sentence

_PASS_THE_GATE = "Make every path to it pass the gate."
# Each completes "The policy asks for one, and ...", and has its fix.
_LACKS: dict[Standing, tuple[str, str]] = {
    "none": ("nobody had answered there", _PASS_THE_GATE),
    "elsewhere": (
        "the only one came after the request, or on another branch of the thread",
        "Send it from a node that runs only after the answer.",
    ),
    "rejected": ("the answer was no", "Route on the answer, so that a rejection cannot reach it."),
    "paid-by-hand": (
        "it was paid outside the app after the approver said no",
        "Find out who paid it at the provider, and on whose authority.",
    ),
    "used-up": ("the one on record was for another effect", "Ask again for each effect."),
    "stale": ("the only one is from an earlier turn, and does not name it", _PASS_THE_GATE),
}


def unapproved_effect(run: Cleared) -> Iterator[Finding]:
    """A policy asks for an approval, and none that is still good comes before the request."""
    unapproved = [clearance for clearance in run.clearances if clearance.standing != "approved"]
    # The first that is certain speaks for an effect's other tries.
    worst = sorted(unapproved, key=lambda clearance: (clearance.is_certain, -clearance.time))
    for clearance in {(c.effect, c.gate): c for c in worst}.values():
        lack, fix = _LACKS[clearance.standing]
        amount = f" ({money(clearance.money)})" if clearance.money else ""
        above = f" above {money(clearance.above)}" if clearance.above else ""
        done = "paid by hand" if clearance.standing == "paid-by-hand" else "sent"
        gate = gate_name(clearance.gate)
        lack = lack if clearance.gate else lack.removesuffix(" there")
        yield about_clearance(
            RULE,
            run.thread,
            clearance,
            what=sentence(f"{name_in(clearance)}{amount} was {done} with no approval"),
            why=f"Each {clearance.kind}{above} needs one from {gate}, and {lack}.",
            fix=fix,
        )


def _gated(report: ThreadReport) -> Iterator[str]:
    return (clearance.kind for clearance in report.run.clearances)


def _turned_down(report: ThreadReport) -> list[str]:
    return [""] * report.run.was_told_no


GATED = Occasion("an approval policy applied to the {}", _gated)
_TURNED_DOWN = Occasion("an approver said no", _turned_down)


def _same_lack(finding: Finding, effect: Effect | None) -> set[Condition]:
    """No number of approvals shows that a rejection is heeded."""
    if _LACKS["rejected"][0] in finding.why:
        return {Condition(_TURNED_DOWN, "")}
    return GATED(finding, effect)


def _tested(census: Census) -> Tested:
    if not census.has_policy:
        return Tested(0, census.payments, "an approval policy: a kind, a limit and its currency")
    if census.unpoliced:
        needs = "a limit in each currency, every step saved, and answers that read as yes or no"
    else:
        needs = "checkpoints or a journal that show the calls" * (not census.asked)
    return Tested(census.policed, census.unpoliced, needs or None)


RULE = Rule(
    "unapproved-effect",
    "Sent without the approval that it needs",
    unapproved_effect,
    looks_at=Cleared,
    nature="harm",
    exercised_by=_same_lack,
    when_fixed="and nothing was sent unapproved",
    tested=_tested,
)
