"""The journal: hash-chained OTLP JSON Lines, in files that only this process ever writes.

An event loop only ever hands a line to an open file. All else is left to another thread.
"""

import logging
import os
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import IO, Protocol

from twice._off_loop import before_sending, is_on_loop, soon, waited_for
from twice.formats import attributes as names
from twice.formats import private_files
from twice.formats.journal import FILE, NEXT, PREVIOUS, SUFFIX, chained_line, loss_mark
from twice.formats.otlp import Attributes, encode_attributes

if sys.platform != "win32":
    import fcntl

log = logging.getLogger("twice")

_MAX_LOSS_MARKS = 1000
# Of the records that an event loop has left for a disk that does not answer.
_MAX_WAITING = 50_000
_LINES_BETWEEN_CHECKS = 128
# A file is closed at this size or age, so that it can be compacted.
FULL_BYTES = 16 * 2**20
FULL_SECONDS = 24 * 3600
_SECONDS_BETWEEN_TRIES = 60

_sync = getattr(os, "fdatasync", os.fsync)


class Watcher(Protocol):
    def notice(self, file: IO[bytes] | None) -> None:
        """The journal has opened a file, or (None) has lost a record."""

    def catch_up(self) -> None:
        """A request is about to leave."""


class _File:
    """One chain. Its lock tells that it has a writer: the system drops it when that dies."""

    def __init__(self, folder: Path, resource: Attributes) -> None:
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        self.stem = f"{stamp}-{os.getpid()}-{os.urandom(4).hex()}"
        self.resource = encode_attributes(
            {names.JOURNAL_FORMAT: names.FORMAT, "process.pid": os.getpid(), **resource}
        )
        # Appending, or a file that was cut would grow back to its size around a hole.
        path = folder / f"{self.stem}{SUFFIX}"
        self.file = open(path, "ab", buffering=0, opener=private_files.opener)  # noqa: SIM115
        if sys.platform != "win32":
            with suppress(OSError):
                fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with suppress(OSError):
            private_files.sync_folder(folder)
        self._opened = os.fstat(self.file.fileno())
        self.hash = b""
        self.size = 0
        self.full_size, self.full_time = FULL_BYTES, time.time() + FULL_SECONDS
        # How many lines are written, were last seen to be in their place, and are on disk.
        self.lines = self.checked = self.synced = 0
        self.latest: deque[bytes] = deque(maxlen=2 * _LINES_BETWEEN_CHECKS)
        # After a failed write its end is in doubt, so it is never written again.
        self.is_usable = True
        self.is_gone = False

    def write(self, span: bytes, resource: bytes = b"") -> None:
        digest, line = chained_line(self.hash, self.lines + 1, resource or self.resource, span)
        self.is_usable = False
        if self.file.write(line) != len(line):
            raise OSError("the disk took only part of a line")
        self.hash = digest
        self.size += len(line)
        if self.checked == self.lines:
            # Held for longer, they would push the app's own data out of the processor's cache.
            self.latest.clear()
        self.lines += 1
        self.latest.append(span)
        self.is_usable = True

    def link(self, way: str, other: "_File") -> None:
        """A line with no span, so that the loss of either file shows in the other."""
        link = encode_attributes({FILE: self.stem, way: other.stem})
        self.write(b"", b"%s,%s" % (self.resource, link))
        self.sync()

    def check(self) -> None:
        """Whether it was deleted, cut, moved or replaced. Only a look at the disk shows a move."""
        lines, size = self.lines, self.size
        try:
            descriptor = self.file.fileno()
            held = None if is_on_loop() else os.stat(self.file.name)
            is_there = True
            # If the name leads to the file that was opened, one look has told all.
            if not (held and os.path.samestat(held, self._opened)):
                named, held = held, os.fstat(descriptor)
                is_there = not named or os.path.samestat(held, named)
        except ValueError:
            return
        except PermissionError:
            # The app has given up the rights that it had when the file was opened.
            self.checked = lines
        except OSError:
            self.is_gone = True
        else:
            if is_there and held.st_nlink and held.st_size >= size:
                self.checked = lines
            else:
                self.is_gone = True

    def unchecked(self) -> list[bytes]:
        lines = list(self.latest)[self.checked - self.lines :] if self.lines > self.checked else []
        return list(filter(None, lines))

    def sync(self) -> None:
        """Requests that wait together share one sync."""
        if (lines := self.lines) > self.synced:
            # Closed by another thread, which synced it first.
            with suppress(ValueError):
                _sync(self.file.fileno())
            self.synced = lines

    def is_empty(self) -> bool:
        try:
            return os.fstat(self.file.fileno()).st_size == 0
        except OSError:
            return False


