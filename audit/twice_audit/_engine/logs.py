"""Reading the providers' logs into the index's records."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from msgspec import Struct
from xxhash import xxh3_128

from twice.formats.profiles import Profiles
from twice_audit._effects import record_folding as folding
from twice_audit._effects.log_accounts import Intake, new_intake, take_in
from twice_audit._engine.stores import stamp_of
from twice_audit._index.writing import IndexWriter
from twice_audit._settings import ProviderLogSettings
from twice_audit._sources.provider_logs import ProviderLog
from twice_audit._sources.provider_logs.extract import open_log
from twice_audit._sources.removals import Removals
from twice_audit.model.progress import Progress, reported
from twice_audit.model.provider import Record


class _Ending(Struct, frozen=True):
    """How the last log ended, if rows that are appended to it can be read by themselves."""

    size: int
    digest: str
    lines: int


class Logs(Struct):
    """Where the reading of them all stands."""

    stamps: list[int] = []
    intakes: list[Intake] = []
    ending: _Ending | None = None


def read_logs(
    index: IndexWriter,
    settings: Sequence[ProviderLogSettings],
    profiles: Profiles,
    removals: Removals,
    progress: Progress,
) -> Logs:
    """One after another, from the end of the last reading if all before that is the same.

    No more of it can be kept: a row can change how its log's dates are read, or repeat another's.
    """
    stamps, records = [stamp_of([log.path]) for log in settings], index.records
    logs = index.fact("logs", Logs, Logs())
    if stamps == logs.stamps:
        return logs

    def add(number: int, record: Record) -> None:
        if not removals.has_forgotten(record):
            folding.add(records, number, record)

    last, ending = settings[-1].path, logs.ending if stamps[:-1] == logs.stamps[:-1] else None
    if not ending or _digest(last, ending.size) != ending.digest:
        logs, ending = Logs(), None
        records.clear()
    for number in range(len(settings) - 1 if ending else 0, len(settings)):
        log = open_log(settings[number], profiles)
        if ending and isinstance(log, ProviderLog):
            rows = log.after(ending.lines, logs.intakes[number].reach)
        else:
            rows = iter(log)
            logs.intakes.append(new_intake(log, settings[number]))
        intake = logs.intakes[number]
        rows = reported(rows, progress, f"Reading {intake.name}", None)
        take_in(intake, log, rows, partial(add, number))

    widest = max(intake.widest_spread for intake in logs.intakes)
    is_folded = len(settings) > 1 and folding.fold_twins(records, widest)
    for number, rejected in folding.fold_reversals(records):
        logs.intakes[number].rejected += filter(None, [rejected])
        is_folded = True
    logs.stamps, logs.ending = stamps, None
    if not is_folded and isinstance(log, ProviderLog) and (lines := log.settled_lines()):
        ending = _Ending(size := os.path.getsize(last), _digest(last, size), lines)
        logs.ending = ending if stamps[-1] == stamp_of([last]) else None
    index.put_fact("logs", logs)
    index.put_fact("rejected", [row for intake in logs.intakes for row in intake.rejected])
    return logs


def _digest(path: str, size: int) -> str:
    """Of the file's first bytes. A file that cannot be read is for its reader to refuse."""
    digest = xxh3_128()
    with suppress(OSError), open(path, "rb") as file:
        while block := file.read(min(size - file.tell(), 2**20)):
            digest.update(block)
    return digest.hexdigest()
