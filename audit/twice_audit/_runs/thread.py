"""One thread's spans and history, joined into its run and its requests."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Literal

from msgspec.structs import replace

from twice.formats.profiles import Profiles, load_profiles
from twice_audit._history.forms import Formed
from twice_audit._history.shapes import Shape
from twice_audit._runs.attempts import Attempt, collect_attempts
from twice_audit._runs.causes import assign_causes
from twice_audit._runs.checkpoint_tree import CheckpointTree, Point
from twice_audit._runs.clocks import on_one_clock
from twice_audit._runs.gaps import find_gaps
from twice_audit._runs.other_tracers import unproven, with_other_tracers
from twice_audit._runs.requests import sort_calls
from twice_audit._runs.resume_forecast import ThreadPosition, forecast
from twice_audit._runs.shapes import reruns_by_shape, run_by_shape
from twice_audit._runs.span_tree import SpanTree, ending
from twice_audit._runs.spellings import with_one_spelling
from twice_audit._runs.tool_calls import deeds_before_pauses, with_tool_calls
from twice_audit._runs.turns import turns_by_execution
from twice_audit._runs.unseen import unseen_repeats
from twice_audit._runs.works import assign_turns, assign_works
from twice_audit.model.base import Gap, Pointer
from twice_audit.model.effects import Request
from twice_audit.model.history import Conflict, History, IgnoredAnswer, SideTurn
from twice_audit.model.run import Execution, Invocation, Run, Work
from twice_audit.model.spans import Span

_no_profiles = cache(partial(load_profiles, {}, {}))


def join_thread(
    tree: SpanTree, history: History, known_gaps: Iterable[Gap], profiles: Profiles
) -> tuple[Run, list[Request]]:
    is_alone = not (tree.spans or tree.removed_until or known_gaps)
    if is_alone and (run := run_by_shape(history, _join_alone)):
        return run, []
    return join_in_full(tree, history, known_gaps, profiles)


def join_reruns(history: History, shape: Shape, formed: Formed) -> Run | None:
    """Of a thread with nothing but this history. Works that ran once are left out."""
    return reruns_by_shape(history, shape, formed.own, _join_alone)


def join_alone(history: History) -> Run:
    """Of a thread with nothing but this history."""
    return run_by_shape(history, _join_alone) or _join_alone(history)


def with_works(run: Run) -> Run:
    """Of a thread with no spans, whose history tells them all."""
    return replace(run, works=join_alone(run.history).works)


def _join_alone(history: History) -> Run:
    # Profiles bear only on spans.
    return join_in_full(SpanTree(()), history, (), _no_profiles())[0]


def join_in_full(
    tree: SpanTree, history: History, known_gaps: Iterable[Gap], profiles: Profiles
) -> tuple[Run, list[Request]]:
    tree, history, unordered = on_one_clock(tree, history)
    tree = with_other_tracers(tree, history)
    unseen_deeds = tuple(deeds_before_pauses(tree, profiles))
    tree = with_tool_calls(with_one_spelling(tree), profiles)
    attempts = collect_attempts(tree, history)
    lineage = CheckpointTree(tree, history, attempts)
    roots = tree.root_invocations()
    turns = assign_turns(lineage, roots)
    assign_works(history.thread, lineage, turns, attempts)
    assign_causes(tree, lineage, attempts)
    parked = forecast(lineage, turns, roots, attempts)
    works = _works(attempts, parked)
    has_sent = tree.of_type("request") or tree.of_type("unread")
    inputs = turns_by_execution(lineage, turns, attempts) if has_sent else {}
    requests, calls, footprints = sort_calls(history.thread, tree, works, inputs, profiles)
    gaps: dict[str, Gap] = {}
    for gap in (
        *known_gaps,
        *unordered,
        *unproven(tree, requests),
        *find_gaps(tree, history, lineage, attempts),
        *unseen_repeats(tree, attempts, inputs),
        *unseen_deeds,
    ):
        # Of those with one name, the first stands, in the place of the last.
        gaps[gap.name] = gaps.pop(gap.name, gap)
    times = [checkpoint.time for checkpoint in history.checkpoints]
    times += [time for span in tree.spans for time in (span.start, span.end) if time]
    run = Run(
        thread=history.thread,
        state=parked.state,
        invocations=tuple(map(_invocation, roots)),
        works=works,
        calls=tuple(calls),
        history=_settle(history, lineage, roots, attempts),
        gaps=tuple(gaps.values()),
        first=min(times) if times else None,
        last=max(times) if times else None,
        footprints=footprints,
    )
    return run, requests


def _works(attempts: list[Attempt], parked: ThreadPosition) -> tuple[Work, ...]:
    by_work: dict[str, list[Attempt]] = defaultdict(list)
    for attempt in attempts:
        if not attempt.cached:
            by_work[attempt.work].append(attempt)
    return tuple([_work(runs, parked) for runs in by_work.values()])


def _work(runs: list[Attempt], parked: ThreadPosition) -> Work:
    first = runs[0]
    status: Literal["finished", "pending", "abandoned"] = "abandoned"
    if first.work in parked.pending:
        status = "pending"
    elif runs[-1].outcome == "finished" or any(run.outcome == "finished" for run in runs):
        status = "finished"
    return Work(
        id=first.work,
        node=first.node,
        within=tuple(holder.node for holder in reversed(first.holders())) if first.parent else (),
        status=status,
        ahead=first.work in parked.ahead,
        executions=tuple(map(_execution, runs)),
    )


def _execution(attempt: Attempt) -> Execution:
    span = attempt.span
    outermost = attempt.holders()[-1] if attempt.parent else attempt
    return Execution(
        id=attempt.id,
        recorded=span is not None,
        start=attempt.start,
        end=span.end if span else attempt.start,
        outcome=attempt.outcome,
        error=attempt.error,
        cause=attempt.cause,
        attempt=span.attempt if span else 1,
        invocation=outermost.invocation.id if span and outermost.invocation else None,
        parent=attempt.parent.id if attempt.parent else None,
        namespace=attempt.namespace,
        checkpoint=attempt.checkpoint,
        task=attempt.task,
        routes=attempt.routes,
        code=span.code if span else None,
        pointer=span.pointer
        if span
        else Pointer("checkpoint", attempt.checkpoint, attempt.namespace),
    )


def _invocation(span: Span) -> Invocation:
    return Invocation(
        id=span.id,
        start=span.start,
        end=span.end,
        outcome=ending(span),
        error=span.error,
        input_kind=span.input_kind,
        durability=span.durability,
        version=span.version,
        pointer=span.pointer,
    )


def _settle(
    history: History, lineage: CheckpointTree, roots: list[Span], attempts: list[Attempt]
) -> History:
    """What history could only infer, settled by the spans where there are any."""
    if not roots:
        return history
    return replace(
        history,
        checkpoints=tuple(
            replace(saved, paused=_paused(lineage[saved.id])) for saved in history.checkpoints
        ),
        conflicts=tuple(_real_conflicts(history, lineage)),
        side_turns=tuple(_settled_turn(turn, lineage) for turn in history.side_turns),
        ignored_answers=(*history.ignored_answers, *_answers_with_no_row(history, roots, attempts)),
    )


def _paused(point: Point) -> bool | None:
    """A breakpoint leaves the same rows as a kill or a recursion limit."""
    if not (maker := point.maker):
        # No span names the last checkpoint of a killed invocation, if no task started from it.
        before = point.parent.attempts if point.parent and point.source == "loop" else ()
        return False if any(a.invocation and a.invocation.end is None for a in before) else None
    went_on = maker.last != point.id or any(a.invocation is maker for a in point.attempts)
    return maker.outcome in ("interrupted", "closed") and not went_on


def _settled_turn(turn: SideTurn, lineage: CheckpointTree) -> SideTurn:
    """Spans know when each invocation ran, and whether its caller chose the checkpoint."""
    one, other = lineage[turn.end.id].maker, lineage[turn.rival.id].maker
    if not one or not other or one.tracer or other.tracer:
        return turn
    is_meant = max(one, other, key=lambda each: each.start).addressed
    is_news = "input" in (one.input_kind, other.input_kind) and (
        one.loaded != other.loaded or not one.input_digest or one.input_digest != other.input_digest
    )
    is_at_once = is_news and not is_meant and lineage.at_once(one, other)
    return replace(turn, is_at_once=is_at_once, is_certain=True)


def _real_conflicts(history: History, lineage: CheckpointTree) -> Iterator[Conflict]:
    """A kill between a step's writes and its checkpoint leaves the same rows as a conflict."""
    for conflict in history.conflicts:
        point = lineage.points.get(conflict.at.id)
        invocations = [attempt.invocation for attempt in point.attempts] if point else []
        if any(each and each.error == "InvalidUpdateError" for each in invocations):
            yield replace(conflict, is_certain=True)
        elif not invocations or not all(invocations):
            yield conflict


def _answers_with_no_row(
    history: History, roots: list[Span], attempts: list[Attempt]
) -> Iterator[IgnoredAnswer]:
    """An answer by interrupt id is stored only if something is waiting for it."""
    busy = {attempt.invocation.id for attempt in attempts if attempt.invocation}
    known = {answer.at.id for answer in history.ignored_answers}
    used: set[str | None] = set()
    for root in roots:
        if root.input_kind != "resume":
            continue
        if root.id in busy:
            used.add(root.input_digest)
        elif root.outcome == "finished" and root.first == root.last and root.last not in known:
            known.add(root.last or "")
            repeat = root.input_digest is not None and root.input_digest in used
            yield IgnoredAnswer("its text was not stored", repeat, root.pointer, root.start)
