"""The points at which `twice drill` steps in. Outside a drill, each does nothing."""

import errno
import os
from typing import TYPE_CHECKING, Literal, get_args

if TYPE_CHECKING:
    from twice._spans import Span

# The first two keep a request from leaving. The others let it land, and lose its answer.
Fault = Literal["refused", "503", "response-lost", "killed"]
FAULTS: tuple[Fault, ...] = get_args(Fault)


class Injector:
    def sending(self, span: "Span", faults: tuple[Fault, ...]) -> Fault | None:
        """A request is on record, and none of it has left. Returns which of `faults` it is due."""

    def struck(self, span: "Span", outcome: str, provider_id: str | None) -> None:
        """What really became of a request that was due a fault. A kill never returns."""

    def entering(self, span: "Span") -> None:
        """An effect's block or a ledger's action is about to run. May raise in its place."""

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
