"""What a journal's folder holds that the collector lacks.

The files are the queue. So a node hands nothing over, memory holds one batch, and an outage of any
length drops nothing.
"""

import logging
import math
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from twice._forward.collector import Collector, Refused
from twice.formats import forwarding as protocol
from twice.formats.journal import FORWARDED, SENT_SUFFIX, is_abandoned

log = logging.getLogger("twice")

BATCH_BYTES = 2**20


@dataclass
class _Feed:
    path: Path
    # None if the process that wrote it is gone.
    writer: IO[bytes] | None = None
    acknowledged: int = 0
    heard_at: float = -math.inf


class Backlog:
    def __init__(self, folder: Path, collector: Collector) -> None:
        self._folder = folder
        self._collector = collector
        self._feeds: dict[str, _Feed] = {}
        self._done: set[str] = set()

    def follow(self, writer: IO[bytes]) -> None:
        """A file that this process has just opened. Safe from any thread."""
        path = Path(writer.name)
        self._feeds[path.name] = _Feed(path, writer)
        with suppress(OSError):
            (self._folder / FORWARDED).touch(0o600)

    def adopt(self) -> None:
        """Take on the marks of loss, and the files of processes that were killed."""
        try:
            names = set(os.listdir(self._folder))
        except OSError:
            return
        for name in sorted(names - self._done - self._feeds.copy().keys()):
            path = self._folder / name
            if name + SENT_SUFFIX not in names and (
                protocol.LOSS_NAME.fullmatch(name)
                or (protocol.JOURNAL_NAME.fullmatch(name) and is_abandoned(path))
            ):
                self._feeds.setdefault(name, _Feed(path))

    def add_loss(self, name: str) -> None:
        """A disk that takes no record may have taken no mark either."""
        if name not in self._done:
            self._feeds.setdefault(name, _Feed(self._folder / name))

    def is_empty(self) -> bool:
        return not self._feeds

    def send(self) -> bool:
        """One batch of each file, this process's own first. Whether more is waiting."""
        feeds = list(self._feeds.copy().values())
        own = [feed for feed in feeds if feed.writer]
        # One at a time, so that a folder of old journals cannot hold up the heartbeat.
        adopted = [feed for feed in feeds if not feed.writer]
        behind = [self._send(feed) for feed in own + adopted[:1]]
        return any(behind) or len(adopted) > 1

    def _send(self, feed: _Feed) -> bool:
        name = feed.path.name
        try:
            lines, progress = _batch(feed)
        except OSError as error:
            log.warning("Twice cannot read %s to forward it: %s", feed.path, error.strerror)
            self._drop(name)
            return False
        is_due = time.monotonic() - feed.heard_at >= protocol.HEARTBEAT_SECONDS
        if not (lines or is_due or progress == "ended"):
            return False
        end = feed.acknowledged + len(lines)
        try:
            # Less than was sent if the collector has lost its copy; more if it had one already.
            feed.acknowledged = self._collector.send(name, feed.acknowledged, lines, progress)
        except Refused as error:
            log.warning("The collector refuses %s (%s); its log says why", feed.path, error)
            self._drop(name)
            return False
        # The collector must hear at once that the copy has caught up.
        feed.heard_at = -math.inf if progress == "behind" else time.monotonic()
        if progress == "ended" and feed.acknowledged >= end:
            self._drop(name)
            with suppress(OSError):
                (self._folder / (name + SENT_SUFFIX)).touch(0o600)
            return False
        return progress != "current" or feed.acknowledged < end

    def _drop(self, name: str) -> None:
        self._done.add(name)
        del self._feeds[name]


def _batch(feed: _Feed) -> tuple[bytes, protocol.Progress]:
    if protocol.LOSS_NAME.fullmatch(feed.path.name):
        return b"", "ended"
    # Asked first, or a line written between the read and the close would never be sent.
    is_closed = feed.writer is None or feed.writer.closed
    with feed.path.open("rb", buffering=0) as file:
        file.seek(feed.acknowledged)
        lines = file.read(BATCH_BYTES)
        while b"\n" not in lines and (more := file.read(BATCH_BYTES)):
            lines += more
    if is_closed and (len(lines) < BATCH_BYTES or b"\n" not in lines):
        return lines, "ended"
    return lines[: lines.rfind(b"\n") + 1], "current" if len(lines) < BATCH_BYTES else "behind"
