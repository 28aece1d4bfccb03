"""What accounts are made from, and the accounts themselves."""

from collections.abc import Iterable, Iterator
from decimal import Decimal

from msgspec.structs import replace

from twice_audit._accounts.gathering import Sent
from twice_audit._index.lookup import Lookup
from twice_audit._index.rows import count, digest_of, money_column, money_in, pack, unpack
from twice_audit.model.base import Money
from twice_audit.model.effects import Effect
from twice_audit.model.payments import Account, SavedCall
from twice_audit.model.provider import Charge, Record

_ENDED = "SELECT 1 FROM threads t WHERE t.thread = sent.thread AND state IN ('finished', 'failed')"


class AccountTables(Lookup):
    """It is the `Journal` that `_accounts.gathering` asks for."""

    def calls(self) -> list[SavedCall]:
        found = self._db.execute("SELECT body FROM saved_calls ORDER BY start, thread, rowid")
        return [unpack(body, SavedCall) for (body,) in found]

    def charges(self) -> list[Charge]:
        """Each with the time up to which its log knows of refunds."""
        found = self._db.execute(
            "SELECT body, max(time) OVER (PARTITION BY log) FROM charges ORDER BY id, entry"
        )
        return [replace(unpack(body, Charge), known_until=last) for body, last in found]

    def unmatched(self) -> Iterator[tuple[int, Record]]:
        """With those that failed."""
        found = self._db.execute(
            "SELECT row, body FROM records WHERE status != 'reversal' AND time "
            "AND row NOT IN (SELECT row FROM record_matches)"
        )
        return ((row, unpack(body, Record)) for row, body in found)

    def claimed_rows(self) -> set[int]:
        """Those that no id, key or subject settled, and that have been placed all the same."""
        found = self._db.execute("SELECT row FROM record_matches WHERE log IS NULL")
        return {row for (row,) in found}

    def is_known_id(self, provider_id: str) -> bool:
        """Whether the journal has a request that was told it, or an effect with its record."""
        return bool(self.kinds) and (
            self._exists("requests WHERE provider_id = ?", provider_id)
            or self._exists("records JOIN record_matches USING (row) WHERE id = ?", provider_id)
        )

    def sent(self, *, all_of_them: bool) -> list[Sent]:
        """Or only those that share a subject with one that was not paid."""
        unpaid = f"is_unpaid AND EXISTS ({_ENDED})"
        wanted = f"{unpaid} OR subject IN (SELECT subject FROM sent WHERE {unpaid})"
        found = self._db.execute(
            f"SELECT effect, kind, subject, charge, money, least, {unpaid} FROM sent "
            f"WHERE {'1' if all_of_them else wanted} ORDER BY effect"
        )
        return [
            Sent(effect, kind, subject, charge, money_in(money), least, bool(is_unpaid))
            for effect, kind, subject, charge, money, least, is_unpaid in found
        ]

    def size(self, source: str) -> int:
        return count(self._db, source)

    def effect(self, id: str) -> Effect:
        (body,) = self._db.execute("SELECT body FROM effects WHERE id = ?", (id,)).fetchone()
        return unpack(body, Effect)

    def counted(self, effect: str) -> list[Money]:
        found = self._db.execute(
            "SELECT currency, confirmed, possible FROM findings JOIN amounts ON finding = id "
            "WHERE effect = ? AND level != 'account' AND sort = 'excess'",
            (effect,),
        )
        return [Money(Decimal(sure) + Decimal(more), code) for code, sure, more in found]

    def is_approved(self, effect: str) -> bool:
        return self._exists("clearances WHERE effect = ? AND is_approved", effect)

    def put(
        self,
        accounts: Iterable[Account],
        implied: Iterable[Record],
        spots: Iterable[tuple[str, int, Money | None]],
    ) -> None:
        rows = ((a.name, digest_of(body), body) for a in accounts for body in [pack(a)])
        for table in ("accounts", "implied_records", "blind_spots"):
            self._db.execute(f"DELETE FROM {table}")
        self._db.executemany("INSERT INTO accounts VALUES (?, ?, ?)", rows)
        self._db.executemany(
            "INSERT INTO implied_records VALUES (?, ?)",
            ((record.time, money_column(record.money)) for record in implied),
        )
        self._db.executemany(
            "INSERT INTO blind_spots VALUES (?, ?, ?)",
            ((reason, time, money_column(money)) for reason, time, money in spots),
        )
