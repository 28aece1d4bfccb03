"""From a value, or a request's amount, back to whoever first wrote it."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from typing import Any, TypeAlias

from twice_audit._history.channels import NULL_TASK, RETURN, START, overwrite
from twice_audit._history.merges import ABSENT
from twice_audit._history.messages import is_message, role
from twice_audit._history.readable import loaded
from twice_audit._history.state import ThreadState
from twice_audit._masking import is_secret_name
from twice_audit._sources.checkpoints.rows import Unreadable, WriteRow
from twice_audit._values.matching import (
    amounts_in,
    common_end,
    earlier_path,
    places_of,
    related,
    same,
)
from twice_audit._values.paths import Path, at, essence, parsed, parts, spelt, text_of, walk
from twice_audit._values.tasks import SEND, Tasks, label
from twice_audit.model.effects import Request
from twice_audit.model.errors import AuditError
from twice_audit.model.history import Checkpoint
from twice_audit.model.phrases import amount_sent
from twice_audit.model.run import Run
from twice_audit.model.values import Hop, Lead, Spot, Trace
from twice_audit.model.wording import listed

# The next place to look, or None at the writer. A loop of any length then needs no deep stack.
Next: TypeAlias = "Callable[[], Next] | None"
# Where a task's input has the value, the likeliest first.
Search = Callable[[Any], list[Path]]

_MOST_LEADS = 8
_MOST_PARTS = 200


def follow(
    state: ThreadState, run: Run, path: str, checkpoint: str | None, task: str | None = None
) -> Trace:
    """By default, from the latest checkpoint that has it. Raises AuditError if none does."""
    tasks = Tasks(state.archive, run)
    every = state.history.checkpoints
    latest = sorted(every, key=lambda each: not each.namespace)[::-1]
    names: dict[str, None] = {}
    for start in [state.archive.find(checkpoint)] if checkpoint else latest:
        names |= dict.fromkeys(fields := state.archive.fields(start))
        if not checkpoint and path.partition(".")[0] not in {f.partition(".")[0] for f in fields}:
            continue
        root = tasks.written(start, task) if task else tasks.state(start)
        if task and (send := tasks.send(start, task)):
            root = {SEND: send[0], **root}
        if found := parsed(root, path):
            return _follow(tasks, start, task, root, found)
    known = listed(f"`{spelt(names, (name,))}`" for name in names) or "none"
    raise AuditError(
        f"The saved state has no `{path}`. Its fields are {known}. Join the parts of a path with "
        "dots, as in `order.items.0.price`."
    )


def _follow(tasks: Tasks, start: Checkpoint, task: str | None, root: Any, path: Path) -> Trace:
    # To follow a part of a secret would show its name.
    depth = next((n for n, key in enumerate(path, 1) if is_secret_name(str(key))), None)
    path = path[:depth]
    value = at(root, path)
    way = _Way(tasks)
    if task and path[0] == SEND and (send := tasks.send(start, task)):
        way.go(partial(way.sender, *send[1:], root, path))
    elif task:
        way.go(partial(way.write, start, task, root, path))
    else:
        way.go(partial(way.state, start, path))
    inner = () if depth else islice(parts(value), _MOST_PARTS)
    held = tuple(_lead("part", start, root, (*path, key), task) for key in inner)
    return way.trace(spelt(root, path), text_of(value, path), held)


def follow_amount(state: ThreadState, run: Run, request: Request) -> Trace | None:
    """None if it has no amount, or if the state that its node was given is not on record."""
    tasks, inferred = Tasks(state.archive, run), request.inferred
    amount = request.money.amount if request.money else inferred.figure if inferred else None
    executions = (each for work in run.works for each in work.executions)
    execution = next((each for each in executions if each.id == request.execution), None)
    saved = {each.id: each for each in tasks.archive.history.checkpoints}
    if amount is None or not execution or not (start := saved.get(execution.checkpoint)):
        return None
    name = tuple(((inferred and inferred.amount_field) or "amount").split("."))
    way = _Way(tasks)

    def search(within: Any) -> list[Path]:
        return amounts_in(within, amount, name, request.subject)

    sent = partial(way.given, start, execution.task, amount, name, "", search, "sent")
    way.go(partial(sent, node=request.node))
    return way.trace(
        " for ".join(filter(None, (request.kind, request.subject))), amount_sent(request) or ""
    )


class _Way:
    """Each method notes what it learns, and returns where to look next."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks, self._archive = tasks, tasks.archive
        self._hops: list[Hop] = []
        self._leads: list[Lead] = []
        self._replaced: Lead | None = None
        self._visited: set[tuple[str, Path]] = set()

    def go(self, step: Next) -> None:
        while step:
            step = step()

    def trace(self, path: str, value: str, held: tuple[Lead, ...] = ()) -> Trace:
        leads = dict.fromkeys(filter(None, (self._replaced, *self._leads)))
        return Trace(path, value, tuple(self._hops), tuple(leads), held)

    def state(self, checkpoint: Checkpoint, path: Path) -> Next:
        archive, field = self._archive, str(path[0])
        after = {field: archive.value(checkpoint, field)}
        name, value = spelt(after, path), at(after, path)
        parent = archive.lineage.parent(checkpoint)
        # Only a damaged file can lead in a circle.
        if (checkpoint.id, path) in self._visited or isinstance(after[field], Unreadable):
            return self._hop("unsaved", "node", None, name, checkpoint)
        self._visited.add((checkpoint.id, path))
        if field == START:
            return self._input(checkpoint, value, path[1:], spelt(after[START], path[1:]))
        rows = archive.rows_into(checkpoint, field)
        before = {field: archive.value(parent, field)}
        old = path if before == after else earlier_path(before, after, path)
        holder = _holder(rows, after, path, is_new=old is None)
        if parent and old and same(at(before, old), value):
            origin = archive.origin(holder[0], checkpoint) if holder else None
            if holder and origin and holder[2] == path:
                # An input cannot have read the state, so it is the writer even of an equal.
                if origin.by == "input" and not any(isinstance(key, int) for key in path):
                    return partial(self._row, checkpoint, *holder, name)
                if origin.by == "node":
                    self._hop("passed", "node", label(parent, origin.node), name, checkpoint)
            return partial(self.state, parent, old)
        if isinstance(before[field], Unreadable) and not holder:
            return self._hop("unsaved", "node", None, name, checkpoint)
        is_next = parent is not None and parent.step + 1 == checkpoint.step
        if not rows or (checkpoint.source == "loop" and not is_next):
            return self._hop("unsaved", "node", None, name, checkpoint)
        replaced = _lead("replaced", parent, before, old) if parent and old else None
        if holder:
            self._replaced = replaced or self._replaced
            return partial(self._row, checkpoint, *holder, name)
        if len(rows) == 1 and not old:
            # A reducer reshaped what the one writer gave it.
            return partial(self._row, checkpoint, rows[0], after, path, name)
        if parent and old:
            self._leads.append(_lead("part", parent, before, old))
        for row in rows if parent else ():
            wrote = {field: loaded(row.value)}
            part = path if at(wrote, path) is not ABSENT else path[:1]
            self._leads.append(_lead("part", parent or checkpoint, wrote, part, row.task))
        nodes = listed(archive.origin(row, checkpoint).node or "" for row in rows)
        return self._hop("merged", "node", nodes or None, name, checkpoint)

    def _row(self, arrival: Checkpoint, row: WriteRow, root: Any, path: Path, name: str) -> Next:
        origin = self._archive.origin(row, arrival)
        parent = self._archive.lineage.parent(arrival)
        if origin.by == "input":
            return self._input(arrival, at(root, path), path, name)
        if origin.by != "node" or not parent:
            return self._hop("wrote", origin.by, None, name, arrival)
        return self.write(parent, row.task, root, path, name, arrival, origin.node)

    def _input(self, checkpoint: Checkpoint, value: Any, path: Path, name: str) -> Next:
        """A subgraph's input is what the task that holds it passed in."""
        if not checkpoint.namespace:
            return self._hop("wrote", "input", None, name, checkpoint)
        if not (holder := self._tasks.holders.get(checkpoint.id)):
            return self._hop("unsaved", "node", None, name, checkpoint)
        search = partial(places_of, value, path)
        return partial(self.given, *holder, value, path, name, search, "handed")

    def write(
        self,
        start: Checkpoint,
        task: str,
        root: Any,
        path: Path,
        name: str | None = None,
        arrival: Checkpoint | None = None,
        node: str | None = None,
    ) -> Next:
        """`root` is what the task wrote."""
        value, name = at(root, path), spelt(root, path) if name is None else name
        node = node or self._tasks.nodes.get(task)
        arrival = arrival or self._arrival(start)
        if task == NULL_TASK or (not node and arrival.source == "update"):
            return self._hop(
                "wrote", "command" if task == NULL_TASK else "edit", None, name, arrival
            )
        if node == START:
            return self._input(start, value, path, name)
        search, who = partial(places_of, value, path), label(start, node)
        for end in reversed(self._tasks.ends(task)):
            inner = self._tasks.state(end)
            if found := _beside(search(inner), inner, root, path):
                self._hop("passed", "node", who, name, arrival, _other(inner, found[0], path))
                return partial(self.state, end, found[0])
            if len(end.due) == 1:
                # It left its graph with a `Command` for the parent, which saves nothing there.
                inside = next((each.id for each in end.tasks), "")
                rest = (value, path, name, search, "passed", arrival, end.due[0])
                return partial(self.given, end, inside, *rest)
        messages = (at(root, path[:depth]) for depth in range(len(path) + 1))
        if any(is_message(each) and role(each) == "assistant" for each in messages):
            self._note_related(start, value)
            return self._hop("wrote", "model", who, name, arrival)

        def elsewhere(within: Any) -> list[Path]:
            """A new entry that equals an older one of its list is no copy of it."""
            found = _beside(search(within), within, root, path)
            is_entry = len(path) > 1 and isinstance(path[1], int)
            return [p for p in found if not (is_entry and p[0] == path[0] and len(p) == len(path))]

        return partial(
            self.given, start, task, value, path, name, elsewhere, "passed", arrival, node
        )

    def given(
        self,
        start: Checkpoint,
        task: str,
        value: Any,
        path: Path,
        name: str,
        search: Search,
        act: Any,
        arrival: Checkpoint | None = None,
        node: str | None = None,
    ) -> Next:
        """The task had the value in hand. It is the writer, unless something gave it the value."""
        tasks = self._tasks
        who, shown_at = (
            label(start, node or self._tasks.nodes.get(task)).removesuffix(START),
            arrival or start,
        )
        hop = partial(self._hop, act, "node", who, name, shown_at)
        for call in reversed(start.tasks):
            is_earlier = call.caller == task or self._is_earlier_call(call.id, task)
            result = tasks.written(start, call.id) if is_earlier else {}
            if found := search(result):
                hop()
                return partial(self.write, start, call.id, result, found[0], name)
        send = tasks.send(start, task)
        state = tasks.state(start)
        if send:
            argument = {SEND: send[0]}
            if found := search(argument):
                hop()
                return partial(self.sender, *send[1:], argument, found[0])
        elif found := search(state):
            hop(_other(state, found[0], path, always=act == "sent"))
            self._leads += (_lead("equal", start, state, p) for p in found[1:3] if act == "sent")
            return partial(self.state, start, found[0])
        for row in self._archive.rows_on(start):
            # The node already sees what came with the answer, a step before it is saved.
            if row.task == NULL_TASK and row.channel in tasks.written(start, NULL_TASK):
                update = {row.channel: loaded(row.value)}
                if found := search(update):
                    hop(_other(update, found[0], path))
                    return partial(self.write, start, NULL_TASK, update, found[0])
        if search({str(path[-1]) if path else "": tasks.answers(start, task)}):
            hop()
            return self._hop("wrote", "answer", who, name, shown_at)
        caller = getattr(self._archive.lineage.tasks.get(task), "caller", None)
        if caller and search({str(path[-1]): tasks.answers(start, caller)}):
            hop()
            return self._hop(
                "wrote", "answer", label(start, self._tasks.nodes.get(caller)), name, shown_at
            )
        self._note_related(start, value)
        return self._hop("wrote", "router" if act == "fanned" else "node", who, name, shown_at)

    def sender(self, start: Checkpoint, task: str, argument: Any, path: Path) -> Next:
        """A router sees the state with its own node's writes in it."""
        value, name = at(argument, path), spelt(argument[SEND], path[1:])

        def search(within: Any) -> list[Path]:
            return _beside(places_of(value, path[1:], within), within, argument, path)

        own = self._tasks.written(start, task)
        who = label(
            start, None if self._tasks.nodes.get(task) == START else self._tasks.nodes.get(task)
        )
        if found := search(own):
            state = self._tasks.state(arrival := self._arrival(start))
            self._hop("fanned", "node", who or None, name, arrival)
            if arrival is not start and (
                landed := search({found[0][0]: state.get(str(found[0][0]))})
            ):
                return partial(self.state, arrival, landed[0])
            return partial(self.write, start, task, own, found[0])
        arrival = self._arrival(start)
        return partial(self.given, start, task, value, path[1:], name, search, "fanned", arrival)

    def _is_earlier_call(self, other: str, task: str) -> bool:
        """A `@task`'s arguments are not saved, but may be an earlier one's result."""
        one, own = (self._archive.lineage.tasks.get(each) for each in (other, task))
        if not (one and own and one.kind == own.kind == "call"):
            return False
        return one.caller == own.caller and one.index < own.index

    def _arrival(self, start: Checkpoint) -> Checkpoint:
        children = self._archive.children(start)
        return next((each for each in children if each.source == "loop"), (*children, start)[0])

    def _note_related(self, start: Checkpoint, value: Any) -> None:
        state = self._tasks.state(start)
        found = list(related(value, state))[-_MOST_LEADS:]
        self._leads += (_lead("given", start, state, path) for path in found)

    def _hop(
        self,
        act: Any,
        by: Any,
        node: str | None,
        path: str,
        checkpoint: Checkpoint,
        copied_from: str | None = None,
    ) -> Next:
        self._hops.append(Hop(act, by, node, path, checkpoint.id, checkpoint.step, copied_from))
        return None


