"""The guard's tables in a ledger: its claims, and its notes on threads. See docs/guard.md."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from hashlib import sha256
from urllib.parse import unquote

import msgspec

from twice.formats.claims import Answer, Claim, Decision, Held, LedgerUnavailable, is_recent
from twice.formats.databases import SERVER_SCHEMES, Database, opened
from twice.formats.ledgers import safe_name

FORMAT = 1
_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS twice_claims (
    id TEXT PRIMARY KEY,
    format INTEGER NOT NULL,
    thread TEXT NOT NULL,
    work TEXT NOT NULL,
    content TEXT NOT NULL,
    attempt TEXT NOT NULL,
    claimed_at BIGINT NOT NULL,
    is_open INTEGER NOT NULL,
    claim TEXT NOT NULL,
    answer BYTEA
)""",
    "CREATE INDEX IF NOT EXISTS twice_claims_content ON twice_claims (work, content)",
    "CREATE INDEX IF NOT EXISTS twice_claims_attempt ON twice_claims (work, attempt)",
    "CREATE INDEX IF NOT EXISTS twice_claims_thread ON twice_claims (thread)",
    "CREATE INDEX IF NOT EXISTS twice_claims_open ON twice_claims (work) WHERE is_open = 1",
    """CREATE TABLE IF NOT EXISTS twice_notes (
    thread TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (thread, name)
)""",
)
_PASSWORD = re.compile(r"://[^:/]*:(.*)@|password=([^&]*)")


class Tables:
    """One thread's rows, within a transaction."""

    def __init__(self, database: Database, thread: str) -> None:
        self._database = database
        self._thread = _digest(thread)

    def of(self, thread: str) -> "Tables":
        """Another thread's, to read from."""
        return Tables(self._database, thread)

    def find(self, id: str) -> Claim | None:
        return next(iter(_select(self._database, "id = ?", id)), None)

    def with_content(self, work: str, content: str) -> list[Claim]:
        return _select(self._database, "work = ? AND content = ?", work, content)

    def of_other_attempts(self, work: str, attempt: str) -> list[Claim]:
        before = _select(self._database, "work = ? AND attempt < ?", work, attempt)
        return before + _select(self._database, "work = ? AND attempt > ?", work, attempt)

    def of_arrival(self, arrival: str) -> list[Claim]:
        pattern = f'%"arrival":"{arrival}"%'
        found = _select(self._database, "thread = ? AND claim LIKE ?", self._thread, pattern)
        return [claim for claim in found if claim.arrival == arrival]

    def doubted_with(self, claim: Claim) -> list[Claim]:
        """The other answered claims for which a person's word on this one also holds."""
        if not (claim.held and claim.held.doubted):
            return []
        return [
            other
            for other in self.of_arrival(claim.arrival)
            if other.id != claim.id and other.state in ("answered", "settled")
            if claim.held.doubted == "turn" or other.checkpoint == claim.checkpoint
        ]

    def save(self, claim: Claim, answer: Answer | None = None) -> None:
        claim.has_answer |= answer is not None
        self._database.execute(
            """INSERT INTO twice_claims VALUES (?,?,?,?,?,?,?,?,?,?) ON CONFLICT (id) DO UPDATE
            SET work = excluded.work, is_open = excluded.is_open, claim = excluded.claim,
                answer = coalesce(excluded.answer, twice_claims.answer)""",
            *(claim.id, FORMAT, self._thread, claim.work, claim.likeness.content, claim.attempt),
            *(claim.claimed_at, int(claim.is_open), msgspec.json.encode(claim).decode()),
            msgspec.msgpack.encode(answer) if answer else None,
        )

    def drop(self, claim: Claim) -> None:
        if claim.decision:
            claim.state, claim.held = "past", None
            self.save(claim)
        else:
            self._database.execute("DELETE FROM twice_claims WHERE id = ?", claim.id)

    def answer(self, claim: Claim) -> Answer:
        query = "SELECT answer FROM twice_claims WHERE id = ?"
        (stored,) = self._database.execute(query, claim.id).fetchone()
        return msgspec.msgpack.decode(stored, type=Answer)

    def note(self, name: str) -> str | None:
        query = "SELECT value FROM twice_notes WHERE thread = ? AND name = ?"
        row = self._database.execute(query, self._thread, name).fetchone()
        return row[0] if row else None

    def laps_skipped(self, edit: str) -> int:
        """By a person's word."""
        return int(self.note(f"skipped {edit}") or 0)

    def skip_lap(self, held: Held) -> None:
        self.set_note(f"skipped {held.edit}", str(held.skipped + 1))

    def move(self, former: str, work: str, edit: str) -> None:
        """Takes what was sent after an edit along to the lap that it turns out to be of."""
        for claim in _select(self._database, "work = ?", former):
            if claim.arrival.endswith(edit):
                claim.work = work
                self.save(claim)

    def vouch_for(self, arrival: str) -> None:
        """After a person's word on it, its input may be sent again in place of a resume."""
        self.set_note("vouched", f"{arrival} {time.time_ns()}")

    def take_vouched(self) -> str | None:
        """That holds for the thread's next invocation alone."""
        if not (note := self.note("vouched")):
            return None
        self.set_note("vouched", None)
        arrival, _, at = note.partition(" ")
        return arrival if is_recent(int(at)) else None

    def set_note(self, name: str, value: str | None) -> None:
        place = self._thread, name
        self._database.execute("DELETE FROM twice_notes WHERE thread = ? AND name = ?", *place)
        if value is not None:
            self._database.execute("INSERT INTO twice_notes VALUES (?,?,?)", *place, value)


