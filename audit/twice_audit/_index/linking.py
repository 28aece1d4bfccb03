"""Keeping things that share a name in one group, however indirectly, as they come and go.

Each member mentions some names. A name links all that mention it, if one of them does so firmly.
A group goes by its first member, so it has the same leader however it came about.
"""

import sqlite3
from collections.abc import Callable
from typing import NamedTuple

from twice_audit._accounts.names import FIRM, Mention

_AT_ONCE = 5000
_LINKS = f"""SELECT name FROM touched WHERE name > ?
    AND EXISTS (SELECT 1 FROM mentions WHERE name = touched.name AND role = {FIRM})
    AND EXISTS (SELECT 1 FROM mentions WHERE name = touched.name LIMIT 1 OFFSET 1)
    ORDER BY name LIMIT {_AT_ONCE}"""


class Member(NamedTuple):
    body: bytes | None
    mentions: list[Mention]
    # What is counted over all the members.
    note: bytes | None = None


class Links:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        for table, column in (("changed", "member"), ("broken", "leader"), ("touched", "name")):
            db.execute(f"CREATE TEMP TABLE {table} ({column} TEXT PRIMARY KEY) WITHOUT ROWID")

    def clear(self) -> None:
        for table in ("members", "mentions"):
            self._db.execute(f"DELETE FROM {table}")

    def update(self, sort: str, source: str, read: Callable[..., Member]) -> bool:
        """Makes the members of one sort those of a query, and says whether any changed.

        Its columns are `member`, which begins with the letter `sort`, `digest`, and what `read`
        is given. Call `regroup` afterwards.
        """
        db = self._db
        gone = db.execute(
            "INSERT INTO changed SELECT member FROM (SELECT member, digest FROM members "
            f"WHERE member GLOB '{sort}*' EXCEPT SELECT member, digest FROM ({source}))"
        ).rowcount
        theirs = "WHERE member IN changed"
        db.execute(f"INSERT OR IGNORE INTO broken SELECT leader FROM members {theirs}")
        for table in ("members", "mentions", "changed") if gone else ():
            db.execute(f"DELETE FROM {table} {theirs}")
        # Each member comes once, so those that are added meanwhile do not bear on the rest.
        known = "SELECT 1 FROM members WHERE member = new.member"
        found = db.execute(f"SELECT * FROM ({source}) AS new WHERE NOT EXISTS ({known})")
        has_changed = bool(gone)
        while rows := found.fetchmany(_AT_ONCE):
            has_changed = True
            made = [(id, digest, read(*rest)) for id, digest, *rest in rows]
            db.executemany(
                "INSERT INTO members VALUES (?1, ?1, ?2, ?3, ?4)",
                [(id, digest, each.note, each.body) for id, digest, each in made],
            )
            mentions = [(*mention, id) for id, _, each in made for mention in each.mentions]
            db.executemany("INSERT OR IGNORE INTO mentions VALUES (?, ?, ?)", mentions)
            db.executemany("INSERT OR IGNORE INTO touched VALUES (?)", [m[:1] for m in mentions])
        return has_changed

    def regroup(self) -> None:
        """A group that lost a member falls apart, and its names link the others anew."""
        db, last = self._db, ""
        db.execute(
            "INSERT OR IGNORE INTO touched SELECT name FROM members JOIN mentions USING (member) "
            "WHERE leader IN broken"
        )
        db.execute("UPDATE members SET leader = member WHERE leader IN broken")
        while names := db.execute(_LINKS, (last,)).fetchall():
            self._merge(names[0][0], last := names[-1][0])
        for table in ("broken", "touched"):
            db.execute(f"DELETE FROM {table}")

    def _merge(self, first: str, last: str) -> None:
        above: dict[str, str] = {}
        by_name: dict[str, str] = {}

        def top(leader: str) -> str:
            while (higher := above.get(leader, leader)) != leader:
                above[leader] = above.get(higher, higher)
                leader = higher
            return leader

        for name, leader in self._db.execute(
            "SELECT name, leader FROM touched CROSS JOIN mentions USING (name) "
            "CROSS JOIN members USING (member) WHERE name BETWEEN ? AND ? AND EXISTS "
            f"(SELECT 1 FROM mentions WHERE name = touched.name AND role = {FIRM})",
            (first, last),
        ):
            one, other = sorted((top(by_name.setdefault(name, leader)), top(leader)))
            if one != other:
                above[other] = one
        moved = [(top(leader), leader) for leader in list(above)]
        self._db.executemany("UPDATE members SET leader = ? WHERE leader = ?", moved)
