"""One effect, from all that every thread and log shows of it."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from operator import attrgetter

from msgspec.structs import replace

from twice_audit._effects.assemble import assemble, from_records, key_lapse
from twice_audit._effects.coverage import Coverage, awaits, find_absences, is_covered
from twice_audit._effects.matching import pair
from twice_audit._effects.record_matches import Circumstances
from twice_audit.model.effects import Effect, Match, Request

_start = attrgetter("start")


def earlier_key_users(requests: Sequence[Request]) -> Iterator[tuple[Request, Request]]:
    """Each effect's first request under a key that the provider knew, and whose it knew it from.

    `requests` are all those under one key, oldest first.
    """
    # So that no request is set against every other: those in a pool collide alike.
    pools: dict[tuple[object, ...], list[Request]] = defaultdict(list)
    for request in requests:
        if request.outcome != "refused":
            for place in product(*((fact, ...) for fact in _place(request))):
                pools[request.key, *place].append(request)
    settled: set[tuple[str, str | None]] = set()
    for request in requests:
        if request.key_origin == "sdk" or (request.effect, request.key) in settled:
            continue
        places = product(*({fact, None, ...} if fact else (...,) for fact in _place(request)))
        near = filter(None, (pools.get((request.key, *place)) for place in places))
        if found := [other for pool in near if (other := _first_user(pool, request))]:
            yield request, min(found, key=attrgetter("start", "id"))
        if found or request.outcome != "refused":
            settled.add((request.effect, request.key))


def _place(request: Request) -> tuple[object, ...]:
    """What `collides_with` goes by, beside the key."""
    provider = request.provider and request.provider.lower()
    return provider, request.host, request.key_account, request.key_credential, request.provider_id


def _first_user(pool: list[Request], request: Request) -> Request | None:
    since = request.start - request.key_window if request.key_window else 0
    in_time = range(
        bisect_left(pool, since, key=_start), bisect_right(pool, request.start, key=_start)
    )
    other = next((pool[at] for at in in_time if pool[at].effect != request.effect), None)
    return other if other and request.collides_with(other) else None


def unrequested_effect(id: str, matches: Sequence[Match], known: Circumstances) -> Effect:
    effect = from_records(id, matches, known.subject, known.threads)
    return replace(effect, failed_threads=known.threads if known.has_failed else ())


def requested_effect(
    requests: list[Request],
    matches: Sequence[Match],
    key_users: Sequence[Request],
    known: Circumstances,
    *,
    failing_since: int | None,
    logs: Sequence[Coverage],
    now: int,
) -> tuple[Effect, int | None, bool]:
    """With the time at which a key of it lapses, and whether a longer log could change it.

    `failing_since` is that of the last request's thread.
    """
    matches = pair(requests, matches) if matches else []
    happened = [match for match in matches if match.record.status == "done"]
    last, trusted = requests[-1], [] if known.has_doubtful_row else logs
    effect = assemble(
        requests,
        matches,
        earlier_key_users=key_users,
        covered=bool(trusted) and is_covered(requests, happened, trusted),
        window=last.key_window,
        now=now,
    )
    awaits_log = False
    if logs:
        has_failed = bool(happened) and failing_since is not None and failing_since <= last.start
        effect = replace(
            effect,
            absences=tuple(find_absences(requests, matches, trusted)),
            failed_threads=(last.thread,) if last.thread and has_failed else (),
        )
        awaits_log = awaits(requests, happened, trusted)
    return effect, key_lapse(requests, last.key_window), awaits_log
