"""A shortcut to the history of a thread with no subgraph, fork, state edit or gap.

Most threads are such. It gives what the full pass gives, at half the cost, and gives up on
anything that could be a finding: those are for the full pass to judge.
"""

from functools import lru_cache

from msgspec.structs import replace

from twice_audit._history.archive import Archive
from twice_audit._history.channels import START, is_field, target, triggers_among
from twice_audit._history.merges import starts_with
from twice_audit._history.naming import Wiring
from twice_audit._history.readable import input_digest, line_of
from twice_audit._history.repeats import brings_lists, find_repeats, has_equal_items
from twice_audit._history.reused_answers import may_be_reused
from twice_audit._history.steps import CheckpointIndex, has_output, step_of
from twice_audit._history.tasks import due_at, lone_task, read_tasks
from twice_audit._history.tool_failures import TOOL_MARK, ToolWatch
from twice_audit._history.trail import DEFAULT_FIELD, entries_of
from twice_audit._sources.checkpoints.linear_thread import Plain, open_plain
from twice_audit._sources.checkpoints.rows import Blob, StoredThread, WriteRow
from twice_audit._sources.checkpoints.snapshots import open_snapshot, time_of
from twice_audit._sources.checkpoints.values import array_of, items, list_of, may_be_list
from twice_audit.model.history import Checkpoint, History, Task, TrailEntry


class _NotLinear(Exception):
    pass


def read_linear(stored: StoredThread, named_trail: str | None) -> History | None:
    """None if the thread needs the full pass."""
    if (plain := open_plain(stored)) is None:
        return None
    field = named_trail or DEFAULT_FIELD
    try:
        additions = _additions(plain, field)
        if not named_trail and len(additions) < 2 and _has_other_lists(plain):
            return None
        checkpoints = _checkpoints(stored, plain)
        trail = _trail(plain, checkpoints, field, additions)
    except _NotLinear:
        return None
    has_tools = TOOL_MARK in plain.written
    failures = ToolWatch(stored.writes).failures(CheckpointIndex(checkpoints)) if has_tools else ()
    history = History(
        stored.thread,
        tuple(checkpoints),
        field if trail or named_trail else None,
        trail=trail,
        tool_failures=tuple(failures),
    )
    if not _may_repeat(plain):
        return history
    return replace(history, repeats=tuple(find_repeats(Archive(stored, history))))


def _may_repeat(plain: Plain) -> bool:
    if any(map(has_equal_items, plain.bodies[-1].channel_values.values())):
        return True
    if plain.sources.count("input") < 2:
        return False
    turns = zip(plain.sources[1:], plain.writes[1:], strict=True)
    return any(brings_lists(rows) for source, rows in turns if source == "input")


def _checkpoints(stored: StoredThread, plain: Plain) -> list[Checkpoint]:
    checkpoints: list[Checkpoint] = []
    bodies, sources = plain.bodies, plain.sources
    last, latest = len(bodies) - 1, 0
    for place, row in enumerate(stored.checkpoints):
        body, source, writes = bodies[place], sources[place], plain.writes[place]
        values = body.channel_values
        goes_on = place < last and sources[place + 1] == "loop"
        # With no `DeltaChannel`, only a resume changes the mark.
        mark = goes_on and bodies[place + 1].versions_seen.mark
        resumed = bool(mark) and mark != body.versions_seen.mark
        waiting = _waiting(*values)
        tasks: tuple[Task, ...] = ()
        due: tuple[str, ...] = ()
        if (task := lone_task(writes)) and waiting == (task.node,):
            tasks, due = (task,), waiting
        elif writes or waiting or goes_on:
            tasks, due = _eventful_step(stored, place, writes, goes_on, resumed)
        given = values.get(START) if source == "input" else None
        digest = None if given is None else input_digest(Blob("msgpack", given), "")
        time = time_of(body.ts, row.id)
        if time < latest:
            raise _NotLinear  # A clock was behind.
        latest = time
        checkpoints.append(
            Checkpoint(row.id, "", row.parent, place - 1, source, time, tasks, due, digest, resumed)
        )
    return checkpoints


@lru_cache(maxsize=1024)
def _waiting(*channels: str) -> tuple[str, ...]:
    """The nodes that have a trigger among a checkpoint's channels, ready or not."""
    return tuple(target(name) or name for name in triggers_among(channels))


def _eventful_step(
    stored: StoredThread, place: int, writes: list[WriteRow], goes_on: bool, resumed: bool
) -> tuple[tuple[Task, ...], tuple[str, ...]]:
    """The tasks and the due nodes of a step that paused, failed or ran several nodes."""
    step = step_of(open_snapshot(stored, stored.checkpoints[place]), writes, [])
    step.resumed = resumed
    wirings = {"": Wiring()}
    wirings[""].learn(open_snapshot(stored, stored.checkpoints[-1]))
    (tasks,) = read_tasks({("", step.id): step}, wirings, {}).values()
    due = due_at(step, tasks, wirings)
    if goes_on and not has_output(writes):
        raise _NotLinear  # Its rows were not saved.
    if goes_on and may_be_reused(writes):
        raise _NotLinear
    if not goes_on and (len(tasks) > 1 or not due):
        raise _NotLinear  # Perhaps a conflict, or an answer that nothing waited for.
    return tasks, due


def _additions(plain: Plain, field: str) -> list[tuple[int, int, list[bytes]]]:
    """Each place at which the trail grew, its length until then, and the entries that came."""
    additions, is_state = [], is_field(field)
    before, count, old = None, 0, b""
    for place, body in enumerate(plain.bodies):
        after = body.channel_values.get(field)
        if after == before:
            continue
        array = None if after is None or not is_state else array_of(after)
        if array is None or not array[1].startswith(old):
            raise _NotLinear
        came, tail = array[0] - count, array[1][len(old) :]
        if came == 1:
            additions.append((place, count, [tail]))
        elif came:
            entries = items(list_of(came, tail)) or ()
            additions.append((place, count, [bytes(entry.load()) for entry in entries]))
        before, (count, old) = after, array
    return additions


def _has_other_lists(plain: Plain) -> bool:
    """Whether some other field might be taken for the trail."""
    return any(
        may_be_list(Blob("msgpack", value))
        for body in plain.bodies
        for name, value in body.channel_values.items()
        if name not in (DEFAULT_FIELD, "messages") and is_field(name)
    )


def _trail(
    plain: Plain,
    checkpoints: list[Checkpoint],
    field: str,
    additions: list[tuple[int, int, list[bytes]]],
) -> tuple[TrailEntry, ...]:
    trail = []
    for place, position, came in additions:
        checkpoint, tasks = checkpoints[place], checkpoints[place - 1].tasks
        if checkpoint.source != "loop" or len(tasks) != 1:
            raise _NotLinear
        task, rows = tasks[0], [row for row in plain.writes[place - 1] if row.channel == field]
        if len(rows) != 1 or rows[0].task != task.id:
            raise _NotLinear
        if len(came) > 1 and 0 < position <= len(came):
            # Perhaps an echo.
            given = Blob("msgpack", plain.bodies[place - 1].channel_values[field])
            if starts_with(entries_of(rows[0].value), entries_of(given)):
                raise _NotLinear
        node = None if task.node == START else task.node
        for entry in came:
            text = _text(entry)
            trail.append(
                TrailEntry(position, text, node, node and task.id, checkpoint.id, checkpoint.time)
            )
            position += 1
    return tuple(trail)


@lru_cache(maxsize=512)
def _text(entry: bytes) -> str:
    """Threads of one graph say much the same."""
    return line_of(Blob("msgpack", entry))
