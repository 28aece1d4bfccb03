"""One pass over a thread's checkpoints, from stored rows to its `History`."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from xxhash import xxh3_64_hexdigest

from twice_audit._history.channels import START, graph_of, owner_of, target
from twice_audit._history.conflicts import find_conflicts
from twice_audit._history.gaps import GapWatch
from twice_audit._history.ignored_answers import find_ignored_answers
from twice_audit._history.lineage import Lineage
from twice_audit._history.naming import UNKNOWN, Wiring
from twice_audit._history.readable import identity
from twice_audit._history.steps import Key, Step, group_writes, step_of, walk
from twice_audit._history.tasks import read_tasks
from twice_audit._history.tool_failures import ToolWatch
from twice_audit._history.trail import Trail
from twice_audit._history.trail_watch import TrailWatch
from twice_audit._records.history import Checkpoint, History, Task
from twice_audit._settings import StateSettings
from twice_audit._sources.checkpoints.rows import StoredThread, Unreadable
from twice_audit._sources.checkpoints.snapshots import Snapshot
from twice_audit._sources.checkpoints.values import decode


def read_history(stored: StoredThread, settings: StateSettings) -> History:
    """Call it while the store is open: large values are loaded as the pass reaches them."""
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
        if step.source == "input":
            digests[key] = _input_digest(snapshot)
        gap_watch.see(snapshot, parent)
        tool_watch.see(snapshot, parent, led_here)
        trail_watch.see(snapshot, parent, led_here)

    inner = {namespace for namespace, _ in steps if namespace}
    owners = {task: node for node, task in filter(None, map(owner_of, inner))}
    tasks = read_tasks(steps, wirings, owners)
    lineage = Lineage(
        Checkpoint(
            step.id,
            step.namespace,
            step.parent,
            step.number,
            step.source,
            step.time,
            tasks[key],
            _due(step, tasks[key], wirings),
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


def _due(step: Step, tasks: tuple[Task, ...], wirings: Mapping[str, Wiring]) -> tuple[str, ...]:
    if not step.sends and len(step.ready) == len(tasks) < 2:
        if not tasks:
            return ()
        if tasks[0].node == (target(step.ready[0]) or step.ready[0]) != "__end__":
            return (tasks[0].node,)
    wiring = wirings[graph_of(step.namespace)]
    due = {node for channel in step.ready for node in wiring.triggered_by(channel)}
    due.update(step.sends)
    ran = {task.node for task in tasks if task.kind in ("node", "send")}
    if ran - {START, UNKNOWN}:
        # An entrypoint takes the place of `__start__`.
        due.discard(START)
    return tuple(sorted((due | ran) - {"", UNKNOWN}))


def _input_digest(snapshot: Snapshot) -> str | None:
    if given := snapshot.values.get(START):
        with suppress(Unreadable):
            if snapshot.row.namespace:
                # A parent's whole state: costly to decode, and its messages keep their ids.
                return xxh3_64_hexdigest(bytes(given.load()))
            text = identity(decode(given), message_ids=False)
            return xxh3_64_hexdigest(text.encode(errors="surrogatepass"))
    return None
