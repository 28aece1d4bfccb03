from collections.abc import Iterator

from msgspec.structs import replace

from twice_audit._rules.findings import about_thread
from twice_audit._rules.rule import Rule
from twice_audit.model.findings import Finding
from twice_audit.model.phrases import BECAUSE
from twice_audit.model.run import Cause, Run, Work
from twice_audit.model.wording import counted, listed, times

_SAFE_TO_REPEAT = "That is harmless if all that it sends has a key."
_FIXES: dict[Cause, str] = {
    "interrupt-resume": "That is how approvals work: keep effects out of the code above the pause.",
    "double-trigger": "To run it once, join the paths with a list edge or `defer=True`.",
    "concurrent": "Let one worker at a time hold a thread.",
    "restart": "To go on with an unfinished thread, invoke it with `None`.",
}


def node_reran(run: Run) -> Iterator[Finding]:
    """Work that ran more than once. It explains duplicates, and is no fault in itself."""
    for work in run.works:
        # `__start__` has spans only for the sake of what its router sends.
        if len(work.executions) < 2 or work.node == "__start__":
            continue
        at_least = not all(execution.recorded for execution in work.executions)
        runs, causes = len(work.executions), work.causes
        often = f"at least {times(runs)}" if at_least else times(runs)
        finding = about_thread(
            RULE,
            run.thread,
            work.id,
            severity="info",
            what=f"`{work.label}` ran {often}{_model_calls(run, work)}.",
            why=f"It ran again because {listed(BECAUSE[cause] for cause in causes)}.",
            fix=_FIXES.get(causes[-1], _SAFE_TO_REPEAT),
            node=work.node,
            time=work.executions[1].start,
            evidence=tuple(dict.fromkeys(execution.pointer for execution in work.executions)),
        )
        yield replace(finding, runs=runs, at_least=at_least, causes=causes)


def _model_calls(run: Run, work: Work) -> str:
    """A re-run's model calls repeat earlier ones only as far as an earlier run had got."""
    if not run.calls:
        return ""
    made = dict.fromkeys((execution.id for execution in work.executions), 0)
    for call in run.calls:
        if call.type == "model" and call.execution in made:
            made[call.execution] += 1
    repeated = sum(made.values()) - max(made.values())
    return f" and repeated {counted(repeated, 'model call')}" if repeated else ""


RULE = Rule(
    "node-reran",
    "A step ran more than once",
    node_reran,
    looks_at=Run,
    nature="note",
    figure="reruns",
    pins=lambda finding, effect: {"runs": str(finding.runs)},
)
