"""The stage that takes one thread at a time: join it, check it, store it."""

import sqlite3
from collections.abc import Sequence

from msgspec.structs import replace

from twice._profiles import Profiles
from twice_audit._approvals.clearing import with_approvals
from twice_audit._effects.presence import presence_of, subjects_in
from twice_audit._history.history import read_history
from twice_audit._history.state import ThreadState
from twice_audit._index import rows
from twice_audit._index.progress import Progress, reported
from twice_audit._index.staging import NO_THREAD, Staging
from twice_audit._join.requests import sort_calls
from twice_audit._join.thread import join_thread
from twice_audit._join.tree import SpanTree
from twice_audit._records.base import Source
from twice_audit._records.history import History
from twice_audit._rules import check_run
from twice_audit._rules.evidence_gap import about_gap
from twice_audit._settings import Settings
from twice_audit._sources.checkpoints import Store
from twice_audit._sources.checkpoints.rows import StoredThread


class ThreadsStage:
    def __init__(
        self,
        db: sqlite3.Connection,
        staging: Staging,
        stores: Sequence[Store],
        settings: Settings,
        profiles: Profiles,
    ) -> None:
        self._db = db
        self._staging = staging
        self._stores = stores
        self._settings = settings
        self._profiles = profiles
        self.spans = staging.foreign_spans()
        self.sources = [Source("checkpoints", store.location, 0) for store in stores]

    def run(self, progress: Progress) -> int:
        """Returns the number of threads."""
        db = self._db
        db.execute("CREATE TEMP TABLE homes (thread TEXT, store INTEGER)")
        for number, store in enumerate(self._stores):
            found = ((thread, number) for thread, _ in store.fingerprints())
            db.executemany("INSERT INTO homes VALUES (?, ?)", found)
        db.executemany(
            "INSERT INTO homes VALUES (?, NULL)", ((t,) for t in self._staging.threads())
        )
        total = int(db.execute("SELECT count(DISTINCT thread) FROM homes").fetchone()[0])
        threads = db.execute("SELECT thread, group_concat(store) FROM homes GROUP BY thread")
        for thread, stores in reported(threads, progress, "Auditing threads", total):
            self._audit(thread, sorted(map(int, stores.split(","))) if stores else [])
        self._audit_outsiders()
        return total

    def _audit(self, thread: str, stores: list[int]) -> None:
        staged = self._staging.of_thread(thread)
        tree = SpanTree(staged.spans)
        self.spans += len(tree.spans)
        history = History(thread)
        states = []
        for number in stores:
            stored = self._stores[number].read(thread)
            part = self._read(stored, number)
            history = _merged(history, part)
            if self._settings.state.subject or self._settings.approval:
                states.append(ThreadState(stored, part))
        run, requests = join_thread(tree, history, staged.gaps, self._profiles)
        run = with_approvals(run, requests, states, self._settings.approval)
        rows.put_run(self._db, run)
        rows.put_requests(self._db, requests)
        rows.put_presence(self._db, presence_of(run, subjects_in(states, self._settings.state)))
        rows.put_findings(self._db, check_run(run))

    def _read(self, stored: StoredThread, number: int) -> History:
        history = read_history(stored, self._settings.state)
        source = self.sources[number]
        times = [checkpoint.time for checkpoint in history.checkpoints]
        self.sources[number] = replace(
            source,
            read=source.read + len(times),
            rejected=source.rejected + len(history.gaps),
            first=min(filter(None, (source.first, *times)), default=None),
            last=max(filter(None, (source.last, *times)), default=None),
        )
        return history

    def _audit_outsiders(self) -> None:
        staged = self._staging.of_thread(NO_THREAD)
        tree = SpanTree(staged.spans)
        self.spans += len(tree.spans)
        requests, _ = sort_calls(None, tree, (), self._profiles)
        rows.put_requests(self._db, requests)
        rows.put_findings(self._db, (about_gap(gap, ()) for gap in staged.gaps))


def _merged(one: History, other: History) -> History:
    """A thread id that is in several databases: copies of one, or an app's several graphs."""
    if not one.checkpoints and not one.gaps:
        return other
    fuller, lesser = sorted((one, other), key=lambda history: -len(history.checkpoints))
    checkpoints = {c.id: c for history in (lesser, fuller) for c in history.checkpoints}
    return replace(
        fuller,
        checkpoints=tuple(checkpoints[id] for id in sorted(checkpoints)),
        gaps=fuller.gaps + lesser.gaps,
    )