class Journal:
    """Appends from any thread, a forked child or a signal handler, and never raises OSError."""

    def __init__(self, folder: Path, resource: Attributes) -> None:
        self.folder = folder
        self.watcher: Watcher | None = None
        self._resource = resource
        self._file: _File | None = None
        self.restart()

    def restart(self) -> None:
        """Start afresh in a forked child, whose copy of the lock may be held for ever."""
        self._lock = threading.RLock()
        self._waiting: deque[bytes] = deque()
        self._writer: int | None = None
        self._failing = False
        self._last_line = (f"process-{os.getpid()}", 0)
        # By the name of its mark, whether that is on disk.
        self._losses: dict[str, bool] = {}
        self._drop_file(sync=False)

    @property
    def is_open(self) -> bool:
        return (file := self._file) is not None and file.is_usable and not file.is_gone

    def open(self) -> None:
        """Have a file ready. If there can be none, the first record will say so."""
        with self._lock, suppress(OSError):
            if not self._writer:
                self._usable_file()
        self._write_waiting()

    def append(self, span: bytes, *, durable: bool = False) -> None:
        """Hand one record to the system. If `durable`, it is on disk before a request leaves."""
        if self._failing or not self._write_at_once(span):
            if len(self._waiting) >= _MAX_WAITING:
                self.note_loss()
                return
            self._waiting.append(span)
        if self._waiting:
            self._write_waiting()
        if durable and self._writer != threading.get_ident():
            before_sending(self._secure)
        file = self._file
        if file and (file.size >= file.full_size or time.time() >= file.full_time):
            file.full_size += FULL_BYTES
            file.full_time = time.time() + _SECONDS_BETWEEN_TRIES
            soon(lambda: self._rotate(file))

    def check(self) -> None:
        """If the file is gone, leave a mark, and write its latest records again in a new one."""
        if file := self._file:
            file.check()
            if file.is_gone:
                soon(self.open)

    def note_loss(self, mark: str | None = None) -> None:
        """Leave word for the audit that something which happened is not in the journal."""
        mark = mark or loss_mark(*self._last_line)
        if mark not in self._losses and len(self._losses) < _MAX_LOSS_MARKS:
            self._losses[mark] = False
            soon(self._report_losses)

    def loss_marks(self) -> list[str]:
        return list(self._losses.copy())

    def close(self) -> None:
        waited_for(self._close)

    def close_for_good(self) -> None:
        """The process is dying. Its other threads wait here, so none sends a request unrecorded."""
        if self._lock.acquire(timeout=1):
            self._write_waiting()
            self._drop_file(sync=False)

    def _close(self) -> None:
        self._write_waiting()
        # A folder that was deleted after its last record is not brought back for a mark alone.
        if (file := self._file) and (file.unchecked() or os.path.isdir(self.folder)):
            self.check()
        with self._lock:
            self._report_losses()
            self._drop_file(sync=False)

    def _rotate(self, old: _File) -> None:
        """If no file can be made, the old one goes on."""
        with self._lock:
            if self._writer or self._file is not old:
                return
            self._writer = threading.get_ident()
            try:
                old.check()
                with suppress(OSError):
                    if self.is_open:
                        self._go_on_after(old)
            finally:
                self._writer = None
        self._write_waiting()

    def _go_on_after(self, old: _File) -> None:
        """The new file is on disk before the old one names it, so no kill looks like a loss."""
        new = _File(self.folder, self._resource)
        try:
            new.link(PREVIOUS, old)
            old.link(NEXT, new)
        except OSError:
            new.file.close()
            raise
        self._file, self._last_line = new, (new.stem, new.lines)
        if self.watcher:
            self.watcher.notice(new.file)
        old.file.close()

    def _write_at_once(self, span: bytes) -> bool:
        """False if anything is in the way. The queue then deals with it."""
        if self._writer or not self._lock.acquire(False):
            return False
        try:
            self._writer = threading.get_ident()
            file = self._file
            if self._waiting or not file or file.is_gone or not file.is_usable:
                return False
            file.write(span)
            self._last_line = (file.stem, file.lines)
            if file.lines - file.checked >= _LINES_BETWEEN_CHECKS:
                file.check()
            return True
        except OSError:
            return False
        except BaseException:
            self.note_loss()
            raise
        finally:
            self._writer = None
            self._lock.release()

    def _write_waiting(self) -> None:
        """A loop that finds the lock taken leaves its record to the holder, which looks again."""
        while self._waiting and (
            self._lock.acquire(False) or (not is_on_loop() and self._lock.acquire())
        ):
            # A signal handler or a finaliser can get here in the middle of this thread's write.
            if self._writer:
                self._lock.release()
                return
            try:
                self._writer = threading.get_ident()
                while self._waiting and self._write_next():
                    pass
                is_stuck = self._waiting and not self.is_open and is_on_loop()
            finally:
                self._writer = None
                self._lock.release()
            if is_stuck:
                soon(self._write_waiting)
                return

    def _write_next(self) -> bool:
        """A record leaves the queue once it is written. False if a loop has to leave it there."""
        # A disk that was only briefly full loses nothing: the record opens the next file.
        for _ in range(2):
            file = self._file
            try:
                if not (file and file.is_usable and not file.is_gone):
                    if is_on_loop():
                        return False
                    file = self._usable_file()
                file.write(self._waiting[0])
            except OSError as error:
                failure = error
                continue
            except BaseException:
                self._waiting.popleft()
                self.note_loss()
                raise
            self._waiting.popleft()
            self._last_line = (file.stem, file.lines)
            if file.lines - file.checked >= _LINES_BETWEEN_CHECKS:
                file.check()
            if self._failing:
                self._failing = False
                soon(self._report_losses)
            return True
        self._waiting.popleft()
        self._fail(failure)
        return True

    def _usable_file(self) -> _File:
        if (old := self._file) and old.is_gone:
            self._drop_file(sync=False)
            self._waiting.extendleft(reversed(old.unchecked()))
            self.note_loss(loss_mark(old.stem, 0))
            log.warning("%s was deleted, moved or cut. Twice goes on in a new file", old.file.name)
        elif old and not old.is_usable and not old.is_empty():
            self._drop_file(sync=True)
        if not self._file:
            self._file = _File(self.folder, self._resource)
            if self.watcher:
                self.watcher.notice(self._file.file)
        return self._file

    def _secure(self) -> None:
        """It may run in another thread, where nothing else would keep its errors from the app."""
        try:
            self._write_waiting()
            self.check()
            if file := self._file:
                file.sync()
            if self.watcher:
                self.watcher.catch_up()
        except Exception as error:
            with suppress(Exception):
                self._fail(error)

    def _fail(self, error: Exception) -> None:
        self.note_loss()
        if not self._failing:
            self._failing = True
            log.warning("Twice cannot write to %s and is losing records: %s", self.folder, error)

    def _report_losses(self) -> None:
        for mark, reported in self._losses.copy().items():
            if not reported:
                with suppress(OSError):
                    private_files.touch(self.folder / mark)
                    self._losses[mark] = True
                if self.watcher:
                    self.watcher.notice(None)

    def _drop_file(self, *, sync: bool) -> None:
        if file := self._file:
            with suppress(OSError), file.file:
                if sync:
                    file.sync()
            self._file = None
