"""Two threads: their steps aligned, and what differs, in sentences that hold users' text."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from twice_audit._compare.steps import aligned, key_sort, steps_of
from twice_audit._compare.values import Thread, Values, as_they_ended
from twice_audit._history.merges import without
from twice_audit._history.state import ThreadState
from twice_audit._values.following import follow_amount
from twice_audit.model.comparisons import Amounts, Difference, Pair, Side, ThreadComparison
from twice_audit.model.effects import Request
from twice_audit.model.findings import total_excess
from twice_audit.model.phrases import amount_sent, request_name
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


def compare_threads(
    left: Side, right: Side, states: Sequence[ThreadState | None] = (None, None)
) -> ThreadComparison:
    """Values are compared only if both threads' saved state is given."""
    # What one side could not have shown is no difference.
    spans, history = left.has_spans and right.has_spans, left.has_history and right.has_history
    alike = (left.has_spans, left.has_history) == (right.has_spans, right.has_history)
    pairs = tuple(aligned(steps_of(left.report), steps_of(right.report), in_detail=spans))
    kinds = list(dict.fromkeys(e.kind for side in (left, right) for e in side.report.effects))
    # With no spans, only a provider's log shows an effect, and only one side may have a log.
    shared = [kind for kind in kinds if left.effects(kind) and right.effects(kind)]
    sent = kinds if spans else []
    threads = [
        Thread(side.report, state) if state else None
        for side, state in zip((left, right), states, strict=True)
    ]
    values = Values(threads[0], threads[1]) if threads[0] and threads[1] else None
    rows = values.beside(pairs) if values else list(pairs)
    parting = next((rows[n] for n in as_they_ended(rows) if rows[n].is_different), None)
    amounts = list(_amounts(left, right, sent))
    topics: dict[str, Iterable[str]] = {
        "Amounts": (_amount_words(left, right, *each) for each in amounts),
        "Effects": _deliveries(left, right, kinds if spans else shared),
        "Money": _money(left, right) if spans or shared else (),
        "Keys": _keys(left, right, sent),
        "Steps": (*_steps(left, right, pairs), *_senders(left, right, sent)),
        "Re-runs": _reruns(left, right) if alike or spans else (),
        "Checkpoints": _checkpoints(left, right, pairs) if history else (),
        "Ending": _endings(left, right),
        "Findings": _findings(left, right) if alike else (),
        "Subjects": _subjects(left, right, shared),
        "State": _state(left, right, rows),
    }
    differences = [Difference(t, text) for t, texts in topics.items() for text in _few([*texts])]
    if not differences and (count := sum(pair.is_different for pair in pairs)):
        differences = [Difference("Steps", f"{counted(count, 'step')} went another way.")]
    limits = [*_limits(left), *_limits(right)]
    if values and values.unreadable:
        names = listed(f"`{name}`" for name in values.unreadable)
        limits.append(f"What was written to {names} cannot be read, so it is not compared.")

    def traced(one: Request, other: Request) -> Amounts:
        ours, theirs = (
            follow_amount(thread.state, side.report.run, request) if thread else None
            for thread, side, request in zip(threads, (left, right), (one, other), strict=True)
        )
        return Amounts(one.kind, (one, other), (ours, theirs))

    return ThreadComparison(
        tuple(differences),
        tuple(limits),
        tuple(rows),
        values.with_writers(parting) if values and parting else parting,
        tuple(traced(*each) for each in amounts[:_MOST_OF_A_TOPIC]),
        tuple(values.left_out) if values else (),
    )


def _amounts(left: Side, right: Side, kinds: list[str]) -> Iterator[tuple[Request, Request]]:
    """Those that both sides sent cancel out, the same subject's first. The rest pair in order."""

    def priced(side: Side, kind: str) -> list[Request]:
        firsts = {(r.effect, amount_sent(r)): r for r in reversed(side.requests(kind))}
        return [request for (_, amount), request in reversed(firsts.items()) if amount]

    for kind in kinds:
        ours, theirs = priced(left, kind), priced(right, kind)
        for key in (lambda r: (r.subject, amount_sent(r)), amount_sent):
            ours, theirs = without(ours, theirs, key), without(theirs, ours, key)
            namesakes = {r.subject: r for r in theirs if r.subject}
            alike = [(r, namesakes.pop(r.subject)) for r in ours if r.subject in namesakes]
            yield from alike
            paired = {request.id for both in alike for request in both}
            ours, theirs = ([r for r in side if r.id not in paired] for side in (ours, theirs))
        yield from zip(ours, theirs, strict=False)


def _amount_words(left: Side, right: Side, one: Request, other: Request) -> str:
    name = request_name(one.kind, one.subject if one.subject == other.subject else None, one.route)
    told = _against(left, amount_sent(one), right, amount_sent(other))
    return f"T{name[1:]} is {told}"


def _subjects(left: Side, right: Side, kinds: list[str]) -> Iterator[str]:
    for kind in kinds:
        ours, theirs = ({e.subject or "" for e in side.effects(kind)} for side in (left, right))
        only = [listed(sorted(each - {""})) for each in (ours - theirs, theirs - ours)]
        if all(only):
            yield f"The {kind} is for {_against(left, only[0], right, only[1])}"


def _state(left: Side, right: Side, rows: list[Pair]) -> Iterator[str]:
    if count := sum(len(row.values) + row.more_values for row in rows):
        names = listed(f"`{each.path}`" for row in rows for each in row.values)
        yield f"{counted(count, 'value differs', 'values differ')}: {names}."
    for place, side in enumerate((left, right)):
        only = Counter(r.outside for r in rows if r.outside and not r.came[1 - place])
        if only:
            yield f"Only {side.name} had {listed(counted(n, str(k)) for k, n in only.items())}."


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
        yield f"There are no checkpoints of {side.name}, so its state is not compared."
    elif gaps := side.report.summary.gaps:
        yield f"The evidence of {side.name} has {counted(gaps, 'gap')}, so more may differ."
