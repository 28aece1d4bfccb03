"""The record that `twice prune` or `twice forget` leaves in the journal, as a file of its own.

It is written before anything is erased, and the audit goes by it alone. So an audit is the same
whether all, some or none of the lines are gone yet.
"""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from twice.formats import attributes as names
from twice.formats.journal import FILE, REMOVED, chained_line
from twice_audit._sources.checkpoints import StoredThread
from twice_audit._sources.spans import compacted
from twice_audit._sources.spans.documents import decode, lines_of
from twice_audit._sources.spans.folder import is_mark, is_received
from twice_audit.model.effects import Request
from twice_audit.model.provider import Record
from twice_audit.model.spans import PRUNED, Span

# No forwarded file can have such a name, so no sender can remove a thread.
PREFIX = "removed-"
# Stands for a forgotten thread's id in other threads' spans.
NAMELESS = "(forgotten)"
_REMOVAL = "twice.removal"
_ID_DIGITS = 10


class Forgotten(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What finds a thread wherever it is met again. All its names are digests."""

    thread: str
    # Its spans began in this period, and its checkpoints' ids go up to this one.
    first: int
    until: int
    checkpoint: str
    # Of its providers' records: ids, and else keys and subjects, which hold only for the period.
    record_ids: frozenset[str] = frozenset()
    record_names: frozenset[str] = frozenset()
    ledger_keys: frozenset[str] = frozenset()
    findings: frozenset[str] = frozenset()


class Removal(Struct, frozen=True, kw_only=True, omit_defaults=True):
    command: Literal["prune", "forget"]
    at: int
    threads: int
    before: int | None = None
    forgotten: Forgotten | None = None
    # The checkpoint files that the journal led to, each also as seen from the journal's folder.
    databases: tuple[tuple[str, str], ...] = ()


class Pruned(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What is kept of a thread."""

    checkpoint: str
    # The `short_id` of each of its spans. Any other span, however old, is news.
    spans: tuple[str, ...]
    requests: tuple[Request, ...] = ()
    # Its findings that have a review, which must go if it is forgotten.
    reviewed: tuple[str, ...] = ()


class Removals:
    """Those of a case, oldest first."""

    def __init__(self, files: Iterable[Path]) -> None:
        self.files = sorted(filter(is_record, files), key=lambda file: file.name)
        found = {file: removal for file in self.files if (removal := _removal_in(file))}
        self.databases = {file: removal.databases for file, removal in found.items()}
        self.all_forgotten = [each.forgotten for each in found.values() if each.forgotten]
        self._threads = {each.thread: each for each in self.all_forgotten}
        self._record_ids = {id for each in self.all_forgotten for id in each.record_ids}
        self._by_name = {name: each for each in self.all_forgotten for name in each.record_names}

    def forgotten(self, thread: str) -> Forgotten | None:
        return self._threads.get(digest(thread)) if self._threads else None

    def has_forgotten(self, record: Record) -> bool:
        if not self._threads:
            return False
        if not self._record_ids.isdisjoint((digest(record.id), row_digest(record))):
            return True
        owners = (self._by_name.get(digest(name)) for name in (record.key, *record.names) if name)
        # A log may round its times down to the second.
        latest = record.time + max(record.spread, 10**9)
        return any(each and each.first <= latest and record.time <= each.until for each in owners)


def is_record(file: Path) -> bool:
    return file.name.startswith(PREFIX) and not is_mark(file) and not is_received(file)


def digest(name: str) -> str:
    return sha256(b"twice forget " + name.encode(errors="backslashreplace")).hexdigest()[:32]


def row_digest(record: Record) -> str:
    """An id that only names a row may be another row's in the next export."""
    return digest(f"{record.id} {record.time} {record.subject}")


def short_id(span: Span) -> str:
    return sha256(span.id.encode()).hexdigest()[:_ID_DIGITS]


def has_news(stored: StoredThread, checkpoint: str) -> bool:
    return any(row.id > checkpoint for row in stored.checkpoints)


def pruned_in(span: Span) -> Pruned | None:
    """None for any span but a record's. Its requests point to it."""
    if span.pruned and span.at.startswith(PREFIX):
        with suppress(msgspec.MsgspecError):
            kept = msgspec.json.decode(span.pruned, type=Pruned)
            requests = (replace(request, pointer=span.pointer) for request in kept.requests)
            return replace(kept, requests=tuple(requests))
    return None


def new_name() -> str:
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    return f"{PREFIX}{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(seconds))}-{nanoseconds:09}"


def record_lines(
    name: str, previous: str, removal: Removal, threads: Iterable[tuple[str, int, int, Pruned]]
) -> Iterator[bytes]:
    """`threads` have each one's id, and its first and last time. `previous` is the last record."""
    format = b'{"key":"%s","value":{"intValue":"%d"}}' % (
        names.JOURNAL_FORMAT.encode(),
        compacted.FORMAT,
    )
    about = _attributes({FILE: name, REMOVED: previous, _REMOVAL: _json(removal)})
    resource = b"%s,%s" % (format, msgspec.json.encode(about)[1:-1])
    hash, line = chained_line(b"", 1, resource, b"")
    yield line
    for number, (thread, first, last, kept) in enumerate(threads, 2):
        id = os.urandom(8).hex()
        fields = {names.THREAD: thread, names.TYPE: "pruned", names.ID: id, PRUNED: _json(kept)}
        span = {
            "traceId": id * 2,
            "spanId": id,
            "name": "pruned",
            "startTimeUnixNano": str(first),
            "attributes": _attributes(fields),
            "endTimeUnixNano": str(last),
        }
        hash, line = chained_line(hash, number, format, msgspec.json.encode(span))
        yield line


def _removal_in(file: Path) -> Removal | None:
    """A record that cannot be read is a gap where its file is read."""
    with suppress(ValueError, KeyError, TypeError, RecursionError, msgspec.MsgspecError):
        for _, line in islice(lines_of(file), 1):
            ((resource, _),) = decode(line)
            return msgspec.json.decode(resource[_REMOVAL], type=Removal)
    return None


def _json(value: object) -> str:
    return msgspec.json.encode(value, order="deterministic").decode()


def _attributes(fields: dict[str, str]) -> list[object]:
    """Whole, however long."""
    return [{"key": key, "value": {"stringValue": value}} for key, value in fields.items()]
