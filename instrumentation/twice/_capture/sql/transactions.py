"""Following a connection's transaction, which decides what became of its writes.

A write waits in memory, and reaches the journal just before its commit. So a process that dies
earlier leaves no write, and one that dies during the commit leaves an unknown outcome.
"""

import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from twice import _spans
from twice._capture.outside import notice_outside
from twice._capture.sql import catalog
from twice._capture.sql.cells import all_of, bound
from twice._capture.sql.driver import Driver, State
from twice._capture.sql.faults import Strike, can_be_held
from twice._capture.sql.origins import Origin
from twice._capture.sql.statements import Statement, read, without_a_count
from twice._capture.sql.writes import Write, note_emptied, note_read
from twice._off_loop import Job, soon, waited_for
from twice._spans import innermost, never_raises
from twice.formats.attributes import NEW_ROW, NO_ROW

# Beyond this many in a transaction, the rows of each statement are recorded as one write.
MAX_WRITES = 1000

# What teaches the catalog, and what adds each time. A checkpointer's statements do neither.
_matters = re.compile(
    r"\s*(?:(create|prepare|drop)\s|insert into (?!checkpoint|store)"
    r"|update \S+ set (\w+) ?= ?\2 ?[-+])",
    re.IGNORECASE,
).match


class _Transaction:
    def __init__(self) -> None:
        self.writes: list[Write] = []
        # Each with the number of writes before it. One that is not here came before them all.
        self.savepoints: list[tuple[str, int]] = []
        self.bulk: dict[object, Write] = {}
        self.turn = threading.RLock()
        self.users = 0

    def take(self, start: int = 0) -> list[Write]:
        self.writes, taken = self.writes[:start], self.writes[start:]
        self.savepoints = [each for each in self.savepoints if start and each[1] <= start]
        self.bulk = {}
        return taken

    def drop(self) -> None:
        for write in self.take():
            write.end("unknown" if write.request else "refused", "not committed")


# By the connection's id: to hold the connection would keep its locks after the app let go of it.
_transactions: dict[int, _Transaction] = {}
_counting = threading.RLock()


def is_ignored(connection: object, sql: object = None) -> bool:
    """All that a statement outside any node costs."""
    # `id` is dear, since it calls every audit hook.
    if innermost() or (_transactions and id(connection) in _transactions):
        return False
    if type(sql) is not str or not (found := _matters(sql)):
        return True
    if found[1]:
        return False
    if (sink := _spans.recorder) and sink.lately and "on conflict" not in sql.lower():
        notice_outside("SQL")
    return True


def _join(key: int) -> _Transaction:
    with _counting:
        transaction = _transactions.get(key) or _transactions.setdefault(key, _Transaction())
        transaction.users += 1
        return transaction


def _leave(key: int, transaction: _Transaction) -> None:
    with _counting:
        transaction.users -= 1
        if not (transaction.users or transaction.writes):
            _transactions.pop(key, None)


@never_raises
def note_if_closed(driver: Driver, connection: object) -> None:
    if driver.state(connection) == "closed":
        catalog.forget(id(connection))
        if transaction := _transactions.pop(id(connection), None):
            transaction.drop()


@contextmanager
def taking_turns(connection: object) -> Iterator[None]:
    """Threads that share a connection are followed in the order in which the driver serves them."""
    transaction = _join(id(connection))
    # Never for long: the other thread may be waiting for this one.
    has_turn = transaction.turn.acquire(timeout=1)
    try:
        yield
    finally:
        if has_turn:
            transaction.turn.release()
        _leave(id(connection), transaction)


