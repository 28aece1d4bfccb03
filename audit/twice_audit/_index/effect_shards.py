"""Judging some effects, each with all its requests and records, in any process."""

from msgspec import Struct
from msgspec.structs import replace

from twice_audit._effects.assemble import assemble, key_lapse
from twice_audit._effects.coverage import Coverage, find_absences, is_covered
from twice_audit._effects.matching import pair, without_record
from twice_audit._index.placements import PackedMatch, unpack_matches
from twice_audit._index.rows import Rows, unpack
from twice_audit._rules import check
from twice_audit.model.effects import Request


class Gathered(Struct, array_like=True, gc=False):
    """All that the index holds on one effect, still packed."""

    requests: list[bytes]
    matches: list[PackedMatch]
    earlier_key_users: list[Request]
    is_doubted: bool
    # Of the thread of its last request.
    failing_since: int | None


class EffectShard(Struct, frozen=True):
    # A packed list of `Gathered`, which is quicker to send than a pickled one.
    effects: bytes
    logs: list[Coverage]
    now: int


def judge_effects(shard: EffectShard) -> Rows:
    rows = Rows()
    for gathered in unpack(shard.effects, list[Gathered]):
        _judge(gathered, shard, rows)
    return rows


def _judge(gathered: Gathered, shard: EffectShard, rows: Rows) -> None:
    requests = [unpack(body, Request) for body in gathered.requests]
    matches = pair(requests, unpack_matches(gathered.matches)) if gathered.matches else []
    happened = [match for match in matches if match.record.status == "done"]
    window = requests[-1].key_window
    logs = [] if gathered.is_doubted else shard.logs
    covered = bool(logs) and is_covered(requests, happened, logs)
    effect = assemble(
        requests,
        matches,
        earlier_key_users=gathered.earlier_key_users,
        covered=covered,
        window=window,
        now=shard.now,
    )
    awaited = False
    if shard.logs:
        last, since = requests[-1], gathered.failing_since
        has_failed = bool(happened) and since is not None and since <= last.start
        effect = replace(
            effect,
            absences=tuple(find_absences(requests, matches, logs)),
            failed_threads=(last.thread,) if last.thread and has_failed else (),
        )
        missing = (r for r in without_record(requests, happened) if r.outcome != "unknown")
        awaited = any(log.is_about(request) for request in missing for log in logs)
    rows.add_effect(effect, check(effect), key_lapse(requests, window), awaited)
