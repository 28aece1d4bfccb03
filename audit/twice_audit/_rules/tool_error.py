"""A tool reported failure in a result that the graph took as success."""

from collections.abc import Iterator

from msgspec.structs import replace

from twice_audit._ids import stable_id
from twice_audit._rules.conditions import Occasion
from twice_audit._rules.findings import about_thread
from twice_audit._rules.rule import Rule
from twice_audit.model.findings import Finding
from twice_audit.model.history import History
from twice_audit.model.report import ThreadReport


def tool_error(history: History) -> Iterator[Finding]:
    for failure in history.tool_failures:
        tool = f"The tool `{failure.tool}`" if failure.tool else "A tool"
        finding = about_thread(
            RULE,
            history.thread,
            f"{failure.call}:{failure.result}",
            severity="info",
            what=f"{tool} reported a failure in its result: {failure.result.rstrip('.')}.",
            why="It returned the error as ordinary content, so the graph took the call as a"
            " success and nothing retried it.",
            fix='Raise from the tool, or return a ToolMessage with status="error".',
            node=failure.node,
            time=failure.time,
            evidence=(failure.at,),
        )
        former = (
            stable_id(RULE.name, history.thread, f"{failure.call}:{result}")
            for result in failure.unmasked.texts
        )
        yield replace(finding, former_ids=tuple(sorted(set(former) - {finding.id})))


def _failed_openly(report: ThreadReport) -> Iterator[str]:
    run = report.run
    raised = {c.execution for c in run.calls if c.type == "tool" and c.outcome == "failed"}
    for work in run.works if run.history.checkpoints else ():
        if any(each.id in raised or each.outcome == "failed" for each in work.executions):
            yield from (work.node, "")


RULE = Rule(
    "tool-error",
    "A tool failed quietly",
    tool_error,
    looks_at=History,
    nature="weakness",
    exercised_by=Occasion("a tool failed in `{}`", _failed_openly),
    when_fixed="and it was taken as a failure",
)
