"""One pass over a thread's checkpoints, from stored rows to its `History`."""

from collections import defaultdict

from twice_audit._history.channels import START, graph_of, owner_of
from twice_audit._history.checkpoint_index import CheckpointIndex
from twice_audit._history.conflicts import find_conflicts
from twice_audit._history.fast_path import read_straight
from twice_audit._history.gaps import GapWatch
from twice_audit._history.ignored_answers import find_ignored_answers
from twice_audit._history.naming import Wiring
from twice_audit._history.readable import input_digest
from twice_audit._history.steps import Key, Step, group_writes, step_of, walk
from twice_audit._history.tasks import due_at, read_tasks
from twice_audit._history.tool_failures import ToolWatch
from twice_audit._history.trail import Trail
from twice_audit._history.trail_watch import TrailWatch
from twice_audit._settings import StateSettings
from twice_audit._sources.checkpoints.rows import StoredThread
from twice_audit.model.history import Checkpoint, History


def read_history(stored: StoredThread, settings: StateSettings) -> History:
    """Call it while the store is open: large values are loaded as the pass reaches them."""
    return read_straight(stored, settings.trail) or read_in_full(stored, settings)


def read_in_full(stored: StoredThread, settings: StateSettings) -> History:
    writes = group_writes(stored)
    steps: dict[Key, Step] = {}
    digests: dict[Key, str | None] = {}
    wirings: defaultdict[str, Wiring] = defaultdict(Wiring)
    gap_watch, tool_watch = GapWatch(stored), ToolWatch(stored.writes)
    trail_watch = TrailWatch(settings.trail)

    for snapshot, parent, is_last in walk(stored):
        row = snapshot.row
        key = (row.namespace, row.id)
        parent_key = (row.namespace, row.parent or "")
        led_here = writes.get(parent_key, []) if parent else []
        step = steps[key] = step_of(snapshot, writes.get(key, []), led_here)
        if parent and (earlier := steps.get(parent_key)):
            earlier.followed_by += (step.source,)
            if step.source == "loop" and (mark := snapshot.resume_mark()) and parent.version:
                earlier.resumed |= mark != parent.resume_mark()
        if is_last:
            wirings[graph_of(step.namespace)].learn(snapshot)
        if step.source == "input" and START in snapshot.values:
            digests[key] = input_digest(snapshot.values[START], row.namespace)
        gap_watch.see(snapshot, parent)
        tool_watch.see(snapshot, parent, led_here)
        trail_watch.see(snapshot, parent, led_here)

    inner = {namespace for namespace, _ in steps if namespace}
    owners = {task: node for node, task in filter(None, map(owner_of, inner))}
    tasks = read_tasks(steps, wirings, owners)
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
    return History(
        stored.thread,
        tuple(lineage.checkpoints.values()),
        trail.field,
        trail.is_guess,
        tuple(trail.entries()),
        tuple(gap_watch.gaps(steps)),
        tuple(trail.echoes(owners)),
        tuple(trail.rewrites()),
        tuple(find_conflicts(stored, steps, lineage)),
        tuple(find_ignored_answers(stored, steps, lineage)),
        tuple(tool_watch.failures(lineage)),
    )
