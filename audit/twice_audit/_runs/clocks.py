"""Putting a thread's evidence on one clock.

Each journal has its worker's clock, which may be wrong or step back. Causality says what came
first: a journal's order of lines, and the checkpoint that each invocation loaded. Times are moved
forward by the least that agrees with it, so that all that follows may compare them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from itertools import chain, pairwise
from operator import attrgetter

from msgspec.structs import replace

from twice_audit._runs.span_tree import SpanTree, clock_of
from twice_audit._sources.spans.otlp import LATEST_TIME
from twice_audit.model.base import Gap
from twice_audit.model.history import History
from twice_audit.model.spans import Span

_TICK = 1000
# Threads that race to write their records can be this far out of order with a sound clock.
_RACE = 2 * 10**9
# Where no checkpoint links two runs, how wrong a clock is taken to be, if that explains them.
_LIKELY_SKEW = 30 * 60 * 10**9


def on_one_clock(tree: SpanTree, history: History) -> tuple[SpanTree, History, list[Gap]]:
    """The gaps are for orders that matter and that nothing settles."""
    given = tree
    gaps: list[Gap] = []
    if _time_falls(tree.by_id.values()):
        for spans in _journals(tree):
            if moved := _without_steps_back(tree, spans):
                tree = tree.with_spans(moved.get(span.id, span) for span in tree.spans)
    roots = [root for root in tree.root_invocations() if not root.tracer and root.first]
    if len(set(map(clock_of, roots))) > 1:
        order = _Order(tree, history, roots)
        gaps = order.gaps
        if moved := order.moved():
            tree = tree.with_spans(moved.get(span.id, span) for span in tree.spans)
    return tree, history if tree is given else _among_spans(history, tree), gaps


def _time_falls(spans: Iterable[Span]) -> bool:
    """In the order read. It spares most threads the sorting of their spans by line."""
    latest = 0
    for span in spans:
        written = span.end or span.start
        if written + _RACE < latest or written + _RACE < span.start:
            return True
        latest = written if written > latest else latest
    return False


def _journals(tree: SpanTree) -> Iterator[list[Span]]:
    """Each journal's spans, in the order of their last lines."""
    lines: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for span in tree.spans:
        name, _, line = span.at.rpartition(":")
        if span.chained and line.isdecimal():
            lines[name].append((int(line), span.id))
    return ([tree.by_id[id] for _, id in sorted(each)] for each in lines.values())


def _without_steps_back(tree: SpanTree, spans: list[Span]) -> dict[str, Span]:
    """Of one journal's spans, those that have to move."""
    moved: dict[str, Span] = {}
    latest, sound = 0, 0
    for place in range(len(spans)):
        span = spans[place]
        # A request ends when it was last heard from, and an invocation starts before it loads.
        if span.type == "request" or (span.type == "invocation" and span.end is None):
            continue
        written = span.end or span.start
        latest = max(latest, span.start)
        if latest - written > _RACE:
            while sound < place and (spans[sound].end or spans[sound].start) > latest - _RACE:
                latest = max(latest, spans[sound].end or spans[sound].start)
                sound += 1
            begun = {outer.id for done in spans[:sound] for outer in tree.above(done)}
            # Before this, a start is more likely that of a long span than one after the step.
            earliest = written - (latest - written)
            after = {
                each.id: each.start
                for each in spans[sound:]
                if each.id not in begun and earliest <= each.start <= (each.end or each.start)
            }
            step = latest + _TICK - min((written, *after.values()))
            spans[sound:] = [
                _later(each, step * (each.id in after), step) for each in spans[sound:]
            ]
            moved.update((each.id, each) for each in spans[sound:])
            written += step
        latest, sound = max(latest, written), place + 1
    return moved


def _later(span: Span, start: int, end: int) -> Span:
    start, end = min(span.start + start, LATEST_TIME), min((span.end or 0) + end, LATEST_TIME)
    return replace(span, start=start, end=span.end and end)


