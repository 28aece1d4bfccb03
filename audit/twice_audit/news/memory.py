"""What each target has been told: a file for each in the case's `alerts/`, a line for a message."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from hashlib import pbkdf2_hmac
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from twice.formats import private_files
from twice_audit._files import replacing
from twice_audit.model.errors import AuditError
from twice_audit.news.concerns import Concern, Gravity, is_worse

if sys.platform != "win32":
    import fcntl

FOLDER = "alerts"
FORMAT = 1
# A URL may hold a weak password, so each guess at one is made slow.
_ROUNDS = 100_000


class Told(Struct, frozen=True, omit_defaults=True):
    gravity: Gravity = {}
    # Digests of their ids.
    threads: tuple[str, ...] = ()


class Entry(Struct, frozen=True, omit_defaults=True):
    format: int
    # When the audit that it came from began, in nanoseconds.
    as_of: int
    told: dict[str, Told] = {}
    # Blindness that has ended, and is news if it comes again.
    ended: tuple[str, ...] = ()


class _Version(Struct):
    format: int


def line(as_of: int, told: Iterable[Concern] = (), ended: Iterable[str] = ()) -> bytes:
    known = {concern.id: Told(concern.gravity, concern.digests) for concern in told}
    return _encoded(Entry(FORMAT, as_of, known, tuple(ended)))


class Memory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.told: dict[str, Told] = {}
        self.as_of = 0
        self._stamp: object = None

    @classmethod
    def of(cls, case: Path, url: str) -> "Memory":
        name = pbkdf2_hmac("sha256", os.fsencode(url), b"twice watch", _ROUNDS, 16).hex()
        return cls(case / FOLDER / f"{name}.jsonl")

    def is_news(self, concern: Concern) -> bool:
        told = self.told.get(concern.id)
        return not told or is_worse(concern.gravity, told.gravity)

    def is_ahead_of(self, as_of: int) -> bool:
        """Whether another watcher, or `twice forget`, knew more than an audit of that time."""
        # A time still to come was written before the clock was set back.
        return as_of < self.as_of <= time.time_ns()

    @contextmanager
    def held(self) -> Iterator[BinaryIO]:
        """Up to date, and no one else's for as long as any process has this file open."""
        try:
            while True:
                with open(self.path, "a+b", buffering=0, opener=private_files.opener) as file:
                    if sys.platform != "win32":
                        fcntl.flock(file, fcntl.LOCK_EX)
                    # `twice forget` may have put another in its place meanwhile.
                    if os.path.samestat(os.fstat(file.fileno()), self.path.stat()):
                        self.read(file)
                        yield file
                        return
        except OSError as error:
            raise AuditError(
                f"{self.path} cannot be written: {error.strerror}. "
                "The watcher keeps what it has sent there."
            ) from error

    def read(self, file: BinaryIO) -> None:
        stat = os.fstat(file.fileno())
        if self._stamp != (stamp := (stat.st_ino, stat.st_size, stat.st_mtime_ns)):
            self.told, self.as_of = {}, 0
            file.seek(0)
            for each in file.read().split(b"\n"):
                self.note(each)
            self._stamp = stamp

    def note(self, line: bytes) -> None:
        try:
            version = msgspec.json.decode(line, type=_Version).format
            entry = msgspec.json.decode(line, type=Entry) if version == FORMAT else None
        except (ValueError, RecursionError):
            # It was cut short. To send its message again is better than never to send it.
            return
        if not entry:
            raise AuditError(f"{self.path} is in format {version}. Upgrade Twice to read it.")
        self.as_of = entry.as_of
        for id, told in entry.told.items():
            before = self.told.get(id, Told())
            worst = {
                k: v
                for k, v in told.gravity.items()
                if v.is_finite() and v >= before.gravity.get(k, 0)
            }
            threads = tuple(dict.fromkeys((*before.threads, *told.threads)))
            self.told[id] = Told(before.gravity | worst, threads)
        for id in entry.ended:
            self.told.pop(id, None)

    def forget(self, thread: str, gravity_now: Callable[[str], Gravity | None]) -> None:
        """`thread` is a digest. A finding that stands without it stays told, as it then is."""
        with self.held():
            kept = {}
            for id, told in self.told.items():
                if thread not in told.threads:
                    kept[id] = told
                elif (now := gravity_now(id)) is not None:
                    least = {k: min(v, told.gravity.get(k, Decimal(0))) for k, v in now.items()}
                    kept[id] = Told(least, tuple(each for each in told.threads if each != thread))
            with replacing(self.path, private_files.opener) as file:
                file.write(_encoded(Entry(FORMAT, time.time_ns(), kept)))


def _encoded(entry: Entry) -> bytes:
    # The break comes first, so that a line which was cut short spoils no other.
    return b"\n" + msgspec.json.encode(entry)