class Claims:
    """The guard's part of a ledger. Every method raises LedgerUnavailable if it cannot be used."""

    def __init__(self, location: str) -> None:
        self._location = location

    def __str__(self) -> str:
        return safe_name(self._location)

    @property
    def exists(self) -> bool:
        return self._location.startswith(SERVER_SCHEMES) or os.path.exists(self._location)

    def check(self) -> None:
        with self.of_thread(""):
            pass

    @contextmanager
    def of_thread(self, thread: str) -> Iterator[Tables]:
        with self._opened() as database, database.locked(_digest(thread)):
            yield Tables(database, thread)

    def open(self) -> list[Claim]:
        """Oldest first."""
        if not self.exists:
            return []
        with self._opened() as database:
            return _select(database, "is_open = 1")

    def decided(self) -> list[Claim]:
        """Those that a person has settled or released."""
        if not self.exists:
            return []
        with self._opened() as database:
            return _select(database, "claim LIKE ?", '%"decision":{%')

    def settle(
        self, id: str, body: bytes | None = None, provider_id: str | None = None, *, by: str = ""
    ) -> Claim:
        """It did happen. A re-run is given its first answer, or else `body` as a good one."""

        def settle(tables: Tables, claim: Claim) -> None:
            is_renamed = claim.state == "settled" and provider_id not in (None, claim.provider_id)
            keeps_its_own = claim.has_answer and body is None and not is_renamed
            claim.decision = Decision("settled", by, time.time_ns())
            if held := claim.held:
                for other in tables.doubted_with(claim):
                    other.arrival, other.held = held.arrival, None
                    tables.save(other)
                claim.arrival = held.arrival or claim.arrival
                if held.likeness.content != claim.likeness.content or not held.likeness.content:
                    claim.stands_for += (held.likeness.core,)
            claim.state, claim.held = "settled", None
            claim.provider_id = provider_id or claim.provider_id
            tables.save(claim, None if keeps_its_own else _good_answer(claim, body))

        # Its first settlement may have given the app too little.
        return self._decide(id, settle, even_settled=True)

    def release(self, id: str, *, by: str = "") -> Claim:
        """What the re-run wants to send has not happened, so it may go."""

        def release(tables: Tables, claim: Claim) -> None:
            held, others = claim.held, tables.doubted_with(claim)
            first, again = claim.likeness.content, held and held.likeness.content
            claim.decision = Decision("released", by, time.time_ns())
            if held and held.doubted == "step" and held.likeness.core == claim.likeness.core:
                # It is a later lap, which an earlier run may have reached too.
                tables.skip_lap(held)
                for other in others:
                    other.held = None
                    tables.save(other)
            elif (held and held.doubted) or claim.is_unanswered or not first or first == again:
                claim.state = "refused"
                for other in others:
                    tables.drop(other)
            else:
                claim.is_apart = True
            claim.held = None
            tables.save(claim)

        return self._decide(id, release)

    def erase(self, threads: list[str], *, is_real: bool = True) -> int:
        """All that is kept of these threads. Returns the number of their claims."""
        if not self.exists:
            return 0
        count, query = 0, "SELECT count(*) FROM twice_claims WHERE thread = ?"
        with self._opened() as database, database.locked("erase"):
            for thread in map(_digest, threads):
                count += database.execute(query, thread).fetchone()[0]
                for table in ("twice_claims", "twice_notes") if is_real else ():
                    database.execute(f"DELETE FROM {table} WHERE thread = ?", thread)
        return count

    def _decide(
        self, id: str, change: Callable[[Tables, Claim], None], *, even_settled: bool = False
    ) -> Claim:
        """Raises KeyError unless the claim is open."""
        found = []
        if self.exists:
            with self._opened() as database:
                found = _select(database, "id = ?", id)
        for listed in found:
            with self.of_thread(listed.thread) as tables:
                if (claim := tables.find(id)) and (
                    claim.is_open or (even_settled and claim.state == "settled")
                ):
                    if claim.held and claim.held.doubted == "turn":
                        tables.vouch_for(claim.held.arrival.partition("+")[0])
                    change(tables, claim)
                    return claim
        raise KeyError(id)

    def _opened(self) -> AbstractContextManager[Database]:
        return self.as_it_is(*_SCHEMA)

    @contextmanager
    def as_it_is(self, *schema: str) -> Iterator[Database]:
        try:
            with opened(self._location, "twice_claims", *schema) as database:
                yield database
        except LedgerUnavailable:
            raise
        except Exception as error:
            why = " ".join([str(error).partition("\n")[0], *getattr(error, "__notes__", ())])
            for password in filter(None, map("".join, _PASSWORD.findall(self._location))):
                why = why.replace(password, "***").replace(unquote(password), "***")
            raise LedgerUnavailable(f"The guard's ledger {self} cannot be used: {why}") from None


def _select(database: Database, condition: str, *values: object) -> list[Claim]:
    query = f"SELECT format, claim FROM twice_claims WHERE {condition} ORDER BY claimed_at, id"
    rows = database.execute(query, *values).fetchall()
    if (newest := max((format for format, _ in rows), default=FORMAT)) > FORMAT:
        raise ValueError(f"it has a claim in format {newest}. Upgrade Twice")
    return [msgspec.json.decode(claim, type=Claim) for _, claim in rows]


def _good_answer(claim: Claim, body: bytes | None) -> Answer:
    if claim.channel == "mail":
        return Answer(250, [], b"OK" if body is None else body)
    if body is None:
        body = msgspec.json.encode({"id": claim.provider_id})
    if claim.channel == "mcp":
        content = [{"type": "text", "text": body.decode(errors="replace")}]
        return Answer(200, [], msgspec.json.encode({"content": content, "isError": False}))
    return Answer(200, [(b"Content-Type", b"application/json")], body)


def _digest(thread: str) -> str:
    return sha256(thread.encode(errors="backslashreplace")).hexdigest()[:32]
