"""Which effect a provider's record surely belongs to, and which request made it."""

import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

from msgspec.structs import replace

from twice_audit.model.effects import Basis, Match, Request
from twice_audit.model.provider import Record

# How far a provider's clock may be from the app's, beyond what its log shows.
CLOCK_SLACK = 120 * 10**9

_PREFIX = re.compile(r"[^\W\d_]+[-_:]")
# Of the thousands of requests that a loop may send, so many on each side of a record are weighed.
_NEAREST = 50


class Requests(Protocol):
    """Look-ups over every thread's requests. Each answers oldest first."""

    def with_provider_id(self, id: str) -> list[Request]: ...
    def with_key(self, key: str) -> list[Request]: ...
    def with_subject(self, subject: str) -> list[Request]: ...


def normal(text: str | None) -> str | None:
    """A subject or key as it is after a log has been saved and read."""
    return text and unicodedata.normalize("NFC", text).strip()


def same_scheme(one: str, other: str) -> bool:
    """Whether two ids look like two of one series, as ch_1 and ch_2 do and return-9 does not."""
    return _scheme(one) == _scheme(other)


def _scheme(id: str) -> str | int:
    return prefix[0] if (prefix := _PREFIX.match(id)) else len(id)


def match_surely(record: Record, requests: Requests) -> tuple[Request, Basis] | None:
    """By id, then key, then subject. The request is one of the record's effect."""
    about = [request for name in record.names for request in requests.with_subject(name)]
    named = [r for r in about if r.nature == "declared" and r.kind.lower() == record.kind]
    # When one key named two effects, both were told the same id. The record knows whose it is.
    told = (
        *(r for r in named if r.provider_id == record.id),
        *requests.with_provider_id(record.id),
    )
    if found := next((r for r in told if _may_be(record, r, named)), None):
        return found, "id"
    if record.key:
        keyed = (*(r for r in named if normal(r.key) == record.key), *requests.with_key(record.key))
        usable = (r for r in keyed if r.key_origin != "junk" and _may_be(record, r, named))
        # A key that the provider refused, or had forgotten, may since have named something else.
        if found := min(usable, key=lambda r: not fits_money(record, r), default=None):
            return found, "key"
    if record.provider:
        # A payment may have several rightful refunds. Only a declared subject names just one.
        same = [request for request in named if fits_money(record, request)]
    else:
        same = named or [r for r in about if r.nature != "declared" and _same_change(record, r)]
    return (same[0], "subject") if len({request.effect for request in same}) == 1 else None


def pair(requests: Sequence[Request], matches: Sequence[Match]) -> list[Match]:
    """The same matches, each with the request that made its record. No request makes two."""
    free = {request.id: request for request in requests if request.outcome != "refused"}
    told = {request.provider_id: request for request in reversed(free.values())}
    unpaired = _Unpaired(free, shares_ids=any(match.basis == "id" for match in matches))
    asked = {request.money for request in free.values()}
    made: dict[Match, Request] = {}
    alike: dict[object, list[Match]] = defaultdict(list)
    for match in sorted(matches, key=lambda m: (*_surest_first(m), m.record.money not in asked)):
        record = match.record
        request = told.get(record.id) if match.basis == "id" else unpaired.likeliest(match)
        if request and free.pop(request.id, None):
            made[match] = request
            if match.basis != "id":
                alike[record.money, record.key, record.status].append(match)
    for group in alike.values():
        # Two clocks may differ, but they agree on what came first.
        in_order = sorted((made[match] for match in group), key=lambda request: request.start)
        made.update(zip(sorted(group, key=lambda m: m.record.time), in_order, strict=True))
    return [replace(m, request=made[m].id) if m in made else m for m in matches]


class _Unpaired:
    """The requests that have no record yet, in pools of those that may have made like records."""

    def __init__(self, free: dict[str, Request], *, shares_ids: bool) -> None:
        self._free = free
        self._shares_ids = shares_ids
        self._pools: dict[tuple[object, ...], list[Request]] = {}

    def likeliest(self, match: Match) -> Request | None:
        record = match.record
        key = record.key if match.basis == "key" else None
        name = key, record.has_id and _scheme(record.id)
        if name not in self._pools:
            able = (r for r in self._by_key[key] if not self._was_told_another(r, record))
            self._pools[name] = sorted(able, key=lambda request: request.start)
        pool = self._pools[name]
        while pool:
            at = bisect_left(pool, record.time, key=lambda request: request.start)
            near = slice(max(at - _NEAREST, 0), at + _NEAREST)
            pool[near] = left = [request for request in pool[near] if request.id in self._free]
            if left:
                return min(left, key=lambda request: _doubt(record, request))
        return None

    @cached_property
    def _by_key(self) -> dict[str | None, list[Request]]:
        """All are under None."""
        by_key: dict[str | None, list[Request]] = defaultdict(list)
        for request in self._free.values():
            for key in {None, normal(request.key)}:
                by_key[key].append(request)
        return by_key

    def _was_told_another(self, request: Request, record: Record) -> bool:
        told = request.provider_id
        return bool(told and record.has_id and (self._shares_ids or same_scheme(told, record.id)))


def without_record(requests: Sequence[Request], matches: Sequence[Match]) -> list[Request]:
    """Those that may have been applied, and that no paired match accounts for."""
    paired = {match.request for match in matches}
    ids = {request.provider_id for request in requests if request.id in paired} - {None}
    return [
        request
        for request in requests
        if request.id not in paired and request.provider_id not in ids
        if request.outcome in ("applied", "unknown") or (request.outcome == "replayed" and not ids)
    ]


def guard_of(request: Request) -> str | None:
    """Requests with the same guard make one record between them, if the provider holds to it."""
    if request.guard:
        return request.strand
    return None if request.key_origin == "junk" else request.key


def fits_money(record: Record, request: Request) -> bool:
    return not request.money or not record.differs_from(request.money)


def _surest_first(match: Match) -> tuple[bool, ...]:
    return match.basis != "id", match.record.status != "done", not match.is_sure


def _doubt(record: Record, request: Request) -> tuple[int, ...]:
    distance = abs(request.start - record.time)
    return not fits_money(record, request), request.outcome != "applied", distance


def _may_be(record: Record, request: Request, named: list[Request]) -> bool:
    """Short ids and keys recur between providers, so the rest must not contradict them."""
    same_money = bool(record.money) and record.money == request.money
    if same_money or not record.subject or normal(request.subject) in record.names:
        return not named or request.kind.lower() == record.kind or request.nature != "declared"
    other_kind = request.nature == "declared" and request.kind.lower() != record.kind
    return bool(record.provider) or not (named or other_kind)


def _same_change(record: Record, request: Request) -> bool:
    kind_fits = request.kind == request.route or request.kind.lower() == record.kind
    return kind_fits and fits_money(record, request)
