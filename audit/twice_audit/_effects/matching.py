"""Which effect a provider's record surely belongs to, and which request made it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Protocol

from msgspec.structs import replace

from twice_audit.model.effects import Basis, Match, Request
from twice_audit.model.provider import Record

# How far a provider's clock may be from the app's, beyond what its log shows.
CLOCK_SLACK = 120 * 10**9

_PREFIX = re.compile(r"[^\W\d_]+[-_:]")
# An effect that is sent in a loop may have thousands of requests.
_MOST_COMPARED = 200


class Requests(Protocol):
    """Look-ups over every thread's requests. Each answers oldest first, and with a bounded list."""

    def with_provider_id(self, id: str) -> list[Request]: ...
    def with_key(self, key: str) -> list[Request]: ...
    def with_subject(self, subject: str) -> list[Request]: ...


def normal(text: str | None) -> str | None:
    """A subject or key as it is after a log has been saved and read."""
    return text and unicodedata.normalize("NFC", text).strip()


def same_scheme(one: str, other: str) -> bool:
    """Whether two ids look like two of one series, as ch_1 and ch_2 do and return-9 does not."""

    def scheme(id: str) -> object:
        return prefix[0] if (prefix := _PREFIX.match(id)) else len(id)

    return scheme(one) == scheme(other)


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
    shares_ids = any(match.basis == "id" for match in matches)
    made: dict[Match, Request] = {}
    alike: dict[object, list[Match]] = defaultdict(list)
    for match in sorted(matches, key=_surest_first):
        record = match.record
        if match.basis == "id":
            request = told.get(record.id)
        else:
            able = islice(free.values(), _MOST_COMPARED)
            request = _likeliest(record, (r for r in able if _may_have_made(r, match, shares_ids)))
        if request and free.pop(request.id, None):
            made[match] = request
            if match.basis != "id":
                alike[record.money, record.key, record.status].append(match)
    for group in alike.values():
        # Two clocks may differ, but they agree on what came first.
        in_order = sorted((made[match] for match in group), key=lambda request: request.start)
        made.update(zip(sorted(group, key=lambda m: m.record.time), in_order, strict=True))
    return [replace(m, request=made[m].id) if m in made else m for m in matches]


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
    return not record.money or not request.money or record.money == request.money


def _surest_first(match: Match) -> tuple[bool, ...]:
    return match.basis != "id", match.record.status != "done", not match.is_sure


def _may_have_made(request: Request, match: Match, shares_ids: bool) -> bool:
    record, told = match.record, request.provider_id
    if told and record.has_id and (shares_ids or same_scheme(told, record.id)):
        return False
    return match.basis != "key" or normal(request.key) == record.key


def _likeliest(record: Record, requests: Iterable[Request]) -> Request | None:
    def doubt(request: Request) -> tuple[int, ...]:
        distance = abs(request.start - record.time)
        return not fits_money(record, request), request.outcome != "applied", distance

    return min(requests, key=doubt, default=None)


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
