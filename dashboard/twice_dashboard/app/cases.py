"""The cases that a dashboard has open, each kept up to date while someone is looking."""

import itertools
import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from twice_audit.cases import (
    AuditedCase,
    Case,
    Index,
    Reviews,
    find_case,
    index_path,
    read_reviews,
    refresh_in_child,
    stamp,
)
from twice_audit.model.errors import AuditError
from twice_audit.model.periods import Period
from twice_audit.set_up import kept_cases

# Called before each refresh, so that an edit to twice.toml counts as new evidence does.
Finder = Callable[[], Case]
# A large case rests between refreshes for a few times as long as one takes, up to this.
_LONGEST_REST_SECONDS = 30
# How often to look for new evidence, in the case being read and in the others.
_SECONDS_BETWEEN_LOOKS = 2
_SECONDS_FOR_OTHERS = 20


class OpenCase:
    def __init__(self, name: str, find: Finder, case: Case, path: Path, *, is_kept: bool) -> None:
        # Unlike `case.name`, no other open case has it.
        self.name = name
        self.find = find
        self.case = case
        self.path = path
        # Whether it was made in the dashboard.
        self.is_kept = is_kept
        # Why the last refresh failed, if it did.
        self.failure: AuditError | None = None
        # When the index was last known to match the evidence.
        self.checked = 0
        # None while there is no audit to show.
        self.revision: object = None
        self._reviews: tuple[object, Reviews] | None = None
        self._refreshing = threading.Lock()
        self._stop = threading.Event()
        self._ended = time.monotonic()
        self._rest = 0.0
        # The last change that someone made, the last that was audited, and the last removal.
        self._changed = self._audited = self._removed = 0
        self._changes = itertools.count(1)

    @property
    def is_busy(self) -> bool:
        """Whether a change that someone made is still to be audited."""
        return self._audited != self._changed

    @property
    def is_refreshing(self) -> bool:
        return self._refreshing.locked()

    @contextmanager
    def read(self, period: Period | None = None) -> Iterator[AuditedCase]:
        if not self.revision:
            raise AuditError(f"{self.name} has not been audited yet.")
        with self._open(period) as index:
            yield index

    def reviews(self, index: Index) -> Reviews:
        """Worked out again only when they, the index or its period have changed."""
        state, known = (index.revision(), index.period, stamp(self.case.folder)), self._reviews
        if not known or known[0] != state:
            known = self._reviews = state, read_reviews(self.case, index)
        return known[1]

    def note_change(self, *, is_removal: bool = False) -> None:
        """After a removal the old audit goes too, since it quotes the file."""
        change = next(self._changes)
        if is_removal:
            self._removed, self.revision = change, None
        self._changed = change

    def note_success(self, began: int) -> None:
        with self._open() as index:
            self.revision = index.revision()
        self.checked, self.failure = began, None

    def keep_up(self, every_seconds: float) -> None:
        """Starts a refresh in the background, if one is due."""
        due = self.is_busy or time.monotonic() - self._ended >= max(every_seconds, self._rest)
        if due and not self._stop.is_set() and self._refreshing.acquire(blocking=False):
            threading.Thread(target=self._refresh, daemon=True).start()

    def close(self) -> None:
        self._stop.set()
        with self._refreshing:
            self.revision = None

    @contextmanager
    def _open(self, period: Period | None = None) -> Iterator[AuditedCase]:
        try:
            with closing(AuditedCase(self.case, self.path, period)) as index:
                yield index
        except sqlite3.DatabaseError as error:
            raise AuditError(
                f"The index of {self.name} cannot be read: {error}. The next refresh rebuilds it."
            ) from error

    def _refresh(self) -> None:
        began, clock, change = time.monotonic(), time.time_ns(), self._changed
        try:
            if self._removed > self._audited:
                self.revision = None
                for file in self.path.parent.glob(f"{self.path.name}*"):
                    file.unlink(missing_ok=True)
            self.case = self.find()
            self.path.parent.mkdir(0o700, exist_ok=True)
            refresh_in_child(self.case, self.path, stop=self._stop)
            if self._removed <= change:
                self.note_success(clock)
        except AuditError as error:
            self.failure = error
        except OSError as error:
            self.failure = AuditError(str(error))
        except Exception:
            # Ctrl-C reaches the worker a moment before the dashboard stops.
            if not self.failure and not self._stop.wait(1):
                logging.getLogger(__name__).exception("A refresh failed.")
            self.failure = AuditError("The audit failed on a fault of Twice's own. Its log has it.")
        finally:
            self._ended, self._audited = time.monotonic(), change
            self._rest = min(3 * (self._ended - began), _LONGEST_REST_SECONDS)
            self._refreshing.release()
        if self.is_busy:
            self.keep_up(0)


