"""One effect, from all its requests in every thread and the records that match it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

from msgspec.structs import replace

from twice_audit._effects import deliveries
from twice_audit._effects.matching import CLOCK_SLACK, guard_of
from twice_audit._runs.schedules import HOUR, on_schedule
from twice_audit.model.effects import Effect, Excess, Match, Nature, Request, is_doubtful
from twice_audit.model.wording import money


def assemble(
    requests: Sequence[Request],
    matches: Sequence[Match],
    *,
    earlier_key_users: Sequence[Request],
    covered: bool,
    window: int | None,
    now: int,
) -> Effect:
    """`requests` and `matches` are oldest first. `matches` are paired, and may have failed."""
    first = requests[0]
    if first.nature == "declared":
        requests = _linked(requests)
    elif len(requests) > 1:
        if len(runs := _scheduled_runs(requests)) > 1:
            judge = partial(
                assemble,
                earlier_key_users=earlier_key_users,
                covered=covered,
                window=window,
                now=now,
            )
            return _of_a_schedule(runs, matches, judge)
        requests = _with_redeliveries(_with_questions(requests))
    requests = with_amounts(requests)
    nature: Nature = next((r.nature for r in requests if r.nature != "presumed"), "presumed")
    is_mirror = any(request.counted_with for request in requests[1:])
    counted = [replace(r, money=None) if is_mirror and r.counted_with else r for r in requests]
    claimed = deliveries.from_requests(_not_failed(counted, matches), window, earlier_key_users)
    matches = [match for match in matches if match.record.status == "done"]
    made = deliveries.with_records(claimed, requests, matches, covered)
    records = [match.record for match in matches if match.is_sure]
    asked = {request.id: request.money for request in requests}
    paid = (m.record.paid(asked[m.request]) for m in matches if m.is_sure and m.request)
    amounts = (*paid, *asked.values(), *(record.money for record in records))
    subjects = (*(r.subject for r in requests), *(record.subject for record in records))
    lapse = key_lapse(requests, window)
    return Effect(
        id=first.effect,
        nature=nature,
        kind=records[0].kind if records and first.kind == first.route else first.kind,
        subject=next(filter(None, subjects), None),
        money=next(filter(None, amounts), None),
        threads=tuple(dict.fromkeys(r.thread for r in requests if r.thread)),
        requests=tuple(requests),
        matches=tuple(matches),
        delivered=deliveries.delivered(made),
        excess=deliveries.excess(made, presumed=is_doubtful(nature, requests)),
        covered=covered,
        earlier_key_users=tuple(earlier_key_users),
        key_window=window,
        key_lapsed=lapse is not None and lapse < now,
    )


def with_amounts(requests: Sequence[Request]) -> list[Request]:
    """Some providers name the currency only in their answer, which a lost request never got."""
    priced = {(r.effect, r.strand): r.money for r in requests if r.money}
    return [r if r.money else replace(r, money=priced.get((r.effect, r.strand))) for r in requests]


def from_records(id: str, matches: Sequence[Match], subject: str, threads: Sequence[str]) -> Effect:
    """An effect with no request on record. With no thread either, a repeat is only possible."""
    records = [match.record for match in matches]
    made = [
        deliveries.Delivery(
            str(r.money and money(r.money)) if threads else r.id, r.money, sure=True
        )
        for r in records
    ]
    return Effect(
        id=id,
        nature="recorded",
        kind=records[0].kind,
        subject=subject,
        money=records[0].money,
        threads=tuple(threads),
        requests=(),
        matches=tuple(matches),
        delivered=deliveries.delivered(made),
        excess=deliveries.excess(made, presumed=False),
        covered=False,
        earlier_key_users=(),
        key_window=None,
        key_lapsed=False,
    )


def _not_failed(requests: Sequence[Request], matches: Sequence[Match]) -> list[Request]:
    """Without the tries whose record the provider shows as failed, and their repeats."""
    failures = {match.request: match for match in matches if match.record.status != "done"}
    failed = [
        request
        for request in requests
        if (match := failures.get(request.id))
        if match.basis == "id" or abs(match.record.time - request.start) <= CLOCK_SLACK
    ]
    names = {name for r in failed for name in (r.id, r.provider_id, guard_of(r)) if name}
    return [
        r for r in requests if r.id not in names and (r.provider_id or guard_of(r)) not in names
    ]


def key_lapse(requests: Sequence[Request], window: int | None) -> int | None:
    """When the provider may forget the key that a parked thread would send again."""
    keys = {request.own_key for request in requests if request.pending} - {None}
    sent = [r.start for r in requests if r.own_key in keys and r.outcome != "refused"]
    return min(sent) + window if sent and window else None


def _scheduled_runs(requests: Sequence[Request]) -> list[list[Request]]:
    """Parted where a schedule sent their input anew."""
    if not all(request.recurs and request.input == requests[0].input for request in requests):
        return []
    turns: dict[tuple[str | None, str | None], list[Request]] = defaultdict(list)
    for request in requests:
        turns[request.thread, request.turn].append(request)
    runs: list[list[Request]] = [[]]
    beats = on_schedule([own[0].start for own in turns.values()])
    for own, is_a_beat in zip(turns.values(), beats, strict=True):
        runs += [[]] * is_a_beat
        runs[-1] += own
    return [sorted(run, key=lambda request: request.start) for run in runs]


def _of_a_schedule(
    runs: list[list[Request]],
    matches: Sequence[Match],
    judge: Callable[[list[Request], list[Match]], Effect],
) -> Effect:
    """Each run was meant. The effect is its worst run, with the excess of them all."""
    run_of = {request.id: number for number, run in enumerate(runs) for request in run}
    records: dict[int, list[Match]] = defaultdict(list)
    for match in matches:
        records[run_of.get(match.request or "", len(runs) - 1)].append(match)
    judged = [judge(run, records[number]) for number, run in enumerate(runs)]
    worst = max(judged, key=lambda each: (each.delivered.min > 1, each.delivered.max))
    sums: dict[str, Excess] = {}
    for part in (part for each in judged for part in each.excess):
        if known := sums.get(part.currency):
            part = Excess(
                part.currency, part.confirmed + known.confirmed, part.possible + known.possible
            )
        sums[part.currency] = part
    shown = [each for each in judged if each.delivered.max > 1] or judged
    requests = sorted((r for each in shown for r in each.requests), key=lambda r: r.start)
    return replace(
        worst,
        threads=tuple(dict.fromkeys(r.thread for r in requests if r.thread)),
        requests=tuple(requests),
        matches=tuple(match for each in shown for match in each.matches),
        excess=tuple(sums.values()),
    )


def _with_questions(requests: Sequence[Request]) -> Sequence[Request]:
    """The same facts in answer to each try: it only asked, or a repeat of it changes nothing."""
    answers = [request.question for request in requests if request.outcome == "applied"]
    if len(answers) < 2 or None in answers or len(set(answers)) > 1:
        return requests
    if any(request.may_pay for request in requests):
        return [replace(request, receipt=True) for request in requests]
    return [replace(r, guard="method", strand=requests[0].strand) for r in requests]


def _with_redeliveries(requests: Sequence[Request]) -> list[Request]:
    """What the same input led to in another turn or thread is a try at the same change."""
    first_turns: dict[str, tuple[str | None, str | None]] = {}
    arrivals: dict[str, Request] = {}
    seen: set[tuple[str | None, str]] = set()
    linked = []
    for request in requests:
        if request.input and request.arrival:
            turn = request.thread, request.turn
            is_again = first_turns.setdefault(request.input, turn) != turn
            is_first_try = (request.thread, request.strand) not in seen
            seen.add((request.thread, request.strand))
            before = arrivals.get(request.arrival, request)
            # Later than this, someone may have asked for it anew.
            is_late = request.recurs and request.start - before.start > HOUR
            request = arrivals[request.arrival] = replace(
                request,
                strand=request.strand
                if is_late and is_first_try and not request.guard
                else before.strand,
                cause="redelivered" if is_again and is_first_try else request.cause,
            )
        linked.append(request)
    return linked


def _linked(requests: Sequence[Request]) -> list[Request]:
    """Declared requests are surely one if a re-run links them, or amount and provider agree."""
    leader: dict[str, str] = {}

    def find(strand: str) -> str:
        while (above := leader.setdefault(strand, strand)) != strand:
            leader[strand] = leader[above]
            strand = above
        return strand

    # The place of the first example with each amount and provider, and with any (`...`).
    examples: dict[tuple[object, ...], int] = {}
    for place, request in enumerate(requests):
        facts = request.money, (request.provider or "").lower() or None
        # What is left unsaid contradicts nothing, but must not link two that contradict each other.
        agreeing = product(*((fact, None) if fact else (...,) for fact in facts))
        if found := [examples[each] for each in agreeing if each in examples]:
            leader[find(request.strand)] = find(requests[min(found)].strand)
        else:
            for each in product(*((fact, ...) for fact in facts)):
                examples.setdefault(each, place)
    return [replace(request, strand=find(request.strand)) for request in requests]