class Call:
    """One call of a driver, from just before it is made until its result is known."""

    def __init__(
        self, driver: Driver, connection: Any, origin: Origin | None, state: State, begins: bool
    ) -> None:
        self._driver = driver
        self._connection = connection
        self._origin = origin
        self._state = state
        self._is_open = begins or state in ("open", "failed")
        self._transaction = _join(id(connection))
        self._before: tuple[list[Write], list[tuple[str, int]]] | None = None
        self._own: list[Write] = []
        self._committing: list[Write] = []
        self._undone: list[Write] = []
        self._statements = 0
        self._only_writes = True
        self._is_over = False
        self._afterwards: list[Job] = []
        self._begun = 0
        self._strike: Strike | None = None
        self._sql = ""
        self._is_announced = False
        self.faults = driver.faults
        if state in ("idle", "closed"):
            # Every commit is seen, so what is left was dropped with its connection.
            self._transaction.drop()

    @classmethod
    @never_raises
    def of(
        cls,
        driver: Driver,
        connection: Any,
        origin: Origin | None,
        *,
        begins: bool = False,
        state: State | None = None,
    ) -> "Call":
        """`begins`: whether the driver opens a transaction for it."""
        return cls(driver, connection, origin, state or driver.state(connection), begins)

    @never_raises
    def add(self, sql: str, parameters: object = None, *, is_counted: bool = True) -> None:
        self._sql = sql
        statements = read(sql, self._driver.dialect)
        if not is_counted or sum(each.touches != "uncounted" for each in statements) > 1:
            statements = tuple(map(without_a_count, statements))
        for table in (each.name for each in statements if each.kind == "table"):
            if self._origin and self._driver.is_scratch(self._connection):
                note_emptied(self._origin, table)
        for statement, given in catalog.resolved(id(self._connection), statements, parameters):
            self._statements += statement.kind != "read"
            if statement.kind not in ("read", "write", "unread"):
                self._steer(statement)
            elif not self._origin:
                continue
            elif statement.kind == "read":
                note_read(self._origin, self._driver.server(self._connection), statement)
            elif statement.verb != "COPY":
                self._add_rows(self._origin, statement, given)
            elif "stdin" not in sql.lower():
                self._add_write(self._origin, statement, {"source": sql})

    @never_raises
    def copy(self, sql: str, data: object) -> None:
        """A row of a COPY, a block of its data, or None for data that cannot be seen."""
        found = catalog.resolved(id(self._connection), read(sql, "postgresql"), None)
        statement = next((each for each, _ in found if each.verb == "COPY"), None)
        if not (origin := self._origin) or not statement:
            return
        if data is None or isinstance(data, str | bytes | bytearray | memoryview):
            write = self._bulk(origin, statement)
            if data is not None:
                write.absorb(
                    data.encode(errors="replace") if isinstance(data, str) else bytes(data)
                )
            return
        columns = statement.columns or self._driver.columns(self._connection, statement.name)
        row = list(all_of(tuple(data) if hasattr(data, "__getitem__") else ()))  # type: ignore[arg-type]
        named = {columns[n] if n < len(columns) else key: x for n, (key, x) in enumerate(row)}
        self._add_write(origin, statement, named)

    def _add_rows(self, origin: Origin, statement: Statement, parameters: object) -> None:
        columns: Sequence[str] = ()
        if statement.verb == "INSERT" and any(type(c.column) is int for c in statement.rows[0]):
            columns = self._driver.columns(self._connection, statement.name)
        for row in statement.rows:
            values = bound(row, parameters, columns) if row else dict(all_of(parameters))
            self._add_write(origin, statement, values)

    def _add_write(
        self,
        origin: Origin,
        statement: Statement,
        values: Mapping[str, object],
    ) -> None:
        if len(self._transaction.writes) + len(self._committing) >= MAX_WRITES:
            self._bulk(origin, statement._replace(touches="always")).absorb(ascii(values).encode())
        else:
            self._keep(Write(origin, self._driver.server(self._connection), statement, values))

    def _bulk(self, origin: Origin, statement: Statement) -> Write:
        key = origin.span, statement.verb, statement.name, statement.repeat
        if not (write := self._transaction.bulk.get(key)):
            write = Write(origin, self._driver.server(self._connection), statement, None)
            self._keep(self._transaction.bulk.setdefault(key, write))
        return write

    def _keep(self, write: Write) -> None:
        self._own.append(write)
        (self._transaction.writes if self._is_open else self._committing).append(write)

    def _steer(self, statement: Statement) -> None:
        transaction, kind = self._transaction, statement.kind
        savepoints = transaction.savepoints
        self._before = self._before or (transaction.writes, savepoints.copy())
        self._only_writes = False
        # From the latest, and only when asked for: thousands may be open.
        places = (n for n in reversed(range(len(savepoints))) if savepoints[n][0] == statement.name)
        if kind in ("begin", "savepoint"):
            self._is_open = True
            transaction.bulk = {}
            savepoints += [(statement.name, len(transaction.writes))] * (kind == "savepoint")
        elif kind == "release":
            del savepoints[next(places, 0) :]
        elif kind == "rollback-to":
            del savepoints[next(places, -1) + 1 :]
            self._undone += transaction.take(savepoints[-1][1] if savepoints else 0)
            transaction.savepoints = savepoints
            self._state = "open"
        else:
            is_undone = kind == "rollback" or self._state in ("failed", "closed")
            ended = transaction.take()
            for write in ended if kind == "prepare-commit" else ():
                # Any connection may finish it.
                write.outcome, write.reply = "unknown", "prepared"
            (self._undone if is_undone else self._committing).extend(ended)
            self._is_open, self._state = False, "idle"

    @property
    def commits(self) -> bool:
        return bool(self._committing)

    @never_raises
    def announce(self) -> list[Job]:
        """Put what it will commit in the journal. Returns the work that puts that on disk."""
        new, self._begun = self._committing[self._begun :], len(self._committing)
        faults = (*self.faults, "landed-late") if new and self._can_land_late() else self.faults
        self._is_announced = True
        jobs = dict.fromkeys(job for write in new for job in write.begin(faults))
        for request in (write.request for write in new if write.request and write.request.fault):
            self._strike = self._strike or Strike(self._driver, self._connection, request)
        if self._driver.dialect == "sqlite" and new:
            # A ledger in the same file would wait for this very transaction.
            journal = new[0].origin.span.sink.journal
            self._afterwards += (j for j in jobs if getattr(j, "__self__", None) is not journal)
        return [job for job in jobs if job not in self._afterwards]

    def _can_land_late(self) -> bool:
        """A bare COMMIT can, and so can a statement that does the same inside a transaction."""
        if not self.faults or self._driver.descriptor(self._connection) is None:
            return False
        if not self._own:
            return self._statements <= 1
        # Rows that are streamed come when it is under way.
        is_unsent = not self._is_announced and self._driver.state(self._connection) == "idle"
        return is_unsent and self._only_writes and can_be_held(self._sql, self._own)

    def send(self, run: Callable[[Job], object] = waited_for) -> None:
        """The last step before the driver is called. Raises only for the drill."""
        for job in self.announce() or ():
            run(job)
        if strike := self._strike:
            self._cut_off(strike, strike.sending(self._committing, is_a_bare_commit=not self._own))

    def _cut_off(self, strike: Strike, error: Exception | None) -> None:
        if error:
            self._state = "closed"
            self._fail(error, in_doubt=strike.leaves_doubt)
            raise error

    @never_raises
    def returned(self, first_row: Callable[[], Sequence[object] | None]) -> None:
        """`first_row` gives the result's row if it has just one. It is asked only of a function."""
        is_a_function = [write.statement.verb for write in self._own] == ["CALL"]
        if is_a_function and self._statements == 1 and len(row := first_row() or ()) == 1:
            self._own[0].returned(row[0])

    def succeeded(self, count: int | None = None) -> None:
        """`count` is of the rows that it touched. Raises only for the drill."""
        self._count(count)
        if strike := self._strike:
            self._cut_off(strike, strike.succeeded(self._committing))
        self._settle()

    @never_raises
    def _count(self, count: int | None) -> None:
        counted = [write for write in self._own if write.statement.touches == "as-counted"]
        for write in counted:
            if count == 0:
                write.outcome, write.reply = "refused", NO_ROW
            elif write.repeat == "skipped" and self._statements == 1 and count == len(counted):
                write.reply = NEW_ROW

    @never_raises
    def _settle(self) -> None:
        if self._is_over:
            return
        transaction = self._transaction
        state = self._driver.state(self._connection)
        if state == "open" and self._only_writes:
            # The driver had opened a transaction after all.
            transaction.writes += self._committing
            self._committing = []
        elif state == "idle":
            # As when SQLite's outermost savepoint is released. Unread text may have rolled back.
            if any(write.statement.kind == "unread" for write in self._own):
                for write in transaction.writes:
                    write.outcome = "unknown"
            self._committing += transaction.take()
        self._finish(None)

    @never_raises
    def deferred(self) -> None:
        """Its result comes later, behind those of other calls, and says nothing of them."""
        self._driver = _Pipelined(self._driver)
        self._only_writes, self._before = False, None

    def failed(self, error: BaseException | None) -> None:
        """With no error, the server rolled a commit back. Raises only for the drill."""
        strike = self._strike
        # A cancellation still reaches the app.
        if strike and (timeout := strike.failed(self._committing)) and isinstance(error, Exception):
            self._cut_off(strike, timeout)
        self._fail(error, in_doubt=False)

    @never_raises
    def _fail(self, error: BaseException | None, *, in_doubt: bool) -> None:
        if self._is_over:
            return
        transaction, driver = self._transaction, self._driver
        if error and self._state != "closed":
            in_doubt = in_doubt or driver.is_in_doubt(self._connection, error)
        # Of several statements, those before the one that failed may stand.
        is_partial = self._statements > 1 and (driver.dialect == "sqlite" or not self._only_writes)
        state = driver.state(self._connection)
        own = set(self._own)
        if self._before and not is_partial and state in ("open", "failed") and not in_doubt:
            # The transaction goes on, as after a commit that found the database locked.
            transaction.writes, transaction.savepoints = self._before
            for write in self._committing:
                write.end("refused", "commit failed", error)
            self._committing, self._undone = [], []
        for write in self._committing:
            is_open = (in_doubt or is_partial) and write.outcome != "refused"
            write.end("unknown" if is_open else "refused", None, error)
        self._committing = []
        for write in own.intersection(transaction.writes):
            if is_partial or in_doubt:
                write.outcome = "unknown"
            else:
                write.give_up(error)
        if state in ("idle", "closed"):
            self._undone += transaction.take()
        self._finish(error)

    def _finish(self, error: BaseException | None) -> None:
        self._is_over, self._strike = True, None
        if error or not self._transaction.writes:
            self._transaction.bulk = {}
        _leave(id(self._connection), self._transaction)
        for write in self._undone:
            write.end("refused", "rolled back", error)
        for write in self._committing:
            write.end(write.outcome, write.reply)
        for job in self._afterwards:
            soon(job)


class _Pipelined(Driver):
    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def state(self, connection: Any) -> State:
        return "closed" if self._driver.state(connection) == "closed" else "failed"


def _after_fork() -> None:
    global _counting
    _counting = threading.RLock()
    _transactions.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
