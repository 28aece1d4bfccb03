from collections.abc import Iterator

from twice_audit._rules.conditions import Condition, Occasion
from twice_audit._rules.findings import about_clearance, name_in
from twice_audit._rules.rule import Rule
from twice_audit.model.approvals import Standing
from twice_audit.model.effects import Effect
from twice_audit.model.findings import Finding
from twice_audit.model.report import ThreadReport
from twice_audit.model.run import Run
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
    "used-up": ("the one on record was for another effect", "Ask again for each effect."),
    "stale": ("the only one is from an earlier turn, and does not name it", _PASS_THE_GATE),
}


def unapproved_effect(run: Run) -> Iterator[Finding]:
    """A policy asks for an approval, and none that is still good comes before the request."""
    unapproved = [clearance for clearance in run.clearances if clearance.standing != "approved"]
    # The first that is certain speaks for an effect's other tries.
    worst = sorted(unapproved, key=lambda clearance: (clearance.is_certain, -clearance.time))
    for clearance in {(c.effect, c.gate): c for c in worst}.values():
        lack, fix = _LACKS[clearance.standing]
        amount = f" ({money(clearance.money)})" if clearance.money else ""
        above = f" above {money(clearance.above)}" if clearance.above else ""
        yield about_clearance(
            RULE,
            run.thread,
            clearance,
            what=sentence(f"{name_in(clearance)}{amount} was sent with no approval"),
            why=f"Each {clearance.kind}{above} needs one from `{clearance.gate}`, and {lack}.",
            fix=fix,
        )


def _gated(report: ThreadReport) -> Iterator[str]:
    return (clearance.kind for clearance in report.run.clearances)


def _turned_down(report: ThreadReport) -> Iterator[str]:
    return ("" for decision in report.run.decisions if decision.is_accepted is False)


_GATED = Occasion("an approval policy applied to the {}", _gated)
_TURNED_DOWN = Occasion("an approver said no", _turned_down)


def _same_lack(finding: Finding, effect: Effect | None) -> set[Condition]:
    """No number of approvals shows that a rejection is heeded."""
    if _LACKS["rejected"][0] in finding.why:
        return {Condition(_TURNED_DOWN, "")}
    return _GATED(finding, effect)


RULE = Rule(
    "unapproved-effect",
    "Sent without the approval that it needs",
    unapproved_effect,
    looks_at=Run,
    nature="harm",
    exercised_by=_same_lack,
    when_fixed="and nothing was sent unapproved",
)
