"""Two threads: their steps aligned, and what differs, in sentences that hold users' text."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile

from twice_audit.model.comparisons import Difference, Pair, Side, Step, ThreadComparison
from twice_audit.model.effects import Request
from twice_audit.model.findings import total_excess
from twice_audit.model.report import ThreadReport
from twice_audit.model.run import Work
from twice_audit.model.wording import counted, excess_words, listed, times

_MOST_OF_A_TOPIC = 6
_KEYS = {
    "none": "no key",
    "sdk": "a key that the SDK made up",
    "junk": "a key that names nothing",
    "method": "a method that needs no key",
    "ledger": "a ledger as its guard",
}
_STATES = {
    "finished": "finished",
    "interrupted": "is waiting",
    "failed": "failed",
    "cancelled": "was cancelled",
    "closed": "was left early",
    "open": "has no end on record",
}
# Matching by name takes time in proportion to the product of the two lengths.
_MOST_PAIRINGS = 250_000


def compare_threads(left: Side, right: Side) -> ThreadComparison:
    # What one side could not have shown is no difference.
    spans, history = left.has_spans and right.has_spans, left.has_history and right.has_history
    alike = (left.has_spans, left.has_history) == (right.has_spans, right.has_history)
    pairs = tuple(aligned(steps_of(left.report), steps_of(right.report), in_detail=spans))
    kinds = list(dict.fromkeys(e.kind for side in (left, right) for e in side.report.effects))
    # With no spans, only a provider's log shows an effect, and only one side may have a log.
    shared = [kind for kind in kinds if left.effects(kind) and right.effects(kind)]
    sent = kinds if spans else []
    topics: dict[str, Iterable[str]] = {
        "Effects": _deliveries(left, right, kinds if spans else shared),
        "Money": _money(left, right) if spans or shared else (),
        "Keys": _keys(left, right, sent),
        "Steps": (*_steps(left, right, pairs), *_senders(left, right, sent)),
        "Re-runs": _reruns(left, right) if alike or spans else (),
        "Checkpoints": _checkpoints(left, right, pairs) if history else (),
        "Ending": _endings(left, right),
        "Findings": _findings(left, right) if alike else (),
    }
    differences = [Difference(t, text) for t, texts in topics.items() for text in _few([*texts])]
    if not differences and (count := sum(pair.is_different for pair in pairs)):
        differences = [Difference("Steps", f"{counted(count, 'step')} went another way.")]
    return ThreadComparison(tuple(differences), (*_limits(left), *_limits(right)), pairs)


def _few(texts: list[str]) -> list[str]:
    if len(texts) > _MOST_OF_A_TOPIC:
        texts[_MOST_OF_A_TOPIC - 1 :] = [f"And {len(texts) - _MOST_OF_A_TOPIC + 1:,} more."]
    return texts


def _against(left: Side, ours: object, right: Side, theirs: object) -> str:
    return f"{ours} in {left.name}, against {theirs} in {right.name}."


def _deliveries(left: Side, right: Side, kinds: list[str]) -> Iterator[str]:
    def happened(side: Side, kind: str) -> tuple[int, int, int]:
        ranges = [effect.delivered for effect in side.effects(kind)]
        return sum(r.min for r in ranges), sum(r.max for r in ranges), len(ranges)

    def number(least: int, most: int, intended: int, both: bool) -> str:
        range = f"{least:,}" if least == most else f"{least:,} to {most:,}"
        return range + f" ({intended:,} intended)" * both

    for kind in sorted(kinds, key=lambda k: not any(e.money for e in left.effects(k))):
        ours, theirs = happened(left, kind), happened(right, kind)
        if ours != theirs:
            both = ours[2] != theirs[2] and 0 not in (ours[2], theirs[2])
            # A kind may be a route, which has no plural.
            noun = kind if kind.isalpha() and not kind.endswith("s") else f"`{kind}` effect"
            plural = "s" * (ours[:2] != (1, 1))
            told = f"{number(*ours, both=False)} {noun}{plural}" + f" ({ours[2]:,} intended)" * both
            yield _against(left, told, right, number(*theirs, both=both))


def _money(left: Side, right: Side) -> Iterator[str]:
    def excess(side: Side) -> str:
        total = total_excess(part for effect in side.report.effects for part in effect.excess)
        is_open = any(
            f.is_unpriced or f.nature == "gap" or f.figure == "wrong-amounts"
            for f in side.report.findings
        )
        return listed(excess_words(total)) or ("an unknown amount" if is_open else "nothing")

    if (ours := excess(left)) != (theirs := excess(right)):
        yield f"Overpaid: {_against(left, ours, right, theirs)}"


def _keys(left: Side, right: Side, kinds: list[str]) -> Iterator[str]:
    def sorts(side: Side, kind: str) -> set[str]:
        own = {(r.effect, r.own_key) for r in side.requests(kind) if r.own_key}
        changes = len(own) > len({effect for effect, _ in own})
        return {"changing"} if changes else set(map(key_sort, side.requests(kind)))

    def keys(side: Side, kind: str) -> list[str]:
        return sorted({r.own_key for r in side.requests(kind) if r.own_key})

    def words(side: Side, kind: str) -> str:
        named = listed(f"`{key}`" for key in keys(side, kind))
        own = {
            "own": f"the key{'s' * (len(keys(side, kind)) > 1)} {named}",
            "changing": f"a key that changes between tries ({named})",
        }
        return listed({**_KEYS, **own}[sort] for sort in sorted(sorts(side, kind)))

    for kind in kinds:
        ours, theirs = sorts(left, kind), sorts(right, kind)
        if not ours or not theirs or "unseen" in ours | theirs:
            continue
        subjects = [{effect.subject for effect in side.effects(kind)} for side in (left, right)]
        is_same_effect = subjects[0] == subjects[1] and None not in subjects[0]
        if ours != theirs or (is_same_effect and keys(left, kind) != keys(right, kind)):
            yield f"The {kind} has {_against(left, words(left, kind), right, words(right, kind))}"


def _senders(left: Side, right: Side, kinds: list[str]) -> Iterator[str]:
    for kind in kinds:
        ours, theirs = (
            listed(sorted(f"`{r.node}`" for r in side.requests(kind) if r.node))
            for side in (left, right)
        )
        if ours and theirs and ours != theirs:
            yield f"The {kind} is sent by {ours} in {left.name}, and by {theirs} in {right.name}."


def _steps(left: Side, right: Side, pairs: tuple[Pair, ...]) -> Iterator[str]:
    ours = Counter(pair.work.label for pair in pairs if pair.left)
    theirs = Counter(pair.work.label for pair in pairs if pair.right)
    for side, own, other in ((left, ours, theirs), (right, theirs, ours)):
        if only := [f"`{label}`" for label in own if label not in other]:
            yield f"Only {side.name} ran the node{'s' * (len(only) > 1)} {listed(only)}."
    for label, count in ours.items():
        if theirs[label] not in (0, count):
            told = _against(left, times(count), right, times(theirs[label]))
            yield f"Re-runs aside, `{label}` is reached {told}"
    unpaired = (pair.work.label for pair in pairs if not pair.right)
    if moved := listed(f"`{label}`" for label in unpaired if ours[label] == theirs[label]):
        yield f"The order differs, at {moved}."


def _reruns(left: Side, right: Side) -> Iterator[str]:
    def causes(side: Side) -> dict[str, list[str]]:
        found: dict[str, list[str]] = defaultdict(list)
        for work in side.report.run.works:
            if work.node != "__start__":
                found[work.label] += work.causes
        return found

    def words(side: Side, found: list[str]) -> str:
        if not found:
            return "none" if side.has_spans else "none on record"
        bound = "" if side.has_spans else "at least "
        return f"{bound}{counted(len(found), 're-run')} ({', '.join(sorted(set(found)))})"

    ours, theirs = causes(left), causes(right)
    for label in {**ours, **theirs}:
        if sorted(ours[label]) != sorted(theirs[label]):
            one = words(left, ours[label]).replace("none", "no re-run")
            yield f"`{label}` has {_against(left, one, right, words(right, theirs[label]))}"


def _checkpoints(left: Side, right: Side, pairs: tuple[Pair, ...]) -> Iterator[str]:
    ours, theirs = (side.report.summary.checkpoints for side in (left, right))
    if ours == theirs:
        return
    lone = [pair for pair in pairs if not (pair.left and pair.right)]
    told = _against(left, counted(ours, "checkpoint"), right, f"{theirs:,}")
    # Named only where the added steps account for all of it.
    is_added = all(bool(pair.right) == (theirs > ours) for pair in lone)
    if is_added and len(lone) == abs(ours - theirs):
        added = "one is" if len(lone) == 1 else "ones are"
        told += f" The added {added} for {listed(f'`{pair.work.label}`' for pair in lone)}."
    yield told


def _endings(left: Side, right: Side) -> Iterator[str]:
    ours, theirs = (_STATES[side.report.run.state] for side in (left, right))
    if ours != theirs:
        yield f"In {left.name} the thread {ours}, and in {right.name} it {theirs}."


def _findings(left: Side, right: Side) -> Iterator[str]:
    for side, other in ((left, right), (right, left)):
        shared = {finding.rule for finding in other.report.findings}
        own = (f.rule for f in side.report.findings if f.nature != "note" and f.rule not in shared)
        if only := listed(f"`{rule}`" for rule in own):
            yield f"Only {side.name} has {only}."


def _limits(side: Side) -> Iterator[str]:
    if not side.report.run.works:
        yield f"No step of {side.name} is on record."
    if not side.has_spans:
        yield f"There are no spans of {side.name}, so its retries and requests cannot be seen."
    elif not side.has_history:
        yield f"There are no checkpoints of {side.name}, so those are not compared."
    elif gaps := side.report.summary.gaps:
        yield f"The evidence of {side.name} has {counted(gaps, 'gap')}, so more may differ."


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


def aligned(left: Sequence[Step], right: Sequence[Step], *, in_detail: bool) -> Iterator[Pair]:
    """Each step is followed by those inside it. `in_detail` needs spans on both sides."""
    for one, other in _paired(left, right):
        same = one and other and _traits(one, in_detail) == _traits(other, in_detail)
        yield Pair(one, other, not same)
        inner = (step.inner if step else () for step in (one, other))
        yield from aligned(*inner, in_detail=in_detail)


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
