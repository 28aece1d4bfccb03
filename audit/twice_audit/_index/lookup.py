"""Finding requests in the index, whichever thread made them."""

import sqlite3
from collections.abc import Sequence

from twice_audit._index.rows import money_column, unpack_all
from twice_audit._records.base import Money
from twice_audit._records.effects import Request

# A junk key or a round amount may be on every request. So many match nothing in particular.
_MOST = 200


class RequestLookup:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def with_provider_id(self, id: str) -> list[Request]:
        return self._where("provider_id = ?", id)

    def with_key(self, key: str) -> list[Request]:
        return self._where("key = ?", key)

    def with_subject(self, subject: str) -> list[Request]:
        return self._where("subject = ?", subject)

    def with_money(self, money: Money, earliest: int, latest: int) -> list[Request]:
        return self._where(
            "money = ? AND start BETWEEN ? AND ?", money_column(money), earliest, latest
        )

    def rivals(self, requests: Sequence[Request], window: int | None) -> list[Request]:
        """For each of an effect's keys, another effect's request that the provider knew it from."""
        rivals: dict[str, Request] = {}
        claimed: set[str] = set()
        for request in requests:
            key = request.key
            if not key or request.key_origin == "sdk" or key in claimed or key in rivals:
                continue
            since = request.start - window if window else 0
            others = self._where(
                "key = ? AND start BETWEEN ? AND ? AND effect != ?",
                key,
                since,
                request.start,
                request.effect,
                most=10,
            )
            if rival := next((other for other in others if _competes(other, request)), None):
                rivals[key] = rival
            elif request.outcome != "refused":
                claimed.add(key)
        return list(rivals.values())

    def _where(self, condition: str, *values: object, most: int = _MOST) -> list[Request]:
        query = f"SELECT body FROM requests WHERE {condition} ORDER BY start LIMIT {most}"
        return unpack_all(self._db.execute(query, values), Request)


def _competes(other: Request, request: Request) -> bool:
    """Each provider has its own keys, and remembers none from a request that it refused."""
    providers = {provider.lower() for provider in (other.provider, request.provider) if provider}
    hosts = {other.host, request.host} - {None}
    return other.outcome != "refused" and len(providers) < 2 and len(hosts) < 2
