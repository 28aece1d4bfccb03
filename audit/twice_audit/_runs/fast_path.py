"""A shortcut to the run of a thread that has no spans and went straight on, one node at a time.

Most threads of a history-only audit are such. The full join gives the same run, at thrice the cost.
"""

from typing import Literal

from twice_audit._history.channels import START
from twice_audit._runs.causes import RESUMED_AFTER
from twice_audit._runs.gaps import history_alone
from twice_audit._runs.resume_forecast import stop_at
from twice_audit._runs.works import slot_id
from twice_audit.model.base import Pointer
from twice_audit.model.history import Checkpoint, History, Task
from twice_audit.model.run import Cause, Ending, Execution, Run, Work


def linear_run(history: History) -> Run | None:
    """None if the thread did not go straight on."""
    checkpoints = history.checkpoints
    if history.gaps or not checkpoints or not _is_linear(checkpoints):
        return None
    head = checkpoints[-1]
    works: list[Work] = []
    # Where a node ran; and where none did, though a step ended there.
    ran: list[Pointer] = []
    idle: list[Pointer] = []
    follows_work = False
    for checkpoint in checkpoints:
        if checkpoint.source == "input":
            turn = checkpoint.id
            laps: dict[str, int] = {}
        task = checkpoint.tasks[0] if checkpoint.tasks else None
        if task is None or task.node == START:
            if checkpoint.source == "loop" and not follows_work:
                idle.append(Pointer("checkpoint", checkpoint.id))
            follows_work = False
            continue
        follows_work = True
        lap = laps[task.node] = laps.get(task.node, -1) + 1
        ran.append(pointer := Pointer("checkpoint", checkpoint.id))
        status: Literal["finished", "pending"] = "finished" if task.finished else "pending"
        works.append(
            Work(
                id=slot_id(history.thread, turn, task, lap),
                node=task.node,
                within=(),
                status=status,
                executions=_executions(task, checkpoint, pointer),
            )
        )
    return Run(
        thread=history.thread,
        state=stop_at(head) if head.due else "finished",
        invocations=(),
        works=tuple(works),
        calls=(),
        history=history,
        gaps=(history_alone(ran + idle),),
        first=checkpoints[0].time,
        last=head.time,
    )


def _is_linear(checkpoints: tuple[Checkpoint, ...]) -> bool:
    """Each task led to the next and to no other, and each turn ended before the next began."""
    first = checkpoints[0]
    if first.source != "input" or first.parent or first.namespace:
        return False
    for checkpoint in checkpoints:
        if tasks := checkpoint.tasks:
            ran = tasks[0].finished or tasks[0].stops
            if len(tasks) > 1 or tasks[0].kind != "node" or not ran or not checkpoint.due:
                return False
    return all(map(_leads_to, checkpoints, checkpoints[1:]))


def _leads_to(before: Checkpoint, after: Checkpoint) -> bool:
    if not after.parent == before.id < after.id or after.namespace or after.time < before.time:
        return False
    if after.source == "input":
        return not before.due
    if after.source != "loop" or not before.tasks or not before.tasks[0].finished:
        return False
    return not after.tasks or before.tasks[0].routes == (after.tasks[0].node,)


def _executions(task: Task, checkpoint: Checkpoint, pointer: Pointer) -> tuple[Execution, ...]:
    executions: tuple[Execution, ...] = ()
    cause: Cause | None = None
    endings: tuple[Ending, ...] = (*task.stops, "finished") if task.finished else task.stops
    for outcome in endings:
        is_output = outcome == "finished"
        execution = Execution(
            id=f"{task.id}/output" if is_output else f"{task.id}/{len(executions)}",
            recorded=False,
            start=checkpoint.time,
            end=checkpoint.time,
            outcome=outcome,
            error=task.error if outcome == "failed" else None,
            cause=cause,
            attempt=1,
            invocation=None,
            parent=None,
            namespace="",
            checkpoint=checkpoint.id,
            task=task.id,
            routes=task.routes if is_output else (),
            code=None,
            pointer=pointer,
        )
        executions += (execution,)
        cause = RESUMED_AFTER.get(outcome)
    return executions
