"""Parallel nodes wrote one field that has no reducer, and the run stopped."""

from collections.abc import Iterator

from twice_audit._rules.conditions import Occasion
from twice_audit._rules.findings import about_thread
from twice_audit._rules.rule import Rule
from twice_audit.model.findings import Finding
from twice_audit.model.history import History
from twice_audit.model.report import ThreadReport
from twice_audit.model.wording import listed


def ambiguous_write(history: History) -> Iterator[Finding]:
    for conflict in history.conflicts:
        nodes = listed(f"`{node}`" for node in conflict.nodes)
        if len(set(conflict.nodes)) == 1:
            nodes = f"{len(conflict.nodes):,} parallel tasks of {nodes}"
        why = "With no reducer to combine the values, LangGraph raises InvalidUpdateError."
        if not conflict.is_certain:
            why += " If the field has one, the run was cut off just then, or is still going."
        yield about_thread(
            RULE,
            history.thread,
            f"{conflict.at.id}:{conflict.field}",
            severity="warning",
            certainty="confirmed" if conflict.is_certain else "possible",
            what=f"{nodes} wrote `{conflict.field}` in the same step, and the run stopped there.",
            why=why,
            fix=f"Give `{conflict.field}` a reducer, such as `Annotated[..., operator.add]`, or"
            " let each node write a field of its own.",
            node=conflict.nodes[0],
            time=conflict.time,
            evidence=(conflict.at,),
        )


def _ran_in_parallel(report: ThreadReport) -> Iterator[str]:
    checkpoints = report.run.history.checkpoints
    passed = {each.parent for each in checkpoints if each.source == "loop"}
    for checkpoint in checkpoints:
        if checkpoint.id in passed and len(checkpoint.tasks) > 1:
            yield from (task.node for task in checkpoint.tasks)


RULE = Rule(
    "ambiguous-write",
    "Parallel steps disagreed, and the run stopped",
    ambiguous_write,
    looks_at=History,
    nature="harm",
    exercised_by=Occasion("`{}` ran in parallel with another task", _ran_in_parallel),
    when_fixed="and the run went on",
)
