"""One row that a node wrote, from its statement until its transaction ends."""

from collections.abc import Mapping
from functools import cache
from hashlib import sha256
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from twice import _spans
from twice._capture.request import Request
from twice._capture.sql.origins import Origin
from twice._capture.sql.statements import Statement
from twice._faults import Fault
from twice._off_loop import Job, putting_off
from twice.formats import attributes as names
from twice.formats.http.content import digest
from twice.formats.inference.fields import describe, safe_fields
from twice.formats.otlp import Attributes
from twice.formats.tools import ToolCall

_MAX_NOTES = 20


class Server(NamedTuple):
    system: str
    # None for a file or a Unix socket.
    host: str | None = None
    port: int | None = None


class _Notes(NamedTuple):
    tables_read: set[str]
    # By table, the values that its latest DELETEs looked for.
    deleted: dict[str, list[set[tuple[str, str]]]]


_notes: WeakKeyDictionary[_spans.Span, _Notes] = WeakKeyDictionary()


@cache
def _request_with(faults: tuple[Fault, ...]) -> type[Request]:
    return type("Statement", (Request,), {"channel": "sql", "faults": faults})


class Write:
    def __init__(
        self,
        origin: Origin,
        server: Server,
        statement: Statement,
        values: Mapping[str, object] | None,
    ) -> None:
        """Without `values` it stands for many rows, or for data that is not read."""
        self.origin = origin
        self.statement = statement
        self.request: Request | None = None
        is_replacing = values is not None and _replaces(origin, statement, values)
        self.repeat = "same" if is_replacing else statement.repeat
        # What a commit makes of it.
        self.outcome = "applied"
        self.reply = "committed"
        self._told: Attributes = {}
        self._has_failed = False
        self._server = server
        self._fields = None if values is None else safe_fields(values)
        self._bulk: Any = None
        if values is not None and self._fields is None:
            self.absorb(ascii(values).encode())

    def absorb(self, data: bytes) -> None:
        self._bulk = self._bulk or sha256()
        self._bulk.update(data)

    def returned(self, value: object) -> None:
        """What a stored function did is not seen, so its value is the only evidence of it."""
        call = ToolCall(self.statement.name, {}, self.origin.span.sink.profiles)
        outcome, self._told = call.returned(str(value))
        if value is False or outcome == "refused":
            self.outcome, self.reply = "refused", names.NO_ROW
        elif value is None or str(value) == "0":
            self._told = {names.RECEIPT: True}
        elif str(value).isdecimal() and str(value) != "1":
            self._told = {**self._told, names.PROVIDER_ID: str(value)}

    def begin(self, faults: tuple[Fault, ...]) -> list[Job]:
        """Returns what must be done before it may be committed."""
        if self.request or self._has_failed or self.origin.span.sink is not _spans.recorder:
            return []
        return self.origin.run(self._begin, faults)

    def _begin(self, faults: tuple[Fault, ...]) -> list[Job]:
        with putting_off() as jobs:
            self.request = _request_with(faults).begin(self._described)
        return jobs

    def end(self, outcome: str, reply: str | None, error: BaseException | None = None) -> None:
        self.begin(())
        if request := self.request:
            self.request = None
            bulk = self._bulk and self._bulk.hexdigest()[:32]
            request.span.set({**self._told, names.REPLY: reply, names.CONTENT: bulk})
            request.span.set(describe({"rows": bulk.encode()}) if bulk else {})
            request.end(outcome, error)

    def give_up(self, error: BaseException | None) -> None:
        """Its statement failed, whatever becomes of its transaction."""
        self.end("refused", None, error)
        self._has_failed = True

    def _described(self) -> Attributes:
        statement, fields, key = self.statement, self._fields, self.statement.key
        role = "effect" if statement.kind == "write" else "presumed"
        content = fields is not None and digest([("", statement.shape), *(("", f) for f in fields)])
        return {
            **_destination(self.origin, self._server, statement, role),
            names.KEYLESS: True,
            names.CONTENT: content or None,
            names.FIELDS: fields,
            names.IDEMPOTENT: bool(self.repeat) or None,
            names.ROW_KEY: None if key is None else ",".join(key) or names.UNKNOWN_KEY,
        }


def note_read(origin: Origin, server: Server, statement: Statement) -> None:
    """An execution's first read of each table stands for the rest."""
    seen = _notes_of(origin).tables_read
    if statement.name not in seen and len(seen) < _MAX_NOTES:
        seen.add(statement.name)
        described = {**_destination(origin, server, statement, "read"), names.ROLE: "read"}
        # A read waits for no disk, and for no ledger that its own transaction may have locked.
        with putting_off():
            if request := _request_with(()).begin(lambda: described):
                request.end("applied")


def note_emptied(origin: Origin, table: str) -> None:
    """The node has just made it, so a re-run finds none of this run's rows."""
    _notes_of(origin).deleted[table] = [set()]


def _notes_of(origin: Origin) -> _Notes:
    return _notes.get(origin.execution) or _notes.setdefault(origin.execution, _Notes(set(), {}))


def _replaces(origin: Origin, statement: Statement, values: Mapping[str, object]) -> bool:
    """Whether the node deletes this row before it inserts it, so that a re-run leaves one."""
    deleted = _notes_of(origin).deleted
    if statement.verb != "DELETE" and statement.name not in deleted:
        return False
    pairs = {(name.removeprefix("where.").lower(), str(value)) for name, value in values.items()}
    if statement.verb == "DELETE":
        deleted[statement.name] = [*deleted.get(statement.name, ())[-_MAX_NOTES:], pairs]
        return False
    return statement.verb in ("INSERT", "COPY") and any(map(pairs.__ge__, deleted[statement.name]))


def _destination(origin: Origin, server: Server, statement: Statement, role: str) -> Attributes:
    path = f"/{statement.name}"
    settled = origin.span.sink.profiles.settled_role(statement.verb, server.host or "", path)
    return {
        names.VERB: statement.verb,
        names.HOST: server.host,
        names.PORT: server.port,
        names.PATH: path,
        names.ROLE: settled or role,
        names.DATABASE_SYSTEM: server.system,
        **origin.location,
    }
