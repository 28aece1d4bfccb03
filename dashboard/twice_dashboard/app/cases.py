"""The cases that a dashboard has open, each kept up to date while someone is looking."""

import itertools
import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from twice_audit.cases import (
    AuditedCase,
    Case,
    Index,
    Reviews,
    index_path,
    read_reviews,
    refresh_in_child,
    stamp,
)
from twice_audit.model.errors import AuditError

# Called before each refresh, so that an edit to twice.toml counts as new evidence does.
Finder = Callable[[], Case]
# A large case rests between refreshes for a few times as long as one takes, up to this.
_LONGEST_REST_SECONDS = 30


class OpenCase:
    def __init__(self, name: str, find: Finder, case: Case, path: Path, checked: int) -> None:
        # Unlike `case.name`, no other open case has it.
        self.name = name
        self.find = find
        self.case = case
        self.path = path
        # Why the last refresh failed, if it did.
        self.failure: str | None = None
        # When the index was last known to match the evidence.
        self.checked = checked
        self.revision: object = None
        self._reviews: tuple[object, Reviews] | None = None
        self._refreshing = threading.Lock()
        self._stop = threading.Event()
        self._ended = time.monotonic()
        self._rest = 0.0
        self._note_success(checked)

    @contextmanager
    def read(self) -> Iterator[AuditedCase]:
        try:
            with closing(AuditedCase(self.case, self.path)) as index:
                yield index
        except sqlite3.DatabaseError as error:
            raise AuditError(
                f"The index of {self.name} cannot be read: {error}. The next refresh rebuilds it."
            ) from error

    def reviews(self, index: Index) -> Reviews:
        """Worked out again only when they, or the index, have changed."""
        state, known = (index.revision(), stamp(self.case.folder)), self._reviews
        if not known or known[0] != state:
            known = self._reviews = state, read_reviews(self.case, index)
        return known[1]

    def keep_up(self, every_seconds: float) -> None:
        """Starts a refresh in the background, if one is due."""
        due = time.monotonic() - self._ended >= max(every_seconds, self._rest)
        if due and self._refreshing.acquire(blocking=False):
            threading.Thread(target=self._refresh, daemon=True).start()

    def close(self) -> None:
        self._stop.set()
        self._refreshing.acquire()

    def _note_success(self, began: int) -> None:
        with self.read() as index:
            self.revision = index.revision()
        self.checked, self.failure = began, None

    def _refresh(self) -> None:
        began, clock = time.monotonic(), time.time_ns()
        try:
            self.case = self.find()
            self.path.parent.mkdir(exist_ok=True)
            refresh_in_child(self.case, self.path, stop=self._stop)
            self._note_success(clock)
        except (AuditError, OSError) as error:
            self.failure = str(error)
        except Exception:
            # Ctrl-C reaches the worker a moment before the dashboard stops.
            if not self.failure and not self._stop.wait(1):
                logging.getLogger(__name__).exception("A refresh failed.")
            self.failure = "The audit failed. The terminal that started the dashboard says why."
        finally:
            self._ended = time.monotonic()
            self._rest = min(3 * (self._ended - began), _LONGEST_REST_SECONDS)
            self._refreshing.release()


class OpenCases(ExitStack):
    """Closing it stops their refreshes, and removes temporary indexes and uploads."""

    def __init__(self) -> None:
        super().__init__()
        self._cases: dict[str, OpenCase] = {}
        self._naming = threading.Lock()

    def __iter__(self) -> Iterator[OpenCase]:
        return iter(list(self._cases.values()))

    def __len__(self) -> int:
        return len(self._cases)

    def add(self, find: Finder, first_refresh: Callable[[Case, Path], None]) -> OpenCase:
        """A case that is refused leaves nothing behind."""
        case, began = find(), time.time_ns()
        with ExitStack() as opened:
            path = opened.enter_context(index_path(case))
            first_refresh(case, path)
            self.callback(opened.pop_all().close)
        with self._naming:
            name = next(name for name in _names(case) if name not in self._cases)
            added = self._cases[name] = OpenCase(name, find, case, path, began)
        self.callback(added.close)
        return added

    def named(self, name: str | None) -> OpenCase | None:
        """With no name, the first."""
        return next(iter(self), None) if name is None else self._cases.get(name)

    def state(self) -> object:
        """Differs whenever pages would."""
        return [(c.name, c.revision, c.failure, stamp(c.case.folder)) for c in self]


def _names(case: Case) -> Iterator[str]:
    yield case.name
    if case.folder and Path(case.folder).name == case.name:
        yield f"{Path(case.folder).parent.name}/{case.name}"
    yield from (f"{case.name}-{number}" for number in itertools.count(2))
