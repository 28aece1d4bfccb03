"""The journal: hash-chained OTLP JSON Lines, in files that only this process ever writes."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from twice._writers import claim
from twice.formats import attributes as names
from twice.formats.journal import HEAD, LOST_SUFFIX, SUFFIX, chain
from twice.formats.otlp import Attributes, encode_attributes

log = logging.getLogger("twice")

_MAX_LOSS_MARKS = 1000

_TAIL = (
    b'"}},{"key":"' + names.JOURNAL_LINE.encode() + b'","value":{"intValue":"%d"}},%s]},'
    b'"scopeSpans":[{"scope":{"name":"twice"},"spans":[%s]}]}]}'
)
_sync = getattr(os, "fdatasync", os.fsync)

# The forwarder, if there is one. It is told of each new file, and of a loss with None.
watcher: Callable[[Path, IO[bytes] | None], None] | None = None


class _File:
    """One chain. After a failed write its end is in doubt, so it is never written again."""

    def __init__(self, folder: Path, resource: Attributes) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        self.stem = f"{stamp}-{os.getpid()}-{os.urandom(4).hex()}"
        self.resource = encode_attributes(
            {names.JOURNAL_FORMAT: names.FORMAT, "process.pid": os.getpid(), **resource}
        )
        self.file = (folder / f"{self.stem}{SUFFIX}").open("xb", buffering=0)
        claim(self.file)
        if watcher:
            watcher(folder, self.file)
        self.hash = b""
        self.lines = 0
        # A synced line is no use if the file's name is lost. Not every system can sync a folder.
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def write(self, span: bytes, durable: bool) -> None:
        tail = _TAIL % (self.lines + 1, self.resource, span)
        digest = chain(self.hash, tail)
        line = HEAD + digest + tail + b"\n"
        if self.file.write(line) != len(line):
            raise OSError("the disk took only part of a line")
        self.hash = digest
        self.lines += 1
        if durable:
            _sync(self.file.fileno())

    def is_empty(self) -> bool:
        try:
            return os.fstat(self.file.fileno()).st_size == 0
        except OSError:
            return False


class Journal:
    """Appends from any thread, a forked child or a signal handler, and never raises OSError."""

    def __init__(self, folder: Path, resource: Attributes) -> None:
        self.folder = folder
        self._resource = resource
        self._file: _File | None = None
        self.restart()

    def restart(self) -> None:
        """Start afresh in a forked child, whose copy of the lock may be held for ever."""
        self._lock = threading.RLock()
        self._waiting: deque[tuple[bytes, bool]] = deque()
        self._writing = False
        self._failing = False
        self._last_line = (f"process-{os.getpid()}", 0)
        self._losses: dict[tuple[str, int], bool] = {}
        self._drop_file()

    def append(self, span: bytes, *, durable: bool = False) -> None:
        """Hand one record to the system; if `durable`, wait until it is on disk."""
        with self._lock:
            self._waiting.append((span, durable))
            # A signal handler or a finaliser can get here in the middle of this thread's own
            # write. Its record then waits for that write's loop.
            while self._waiting and not self._writing:
                self._writing = True
                try:
                    if self._waiting:
                        self._write(*self._waiting.popleft())
                finally:
                    self._writing = False

    def note_loss(self) -> None:
        """Leave word for the audit that something which happened is not in the journal."""
        if len(self._losses) < _MAX_LOSS_MARKS:
            self._losses.setdefault(self._last_line, False)
        self._report_loss()
        if watcher:
            watcher(self.folder, None)

    def loss_marks(self) -> list[str]:
        return [f"{name}.{line}{LOST_SUFFIX}" for name, line in self._losses.copy()]

    def close(self) -> None:
        with self._lock:
            self._report_loss()
            self._drop_file()

    def _write(self, span: bytes, durable: bool) -> None:
        # A disk that was only briefly full loses nothing: the record opens the next file.
        for _ in range(2):
            try:
                self._file = self._file or _File(self.folder, self._resource)
                self._file.write(span, durable)
            except OSError as error:
                failure = error
                if self._file and not self._file.is_empty():
                    self._drop_file()
            except BaseException:
                self.note_loss()
                self._drop_file()
                raise
            else:
                self._last_line = (self._file.stem, self._file.lines)
                if self._failing:
                    self._failing = False
                    self._report_loss()
                return
        self.note_loss()
        if not self._failing:
            self._failing = True
            log.warning("Twice cannot write to %s and is losing records: %s", self.folder, failure)

    def _report_loss(self) -> None:
        for (name, line), reported in tuple(self._losses.items()):
            if not reported:
                with suppress(OSError):
                    self.folder.mkdir(parents=True, exist_ok=True)
                    (self.folder / f"{name}.{line}{LOST_SUFFIX}").touch()
                    self._losses[name, line] = True

    def _drop_file(self) -> None:
        file, self._file = self._file, None
        if file:
            with suppress(OSError):
                file.file.close()
