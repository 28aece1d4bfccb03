"""The points at which `twice drill` steps in. Outside a drill, each does nothing."""

import errno
import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from twice._spans import Span

# The first two keep a request from leaving. The next two let it land, and lose its answer. With
# the last it times out, and is sent only when the drill says so.
Fault = Literal["refused", "503", "response-lost", "killed", "landed-late"]
FAULTS: tuple[Fault, ...] = ("refused", "503", "response-lost", "killed")
# Sends a request that was held up, and gives its outcome and the provider's id.
Landing = Callable[[], tuple[str, str | None] | Awaitable[tuple[str, str | None]]]


class Injector:
    def sending(self, span: "Span", faults: tuple[Fault, ...]) -> Fault | None:
        """A request is on record, and none of it has left. Returns which of `faults` it is due."""

    def struck(self, span: "Span", outcome: str, provider_id: str | None) -> None:
        """What really became of a request that was due a fault. A kill never returns."""

    def hidden(self, span: "Span", outcome: str) -> None:
        """The same, of a request in one transaction or pipeline with it."""

    def delayed(self, span: "Span", landing: Landing) -> None:
        """A request has timed out for the app, and has yet to land."""

    def writing(self, what: str, host: str) -> None:
        """Something that no request stands for is about to go to this host."""

    def noticed(self, span: "Span") -> None:
        """Work that cannot be read is on record."""

    def entering(self, span: "Span") -> None:
        """An effect's block, a ledger's action or a tool is about to run. May raise instead."""

    def leaving(self, span: "Span", outcome: str, provider_id: str | None) -> None:
        """It has run to its end. May raise as if its last line had."""

    def ledger_at(self, location: str) -> str:
        """Where the ledger that the app keeps at `location` really is."""
        return location

    def forward_to(self, url: str | None) -> str | None:
        """Where the journal that the app forwards to `url` really goes."""
        return url


# Read it as `_faults.injector`, never by importing the name.
injector = Injector()


def connection_refused() -> OSError:
    return OSError(errno.ECONNREFUSED, os.strerror(errno.ECONNREFUSED))
