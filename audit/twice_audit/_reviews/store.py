"""`reviews.jsonl`: one entry a line, each with a hash that covers all the entries before it."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct

from twice.formats import private_files
from twice_audit._files import DRAFTS, PRIVATE, replacing
from twice_audit.model.errors import AuditError
from twice_audit.model.reviews import CaseSignOff, Entry, Review

E = TypeVar("E", bound=Entry)

FILE_NAME = "reviews.jsonl"
FORMAT = 2
_PATIENCE_SECONDS = 60
_decode_entry = msgspec.json.Decoder(Entry).decode


class Damaged(AuditError):
    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(path, problem)
        self.problem = problem

    def __str__(self) -> str:
        return (
            f"{self.args[0]} is damaged: {self.problem}. Restore it from a backup, or move it "
            "aside to go on with no reviews."
        )


class _Line(Struct):
    format: int
    # Later formats need not have these.
    hash: str = ""
    entry: Raw = Raw()


def stamp(folder: str | None) -> tuple[int, ...] | None:
    """Differs once the file does. None if there is no file."""
    try:
        stat = os.lstat(Path(folder, FILE_NAME)) if folder else None
    except FileNotFoundError:
        return None
    return stat and (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def read_entries(folder: str | None) -> Sequence[Entry]:
    """Oldest first. Raises AuditError if the file is damaged."""
    found = stamp(folder)
    return _cached(Path(folder, FILE_NAME), found) if folder and found else ()


def append(folder: str, make: Callable[[], E]) -> E:
    """`make` is called when no one else can write, so what it checks still holds afterwards."""
    with _alone(folder) as path:
        entry = make()
        written, _, last = _read(path) if stamp(folder) else (b"", (), "")
        # A whole new file, so that no reader and no crash ever meets half a line.
        with replacing(path, private_files.opener) as file:
            file.write(written + encode([entry], last))
    return entry


def rewrite(folder: str, change: Callable[[Sequence[Entry]], Iterable[Entry]]) -> None:
    """For `twice forget` alone. The entries that are left get a new chain."""
    with _alone(folder) as path:
        # A writer that was killed left a copy.
        for draft in path.parent.glob(DRAFTS):
            if re.match(rb'{"format":\d+,"hash"', draft.read_bytes()):
                draft.unlink()
        entries = read_entries(folder)
        if not (left := list(change(entries))):
            path.unlink(missing_ok=True)
        elif left != list(entries):
            with replacing(path, private_files.opener) as file:
                file.write(encode(left))


@contextmanager
def _alone(folder: str) -> Iterator[Path]:
    # It imports asyncio, which reading has no use for.
    from filelock import FileLock

    path = Path(folder, FILE_NAME)
    try:
        # The lock is empty, and whoever may write to the folder must be able to take it.
        mode = 0o666 if path.parent.stat().st_mode & 0o020 else PRIVATE
        with FileLock(path.with_suffix(".lock"), _PATIENCE_SECONDS, mode=mode):
            yield path
    except OSError as error:
        raise AuditError(f"{path} cannot be written: {error.strerror or error}") from error


def encode(entries: Iterable[Entry], previous: str = "") -> bytes:
    lines = []
    for entry in entries:
        text = msgspec.json.encode(entry)
        previous = _link(previous, text)
        lines.append(msgspec.json.encode(_Line(_format_of(entry), previous, Raw(text))) + b"\n")
    return b"".join(lines)


def _format_of(entry: Entry) -> int:
    """The oldest that holds it, so that an older Twice refuses only what it would misread."""
    corrects = isinstance(entry, Review) and any(c.corrected is not None for c in entry.covers)
    return 2 if corrects or isinstance(entry, CaseSignOff) else 1


@lru_cache(maxsize=8)
def _cached(path: Path, stamp: object) -> Sequence[Entry]:
    return _read(path)[1]


def _read(path: Path) -> tuple[bytes, Sequence[Entry], str]:
    """The file's bytes, its entries and its last hash."""
    try:
        written = path.read_text("utf-8-sig", errors="replace").encode()
    except OSError as error:
        raise AuditError(f"{path} cannot be read: {error.strerror}.") from error
    entries, last = [], ""
    for number, text in enumerate(written.split(b"\n"), 1):
        if not text.strip():
            continue
        try:
            line = msgspec.json.decode(text, type=_Line)
            if line.format > FORMAT:
                raise AuditError(f"{path} is in format {line.format}. Upgrade Twice to read it.")
            entries.append(_decode_entry(line.entry))
        except (msgspec.MsgspecError, RecursionError) as error:
            raise Damaged(path, f"line {number} cannot be read") from error
        last = _link(last, bytes(line.entry))
        if last != line.hash:
            raise Damaged(path, f"line {number} was changed, or one before it was removed")
    if not entries:
        raise Damaged(path, "it is empty")
    return written.rstrip() + b"\n", entries, last


def _link(previous: str, entry: bytes) -> str:
    return sha256(previous.encode() + entry).hexdigest()