def _holder(
    rows: list[WriteRow], after: Any, path: Path, *, is_new: bool
) -> tuple[WriteRow, Any, Path] | None:
    """The write that holds a part of the state, with its value and the part's path in it."""
    writes = [(row, {row.channel: overwrite(loaded(row.value))[1]}) for row in reversed(rows)]
    value = at(after, path)
    if len(path) > 1 and isinstance(place := path[1], int) and is_new:
        # Parallel tasks may append equal entries, which then stand in the order of their writes.
        entries = parts(after[path[0]])
        wanted = essence(entries[place])
        later = sum(essence(entries[n]) == wanted for n in range(place + 1, len(entries)))
        equals = [
            (row, root, (*inner, *path[2:]))
            for row, root in writes
            for inner in reversed([path[:1], *((path[0], key) for key in parts(root[row.channel]))])
            if essence(at(root, inner)) == wanted
        ]
        if equals:
            return equals[min(later, len(equals) - 1)]
    for row, root in writes:
        if same(at(root, path), value):
            return row, root, path
    wanted = essence(value)
    found = (
        (row, root, inner)
        for row, root in (writes if is_new or len(path) > 1 else ())
        for inner, item in walk(root)
        if (is_new or common_end(inner, path)) and essence(item) == wanted
    )
    return max(found, key=lambda each: common_end(each[2], path), default=None)


def _beside(found: Iterable[Path], within: Any, root: Any, path: Path) -> list[Path]:
    """Those first whose neighbours are the value's own: two orders may have the same amount."""
    own = set(map(essence, parts(at(root, path[:-1])).values())) if len(path) > 1 else set()

    def shared(each: Path) -> int:
        if each == path and same(at(within, each[:-1]), at(root, path[:-1])):
            return len(own) + 1
        return len(own.intersection(map(essence, parts(at(within, each[:-1])).values()))) or 1

    found = list(found)
    return sorted(found, key=shared, reverse=True) if own and len(found) > 1 else found


def _other(root: Any, found: Path, path: Path, *, always: bool = False) -> str | None:
    is_renamed = always or not common_end(found, path)
    return (
        spelt(root, found).removeprefix(f"{START}.") if is_renamed and found[0] != RETURN else None
    )


def _lead(kind: Any, start: Checkpoint, root: Any, path: Path, task: str | None = None) -> Lead:
    name = spelt(root, path)
    return Lead(kind, name, text_of(at(root, path), path), Spot(start.id, name, task))