class _Order:
    """Which of a thread's invocations came before which, where they have different clocks.

    LangGraph loads the checkpoint with the highest id, so an id is compared here only to tell what
    an invocation would have found.
    """

    def __init__(self, tree: SpanTree, history: History, roots: list[Span]) -> None:
        self._roots = {root.id: root for root in roots}
        self._parents = {saved.id: saved.parent for saved in history.checkpoints}
        self._spans: dict[str, list[Span]] = defaultdict(list)
        for span in tree.spans:
            self._spans[[span, *tree.above(span)][-1].id].append(span)
        self._makers = {id: root for root in roots for id in self._made(root)}
        self._ends = {root.id: tree.busy_until(root) for root in roots}
        self._saved = {*self._parents, *(root.loaded or "" for root in roots)}
        self._reached = {root.id: self._furthest(root) for root in roots}
        # By invocation: those that had ended when it began, and those that had begun.
        self._ended: dict[str, set[str]] = defaultdict(set)
        self._begun: dict[str, set[str]] = defaultdict(set)
        self.gaps: list[Gap] = []
        for one, other in pairwise(sorted(roots, key=clock_of)):
            if clock_of(one) == clock_of(other):
                self._begun[other.id].add(one.id)
        for first, then in (*self._by_checkpoints(roots), *self._by_inputs(roots)):
            if clock_of(first) != clock_of(then):
                order = self._begun if self._missed(then, first) else self._ended
                order[then.id].add(first.id)

    def moved(self) -> dict[str, Span]:
        sorter = TopologicalSorter({id: self._ended[id] | self._begun[id] for id in self._roots})
        try:
            sorter.prepare()
        except CycleError:
            return {}  # Two stores, or one that was restored: its checkpoints order nothing.
        shifts: dict[str, int] = {}
        # By clock: how far it has been moved, and when its invocations so far had all ended.
        offsets: dict[str, int] = defaultdict(int)
        ends: dict[str, int] = {}

        def lag(root: Span, clocks: Iterable[str]) -> int:
            after = [self._ends[id] + shifts[id] for id in self._ended[root.id]]
            after += [self._roots[id].start + shifts[id] for id in self._begun[root.id]]
            after += [ends[clock] for clock in clocks if clock in ends and clock != clock_of(root)]
            return max(max(after, default=0) - root.start - offsets[clock_of(root)], 0)

        ready: list[tuple[bool, int, str]] = []
        moved: set[str] = set()
        while sorter.is_active():
            for root in map(self._roots.__getitem__, sorter.get_ready()):
                # One whose clock is behind may be of any age. It goes last, and overlaps nothing.
                heappush(ready, (lag(root, ()) > 0, root.start, root.id))
            root = self._roots[heappop(ready)[2]]
            clock = clock_of(root)
            if lag(root, moved):
                offsets[clock] += lag(root, ends) + _TICK
                moved.add(clock)
            shifts[root.id] = offsets[clock]
            ends[clock] = max(ends.get(clock, 0), self._ends[root.id] + offsets[clock])
            sorter.done(root.id)
        return {
            span.id: _later(span, shift, shift)
            for id, shift in shifts.items()
            if shift
            for span in self._spans[id]
        }

    def _by_checkpoints(self, roots: list[Span]) -> Iterator[tuple[Span, Span]]:
        unaddressed = [root for root in roots if not root.addressed and root.loaded]
        loaders: dict[str | None, list[Span]] = defaultdict(list)
        # A thread may fail a thousand times at one checkpoint, and those runs have no order.
        alike: dict[str | None, dict[object, list[Span]]] = defaultdict(dict)
        for root in unaddressed:
            loaders[root.loaded].append(root)
            alike[root.loaded].setdefault(self._trace(root), []).append(root)
        for root in roots:
            # State edits and unrecorded runs may lie between it and the last that is on record.
            at, passed = root.loaded, set()
            while at and at not in self._makers and at not in passed:
                passed.add(at)
                at = self._parents.get(at, root.loaded_parent if at == root.loaded else None)
                yield from ((other, root) for other in loaders[at] if not self._reached[other.id])
            if at in self._makers:
                yield self._makers[at], root
            unlike = (runs for key, runs in alike[root.loaded].items() if key != self._trace(root))
            others = unaddressed if root.addressed else chain.from_iterable(unlike)
            yield from ((other, root) for other in others if self._came_first(other, root))

    def _trace(self, root: Span) -> object:
        """What it found on its checkpoint, and what it left."""
        return root.loaded_writes, self._reached[root.id]

    def _came_first(self, one: Span, other: Span) -> bool:
        """Had `one` come later, it would have found what `other` found or left."""
        if self._makers.get(one.loaded or "") is other or self._answer_together(one, other):
            return False
        if self._missed(one, other):
            return not self._missed(other, one)
        if one.loaded != other.loaded or other.addressed or self._missed(other, one):
            return False
        if one.loaded_writes != other.loaded_writes:
            return one.loaded_writes < other.loaded_writes
        went_on = self._reached[other.id] and not self._reached[one.id]
        return bool(went_on and self._tasks(one) & self._tasks(other))

    def _by_inputs(self, roots: list[Span]) -> Iterator[tuple[Span, Span]]:
        """A run that saved nothing, and one that began afresh with the same input."""
        alike: dict[str, list[Span]] = defaultdict(list)
        for root in roots:
            if not root.loaded and root.input_digest:
                alike[root.input_digest].append(root)
        for runs in alike.values():
            done = next((run for run in reversed(runs) if self._went_through(run)), None)
            for run in runs:
                if done is None or self._went_through(run) or self._ends[run.id] < done.start:
                    continue
                shares_store = run.database and run.database == done.database
                if shares_store or run.start - self._ends[done.id] < _LIKELY_SKEW:
                    yield run, done
                elif clock_of(run) != clock_of(done):
                    self.gaps.append(_unordered(run, done))

    def _went_through(self, root: Span) -> bool:
        return root.outcome == "finished" or bool(root.database and self._reached[root.id])

    def _missed(self, one: Span, other: Span) -> bool:
        """Whether `one` began before `other` had saved all that it did."""
        reached = self._reached[other.id]
        return bool(not one.addressed and one.loaded and reached and reached > one.loaded)

    def _answer_together(self, one: Span, other: Span) -> bool:
        """An approval clicked twice. If one of the two fails, only the clocks can show it."""
        overlap = one.start < self._ends[other.id] and other.start < self._ends[one.id]
        return overlap and one.input_kind == other.input_kind == "resume"

    def _made(self, root: Span) -> set[str]:
        steps = (span.checkpoint for span in self._spans[root.id] if span.parent == root.id)
        return {id for id in (root.first, *steps, root.last) if id and id != root.loaded}

    def _furthest(self, root: Span) -> str | None:
        """The last checkpoint that it is known to have saved."""
        if root.last:
            return root.last if root.last != root.loaded else None
        return max(self._made(root) & self._saved, default=None)

    def _tasks(self, root: Span) -> set[str]:
        return {span.task for span in self._spans[root.id] if span.task}


