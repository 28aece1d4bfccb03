"""The case's `journal/received` folder. Each method returns only once its work is on disk."""

import os
import threading
import time
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from twice.formats.forwarding import Progress
from twice.formats.journal import SUFFIX, loss_mark
from twice.formats.private_files import make_folder, opener, sync_folder, touch
from twice_audit._collect import Refusal
from twice_audit._sources.spans.compacted import is_erased, received_extent
from twice_audit._sources.spans.folder import BATCHES, COLLECTOR_LOCK, OPEN_SUFFIX, RECEIVED
from twice_audit.model.errors import AuditError

# A file of batches is left at this size, so that it can be compacted.
_FULL_BYTES = 16 * 2**20
# `twice prune` takes the lock for a moment, to see whether a collector runs.
_CLAIM_SECONDS = 0.2
_LOCKS = 64


class Store:
    def __init__(self, case: Path) -> None:
        self.folder = case.absolute() / "journal" / RECEIVED
        self._claim = FileLock(
            self.folder / COLLECTOR_LOCK, _CLAIM_SECONDS, mode=0o600, thread_local=False
        )
        try:
            make_folder(self.folder)
            self._claim.acquire()
        except Timeout:
            raise AuditError(f"Another collector is writing to {case}. Stop it first.") from None
        except OSError as error:
            raise AuditError(f"{self.folder} cannot be written: {error.strerror}.") from error
        for parent in self.folder.parents[:3]:
            sync_folder(parent)
        self._batches: Path | None = None
        self._batches_size = 0
        self._batches_lock = threading.Lock()
        self._journal_locks = [threading.Lock() for _ in range(_LOCKS)]
        # The journals whose names are known to be on disk. A killed collector may have left others.
        self._listed: set[str] = set()

    def close(self) -> None:
        self._claim.release()

    def add_batch(self, line: bytes) -> None:
        """A batch that is sent twice is written twice: the audit counts each span once."""
        with self._batches_lock:
            # After a failed write a file's end is in doubt, so it is never written again.
            known, self._batches = self._batches, None
            if known and not (known.exists() and known.stat().st_size == self._batches_size):
                self.add_loss(loss_mark(known.stem))
                known = None
            stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
            path = known or self.folder / f"{BATCHES}{stamp}-{os.urandom(4).hex()}{SUFFIX}"
            with open(path, "ab", buffering=0, opener=opener) as file:
                size = self._batches_size = _append(file, line)
            if not known:
                sync_folder(self.folder)
            self._batches = path if size < _FULL_BYTES else None

    def add_loss(self, name: str) -> None:
        touch(self.folder / name)
        sync_folder(self.folder)

    def extend_journal(self, name: str, offset: int, lines: bytes, progress: Progress) -> int:
        """Keep a byte-for-byte copy of a worker's file, and return its size.

        What is there is never changed, so a batch that is sent twice adds nothing, and a line that
        a kill cut short is completed.
        """
        path = self.folder / name
        mark = path.with_suffix(OPEN_SUFFIX)
        with self._journal_locks[hash(name) % _LOCKS]:
            if not path.exists():
                self._listed.discard(name)
                if offset:
                    return 0
            with open(path, "a+b", buffering=0, opener=opener) as file:
                compacted, taken = received_extent(file)
                saved = compacted - taken
                size = file.seek(0, os.SEEK_END) + saved
                if offset > size or offset + len(lines) < compacted:
                    return size
                lines, offset = lines[max(compacted - offset, 0) :], max(offset, compacted)
                file.seek(offset - saved)
                if not _agree(held := file.read(len(lines)), lines):
                    raise Refusal(HTTPStatus.CONFLICT, f"{name} is here with other content.")
                news = lines[len(held) :]
                # Only news opens a journal: a repeat may arrive after the journal has ended.
                is_marked = mark.exists()
                if news or is_marked:
                    _note_heard(mark, progress, is_new=not is_marked)
                if name not in self._listed or (news and not is_marked):
                    sync_folder(self.folder)
                    self._listed.add(name)
                size = _append(file, news) + saved
            if progress == "ended" and size == offset + len(lines):
                mark.unlink(missing_ok=True)
                # The audit reads a file again only if it has changed.
                os.utime(path)
                sync_folder(self.folder)
            return size


def _agree(held: bytes, sent: bytes) -> bool:
    """`twice forget` may have erased a line on either side, which leaves its length as it was."""
    pairs = zip(held.split(b"\n"), sent[: len(held)].split(b"\n"), strict=False)
    return sent.startswith(held) or all(
        ours == theirs or (len(ours) == len(theirs) and (is_erased(ours) or is_erased(theirs)))
        for ours, theirs in pairs
    )


def _append(file: IO[bytes], content: bytes) -> int:
    """Also with nothing to add: a killed collector may have written the rest and not synced it."""
    size = file.seek(0, os.SEEK_END)
    try:
        if file.write(content) != len(content):
            raise OSError("the disk took only part of a batch")
        os.fsync(file.fileno())
    except OSError:
        # After a failed sync the bytes can still be read, and a repeat would take them for saved.
        with suppress(OSError):
            file.truncate(size)
        raise
    return size + len(content)


def _note_heard(mark: Path, progress: Progress, *, is_new: bool) -> None:
    """The mark holds the time at which the copy last had all that the worker had written."""
    if progress == "behind" and not is_new:
        return
    # Of one width, and written in place, so that the audit never reads half of it.
    with open(mark, "wb" if is_new else "r+b", buffering=0, opener=opener) as file:
        file.write(b"%012d" % (0 if progress == "behind" else time.time()))
