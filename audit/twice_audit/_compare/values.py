"""What two threads' aligned steps wrote, and what reached each thread from outside."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from msgspec.structs import replace

from twice.formats.inference import vocabulary as v
from twice.formats.inference.names import read_name
from twice_audit._history.channels import NULL_TASK, START
from twice_audit._history.merges import ABSENT
from twice_audit._history.state import ThreadState
from twice_audit._sources.checkpoints.rows import Unreadable
from twice_audit._values.differences import Part, differences, shown_part
from twice_audit._values.following import follow
from twice_audit._values.paths import amount_rank, at, essence, name_of, number, parts, spelt
from twice_audit._values.tasks import SEND, Tasks
from twice_audit.model.comparisons import Held, Outside, Pair, Step, ValueDifference
from twice_audit.model.history import Checkpoint
from twice_audit.model.report import ThreadReport
from twice_audit.model.values import Spot
from twice_audit.model.wording import as_time

_MOST_OF_A_STEP = 12
_ORDER = ("input", "edit", "answer")
_MOMENT = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?"
_TOKEN = re.compile(rf"({_MOMENT}|\d+\.\d+|[\w-]+)")
_RANDOM = re.compile(
    r"(?:\w{1,12}[_-]{1,2})?(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{12,}|(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{20,})",
    re.IGNORECASE,
)
_SECOND = 10**9
# An input is stamped a little before its run begins.
_SLACK = 5 * _SECOND
_ZONE, _FURTHEST_ZONE = 900 * _SECOND, 14 * 3600 * _SECOND
_DEADLINES = v.APPOINTED - {"start", "end", "begin", "when"} | {"deadline", "deliver", "pay"}
_DURATIONS = frozenset(("latency", "elapsed", "pid", "took"))


class Brought(NamedTuple):
    """The fields that a step wrote, or that came from outside."""

    fields: dict[str, Any]
    checkpoint: Checkpoint
    # None if they are in that checkpoint's state.
    task: str | None = None
    # What their paths begin with there. None if they cannot be followed.
    within: str | None = ""


class Thread:
    def __init__(self, report: ThreadReport, state: ThreadState) -> None:
        self.state, self.tasks, self.own = state, Tasks(state.archive, report.run), Own(report)
        self.run = report.run
        self._saved = {each.id: each for each in state.history.checkpoints}

    def start(self, step: Step | None) -> tuple[Checkpoint, str] | None:
        """Of its last run, which after a fork is on the branch that the thread is on."""
        last = step.work.executions[-1] if step else None
        checkpoint = self._saved.get(last.checkpoint) if last else None
        return (checkpoint, last.task) if checkpoint and last else None

    def wrote(self, step: Step | None) -> Brought | None:
        if not (start := self.start(step)):
            return None
        fields = self.tasks.written(*start)
        if (send := self.tasks.send(*start)) is not None:
            fields = {SEND: send[0], **fields}
        return Brought(fields, *start)

    def arrivals(self, steps: Sequence[Step | None]) -> Iterator[tuple[int, Outside, Brought]]:
        """Each with the place of the step that it came before."""
        told: set[str] = set()
        for place, step in enumerate(steps):
            if start := self.start(step):
                yield from ((place, *each) for each in self._before(start[0], told))
                if (
                    (answers := self.tasks.answers(*start)) is not ABSENT
                    and step
                    and not step.inner
                ):
                    yield place, "answer", Brought({"answer": answers}, start[0], within=None)
        for latest in self.state.line()[-1:]:
            yield from ((len(steps), *each) for each in self._before(latest, told))

    def _before(self, checkpoint: Checkpoint, told: set[str]) -> list[tuple[Outside, Brought]]:
        archive = self.state.archive
        found: list[tuple[Outside, Brought]] = []
        for each in archive.lineage.ancestry((checkpoint.namespace, checkpoint.id)):
            if each.id in told:
                break
            told.add(each.id)
            if update := self.tasks.written(each, NULL_TASK):
                found.append(("edit", Brought(update, each, NULL_TASK)))
            if each.source == "update":
                names = self.state.fields_written(each)
                found.append(("edit", Brought({n: archive.value(each, n) for n in names}, each)))
            elif each.source == "input" and not each.namespace:
                given = archive.value(each, START)
                if isinstance(given, dict):
                    found.append(("input", Brought(dict(given), each, within=f"{START}.")))
                elif given is not ABSENT:
                    found.append(("input", Brought({START: given}, each)))
        return found[::-1]

    def held(self, brought: Brought, part: Part) -> Held | None:
        if (text := shown_part(part)) is None:
            return None
        path, task = spelt(brought.fields, part.path), brought.task
        if brought.within is None:
            return Held(text, None)
        return Held(text, Spot(brought.checkpoint.id, brought.within + path, task))

    def name(self, brought: Brought, part: Part) -> str:
        """An appended entry is named by its place in the state, not in the write."""
        path, archive = part.path, self.state.archive
        if brought.task and len(path) > 1 and isinstance(path[1], int):
            wanted = essence(at(brought.fields, path[:2]))
            for child in archive.children(brought.checkpoint):
                entries = parts(archive.value(child, str(path[0])))
                for place in reversed(entries):
                    if essence(entries[place]) == wanted:
                        inner = spelt(entries[place], path[2:])
                        return f"{spelt(brought.fields, path[:1])}.{place}.{inner}".rstrip(".")
        return spelt(brought.fields, path)


class Values:
    def __init__(self, left: Thread, right: Thread) -> None:
        self._threads = left, right
        self._seen: set[object] = set()
        # The names of the ids and times that were left out, and of what cannot be read.
        self.left_out: dict[str, None] = {}
        self.unreadable: dict[str, None] = {}

    def beside(self, pairs: Sequence[Pair]) -> list[Pair]:
        """The pairs with their values, and among them one for each input, answer and edit."""
        outside = self._outside(pairs)
        rows: list[tuple[Pair, Brought | None, Brought | None]] = []
        left, right = self._threads
        for place in range(len(pairs) + 1):
            rows += outside[place]
            rows += ((pair, None, None) for pair in pairs[place : place + 1])
        done = [pair for pair, *_ in rows]
        for place in as_they_ended(done):
            pair, ours, theirs = rows[place]
            if pair.left and pair.right:
                ours, theirs = left.wrote(pair.left), right.wrote(pair.right)
            if ours and theirs:
                done[place] = self._compared(pair, ours, theirs)
        return done

    def with_writers(self, pair: Pair) -> Pair:
        def traced(held: Held | None, thread: Thread) -> Held | None:
            if not (held and (spot := held.spot)):
                return held
            trace = follow(thread.state, thread.run, spot.path, spot.checkpoint, spot.task)
            return replace(held, writer=trace.hops[-1])

        left, right = self._threads
        values = (
            replace(each, left=traced(each.left, left), right=traced(each.right, right))
            for each in pair.values
        )
        return replace(pair, values=tuple(values))

    def _outside(self, pairs: Sequence[Pair]) -> dict[int, list[tuple[Pair, Any, Any]]]:
        sides = [pair.left for pair in pairs], [pair.right for pair in pairs]
        found: dict[object, list[Any]] = {}
        for side, (thread, steps) in enumerate(zip(self._threads, sides, strict=True)):
            counts: Counter[object] = Counter()
            for place, kind, brought in thread.arrivals(steps):
                # Turns are paired in order. An answer or an edit belongs to the step that follows.
                name = (kind, None if kind == "input" else place)
                counts[name] += 1
                entry = found.setdefault((name, counts[name]), [place, kind, None, None])
                entry[0], entry[2 + side] = min(entry[0], place), brought
        rows: defaultdict[int, list[tuple[Pair, Any, Any]]] = defaultdict(list)
        for place, kind, *both in sorted(found.values(), key=lambda e: _ORDER.index(e[1])):
            came = bool(both[0]), bool(both[1])
            for side, thread in enumerate(self._threads):
                if kind == "edit" and not both[side]:
                    # Against an edit stands what the other thread had at that point.
                    starts = filter(None, map(thread.start, sides[side][place:]))
                    at_ = next((each for each, _ in starts), None) or thread.state.line()[-1]
                    both[side] = Brought({}, at_)
            depth = pairs[place].depth if place < len(pairs) else 0
            rows[place].append(
                (Pair(None, None, not all(came), depth, kind, came), both[0], both[1])
            )
        return rows

    def _compared(self, pair: Pair, ours: Brought, theirs: Brought) -> Pair:
        left, right = self._threads
        found: list[tuple[Brought, Part, Brought, Part]] = []
        passed_on = 0
        for field in {**ours.fields, **theirs.fields}:
            one, other = _with(field, ours, theirs, left), _with(field, theirs, ours, right)
            both = [{n: v for n, v in each.fields.items() if n == field} for each in (one, other)]
            if any(isinstance(side.get(field), Unreadable) for side in both):
                self.unreadable[spelt({}, (field,))] = None
                continue
            for old, new in differences(*both):
                if is_noise(old, new, left.own, right.own, is_given=bool(pair.outside)):
                    words = spelt(other.fields, new.path).split(".")
                    self.left_out[".".join(w for w in words if not w.isdigit())] = None
                    continue
                if _sign(old, new) in self._seen and not pair.outside:
                    passed_on += 1
                else:
                    found.append((one, old, other, new))
        self._seen.update(_sign(old, new) for _, old, _, new in found)
        found.sort(key=lambda each: amount_rank(each[3].path) is None)
        values = tuple(
            ValueDifference(
                left.name(one, old) if new.value is ABSENT else right.name(other, new),
                left.held(one, old),
                right.held(other, new),
            )
            for one, old, other, new in found[:_MOST_OF_A_STEP]
        )
        return replace(
            pair,
            is_different=pair.is_different or bool(found or passed_on),
            values=values,
            more_values=len(found) - len(values),
            passed_on=passed_on,
        )


def _sign(old: Part, new: Part) -> object:
    """The same for a difference that a later step only passes on."""
    return name_of(new.path).rpartition(".")[2], essence(old.value), essence(new.value)


def _with(field: str, own: Brought, other: Brought, thread: Thread) -> Brought:
    """Where only the other side wrote a field, this side's is the value that it kept."""
    is_entry = other.task and isinstance(other.fields.get(field), list)
    if field in own.fields or own.within != "" or is_entry:
        return own
    kept = thread.state.archive.value(own.checkpoint, field)
    return own if kept is ABSENT else Brought({field: kept}, own.checkpoint)


