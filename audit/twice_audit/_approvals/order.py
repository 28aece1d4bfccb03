"""Which answers came before a request, on its own branch of the thread."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from msgspec.structs import replace

from twice_audit._approvals.decisions import Answer
from twice_audit._history.state import ThreadState
from twice_audit._history.steps import CheckpointIndex
from twice_audit.model.approvals import Misapplied
from twice_audit.model.effects import Request
from twice_audit.model.history import Checkpoint
from twice_audit.model.run import Execution, Run
from twice_audit.model.state import Approval


@dataclass(frozen=True)
class Past:
    """What led to a request."""

    start: int
    # Its execution, then those that hold it.
    executions: list[Execution]
    # Each checkpoint behind it, with the one that followed on this branch.
    steps: dict[str, Checkpoint | None]
    # When its turn's input came.
    turn_began: int
    # Whether the database has all of it.
    is_whole: bool


class Order:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._lineage = CheckpointIndex(run.history.checkpoints)
        self._executions = {e.id: e for work in run.works for e in work.executions}
        self._by_task: dict[str, list[Execution]] = defaultdict(list)
        self._by_checkpoint: dict[str, Execution] = {}
        for execution in sorted(self._executions.values(), key=lambda e: e.start):
            self._by_task[execution.task].append(execution)
            self._by_checkpoint[execution.checkpoint] = execution
        # Checkpoints do not name a `@task`.
        self._nodes = {e.task: work.node for work in run.works for e in work.executions}
        self._edits = {c.parent: c.id for c in run.history.checkpoints if c.source == "update"}

    def answers(self, states: Sequence[ThreadState], gate: str | None) -> list[Answer]:
        """Oldest first. A gate may be a node that holds a subgraph which asks. None is any."""
        found: dict[tuple[str, str | None, int], Answer] = {}
        for state in states:
            turns: Counter[tuple[str, str | None]] = Counter()
            for saved in (*state.approvals(), *self._continued(state, gate)):
                approval = replace(saved, node=self._nodes.get(saved.task or "", saved.node))
                place = (approval.checkpoint, approval.task)
                is_known = approval.task is None and turns[place] and not self._is_edit(approval)
                if not is_known and self._is_at(gate, approval) and _was_answered(approval):
                    answer = Answer(approval, state, self._left_at(approval), turns[place])
                    found.setdefault((*place, turns[place]), answer)
                    turns[place] += 1
        in_order = sorted(found.values(), key=lambda answer: answer.approval.asked)
        return [part for answer in in_order for part in answer.parts()]

    def first_lost(self, gate: str | None, answers: Sequence[Answer]) -> int | None:
        """When the journal first shows the gate resumed with an answer that history lacks."""
        known = {task for answer in answers for task in self._tasks(answer)}
        lost = (
            task for task, node in self._nodes.items() if gate in (None, node) and task not in known
        )
        return min((run.start for task in lost for run in self._resumed(task)), default=None)

    def past(self, request: Request) -> Past:
        executions = self._holders(self._executions.get(request.execution or ""))
        steps: dict[str, Checkpoint | None] = {}
        is_whole, turn_began = False, 0
        for execution in executions:
            line = list(self._lineage.ancestry((execution.namespace, execution.checkpoint)))
            steps.update({line[0].id: None} if line else {})
            is_saved = bool(line)
            line = line or self._last_saved_before(execution)
            steps.update((earlier.id, later) for later, earlier in pairwise(line))
            if line and not is_saved:
                steps[line[0].id] = None
            if not execution.namespace:
                is_whole = is_saved and line[-1].parent is None
                turn_began = next((c.time for c in line if c.source == "input"), 0)
        return Past(request.start, executions, steps, turn_began, is_whole)

    def precedes(self, answer: Answer, past: Past) -> bool:
        approval = answer.approval
        if approval.checkpoint not in past.steps:
            return self._precedes_from_within(answer, past)
        if following := past.steps[approval.checkpoint]:
            # An edit or a fork from the gate's checkpoint goes around the answer that it had.
            if self._is_edit(approval):
                return following.id == approval.led_to
            return following.source == "loop"
        if approval.kind == "breakpoint":
            return not self._is_edit(approval)
        is_current = any(e.checkpoint == approval.checkpoint for e in past.executions)
        return self._was_given_to(answer, past) if is_current else self._given(answer) <= past.start

    def misapplied(self, answer: Answer) -> Iterator[Misapplied]:
        """Where it was taken for a question that its giver had not seen."""
        for each in self._run.misapplied:
            is_last = each.place is None and answer.approval.question is not None
            if each.task == answer.approval.task and (is_last or each.place == answer.turn):
                yield each

    def is_in_own_task(self, answer: Answer, past: Past) -> bool:
        """Whether it was asked inside the very task that sent the request, such as one `Send`."""
        return not self._tasks(answer).isdisjoint(e.task for e in past.executions)

    def _precedes_from_within(self, answer: Answer, past: Past) -> bool:
        """An answer inside a subgraph counts once the node that holds that has led here."""
        holders = self._holders(self._asker(answer))[1:]
        led_here = any(
            (step := past.steps.get(e.checkpoint)) and step.source == "loop" for e in holders
        )
        return self._was_given_to(answer, past) or (led_here and self._given(answer) <= past.start)

    def _was_given_to(self, answer: Answer, past: Past) -> bool:
        return self.is_in_own_task(answer, past) and self._given(answer) <= past.start

    def _given(self, answer: Answer) -> int:
        """The start of the execution that took the answer in."""
        resumed = self._resumed(answer.approval.task or "")
        if answer.turn < len(resumed):
            return resumed[answer.turn].start
        runs = self._by_task.get(answer.approval.task or "")
        if runs and not resumed and self._follows_edit(answer.approval):
            return runs[0].start  # It was asked before an edit.
        return answer.approval.answered or answer.approval.asked

    def _resumed(self, task: str) -> list[Execution]:
        runs = self._by_task.get(task, [])
        return [later for run, later in pairwise(runs) if run.outcome == "interrupted"]

    def _tasks(self, answer: Answer) -> set[str]:
        own = answer.approval.kind == "interrupt"
        return {execution.task for execution in self._holders(self._asker(answer))[not own :]}

    def _asker(self, answer: Answer) -> Execution | None:
        runs = self._by_task.get(answer.approval.task or "")
        return runs[-1] if runs else self._by_checkpoint.get(answer.approval.checkpoint)

    def _holders(self, execution: Execution | None) -> list[Execution]:
        chain: list[Execution] = []
        while execution and execution not in chain:
            chain.append(execution)
            execution = self._executions.get(execution.parent or "")
        return chain

    def _last_saved_before(self, execution: Execution) -> list[Checkpoint]:
        """Under `durability="exit"`, only the checkpoint at which an invocation stops is saved."""
        call = next((i for i in self._run.invocations if i.id == execution.invocation), None)
        if not call or call.durability != "exit":
            return []
        earlier = [
            checkpoint
            for checkpoint in self._run.history.checkpoints
            if checkpoint.namespace == execution.namespace and checkpoint.time <= call.start
        ]
        return (
            list(self._lineage.ancestry((execution.namespace, earlier[-1].id))) if earlier else []
        )

    def _continued(self, state: ThreadState, gate: str | None) -> Iterator[Approval]:
        """Stops before the gate that only the journal shows, as when the gate then raised."""
        held = {saved.id: saved for saved in state.history.checkpoints}
        for work in self._run.works:
            first = work.executions[0]
            at = held.get(first.checkpoint)
            if work.node != gate or not at or at.source in ("update", "fork"):
                continue
            asks = any(run.outcome == "interrupted" for run in work.executions)
            if not asks and at.paused:
                yield Approval(
                    kind="breakpoint",
                    node=work.node,
                    task=None,
                    namespace=at.namespace,
                    checkpoint=at.id,
                    question=None,
                    how="continued",
                    answer=None,
                    update=None,
                    asked=at.time,
                    answered=first.start,
                )

    def _is_at(self, gate: str | None, approval: Approval) -> bool:
        holders = (part.partition(":")[0] for part in approval.namespace.split("|"))
        return gate in (None, approval.node) or (approval.kind == "interrupt" and gate in holders)

    def _is_edit(self, approval: Approval) -> bool:
        """By `update_state`, which makes a checkpoint, and not by a `Command`."""
        return approval.how == "edit" and self._source(approval, approval.led_to) == "update"

    def _follows_edit(self, approval: Approval) -> bool:
        return approval.how == "resume" and self._source(approval, approval.checkpoint) == "update"

    def _source(self, approval: Approval, checkpoint: str | None) -> str | None:
        found = self._lineage.checkpoints.get((approval.namespace, checkpoint or ""))
        return found.source if found else None

    def _left_at(self, approval: Approval) -> str:
        if not self._is_edit(approval):
            return approval.checkpoint
        checkpoint = str(approval.led_to)
        for _ in self._edits:
            checkpoint = self._edits.get(checkpoint, checkpoint)
        return checkpoint


def _was_answered(approval: Approval) -> bool:
    is_passed = approval.kind == "breakpoint" and approval.how == "continued"
    return is_passed or approval.how in ("resume", "edit")
