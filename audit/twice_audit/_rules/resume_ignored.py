"""An answer was sent to a thread with nothing waiting, and nothing ran."""

from collections.abc import Iterator

from twice_audit._rules.conditions import Occasion
from twice_audit._rules.findings import about_thread
from twice_audit._rules.rule import Rule
from twice_audit.model.findings import Finding
from twice_audit.model.history import History
from twice_audit.model.report import ThreadReport


def resume_ignored(history: History) -> Iterator[Finding]:
    for ignored in history.ignored_answers:
        if ignored.is_repeat:
            why = "The same answer had already been acted on, so this was a harmless repeat."
            fix = "To avoid it, resume only while `get_state(config).next` names a node."
        else:
            why = (
                "The graph had ended or never begun, and LangGraph takes such an answer without"
                " an error. Whoever sent it may believe that it was acted on."
            )
            fix = (
                "Check the thread id, and that the route which needs an answer leads to the"
                " pausing node and not to END."
            )
        yield about_thread(
            RULE,
            history.thread,
            ignored.at.id,
            severity="info" if ignored.is_repeat else "warning",
            what=f"An answer ({ignored.answer}) arrived when nothing was waiting, and nothing ran.",
            why=why,
            fix=fix,
            node=None,
            time=ignored.time,
            evidence=(ignored.at,),
        )


def _answered(report: ThreadReport) -> Iterator[str]:
    tasks = (task for each in report.run.history.checkpoints for task in each.tasks)
    return ("" for task in tasks if task.finished and "interrupted" in task.stops)


RULE = Rule(
    "resume-ignored",
    "An answer arrived and nothing happened",
    resume_ignored,
    looks_at=History,
    nature="harm",
    exercised_by=Occasion("a question was answered", _answered),
    when_fixed="and the answer was acted on",
)
