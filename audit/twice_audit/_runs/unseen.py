"""Repeated work of which not all was seen. A thread that has any is never clean."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from twice_audit._ids import stable_id
from twice_audit._runs.attempts import Attempt
from twice_audit._runs.schedules import DAY, HOUR
from twice_audit._runs.span_tree import SpanTree
from twice_audit._runs.turns import Turn
from twice_audit.model.base import Gap, Pointer
from twice_audit.model.effects import Request
from twice_audit.model.run import Run
from twice_audit.model.spans import Span
from twice_audit.model.wording import listed

_MAX_POINTERS = 20
_BROKE = ("failed", "cancelled", "open")
DECLARE = "Wrap what it changes in `twice.effect(...)`."
HAND_OVER = "Hand the job over in a `queue.Queue`, or run it in `contextvars.copy_context()`."
_LEAVES_NO_SIGN = (
    "through a C library such as an ODBC driver, to a file that was already open, or to a mock"
)
_DEEDS = {
    "process": "ran another program",
    "socket": "wrote to a socket",
    "file": "added to a file",
    "thread": "left a thread running",
    "redis": "changed Redis",
    "outside": "seems to have had a worker write",
}


def unseen_repeats(
    tree: SpanTree, attempts: list[Attempt], turns: Mapping[str, Turn]
) -> Iterator[Gap]:
    """`turns` has the turn of each execution."""
    unread = dict(_unread_again(tree, attempts, turns))
    yield from unread.values()
    yield from _unheard_tools(tree)
    if tree.of_type("unread"):
        yield from _outside_again(tree, attempts)
    works: dict[str, list[Attempt]] = defaultdict(list)
    for attempt in attempts:
        if attempt.span and not attempt.cached:
            works[attempt.work].append(attempt)
    if reruns := {work: runs for work, runs in works.items() if len(runs) > 1}:
        yield from _silent_reruns(tree, attempts, reruns, set(unread))


def _unread_again(
    tree: SpanTree, attempts: list[Attempt], turns: Mapping[str, Turn]
) -> Iterator[tuple[str, Gap]]:
    """By work. What only one run did, as below a gate, was not repeated."""
    if not tree.of_type("unread"):
        return
    by_id = {attempt.id: attempt for attempt in attempts}
    # By the work and the way, then by the run; or by the input and the way, then by the turn.
    runs: dict[tuple[object, ...], dict[str, tuple[Attempt, Span]]] = defaultdict(dict)
    for span in tree.of_type("unread"):
        execution = tree.enclosing(span, "execution")
        if not execution or not (attempt := by_id.get(execution.id)):
            continue
        way = span.channel, span.client
        runs[attempt.work, way].setdefault(attempt.id, (attempt, span))
        if (turn := turns.get(attempt.id)) and could_be_its_work(span, turn):
            runs[turn.input, attempt.node, way].setdefault(turn.id, (attempt, span))
    repeated: dict[str, list[tuple[Attempt, Span]]] = defaultdict(list)
    for found in (list(each.values()) for each in runs.values() if len(each) > 1):
        repeated[found[0][0].work] += found
    for work, found in repeated.items():
        node, spans = found[0][0].node, [span for _, span in found]
        what = (
            f"`{node}` ran again, and more than once it {listed(map(deed_of, spans))}. "
            "Twice cannot read what that did, so it may have been done twice."
        )
        fix = f"{DECLARE} If the node pauses, move that work below the pause."
        yield work, Gap(f"unread:{work}", what, fix, node, _pointers(spans))


def could_be_its_work(unread: Span, turn: Turn) -> bool:
    """Of an input that comes again. Short of an event, `git describe` is not what it asked for."""
    return turn.is_specific and (unread.role != "read" or turn.names == "event")


def _outside_again(tree: SpanTree, attempts: list[Attempt]) -> Iterator[Gap]:
    """A worker did the same job twice, and the thread has repeated work that may have sent it."""
    jobs: dict[tuple[str | None, str | None], list[Span]] = defaultdict(list)
    for span in tree.of_type("unread"):
        if span.channel == "outside":
            jobs[span.code, span.content].append(span)
    if not (repeated := [spans for spans in jobs.values() if len(spans) > 1]):
        return
    inputs = [root.input_digest for root in tree.root_invocations() if root.input_kind == "input"]
    if len({each.work for each in attempts}) < len(attempts) or len(set(inputs)) < len(inputs):
        spans = [span for each in repeated for span in each]
        what = (
            f"This thread repeated work, and more than once it {listed(map(deed_of, spans))}. "
            "That was outside any node, so it may have been done twice."
        )
        yield Gap("unread:outside", what, HAND_OVER, evidence=_pointers(spans))


def patience_of(turn: Turn) -> int | None:
    """For how long the same input again is sooner a redelivery than a new job. None is for ever."""
    return None if turn.names == "event" else DAY if turn.names == "subject" else HOUR


def deed_of(span: Span) -> str:
    deed = _DEEDS.get(span.channel, "did something")
    return (
        deed + f" through {span.client}" * bool(span.client) + f" at {span.code}" * bool(span.code)
    )


def _unheard_tools(tree: SpanTree) -> Iterator[Gap]:
    """Only a model's answer tells which tools its provider ran."""
    unheard: dict[str | None, list[Span]] = defaultdict(list)
    for span in tree.of_type("request"):
        if span.hosts_tools and span.receipt is not False and span.outcome != "refused":
            execution = tree.enclosing(span, "execution")
            unheard[execution.node if execution else None].append(span)
    for node, spans in unheard.items():
        yield Gap(
            f"hosted-tools:{stable_id(node)}",
            f"{f'`{node}`' if node else 'The app'} let a model's provider run tools on an MCP "
            "server, and did not get the whole answer. Which tools ran is not known.",
            "Check that server's own log. Let the app itself call the tools that write.",
            node,
            _pointers(spans),
        )