class OpenCases(ExitStack):
    """Closing it stops their refreshes, and removes temporary indexes."""

    def __init__(self, home: Path) -> None:
        super().__init__()
        # Where the cases that are made in the dashboard are kept.
        self.home = home.resolve()
        self._cases: dict[str, OpenCase] = {}
        self._naming = threading.RLock()

    def __iter__(self) -> Iterator[OpenCase]:
        return iter(list(self._cases.values()))

    def __len__(self) -> int:
        return len(self._cases)

    def add(self, find: Finder, first_refresh: Callable[[Case, Path], None]) -> None:
        """A case that is refused leaves nothing behind."""
        case, began = find(), time.time_ns()
        with ExitStack() as opened:
            path = opened.enter_context(index_path(case))
            first_refresh(case, path)
            self.callback(opened.pop_all().close)
        self._list(find, case, path, is_kept=False).note_success(began)

    def reopen(self) -> None:
        """The kept cases. Each is audited once someone looks, so none holds up the start."""
        named = {each.case.folder for each in self}
        for case in kept_cases.kept_cases(self.home):
            if case.folder not in named:
                self._add_kept(case)

    def make(self, typed: str, like: Case | None = None) -> OpenCase:
        name = kept_cases.case_name(typed)
        with self._naming:
            if name.casefold() in map(str.casefold, self._cases):
                raise AuditError(f"There is a case named “{name}” already. Choose another name.")
            return self._add_kept(kept_cases.make_case(self.home, name, like))

    def delete(self, case: OpenCase) -> None:
        with self._naming:
            if case.is_kept and case.case.folder and self._cases.get(case.name) is case:
                kept_cases.delete_case(Path(case.case.folder))
                self._cases.pop(case.name).close()

    def named(self, name: str | None) -> OpenCase | None:
        """With no name, the first."""
        return next(iter(self), None) if name is None else self._cases.get(name)

    def keep_up(self, current: OpenCase | None) -> None:
        """The others take turns, however many there are."""
        others = [case for case in self if case is not current]
        if current:
            current.keep_up(_SECONDS_BETWEEN_LOOKS)
        for case in sorted(others, key=lambda case: (not case.is_busy, case.checked)):
            if not any(other.is_refreshing for other in others):
                case.keep_up(_SECONDS_FOR_OTHERS)

    def state(self) -> object:
        """Differs whenever pages would."""
        return [(c.name, c.revision, str(c.failure), c.is_busy, stamp(c.case.folder)) for c in self]

    def _add_kept(self, case: Case) -> OpenCase:
        path = self.enter_context(index_path(case))
        added = self._list(partial(find_case, case.folder), case, path, is_kept=True)
        added.note_change()
        return added

    def _list(self, find: Finder, case: Case, path: Path, *, is_kept: bool) -> OpenCase:
        with self._naming:
            name = next(name for name in _names(case) if name not in self._cases)
            added = self._cases[name] = OpenCase(name, find, case, path, is_kept=is_kept)
        self.callback(added.close)
        return added


def _names(case: Case) -> Iterator[str]:
    yield case.name
    if case.folder and Path(case.folder).name == case.name:
        yield f"{Path(case.folder).parent.name}/{case.name}"
    yield from (f"{case.name}-{number}" for number in itertools.count(2))
