"""One target: what it has not been told, when to tell it, and in how many messages."""

import sys
import time
from pathlib import Path
from typing import BinaryIO

from twice_audit.model.errors import AuditError
from twice_audit.news.concerns import BLIND, Concern
from twice_audit.news.memory import Memory, line
from twice_cli.watcher import sender
from twice_cli.watcher.looking import Look
from twice_report.alerts import alert, summary
from twice_report.text import one_line

# More findings than this at once are a burst, and so are twice as many messages in a minute.
_BURST = 5
_MINUTE = 60
# How long news waits while more keeps coming.
_GATHER_SECONDS = 3
_LONGEST_RETRY_SECONDS = 30


class Target:
    def __init__(self, folder: Path, url: str, number: int) -> None:
        if not (service := sender.service_at(url)):
            raise AuditError(
                f"Notify URL {number} is not one that Apprise can use. It should look like "
                "json://HOST/PATH or slack://TOKEN/CHANNEL; `apprise --details` lists them all."
            )
        # All that is ever shown of its URL.
        self.name = f"{number} ({service.service_name})"
        self.delivered = self.failed = self.waiting = 0
        self._case, self._url = folder.name, url
        self._memory = Memory.of(folder, url)
        # Refuses a memory that cannot be read or kept, before anything is sent.
        with self._memory.held():
            pass
        self._news: set[str] = set()
        self._news_since: float | None = None
        self._sent: list[float] = []
        self._summed_up = self._retry_at = -float("inf")
        self._pause = 0.0
        self._trouble = ""

    def tell(self, look: Look, *, at_once: bool = False) -> bool:
        """Whether it has been told all that is believed."""
        try:
            with self._memory.held() as file:
                if self._memory.is_ahead_of(look.as_of):
                    return False
                self._note_ended(look, file)
                news = [c for c in look.concerns if not c.is_early and self._memory.is_news(c)]
                ready = [concern for concern in news if concern.id not in look.unsettled]
                self.waiting = len(ready)
                if (self._is_due(news, look) or at_once) and ready:
                    self._send(ready, look, file)
        except AuditError as error:
            self._fail(str(error))
            return False
        return not self.waiting

    def _note_ended(self, look: Look, file: BinaryIO) -> None:
        if not look.totals:
            return
        blind = {id for id in self._memory.told if id.startswith(BLIND)}
        if ended := blind - {concern.id for concern in look.concerns}:
            file.write(line(look.as_of, ended=sorted(ended)))
            self._memory.read(file)

    def _is_due(self, news: list[Concern], look: Look) -> bool:
        ids, now = {concern.id for concern in news}, time.time()
        is_growing, self._news = bool(ids - self._news), ids
        self._news_since = (self._news_since or look.as_of / 1e9) if news else None
        if not self._news_since or time.monotonic() < self._retry_at:
            return False
        goes_on = len(news) > _BURST and self._news_since - self._summed_up < _GATHER_SECONDS
        patience = _MINUTE if goes_on else _GATHER_SECONDS
        return not (is_growing or ids & look.unsettled) or now - self._news_since >= patience

    def _send(self, news: list[Concern], look: Look, file: BinaryIO) -> None:
        now = time.monotonic()
        self._sent = [at for at in self._sent if now - at < _MINUTE]
        groups = []
        for alike in ([c for c in news if c.is_blind], [c for c in news if not c.is_blind]):
            is_burst = len(alike) > _BURST or len(alike) + len(self._sent) > 2 * _BURST
            groups += [alike] if alike and is_burst else [[concern] for concern in alike]
        messages = [self._message(group, look) for group in groups]
        reasons = sender.send(self._url, messages, file)
        self._memory.read(file)
        for group, message, reason in zip(groups, messages, reasons, strict=True):
            if not reason:
                self._memory.note(message.line.encode())
                self._sent.append(now)
                self._summed_up = time.time() if len(group) > 1 else self._summed_up
                self.delivered += 1
                self.waiting -= len(group)
                print(f"Sent to target {self.name}: {message.title}", flush=True)
        if self.waiting:
            self._fail(max(reasons))
        else:
            self._news_since, self._pause, self._trouble = None, 0, ""

    def _message(self, group: list[Concern], look: Look) -> sender.Message:
        if len(group) > 1:
            words = summary(self._case, group)
        else:
            words = alert(self._case, group[0], is_worse=group[0].id in self._memory.told)
        return sender.Message(*words, line(look.as_of, group).decode())

    def _fail(self, reason: str) -> None:
        self.failed += 1
        self._pause = min(2 * self._pause or 1, _LONGEST_RETRY_SECONDS)
        self._retry_at = time.monotonic() + self._pause
        if reason != self._trouble:
            words = f"Target {self.name} was not told, and will be tried again. {reason}"
            print(f"twice: {one_line(words)}", file=sys.stderr, flush=True)
        self._trouble = reason
