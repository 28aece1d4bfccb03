"""The cases that a dashboard has open, each kept up to date while someone is looking."""

import itertools
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from twice_audit._case import Case
from twice_audit._errors import AuditError
from twice_audit._index.progress import Progress, silent
from twice_audit._index.reading import Index
from twice_audit._opening import Refresher, index_path
from twice_audit._worker import refresh_apart


class OpenCase:
    def __init__(self, name: str, case: Case, path: Path) -> None:
        # Unlike `case.name`, no other open case has it.
        self.name = name
        self.case = case
        self.path = path
        # When the index was last known to match the evidence, and why not since, if it failed.
        self.checked = time.time_ns()
        self.failure: str | None = None

    def read(self) -> closing[Index]:
        return closing(Index(self.path))


class OpenCases(ExitStack):
    """Closing it removes the indexes that are temporary."""

    def __init__(self) -> None:
        super().__init__()
        self._cases: dict[str, OpenCase] = {}
        self._adding = threading.Lock()

    def __iter__(self) -> Iterator[OpenCase]:
        return iter(list(self._cases.values()))

    def __len__(self) -> int:
        return len(self._cases)

    def add(
        self, case: Case, refresher: Refresher = refresh_apart, progress: Progress = silent
    ) -> OpenCase:
        with ExitStack() as opened:
            path = opened.enter_context(index_path(case))
            refresher(case, path, progress)
            self.callback(opened.pop_all().close)
        with self._adding:
            name = next(name for name in _names(case) if name not in self._cases)
            self._cases[name] = OpenCase(name, case, path)
        return self._cases[name]

    def named(self, name: str | None) -> OpenCase:
        """With no name, the first."""
        if name is None:
            return next(iter(self))
        if name not in self._cases:
            raise AuditError(f"No case named {name!r} is open. Choose one from the menu above.")
        return self._cases[name]


def _names(case: Case) -> Iterator[str]:
    yield case.name
    if case.folder:
        yield f"{Path(case.folder).parent.name}/{case.name}"
    yield from (f"{case.name}-{number}" for number in itertools.count(2))
