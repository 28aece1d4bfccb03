"""An answer was taken for a question that its giver had not seen."""

from collections.abc import Iterator

from twice_audit._rules.conditions import Occasion
from twice_audit._rules.findings import about_thread
from twice_audit._rules.rule import Rule
from twice_audit.model.approvals import Misapplied
from twice_audit.model.findings import Finding
from twice_audit.model.report import ThreadReport
from twice_audit.model.run import Run

# What became of the answer, why, and the fix.
_KINDS = {
    "moved": (
        "reached another question",
        "LangGraph hands a node's answers out in the order in which `interrupt()` is called, and"
        " on the resume the calls came in another order.",
        "Give each call a task of its own, with `Send` or `create_agent`, and answer by interrupt"
        " id; or ask once about all of them.",
    ),
    "changed": (
        "was taken for something else",
        "A node runs again from its start on a resume, and this one worked out something else"
        " before it came to `interrupt()`.",
        "Work out what is to be approved in an earlier node, so that the gate reads it from the"
        " saved state.",
    ),
    "reused": (
        "was used again for a second question",
        "A bare `Command(resume=...)` stays on its checkpoint, and when the step is invoked again"
        " with no new answer, LangGraph gives it to the next `interrupt()`.",
        "Answer by interrupt id, as in `Command(resume={interrupt.id: answer})`, and never invoke"
        " with `None` while a question waits.",
    ),
}


def misapplied_answer(run: Run) -> Iterator[Finding]:
    """One finding for each task, about the worst that befell it."""
    worst = sorted(run.misapplied, key=lambda each: (_is_costly(each), -each.time))
    for found in {each.task: each for each in worst}.values():
        became, why, fix = _KINDS[found.kind]
        answer = f"The answer ({found.answer})" if found.answer else "An answer"
        seen = f" It was given to: {found.seen}." if found.seen else ""
        reached = f" It was applied to: {found.reached}." if found.reached else ""
        doubt = " A later answer by interrupt id would have left the same rows."
        yield about_thread(
            RULE,
            run.thread,
            found.task,
            severity="critical" if _is_costly(found) else "warning",
            certainty="confirmed" if found.is_certain else "possible",
            what=f"{answer} {became} in `{found.node}`, which its giver had not been shown."
            f"{seen}{reached}",
            why=why + doubt * (not found.is_certain),
            fix=fix,
            node=found.node,
            time=found.time,
            evidence=found.evidence,
        )


def _is_costly(found: Misapplied) -> bool:
    return found.has_money and not found.is_refusal


def _was_answered(report: ThreadReport) -> Iterator[str]:
    return (work.node for work in report.run.works if "interrupt-resume" in work.causes)


RULE = Rule(
    "misapplied-answer",
    "An answer decided something that its giver never saw",
    misapplied_answer,
    looks_at=Run,
    nature="harm",
    exercised_by=Occasion("`{}` was given an answer", _was_answered),
)
