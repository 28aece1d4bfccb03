"""One audit after another, each giving what people should hear of at that moment."""

import time
import traceback
from pathlib import Path
from typing import NamedTuple

from twice_audit.cases import find_case, open_case
from twice_audit.model.errors import AuditError, NoThreads
from twice_audit.model.findings import Severity
from twice_audit.model.report import Totals
from twice_audit.news.concerns import Concern, concerns, failure

# How long all but a confirmed duplicate must last before it is believed.
SETTLE_SECONDS = 1.0
_STUCK_SECONDS = 300


class Look(NamedTuple):
    # When its audit began, in nanoseconds.
    as_of: int
    concerns: tuple[Concern, ...] = ()
    # The ids of those that are not yet believed.
    unsettled: frozenset[str] = frozenset()
    # None if there was no audit.
    totals: Totals | None = None

    @property
    def failure(self) -> str:
        return next((concern.failure for concern in self.concerns if concern.failure), "")


class Looker:
    def __init__(self, folder: Path, mildest: Severity) -> None:
        self._folder, self._mildest = folder, mildest
        self._first_seen: dict[str, float] = {}
        self._known: dict[int, Concern] = {}
        self._had_threads = False
        # When the audit that is under way last made progress.
        self._heard: float | None = None

    def look(self) -> Look:
        as_of, began = time.time_ns(), time.monotonic()
        self._heard = began
        try:
            found, totals = self._audit(as_of)
        except AuditError as error:
            # A new server is not blind, but one that has lost all its evidence is.
            is_new = not (self._had_threads or any(self._folder.glob("seen/*")))
            if is_new and isinstance(error, NoThreads):
                return Look(as_of)
            found, totals = (failure("audit", f"The audit fails. {error}"),), None
        except Exception as error:
            failed = failure("audit", f"The audit fails with {type(error).__name__}.")
            if failed.id not in self._first_seen:
                traceback.print_exc()
            found, totals = (failed,), None
        finally:
            self._heard = None
        seen = self._first_seen = {each.id: self._first_seen.get(each.id, began) for each in found}
        young = (c.id for c in found if not c.is_final and began - seen[c.id] < SETTLE_SECONDS)
        return Look(as_of, found, frozenset(young), totals)

    def stuck(self) -> Look | None:
        """For another thread to ask, since an audit that hangs gives no look."""
        if (heard := self._heard) is None or time.monotonic() - heard < _STUCK_SECONDS:
            return None
        what = f"The audit has made no progress for {_STUCK_SECONDS // 60} minutes."
        return Look(time.time_ns(), (failure("audit", what),))

    def _audit(self, as_of: int) -> tuple[tuple[Concern, ...], Totals]:
        # Found afresh, so that an edit to twice.toml counts.
        case = find_case(self._folder)
        with open_case(case, self._note_progress) as index:
            self._had_threads = True
            found = concerns(case, index, index.reviews, self._mildest, as_of, self._known)
            return tuple(found), index.reviews.corrected(index.totals())

    def _note_progress(self, *_: object) -> None:
        self._heard = time.monotonic()
