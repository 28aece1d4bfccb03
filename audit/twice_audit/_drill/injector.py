"""What the drill does at instrumentation's seam: guard the hosts, and strike one request."""

import errno
import os
import signal
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from twice import hooks
from twice.formats import attributes as names
from twice.hooks import FAULTS, Fault, Span, connection_refused
from twice_audit._drill.hosts import may_write
from twice_audit._drill.plan import Aim, Reached, Refusal, Struck, Trial, note, noted
from twice_audit._drill.saver import Overlap
from twice_audit._ids import stable_id
from twice_audit.model.effects import Outcome

_OF_A_SITE = (
    *(names.TYPE, names.NODE, names.STEP, names.TASK_INDEX, names.TOOL),
    *(names.KIND, names.VERB, names.METHOD, names.HOST, names.PATH),
)


class Injector(hooks.Injector):
    def __init__(self, trial: Trial, allowed_hosts: frozenset[str]) -> None:
        self.overlap = Overlap()
        # Where the app keeps each ledger that it has used.
        self.ledgers: set[str] = set()
        self._trial = trial
        self._allowed_hosts = allowed_hosts
        # The process that takes over after a kill has no fault to inject.
        self._aim = None if noted(trial, Struck) else trial.aim
        self._visits: Counter[str] = Counter()
        self._counting = threading.Lock()
        self._doomed: Span | None = None

    def sending(self, span: Span, faults: tuple[Fault, ...]) -> Fault | None:
        if span.attributes[names.ROLE] in ("read", "model"):
            return None
        host = span.attributes.get(names.HOST)
        if host is not None and not may_write(str(host), self._allowed_hosts):
            self._stop_before(span, str(host))
        return cast(Fault, self._trial.fault) if self._is_the_aim(span, faults) else None

    def entering(self, span: Span) -> None:
        if not self._is_the_aim(span, FAULTS):
            return
        if self._trial.fault not in ("refused", "503"):
            self._doomed = span
            return
        self.struck(span, "refused", None)
        if self._trial.fault == "503":
            raise ConnectionError("503 Service Unavailable")
        raise connection_refused()

    def leaving(self, span: Span, outcome: str, provider_id: str | None) -> None:
        if span is self._doomed:
            self.struck(span, outcome, provider_id)
            raise OSError(errno.ECONNRESET, os.strerror(errno.ECONNRESET))

    def forward_to(self, url: str | None) -> None:
        """Trials pay twice on purpose, and must not reach a real case."""

    def ledger_at(self, location: str) -> str:
        """An empty one for each trial. The app's own is neither read nor written."""
        self.ledgers.add(location)
        return str(ledger_file(self._trial, location))

    def _is_the_aim(self, span: Span, faults: tuple[Fault, ...]) -> bool:
        self.overlap.meet()
        site = _site(span)
        with self._counting:
            aim = Aim(site, self._visits[site])
            self._visits[site] += 1
        once = next((holder for holder in _outwards(span) if holder.type == "ledger"), None)
        claim = str(once.attributes[names.LEDGER_KEY]) if once else None
        note(self._trial, Reached(span.id, aim, claim, span.type == "request", faults))
        return aim == self._aim

    def struck(self, span: Span, outcome: str, provider_id: str | None) -> None:
        note(self._trial, Struck(span.id, cast(Outcome, outcome), provider_id))
        if self._trial.fault == "killed":
            os.kill(os.getpid(), signal.SIGKILL)

    def _stop_before(self, span: Span, host: str) -> None:
        """An exception would not do: the app could catch it, and send by a way that is not seen."""
        told = span.attributes
        route = f"{told.get(names.VERB) or told[names.METHOD]} {host}{told.get(names.PATH, '')}"
        line = names.CODE_FILE in told and f" at {told[names.CODE_FILE]}:{told[names.CODE_LINE]}"
        message = (
            f"The drill stopped before {route}{line or ''} was sent, since {host} is not loopback. "
            f"Point the app at a mock, or pass --allow-host {host} if it is a sandbox."
        )
        try:
            note(self._trial, Refusal(message))
        finally:
            os._exit(1)


def ledger_file(trial: Trial, location: str) -> Path:
    return trial.folder / f"ledger-{stable_id(location)}.sqlite"


def _site(span: Span) -> str:
    """Where in the graph a span is. Parallel tasks keep their places, whichever runs first."""
    return stable_id(*(s.attributes.get(name) for s in _outwards(span) for name in _OF_A_SITE))


def _outwards(span: Span | None) -> Iterator[Span]:
    while span:
        yield span
        span = span.parent
