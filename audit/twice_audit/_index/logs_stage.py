"""The stage that reads the providers' logs into the table of records."""

import os
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from msgspec import Struct
from xxhash import xxh3_128

from twice.formats.profiles import Profiles
from twice_audit._index.freshness import stamp_of
from twice_audit._index.log_intake import Intake, new_intake, take_in
from twice_audit._index.record_table import RecordTable
from twice_audit._index.rows import get_fact, put_fact
from twice_audit._settings import ProviderLogSettings
from twice_audit._sources.provider_logs import ProviderLog
from twice_audit._sources.provider_logs.extract import LogExtract, open_log
from twice_audit.model.progress import Progress, reported
from twice_audit.model.provider import RejectedRow


class _Ending(Struct, frozen=True):
    """How the last log ended, if rows that are appended to it can be read by themselves."""

    size: int
    digest: str
    lines: int


class Logs(Struct):
    stamps: list[str] = []
    intakes: list[Intake] = []
    ending: _Ending | None = None


def read_logs(
    db: sqlite3.Connection,
    settings: Sequence[ProviderLogSettings],
    profiles: Profiles,
    progress: Progress,
) -> Logs:
    """As a rule all or none: a row can change how its log's dates are read, or repeat another's."""
    stamps = [stamp_of([log.path]) for log in settings]
    known = get_fact(db, "logs", Logs, Logs())
    if stamps == known.stamps:
        return known
    reading = _Reading(db, settings, profiles, progress)
    is_same_but_last = stamps[:-1] == known.stamps[:-1]
    logs = (is_same_but_last and reading.the_rest(known)) or reading.everything()
    logs.stamps = stamps
    if stamps[-1] != stamp_of([settings[-1].path]):
        logs.ending = None
    put_fact(db, "logs", logs)
    return logs


class _Reading:
    def __init__(
        self,
        db: sqlite3.Connection,
        settings: Sequence[ProviderLogSettings],
        profiles: Profiles,
        progress: Progress,
    ) -> None:
        self._db = db
        self._settings = settings
        self._last = settings[-1]
        self._profiles = profiles
        self._progress = progress

    def everything(self) -> Logs:
        table, logs, count = RecordTable(self._db), Logs(), len(self._settings)
        with table.refilled():
            for number, settings in enumerate(self._settings):
                log = open_log(settings, self._profiles)
                logs.intakes.append(intake := new_intake(log, settings))
                rows = reported(log, self._progress, f"Reading {intake.name}", None)
                take_in(intake, log, rows, partial(table.add, number))
            if not table.needs_folding(count):
                logs.ending = self._ending(log)
                return logs
            for number, reversal in table.fold(count):
                reason = "it takes back one of several refunds, and does not say which"
                logs.intakes[number].rejected.append(
                    RejectedRow(reversal.pointer, reason, reversal.kind, None, reversal.money)
                )
        return logs

    def the_rest(self, known: Logs) -> Logs | None:
        """None unless the last log has only grown, by rows that say nothing of the others."""
        ending, count = known.ending, len(self._settings)
        if not ending or _digest(self._last.path, ending.size) != ending.digest:
            return None
        table, log = RecordTable(self._db), ProviderLog(self._last, self._profiles)
        rest = log.after(ending.lines, known.intakes[-1].reach)
        take_in(known.intakes[-1], log, rest, partial(table.append, count - 1))
        known.ending = self._ending(log)
        return None if table.needs_folding(count) else known

    def _ending(self, log: ProviderLog | LogExtract) -> _Ending | None:
        if not isinstance(log, ProviderLog) or not (lines := log.settled_lines()):
            return None
        size = os.path.getsize(self._last.path)
        return _Ending(size, _digest(self._last.path, size), lines)


def _digest(path: str, size: int) -> str:
    """Of the file's first bytes. A file that cannot be read is for its reader to refuse."""
    digest = xxh3_128()
    with suppress(OSError), open(path, "rb") as file:
        while block := file.read(min(size - file.tell(), 2**20)):
            digest.update(block)
    return digest.hexdigest()