def as_they_ended(pairs: Sequence[Pair]) -> Iterator[int]:
    """Their places, with a subgraph's steps before the node that holds them."""
    begun: list[int] = []
    for place, pair in enumerate(pairs):
        while begun and pairs[begun[-1]].depth >= pair.depth:
            yield begun.pop()
        begun.append(place)
    yield from reversed(begun)


class Own:
    """What one run made for itself: its ids, and readings of its clock."""

    def __init__(self, report: ThreadReport) -> None:
        requests = [request for effect in report.effects for request in effect.requests]
        named = {request.subject for request in requests}
        named |= {text for r in requests if r.inferred for _, text in r.inferred.references}
        self._answers = {request.provider_id for request in requests} - named
        self._thread = report.run.thread
        self._first, self._last = report.run.first or 0, report.run.last or 0

    def is_id(self, text: str, name: str, is_given: bool) -> bool:
        if text in self._answers:
            return True
        meaning = read_name(name).meaning
        # An order or a payee is one however random its id looks.
        if meaning in ("one-off", "standing", "personal"):
            return False
        is_fresh = meaning == "fresh" and bool(read_name(name).words & {*v.IDENTIFIER, "key"})
        # What a caller names is a thing of the caller's, unless it is called an id of the run.
        may_be_own = not is_given or meaning in ("fresh", "run-id") or name == "id"
        return is_fresh or text == self._thread or (may_be_own and bool(_RANDOM.fullmatch(text)))

    def is_time(self, value: Any, name: str) -> bool:
        words = read_name(name).words
        if words & _DEADLINES or read_name(name).amount_rank is not None:
            return False
        if (figure := number(value)) is not None:
            return any(self._is_during(int(figure * 10**power)) for power in (9, 6, 3, 0))
        if isinstance(value, datetime) or re.fullmatch(_MOMENT, str(value)):
            with suppress(ValueError):
                moment = datetime.fromisoformat(str(value))
                # With no zone, it may be local time anywhere.
                zones = [0] if moment.tzinfo else range(-_FURTHEST_ZONE, _FURTHEST_ZONE + 1, _ZONE)
                return any(self._is_during(as_time(moment) + zone) for zone in zones)
        return False

    def _is_during(self, time: int) -> bool:
        return self._first - _SLACK <= time <= self._last + _SLACK


def is_noise(one: Part, other: Part, ours: Own, theirs: Own, *, is_given: bool) -> bool:
    """`is_given` says that they came from outside the graph."""
    name = name_of(other.path)[-200:]

    def is_own(left: Any, right: Any, name: str) -> bool:
        if ours.is_time(left, name) and theirs.is_time(right, name):
            return True
        are_texts = isinstance(left, str) and isinstance(right, str)
        return (
            are_texts and ours.is_id(left, name, is_given) and theirs.is_id(right, name, is_given)
        )

    left, right = one.value, other.value
    if name.endswith("tool_calls.id") or is_own(left, right, name):
        return isinstance(left, type(right)) or None not in (number(left), number(right))
    if not (isinstance(left, str) and isinstance(right, str)):
        are_numbers = None not in (number(left), number(right))
        return are_numbers and bool(read_name(name).words & _DURATIONS)
    # Within a text, the word before an id or a time is all the name that it has.
    lefts, rights = _TOKEN.split(left), _TOKEN.split(right)
    return len(lefts) == len(rights) > 3 and all(
        a == b or (place % 2 and is_own(a, b, " ".join(lefts[max(place - 4, 0) : place][-4:])))
        for place, (a, b) in enumerate(zip(lefts, rights, strict=True))
    )
