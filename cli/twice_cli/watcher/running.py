"""Running the watcher: audits in the calling thread, and a thread for each target."""

import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from twice_audit.actions import is_pack
from twice_audit.model.errors import AuditError
from twice_audit.model.findings import Severity
from twice_cli.watcher import looking
from twice_cli.watcher.looking import Look, Looker
from twice_cli.watcher.targets import Target
from twice_report.text import one_line

URLS_VARIABLE = "TWICE_NOTIFY"
_REST_SECONDS = 1.0
_STOP_SECONDS = 5


class Watcher:
    def __init__(self, folder: Path, urls: Sequence[str], mildest: Severity) -> None:
        if not folder.is_dir() or is_pack(folder):
            raise AuditError(f"There is no case folder at {folder}. A pack cannot be watched.")
        self.folder = folder.resolve()
        urls = [*dict.fromkeys(urls or os.environ.get(URLS_VARIABLE, "").split())]
        self.targets = [Target(self.folder, url, n) for n, url in enumerate(urls, 1)]
        # The latest look, and the latest whose audit worked.
        self.latest = self.audited = Look(0)
        self._looker = Looker(self.folder, mildest)
        self._looked = threading.Condition()
        self._is_stopping = False

    def current(self) -> Look:
        return self._looker.stuck() or self.latest

    def once(self) -> bool:
        """Whether the audit worked, and every target has been told."""
        if self._look().unsettled:
            time.sleep(looking.SETTLE_SECONDS)
            self._look()
        failures = sum(target.failed for target in self.targets)
        while not self.tell_all(self.latest):
            if sum(target.failed for target in self.targets) > failures:
                return False
            # Another watcher had a later audit.
            self._look()
        return not self.latest.failure

    def tell_all(self, look: Look) -> bool:
        with ThreadPoolExecutor(len(self.targets) or 1) as pool:
            return all(list(pool.map(lambda t: t.tell(look, at_once=True), self.targets)))

    def run(self, after_each: Callable[[], None] = lambda: None) -> None:
        """Until it is interrupted."""
        threads = [
            threading.Thread(target=self._keep_told, args=(target,), daemon=True)
            for target in self.targets
        ]
        for thread in threads:
            thread.start()
        try:
            while all(thread.is_alive() for thread in threads):
                self._look()
                after_each()
                time.sleep(_REST_SECONDS)
            raise RuntimeError("A target's thread has failed.")
        finally:
            with self._looked:
                self._is_stopping = True
                self._looked.notify_all()
            deadline = time.monotonic() + _STOP_SECONDS
            for thread in threads:
                thread.join(deadline - time.monotonic())

    def _look(self) -> Look:
        look = self._looker.look()
        if look.failure and look.failure != self.latest.failure:
            print(f"twice: {one_line(look.failure)}", file=sys.stderr, flush=True)
        with self._looked:
            self.latest, self.audited = look, look if look.totals else self.audited
            self._looked.notify_all()
        return look

    def _keep_told(self, target: Target) -> None:
        look = Look(0)
        while True:
            with self._looked:
                if not self._is_stopping and self.latest.as_of <= look.as_of:
                    self._looked.wait(_STOP_SECONDS)
                if self._is_stopping:
                    return
            # The same look again would pass for news that has stopped coming.
            if (newer := self.current()).as_of != look.as_of:
                target.tell(look := newer)
