"""One pass over a thread's checkpoints, from stored rows to its `History`."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from msgspec.structs import replace

from twice_audit._history.archive import Archive
from twice_audit._history.channels import NULL_TASK, RESUME, START, graph_of, owner_of
from twice_audit._history.conflicts import find_conflicts
from twice_audit._history.forms import Formed
from twice_audit._history.growing_trail import grown_trail
from twice_audit._history.merges import identity_of
from twice_audit._history.naming import Wiring
from twice_audit._history.readable import input_digest, loaded, plain_line
from twice_audit._history.repeats import RepeatWatch, brings_lists, find_repeats, has_equal_items
from twice_audit._history.reused_answers import find_reused_answers
from twice_audit._history.shapes import Opened, Shape
from twice_audit._history.side_turns import find_side_turns, has_branches
from twice_audit._history.steps import (
    CheckpointIndex,
    Key,
    Step,
    group_writes,
    missing_steps,
    pointer,
    step_of,
    walk,
    was_resumed,
)
from twice_audit._history.tasks import due_at, read_tasks, tasks_with_no_rows
from twice_audit._history.tool_failures import ToolWatch
from twice_audit._history.trail import Trail, TrailWatch
from twice_audit._settings import StateSettings
from twice_audit._sources.checkpoints.columns import Unusual
from twice_audit._sources.checkpoints.rows import MAX_BYTES, Blob, StoredThread, WriteRow
from twice_audit._sources.checkpoints.snapshots import Snapshot, kept_of
from twice_audit._sources.checkpoints.values import items, obstacle, problem_with
from twice_audit.model.base import Gap
from twice_audit.model.history import Checkpoint, History, IgnoredAnswer
from twice_audit.model.wording import counted, listed

_MOST_POINTERS = 5
_FIXES = {
    "pickled": "Keep state to types that need no `pickle_fallback`: Twice never unpickles.",
    "encrypted": "Audit a decrypted copy to see these values.",
    "damaged": "Audit a backup of the database.",
}
_UNSAVED = {
    "deleted": "checkpoints were pruned or lost",
    "exit": 'the graph ran with durability="exit", which saves only where it stops',
}
_SHALLOW = Gap(
    "unsaved-steps",
    "A shallow checkpointer keeps only the latest checkpoint, and no journal has the steps to it.",
    "Record the app with `twice run`, or keep its whole history with PostgresSaver.",
)
_OTHER_FIX = f"Twice reads JSON and msgpack values of up to {MAX_BYTES >> 20} MB."


class Read(NamedTuple):
    history: History
    # Of a known shape, if nothing was found in its values. Its checkpoints are then not yet made.
    plain: tuple[Shape, Formed] | None = None

    def made(self) -> History:
        return (
            replace(self.history, checkpoints=self.plain[1].make()) if self.plain else self.history
        )


def read_histories(threads: Sequence[StoredThread], settings: StateSettings) -> list[Read]:
    """Call it while the store is open: large values are loaded as the pass reaches them."""
    # Step by step over all the threads, which keeps a step's code in the processor's cache.
    opened = list(map(_opened, threads))
    return [_history(*each, settings) for each in zip(threads, opened, strict=True)]


def _opened(stored: StoredThread) -> Opened | None:
    try:
        return Opened(stored)
    except Unusual:
        return None


def _history(stored: StoredThread, opened: Opened | None, settings: StateSettings) -> Read:
    try:
        read = _read_alike(opened, settings) if opened else Read(read_in_full(stored, settings))
    except Unusual:
        read = Read(read_in_full(stored, settings))
    if (kept := kept_of(stored)) == "all":
        return read
    history = read.made()
    gaps = (
        _SHALLOW if (kept, gap.name) == ("latest", _SHALLOW.name) else gap for gap in history.gaps
    )
    return Read(replace(history, kept=kept, gaps=tuple(gaps)))


def merged(one: History, other: History) -> History:
    """Of a thread that is in a database and its copy, or whose subgraph has one of its own."""
    if not one.checkpoints and not one.gaps:
        return other
    fuller, lesser = sorted((one, other), key=lambda history: -len(history.checkpoints))
    known = {checkpoint.id for checkpoint in fuller.checkpoints}
    rest = (checkpoint for checkpoint in lesser.checkpoints if checkpoint.id not in known)
    # Each keeps its own order, which follows parents where ids and clocks do not.
    checkpoints = heapq.merge(fuller.checkpoints, rest, key=lambda checkpoint: checkpoint.time)
    return replace(fuller, checkpoints=tuple(checkpoints), gaps=fuller.gaps + lesser.gaps)


def read_in_full(stored: StoredThread, settings: StateSettings) -> History:
    writes = group_writes(stored)
    steps: dict[Key, Step] = {}
    digests: dict[Key, str | None] = {}
    wirings: defaultdict[str, Wiring] = defaultdict(Wiring)
    gap_watch, tool_watch = _GapWatch(stored), ToolWatch(stored)
    trail_watch, repeat_watch = TrailWatch(settings.trail), RepeatWatch()

    for snapshot, parent, is_last in walk(stored):
        row = snapshot.row
        key = (row.namespace, row.id)
        parent_key = (row.namespace, row.parent or "")
        led_here = writes.get(parent_key, []) if parent else []
        step = steps[key] = step_of(snapshot, writes.get(key, []), led_here)
        if parent and (earlier := steps.get(parent_key)):
            earlier.followed_by += (step.source,)
            if step.source == "loop" and (mark := snapshot.resume_mark()) and parent.version:
                before = Blob(parent.row.body.type, parent.resume_mark() or b"")
                earlier.resumed |= was_resumed(before, Blob(row.body.type, mark))
        if is_last:
            wirings[graph_of(step.namespace)].learn(snapshot)
        if step.source == "input" and START in snapshot.values:
            digests[key] = input_digest(snapshot.values[START], row.namespace)
        gap_watch.see(snapshot, parent)
        tool_watch.see(snapshot, parent, led_here)
        repeat_watch.see(snapshot, parent, led_here, is_last)
        trail_watch.see(snapshot, parent, led_here)

    inner = {namespace for namespace, _ in steps if namespace}
    owners = {task: node for node, task in filter(None, map(owner_of, inner))}
    tasks = read_tasks(steps, wirings, owners)
    if not stored.writes:
        tasks.update(tasks_with_no_rows(steps, wirings))
    lineage = CheckpointIndex(
        Checkpoint(
            step.id,
            step.namespace,
            step.parent,
            step.number,
            step.source,
            step.time,
            tasks[key],
            due_at(step, tasks[key], wirings),
            digests.get(key),
            step.resumed,
        )
        for key, step in steps.items()
    )
    trail = Trail(trail_watch, settings.trail, lineage)
    gaps = tuple(gap_watch.gaps(steps))
    history = History(
        stored.thread,
        tuple(lineage.checkpoints.values()),
        trail.field,
        trail.is_guess,
        tuple(trail.entries()),
        gaps,
        tuple(trail.echoes(owners)),
        tuple(trail.rewrites()),
        tuple(find_conflicts(stored, steps, lineage)),
        tuple(_ignored_answers(stored, steps, lineage)),
        tuple(tool_watch.failures(lineage)),
        # Under durability="exit", rows are saved together and their order says nothing.
        reused_answers=() if gaps else tuple(find_reused_answers(stored.writes)),
    )
    if not repeat_watch.is_suspicious and not has_branches(history):
        return history
    archive = Archive(stored, history)
    return replace(
        history, repeats=tuple(find_repeats(archive)), side_turns=tuple(find_side_turns(archive))
    )


def _read_alike(thread: Opened, settings: StateSettings) -> Read:
    """What `read_in_full` gives. Of a known shape, only what turns on values is looked into."""
    stored, known = thread.stored, thread.known
    if (shape := known.learnt) is None:
        history = read_in_full(stored, settings)
        if known.is_time_to_learn():
            known.learnt = thread.shape_of(history)
        return Read(history)
    trail, formed = grown_trail(thread, shape, settings.trail), thread.checkpoints(shape)
    history = History(stored.thread, cast("tuple[Checkpoint, ...]", formed), *trail)
    found: dict[str, tuple[object, ...]] = {}
    if thread.may_have_reused_answers(shape):
        found["reused_answers"] = tuple(find_reused_answers(stored.writes))
    if (tools := ToolWatch(stored)).has_found:
        found["tool_failures"] = tuple(tools.failures(CheckpointIndex(formed)))
    if _may_repeat(thread, shape):
        found["repeats"] = tuple(find_repeats(Archive(stored, history)))
    if any(found.values()):
        return Read(replace(history, checkpoints=formed.make(), **found))
    return Read(history, (shape, formed))


def _may_repeat(thread: Opened, shape: Shape) -> bool:
    for place in shape.last_states:
        if any(map(has_equal_items, thread.columns.values[place].values())):
            return True
    return bool(shape.later_inputs) and brings_lists(map(thread.write, shape.later_inputs))


class _GapWatch:
    def __init__(self, stored: StoredThread) -> None:
        self._stored = stored
        # The checkpoints that have unreadable state, by reason.
        self._unreadable: dict[str, dict[Key, None]] = {}
        self._unsaved: dict[Key, str] = {}
        for row in stored.writes:
            if row.value.type != "null" and (problem := problem_with(row.value)):
                self._note(problem, (row.namespace, row.checkpoint))

    def see(self, snapshot: Snapshot, parent: Snapshot | None) -> None:
        row = snapshot.row
        if snapshot.problem:
            self._note(snapshot.problem, (row.namespace, row.id))
        if self._stored.blobs:
            for blob in snapshot.values.values():
                if problem := obstacle(blob):
                    self._note(problem, (row.namespace, row.id))
        before = parent.step if parent else None
        missing = missing_steps(snapshot.source, snapshot.step, row.parent, before)
        if missing and not (parent and parent.problem):
            self._unsaved[row.namespace, row.id] = missing.cause

    def gaps(self, steps: dict[Key, Step]) -> Iterator[Gap]:
        yield from self._stored.gaps
        for problem, keys in sorted(self._unreadable.items()):
            yield Gap(
                f"unreadable-{problem}",
                f"The state at {counted(len(keys), 'checkpoint')} is {problem}, in whole or"
                " part, so what the nodes wrote there was not checked.",
                _FIXES.get(problem, _OTHER_FIX),
                evidence=tuple(map(pointer, sorted(keys)[:_MOST_POINTERS])),
            )
        if self._unsaved:
            why = listed(_UNSAVED[cause] for cause in sorted(set(self._unsaved.values())))
            yield Gap(
                "unsaved-steps",
                f"The steps that led to {counted(len(self._unsaved), 'checkpoint')} are not in"
                f" the database: {why}.",
                'Keep the whole history of threads that may be audited, with durability="sync".',
                evidence=tuple(map(pointer, list(self._unsaved)[:_MOST_POINTERS])),
            )
        if self._stored.writes and not steps:
            yield Gap(
                "no-checkpoint",
                "The thread has writes but no checkpoint: it has only just started, or its"
                " checkpoints were deleted or never saved.",
                "Audit it again once it has run.",
            )

    def _note(self, problem: str, key: Key) -> None:
        self._unreadable.setdefault(problem, {})[key] = None


def _ignored_answers(
    stored: StoredThread, steps: dict[Key, Step], lineage: CheckpointIndex
) -> Iterator[IgnoredAnswer]:
    for row in stored.writes:
        if row.channel != RESUME or row.task != NULL_TASK or row.namespace:
            continue
        key = (row.namespace, row.checkpoint)
        checkpoint = lineage.checkpoints.get(key)
        if checkpoint is None:
            # An answer goes to a saved checkpoint, unless the thread never had one.
            if not steps and not stored.gaps and all(w.task == NULL_TASK for w in stored.writes):
                yield IgnoredAnswer(plain_line(loaded(row.value)), False, pointer(key), None)
        # The row outlives its use, so it proves nothing where any node was due or ran.
        elif not (checkpoint.due or checkpoint.tasks or "loop" in steps[key].followed_by):
            is_repeat = _was_used(row, steps, lineage)
            answer = plain_line(loaded(row.value))
            yield IgnoredAnswer(answer, is_repeat, pointer(key), checkpoint.time)


def _was_used(answer: WriteRow, steps: dict[Key, Step], lineage: CheckpointIndex) -> bool:
    """Whether this turn has already acted on the same answer, with the same update beside it."""
    key = (answer.namespace, answer.checkpoint)
    sent = _command(steps[key])
    for checkpoint in lineage.ancestry(key):
        if checkpoint.id == answer.checkpoint:
            continue
        step = steps[checkpoint.namespace, checkpoint.id]
        used = {
            (RESUME, identity_of(value))
            for row in step.writes
            if row.channel == RESUME and row.task != NULL_TASK
            for value in items(row.value) or ()
        }
        if sent <= used | _command(step):
            return True
        if checkpoint.source == "input":
            break
    return False


def _command(step: Step) -> set[tuple[str, str]]:
    return {(row.channel, identity_of(row.value)) for row in step.writes if row.task == NULL_TASK}
