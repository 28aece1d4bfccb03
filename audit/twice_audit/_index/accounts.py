"""The groups that accounts are made from, and what is known of them all."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator
from decimal import Decimal
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from twice_audit._accounts import names
from twice_audit._accounts.groups import Group, Sent, Tie
from twice_audit._accounts.tools import Outcome, Traits, traits_of
from twice_audit._index.cache import OF_AN_ACCOUNT, Stage
from twice_audit._index.linking import Links, Member
from twice_audit._index.lookup import Lookup
from twice_audit._index.rows import count, money_column, money_in, pack, unpack
from twice_audit.model.base import Money
from twice_audit.model.effects import Effect
from twice_audit.model.payments import Census, SavedCall
from twice_audit.model.provider import Charge, Record

T = TypeVar("T")

_MATCHED = f"record_matches WHERE basis != '{OF_AN_ACCOUNT}'"
# With those that failed.
_UNMATCHED = f"""records WHERE row IN unsure AND status != 'reversal' AND time
    AND NOT EXISTS (SELECT 1 FROM {_MATCHED} AND record_matches.row = records.row)"""
# The journal has a request that was told its id, or an effect with its record.
_IS_RECORDED = f"""EXISTS (SELECT 1 FROM requests WHERE provider_id = c.provider_id)
    OR EXISTS (SELECT 1 FROM records CROSS JOIN {_MATCHED}
        AND record_matches.row = records.row AND id = c.provider_id)"""
_IS_UNPAID = """iif(is_unpaid, EXISTS (SELECT 1 FROM threads t
    WHERE t.thread = sent.thread AND state IN ('finished', 'failed')), 0)"""
# A shape of fewer orders than one in so many is a random id's.
_RAREST_SHAPE = 1000
# Each sort of member. A group's leader is its first, so those that come late sort last.
_CALL, _CHARGE, _RECORD, _SOLE, _TIE, _CLAIM, _SENT = "abcdefg"
_CHARGES = f"""SELECT '{_CHARGE}' || id || char(10) || entry AS member,
    digest_of(body, until) AS digest, body, until FROM (SELECT *, iif(entry = '', last, 0) AS until
        FROM charges JOIN (SELECT log, max(time) AS last FROM charges GROUP BY log) USING (log))"""
_SOLES = f"""SELECT '{_SOLE}' || name AS member, 1 AS digest, name FROM mentions AS m
    WHERE role = {names.LOOSE} GROUP BY name HAVING 1 = (
        SELECT count(DISTINCT substr(member, 1, instr(member, char(10)))) FROM mentions
        WHERE name = m.name AND role = {names.BORNE})"""


def group_of(members: Iterable[tuple[str, bytes]]) -> Group:
    group = Group()
    for member, body in sorted(members):
        sort, name = member[0], member[1:]
        if sort == _CALL:
            group.calls.append(unpack(body, SavedCall))
        elif sort == _CHARGE:
            group.charges.append(unpack(body, Charge))
        elif sort == _RECORD:
            group.records[int(name)] = unpack(body, Record)
        elif sort == _SOLE:
            group.sole.add(name)
        elif sort == _TIE:
            group.ties.append(unpack(body, Tie))
        elif sort == _CLAIM:
            group.claimed.add(int(name))
        else:
            group.sent.append(unpack(body, Sent))
    group.calls.sort(key=lambda call: call.oldest_first)
    return group


class AccountTables(Lookup):
    def __init__(self, db: sqlite3.Connection) -> None:
        super().__init__(db)
        self._links = Links(db)
        db.execute("CREATE TEMP TABLE answered (unit, question, body)")

    def shapes(self) -> list[str]:
        found = self._db.execute(
            "SELECT shape FROM saved_calls WHERE shape NOT NULL GROUP BY shape "
            f"HAVING count(*) * {_RAREST_SHAPE} >= (SELECT count(*) FROM saved_calls)"
        )
        return sorted(shape for (shape,) in found)

    def ungroup(self) -> None:
        self._links.clear()

    def group_payments(self, shapes: Collection[str], *, has_export: bool) -> None:
        """Call it once the journal's requests have their records."""

        def call(body: bytes) -> Member:
            made = unpack(body, SavedCall)
            return Member(body, names.in_call(made, has_export=has_export), pack(traits_of(made)))

        links, recorded = self._links, _IS_RECORDED if self.kinds else "0"
        calls = f"'{_CALL}' || id AS member, digest, body FROM saved_calls c"
        links.update(_CALL, f"SELECT {calls} WHERE NOT ({recorded})", call)
        records = f"SELECT '{_RECORD}' || row AS member, digest, body FROM {_UNMATCHED}"
        has_changed = links.update(_RECORD, records, partial(_record, shapes))
        if links.update(_CHARGE, _CHARGES, _charge) or has_changed:
            links.update(_SOLE, _SOLES, partial(_naming, None))
        links.regroup()

    def group_ties(self) -> bool:
        """Says whether any changed."""
        ties = f"SELECT '{_TIE}' || digest AS member, digest, body FROM ties"
        has_changed = self._links.update(_TIE, ties, lambda b: _naming(b, *unpack(b, Tie).names))
        self._links.regroup()
        return has_changed

    def group_claims(self) -> bool:
        """The records that have been placed since `group_payments`. Says whether any changed."""
        claims = f"""SELECT '{_CLAIM}' || row AS member, records.digest, id
            FROM record_matches m CROSS JOIN records USING (row)
            WHERE m.log IS NULL AND basis != '{OF_AN_ACCOUNT}'
            AND EXISTS (SELECT 1 FROM members WHERE member = '{_RECORD}' || row)"""
        has_changed = self._links.update(
            _CLAIM, claims, lambda id: _naming(None, names.name_of_id(id))
        )
        self._links.regroup()
        return has_changed

    def group_sent(self, *, all_of_them: bool) -> tuple[int, int]:
        """Or only those that share a subject with one that was not paid.

        Returns how many were left out, and how many of those were paid.
        """
        unpaid = f"{_IS_UNPAID} OR subject IN (SELECT subject FROM sent WHERE {_IS_UNPAID})"
        wanted = "1" if all_of_them else f"ifnull({unpaid}, 0)"
        columns = f"effect, kind, subject, charge, money, least, {_IS_UNPAID}"
        sent = f"'{_SENT}' || effect AS member, digest_of({columns}) AS digest, {columns}"
        self._links.update(_SENT, f"SELECT {sent} FROM sent WHERE {wanted}", _sent)
        self._links.regroup()
        others = f"SELECT count(*), count(nullif(least, 0)) FROM sent WHERE NOT {wanted}"
        return tuple(self._db.execute(others).fetchone())

    def traits(self) -> Iterator[tuple[Traits, int]]:
        return self._counts("members", "note", Traits)

    def outcomes(self) -> Iterator[tuple[Outcome, int]]:
        return self._counts("outcomes", "body", Outcome)

    def censuses(self) -> Iterator[tuple[Census, int]]:
        return self._counts("censuses", "body", Census)

    def an_id(self) -> str:
        first = f"SELECT id, min(time) FROM {_UNMATCHED} AND has_id"
        return self._db.execute(first).fetchone()[0] or ""

    def period(self) -> tuple[int, int]:
        query = f"SELECT ifnull(min(time), 0), ifnull(max(time), 0) FROM {_UNMATCHED}"
        return tuple(self._db.execute(query).fetchone())

    def has_call_within(self, tool: str, first: int, last: int) -> bool:
        return self._exists(
            "saved_calls WHERE tool = ? AND ? <= end AND start <= ?", tool, first, last
        )

    def has(self, table: str) -> bool:
        return self._exists(table)

    def size(self, source: str) -> int:
        return count(self._db, source)

    def answer(self, look_up: object, stage: Stage, *, again: bool) -> bool:
        """Answers what the groups asked, or only what is new, and says whether an answer changed.

        A question is the name of a method of `look_up`, and its arguments. One with no row in
        `answers` has the answer no, or nothing.
        """
        db, among = self._db, f"stage = '{stage.name}'"
        # Nothing would bring the answer to a question that is no longer asked up to date.
        is_asked = (
            "SELECT 1 FROM questions WHERE unit = answers.unit AND question = answers.question"
        )
        db.execute(f"DELETE FROM answers WHERE ? AND NOT EXISTS ({is_asked})", (again,))
        asked = db.execute(
            "SELECT DISTINCT unit, question, body FROM questions LEFT JOIN answers "
            f"USING (unit, question) WHERE {among} AND (? OR NOT is_answered)",
            (again,),
        )

        def changes() -> Iterator[tuple[str, bytes, bytes | None]]:
            for unit, question, known in asked:
                name, arguments = unpack(question, tuple[str, list[Any]])
                answer = getattr(look_up, name)(*arguments)
                if (body := pack(answer) if answer else None) != known:
                    yield unit, question, body

        changed = db.executemany("INSERT INTO answered VALUES (?, ?, ?)", changes()).rowcount
        db.execute(f"UPDATE questions SET is_answered = 1 WHERE {among} AND NOT is_answered")
        db.execute(
            "DELETE FROM answers WHERE (unit, question) IN (SELECT unit, question FROM answered)"
        )
        db.execute(
            "INSERT INTO answers SELECT unit, question, digest_of(question, body), body "
            "FROM answered WHERE body NOT NULL"
        )
        db.execute("DELETE FROM answered")
        return changed > 0

    def put_failures(self, failures: dict[Money | None, list[int]]) -> None:
        """Those that name no refund, and so are of no group."""
        self._db.execute("DELETE FROM blind_spots WHERE account IS NULL")
        rows = ((time, money_column(money)) for money, times in failures.items() for time in times)
        self._db.executemany("INSERT INTO blind_spots VALUES (NULL, 'failed', ?, ?)", rows)

    def effect(self, id: str) -> Effect | None:
        found = self._db.execute("SELECT body FROM effects WHERE id = ?", (id,)).fetchone()
        return unpack(found[0], Effect) if found else None

    def counted(self, effect: str) -> list[Money]:
        found = self._db.execute(
            "SELECT currency, confirmed, possible FROM findings JOIN amounts ON finding = id "
            "WHERE effect = ? AND level != 'account' AND sort = 'excess'",
            (effect,),
        )
        return [Money(Decimal(sure) + Decimal(more), code) for code, sure, more in found]

    def is_approved(self, effect: str) -> bool:
        return self._exists("clearances WHERE effect = ? AND is_approved", effect)

    def is_held(self, subject: str) -> bool:
        return self._exists("subjects WHERE subject = ?", subject)

    def _counts(self, table: str, column: str, type: type[T]) -> Iterator[tuple[T, int]]:
        query = f"SELECT {column}, count(*) FROM {table} WHERE {column} NOT NULL GROUP BY 1"
        return ((unpack(body, type), size) for body, size in self._db.execute(query))


def _record(shapes: Collection[str], body: bytes) -> Member:
    return Member(body, names.in_record(unpack(body, Record), shapes))


def _charge(body: bytes, known_until: int) -> Member:
    charge = replace(unpack(body, Charge), known_until=known_until)
    return Member(pack(charge), names.in_charge(charge))


def _sent(effect: str, kind: str, subject: str | None, charge: str | None, *paid: Any) -> Member:
    money, least, is_unpaid = paid
    body = pack(Sent(effect, kind, subject, charge, money_in(money), least, bool(is_unpaid)))
    return _naming(body, *(names.plain(name) for name in (subject, charge) if name))


def _naming(body: bytes | None, *own: str) -> Member:
    return Member(body, [(name, names.FIRM) for name in own])
