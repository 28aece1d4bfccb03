"""What the drill does at instrumentation's seam: guard the hosts, and strike one request."""

import asyncio
import errno
import inspect
import os
import signal
import threading
import traceback
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from twice import hooks
from twice.formats import attributes as names
from twice.hooks import FAULTS, Fault, Landing, Span, connection_refused
from twice_audit._drill.hosts import may_connect, may_write
from twice_audit._drill.plan import Aim, Reached, Refusal, Struck, Trial, Unread, note, noted
from twice_audit._drill.saver import Overlap
from twice_audit._ids import stable_id
from twice_audit.model.effects import Outcome

_OF_A_SITE = (
    *(names.TYPE, names.NODE, names.STEP, names.TASK_INDEX, names.TOOL),
    *(names.KIND, names.VERB, names.METHOD, names.HOST, names.PATH),
)
_TOOL_FAULTS: tuple[Fault, ...] = ("refused", "response-lost", "killed")
_LANDING_SECONDS = 10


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
        self._late: tuple[Span, Landing] | None = None
        self._is_armed = False

    def arm(self) -> None:
        """Until now it has only blocked."""
        self._is_armed = True

    def sending(self, span: Span, faults: tuple[Fault, ...]) -> Fault | None:
        told = span.attributes
        writes = told[names.ROLE] not in ("read", "model")
        host = told.get(names.HOST)
        is_closed = host is not None and not may_write(str(host), self._allowed_hosts)
        if is_closed and (writes or told.get(names.HOSTS_TOOLS)):
            route = f"{told.get(names.VERB) or told[names.METHOD]} {host}{told.get(names.PATH, '')}"
            what = route if writes else f"{route}, which lets the provider run tools,"
            self._stop_before(f"{what}{_line(span)}", str(host))
        if not writes:
            return None
        return cast(Fault, self._trial.fault) if self._is_the_aim(span, faults) else None

    def writing(self, what: str, host: str) -> None:
        if not may_connect(host, self._allowed_hosts):
            self._stop_before(f"{what} to {host}", host)

    def noticed(self, span: Span) -> None:
        """A tool's call stands for what is beneath it, and a ledger runs its action once."""
        holders = list(_outwards(span))
        if self._is_armed and not any(each.type in ("tool", "ledger") for each in holders):
            node = next((s.attributes[names.NODE] for s in holders if s.type == "execution"), "")
            way = span.attributes.get(names.CLIENT) or span.attributes[names.CHANNEL]
            note(self._trial, Unread(str(node), f"{way}{_line(span)}"))

    def delayed(self, span: Span, landing: Landing) -> None:
        self._late = span, landing
        self.struck(span, "applied", None)

    def land(self, loop: asyncio.Runner) -> None:
        """If its client can no longer send the request that timed out, that counts as applied."""
        if not self._late:
            return
        span, landing = self._late
        try:
            landed = landing()
            if inspect.isawaitable(landed):
                landed = loop.run(asyncio.wait_for(landed, _LANDING_SECONDS))
        except Exception:
            traceback.print_exc()
        else:
            self.struck(span, *landed)

    def entering(self, span: Span) -> None:
        if not self._is_the_aim(span, _TOOL_FAULTS if span.type == "tool" else FAULTS):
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
        if not self._is_armed:
            return False
        self.overlap.meet()
        site = _site(span)
        with self._counting:
            aim = Aim(site, self._visits[site])
            self._visits[site] += 1
        once = next((holder for holder in _outwards(span) if holder.type == "ledger"), None)
        key = once.attributes[names.LEDGER_KEY] if once else span.attributes.get(names.GUARD_CLAIM)
        claim = None if key is None else str(key)
        note(self._trial, Reached(span.id, aim, claim, span.type == "request", faults))
        return aim == self._aim

    def struck(self, span: Span, outcome: str, provider_id: str | None) -> None:
        note(self._trial, Struck(span.id, cast(Outcome, outcome), provider_id))
        if self._trial.fault == "killed":
            os.kill(os.getpid(), signal.SIGKILL)

    def hidden(self, span: Span, outcome: str) -> None:
        note(self._trial, Struck(span.id, cast(Outcome, outcome)))

    def _stop_before(self, what: str, host: str) -> None:
        """An exception would not do: the app could catch it, and send by a way that is not seen."""
        message = (
            f"The drill stopped before {what} was sent, since {host} is not loopback. "
            f"Point the app at a mock, or pass --allow-host {host} if it is a sandbox."
        )
        try:
            note(self._trial, Refusal(message))
        finally:
            os._exit(1)


def ledger_file(trial: Trial, location: str) -> Path:
    return trial.folder / f"ledger-{stable_id(location)}.sqlite"


def _line(span: Span) -> str:
    told = span.attributes
    return f" at {told[names.CODE_FILE]}:{told[names.CODE_LINE]}" if names.CODE_FILE in told else ""


def _site(span: Span) -> str:
    """Where in the graph a span is. Parallel tasks keep their places, whichever runs first."""
    return stable_id(*(s.attributes.get(name) for s in _outwards(span) for name in _OF_A_SITE))


def _outwards(span: Span | None) -> Iterator[Span]:
    while span:
        yield span
        span = span.parent