def _silent_reruns(
    tree: SpanTree, attempts: list[Attempt], reruns: dict[str, list[Attempt]], noticed: set[str]
) -> Iterator[Gap]:
    """`noticed` are the works that have a gap which says more."""
    sent = (*tree.of_type("request"), *tree.of_type("effect"))
    calling = {holder.id for span in sent for holder in tree.above(span)}
    # A caller that only passed on its subgraph's failure adds nothing to that node's own gap.
    passed_on = {a.parent.id for a in attempts if a.parent and a.outcome in _BROKE}
    for work, runs in reruns.items():
        spans = [run.span for run in runs if run.span]
        node = runs[0].node
        failed = any(run.outcome in _BROKE and run.id not in passed_on for run in runs[:-1])
        if failed and work not in noticed and not any(run.id in calling for run in runs):
            is_watched = any(holder.notices for span in spans for holder in tree.above(span))
            unseen = _LEAVES_NO_SIGN if is_watched else "to a database, a queue or a file"
            yield Gap(
                f"no-call:{work}",
                f"`{node}` failed and ran again, and no call was seen beneath it. If it writes "
                f"{unseen}, it may have done so twice.",
                DECLARE,
                node,
                _pointers(spans),
            )
        if len({span.other_threads for span in spans} - {()}) > 1:
            others = listed(thread for span in spans for thread in span.other_threads)
            yield Gap(
                f"other-threads:{work}",
                f"`{node}` ran again and each time ran a graph on another thread ({others}). "
                "Requests that were neither declared nor keyed are not compared across threads.",
                "Wrap those requests in `twice.effect(...)`, or call the graph as a subgraph.",
                node,
                _pointers(spans),
            )


def with_older_recorder(run: Run, tree: SpanTree, requests: list[Request]) -> Run:
    """A recorder that saw only HTTP and mail cannot show that a re-run did nothing else."""
    is_watched = all(root.notices or root.tracer for root in tree.root_invocations())
    # Its manual told users to declare all else, and an app that declares effects has heard that.
    if is_watched or tree.of_type("effect"):
        return run
    # Work that plainly sent something again is reported for that.
    bare = Counter(r.work for r in requests if not (r.own_key or r.guard or r.outcome == "refused"))
    spans = [
        span
        for work in run.works
        # Nearly every approval is such a re-run, and that release's verdict on it stands.
        if any(each.outcome != "interrupted" for each in work.executions[:-1])
        if bare[work.id] < 2
        for execution in work.executions
        if (span := tree.by_id.get(execution.id)) and not span.tracer
        if not any(holder.notices for holder in tree.above(span))
    ]
    if not spans:
        return run
    gap = Gap(
        "older-recorder",
        f"{listed(f'`{span.node}`' for span in spans)} ran again under a release of Twice that "
        "saw only HTTP and mail. A write to a database, a queue or a file would not show.",
        "Check what else that code changes. Record new runs with this release.",
        spans[0].node,
        _pointers(spans),
    )
    return replace(run, gaps=(*run.gaps, gap))


def _pointers(spans: list[Span]) -> tuple[Pointer, ...]:
    return tuple(dict.fromkeys(span.pointer for span in spans))[:_MAX_POINTERS]
