"""What the guard keeps of each write. See docs/guard.md."""

import os
import socket
import time
from typing import Literal

from msgspec import Struct

# The most bytes of one answer that are kept.
MAX_ANSWER = 2**20
# For how many seconds a try with no outcome is taken to be under way, if its process lives.
_LONGEST_TRY = 30
# Where little else shows that input which came again is no new turn, it must follow within this
# many seconds. If it is later, its writes are held.
_CLOSELY = 15 * 60

Doubted = Literal["turn", "step"]


class LedgerUnavailable(Exception):
    """The guard could not use its ledger, and so sent nothing."""


class Likeness(Struct, frozen=True, omit_defaults=True):
    """Digests of what a write says. Each is empty if that is not known."""

    content: str = ""
    # The app's own key, the credential and the port, any of which a re-run may change.
    envelope: str = ""
    # Its references and its money.
    core: str = ""
    # Its other fields, but for those that are new at each try, and its free text.
    details: str = ""
    text: str = ""
    # Ids that the app may have made up for one try.
    made_up: str = ""
    has_references: bool = False
    # Whether one of them is of an order or the like.
    is_one_off: bool = False
    pays: bool = False


class Answer(Struct, frozen=True):
    """What the app was given: HTTP's response, SMTP's reply, or an MCP tool's result."""

    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes


class Held(Struct, frozen=True):
    """The latest request that was not sent because of a claim."""

    at: int
    reason: str
    what: str
    likeness: Likeness
    # If the doubt was whether it is the same work: its own arrival, and how far that doubt reaches.
    arrival: str = ""
    doubted: Doubted | None = None
    # The edit that raised the doubt, and how many laps it was then known to have skipped.
    edit: str = ""
    skipped: int = 0


class Decision(Struct, frozen=True):
    what: Literal["settled", "released"]
    by: str
    at: int


class Claim(Struct, kw_only=True, omit_defaults=True):
    """One write of one piece of work, from just before its first try. Times are nanoseconds."""

    id: str
    thread: str
    node: str
    # A digest of the work and the route.
    work: str
    # The attempt that made it, that attempt's checkpoint, and the tool call that it was in.
    attempt: str
    checkpoint: str
    call: str = ""
    # Which sending of the turn's input it followed, which replay or edit, and a digest of the app's
    # lines that made it.
    arrival: str = ""
    branch: str = ""
    site: str = ""
    channel: str
    route: str
    # Its references and its money, as far as they are safe to show.
    what: str
    likeness: Likeness
    key: str | None = None
    is_guards_key: bool = False
    # A refused one stays until its next try, lest that be taken for another, changed. One that a
    # person has decided on then stays as `past`, for the record alone.
    state: Literal["sending", "unknown", "answered", "settled", "refused", "past"]
    claimed_at: int
    # Of its latest try. `sent_by` is "host:pid", and `process` tells a reused pid.
    sent_at: int
    sent_by: str
    process: str
    tries: int = 1
    error: str | None = None
    provider_id: str | None = None
    has_answer: bool = False
    held: Held | None = None
    # The `core` of each changed request that a person has said is this one, or is another.
    stands_for: tuple[str, ...] = ()
    is_apart: bool = False
    decision: Decision | None = None

    @property
    def is_unanswered(self) -> bool:
        return self.state in ("sending", "unknown")

    @property
    def is_open(self) -> bool:
        return self.is_unanswered or self.held is not None

    @property
    def is_recent_try(self) -> bool:
        return self.state == "sending" and abs(time.time_ns() - self.sent_at) < _LONGEST_TRY * 10**9

    @property
    def is_under_way(self) -> bool:
        """In some other process, for all that this one can tell."""
        return self.is_recent_try and self.sent_by != this_worker() and _may_live(self.sent_by)


def is_recent(at: int) -> bool:
    return abs(time.time_ns() - at) < _CLOSELY * 10**9


def this_worker() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def _may_live(worker: str) -> bool:
    host, _, pid = worker.rpartition(":")
    # On Windows, that signal would end it.
    if host == socket.gethostname() and os.name != "nt":
        try:
            os.kill(int(pid), 0)
        except OSError as error:
            return isinstance(error, PermissionError)
    return True
