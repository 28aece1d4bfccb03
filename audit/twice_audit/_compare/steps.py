"""A thread's steps in order, and each beside its counterpart in another thread."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile

from twice_audit.model.comparisons import Pair, Step
from twice_audit.model.effects import Request
from twice_audit.model.phrases import amount_sent
from twice_audit.model.report import ThreadReport
from twice_audit.model.run import Work

# Matching by name takes time in proportion to the product of the two lengths.
_MOST_PAIRINGS = 250_000


def steps_of(report: ThreadReport) -> tuple[Step, ...]:
    """Those of the outermost graph. Work that ran in parallel is in order of name."""
    run = report.run
    requests = defaultdict(list)
    for request in sorted((r for e in report.effects for r in e.requests), key=lambda r: r.start):
        requests[request.work].append(request)
    places = {task.id: task.index for found in run.history.checkpoints for task in found.tasks}
    owners = {execution.id: work.id for work in run.works for execution in work.executions}
    passes: dict[str | None, dict[str, list[Work]]] = defaultdict(lambda: defaultdict(list))
    for work in run.works:
        first = work.executions[0]
        passes[owners.get(first.parent or "")][first.checkpoint].append(work)

    def within(owner: str | None) -> Iterator[Step]:
        for works in passes[owner].values():
            for work in sorted(works, key=lambda w: (w.node, places.get(w.executions[0].task, 0))):
                # LangGraph's own node is a step only if its router sent something.
                if work.node != "__start__" or requests[work.id]:
                    yield Step(work, tuple(requests[work.id]), tuple(within(work.id)))

    return tuple(within(None))


def aligned(
    left: Sequence[Step], right: Sequence[Step], *, in_detail: bool, depth: int = 0
) -> Iterator[Pair]:
    """Each step is followed by those inside it. `in_detail` needs spans on both sides."""
    for one, other in _paired(left, right):
        same = one and other and _traits(one, in_detail) == _traits(other, in_detail)
        yield Pair(one, other, not same, depth)
        inner = (step.inner if step else () for step in (one, other))
        yield from aligned(*inner, in_detail=in_detail, depth=depth + 1)


def key_sort(request: Request) -> str:
    """What protects a request. A key's own text is not compared: it names the subject."""
    if request.own_key:
        return "own"
    if request.key_unseen:
        return "unseen"
    return request.guard or request.key_origin or "none"


def _traits(step: Step, in_detail: bool) -> object:
    if not in_detail:
        return step.work.status
    return (
        step.work.status,
        [(execution.cause, execution.outcome) for execution in step.work.executions],
        [(r.kind, r.outcome, r.answer, r.ledger_hit, key_sort(r)) for r in step.requests],
        list(map(amount_sent, step.requests)),
    )


def _paired(
    left: Sequence[Step], right: Sequence[Step]
) -> Iterator[tuple[Step | None, Step | None]]:
    # The common beginning first, so that a loop's first lap meets the other's first.
    both = zip(left, right, strict=False)
    common = list(takewhile(lambda pair: pair[0].work.node == pair[1].work.node, both))
    yield from common
    left, right = left[len(common) :], right[len(common) :]
    numbered = len(left) * len(right) > _MOST_PAIRINGS
    matcher = SequenceMatcher(None, _names(left, numbered), _names(right, numbered), False)
    for change, start, end, other_start, other_end in matcher.get_opcodes():
        ours, theirs = left[start:end], right[other_start:other_end]
        if change == "equal":
            yield from zip(ours, theirs, strict=True)
        else:
            yield from ((step, None) for step in ours)
            yield from ((None, step) for step in theirs)


def _names(steps: Sequence[Step], numbered: bool) -> list[Hashable]:
    """With numbers, a node's fifth lap can meet only the other's fifth."""
    laps: Counter[str] = Counter()
    names: list[Hashable] = []
    for step in steps:
        laps[step.work.node] += numbered
        names.append((step.work.node, laps[step.work.node]))
    return names