def _unordered(unfinished: Span, finished: Span) -> Gap:
    return Gap(
        "order-unknown",
        "Two workers were given the same input, and one did not finish. Only their clocks say that "
        "it came last; if it came first, the other did its work again.",
        "Check both runs against the provider's log. A checkpoint database settles such an order.",
        evidence=(unfinished.pointer, finished.pointer),
    )


def _among_spans(history: History, tree: SpanTree) -> History:
    """Each checkpoint's time, held to the spans that made it and that started from it."""
    earliest: dict[str, int] = {}
    latest: dict[str | None, int] = {}
    for span in reversed(tree.spans):
        maker = tree.enclosing(span, "invocation") if span.checkpoint else span
        for id in (span.first, span.last, span.checkpoint):
            if id and maker and id != maker.loaded:
                earliest[id] = maker.start
                latest.setdefault(id, tree.busy_until(maker))
        if taken := span.checkpoint or span.loaded:
            latest[taken] = min(latest.get(taken, span.start), span.start - 1)
    times: dict[str | None, int] = {}
    for saved in reversed(history.checkpoints):
        low, high = earliest.get(saved.id, 0), latest.get(saved.id, saved.time)
        times[saved.id] = time = saved.time if low <= saved.time <= high else max(low, high)
        latest[saved.parent] = min(latest.get(saved.parent, time), time - 1)
    for saved in history.checkpoints:
        times[saved.id] = max(times[saved.id], times.get(saved.parent, 0) + 1)
    checkpoints = (replace(saved, time=times[saved.id]) for saved in history.checkpoints)
    return replace(
        history,
        checkpoints=tuple(sorted(checkpoints, key=attrgetter("time"))),
        trail=tuple(replace(each, time=times[each.checkpoint]) for each in history.trail),
    )
