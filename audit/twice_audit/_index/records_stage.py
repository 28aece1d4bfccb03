"""The stage that reads the providers' logs and gives each record to its effect."""

import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from twice_audit._effects.matching import Coverage, match_loosely, match_surely
from twice_audit._index import rows, schema
from twice_audit._index.lookup import RequestLookup
from twice_audit._index.progress import Progress, reported
from twice_audit._records.base import Gap, Source
from twice_audit._records.effects import Match
from twice_audit._records.provider import Record, RejectedRow
from twice_audit._rules.evidence_gap import about_gap
from twice_audit._settings import ProviderLogSettings
from twice_audit._sources.provider_logs import read_provider_log
from twice_audit._wording import as_time, counted

_MAX_POINTERS = 20


class RecordsStage:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._requests = RequestLookup(db)
        self.sources: list[Source] = []
        self.coverage: list[Coverage] = []
        # Effects that a row which could not be read may have been about.
        self.doubted: set[str] = set()

    def read(self, logs: Sequence[ProviderLogSettings], progress: Progress) -> None:
        """Comes first, so that a log which cannot be used is refused at once."""
        self._rejected = {log.path: self._read_log(log, progress) for log in logs}

    def match(self, progress: Progress) -> None:
        db = self._db
        total = db.execute("SELECT count(*) FROM records").fetchone()[0]
        db.execute("CREATE TEMP TABLE matched (row INTEGER PRIMARY KEY, effect TEXT, basis TEXT)")
        for row, record in reported(self._unmatched(), progress, "Matching records", total):
            if found := match_surely(record, self._requests):
                self._put(row, *found)
        self._apply()
        # A lost response's record has an id that the app never saw, and a captured request may
        # have no subject. The record of its retry then tells whose it is.
        db.execute("CREATE INDEX records_by_subject ON records (subject, kind)")
        for row, record in self._unmatched():
            if found := self._match_sibling(record) or match_loosely(record, self._requests):
                self._put(row, *found)
        self._apply()
        schema.add_indexes(db, schema.RECORD_INDEXES)
        for path, rejected in self._rejected.items():
            self._report(Path(path).name, rejected)

    def _read_log(self, log: ProviderLogSettings, progress: Progress) -> list[RejectedRow]:
        period = None
        if log.complete_from and log.complete_to:
            period = (as_time(log.complete_from), as_time(log.complete_to))
        coverage = Coverage(period)
        rejected: list[RejectedRow] = []
        source = Source("provider-log", log.path, 0)
        read, first, last = 0, None, None
        for row in reported(
            read_provider_log(log), progress, f"Reading {Path(log.path).name}", None
        ):
            if isinstance(row, RejectedRow):
                rejected.append(row)
                continue
            read, first, last = read + 1, min(first or row.time, row.time), max(last or 0, row.time)
            coverage.kinds.add(row.kind)
            self._db.execute(
                "INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, NULL, NULL, ?)",
                (row.id, row.kind, row.subject or "", row.time, rows.pack(row)),
            )
        self.coverage.append(coverage)
        self.sources.append(
            replace(source, read=read, rejected=len(rejected), first=first, last=last)
        )
        return rejected

    def _unmatched(self) -> Iterator[tuple[int, Record]]:
        for row, body in self._db.execute("SELECT rowid, body FROM records WHERE effect IS NULL"):
            yield row, rows.unpack(body, Record)

    def _match_sibling(self, record: Record) -> tuple[str, Match] | None:
        if not record.subject:
            return None
        siblings = self._db.execute(
            "SELECT effect, body FROM records "
            "WHERE subject = ? AND kind = ? AND effect IS NOT NULL LIMIT 200",
            (record.subject, record.kind),
        )
        effects = {e for e, body in siblings if rows.unpack(body, Record).money == record.money}
        return (effects.pop(), Match(record, "subject")) if len(effects) == 1 else None

    def _put(self, row: int, effect: str, match: Match) -> None:
        self._db.execute("INSERT INTO matched VALUES (?, ?, ?)", (row, effect, match.basis))

    def _apply(self) -> None:
        self._db.execute(
            "UPDATE records SET effect = matched.effect, basis = matched.basis "
            "FROM matched WHERE records.rowid = matched.row"
        )
        self._db.execute("DELETE FROM matched")

    def _report(self, name: str, rejected: list[RejectedRow]) -> None:
        """A row that cannot be read is a gap in the threads of its subject, or else the case's."""
        by_thread: dict[str | None, list[RejectedRow]] = {}
        for row in rejected:
            about = self._requests.with_subject(row.subject) if row.subject else []
            self.doubted.update(request.effect for request in about)
            for thread in {request.thread for request in about} or {None}:
                by_thread.setdefault(thread, []).append(row)
            if not about:
                # It could be about any effect, so no missing record proves anything.
                self.coverage.clear()
        for thread, theirs in by_thread.items():
            gap = Gap(
                f"provider-log:{name}",
                f"{counted(len(theirs), 'row')} of {name} could not be read, and may show a "
                f"duplicate ({theirs[0].pointer.at}: {theirs[0].reason.rstrip('.')}).",
                "Correct it, or export the log again.",
                evidence=tuple(row.pointer for row in theirs[:_MAX_POINTERS]),
            )
            rows.put_findings(self._db, [about_gap(gap, (thread,) if thread else ())])
            self._db.execute("UPDATE threads SET gaps = gaps + 1 WHERE thread = ?", (thread,))
