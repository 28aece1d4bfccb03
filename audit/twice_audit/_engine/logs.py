"""Reading the providers' logs into the index's records, in parts cached by their content."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from twice.formats.profiles import Profiles
from twice_audit._effects import record_folding as folding
from twice_audit._effects.log_accounts import Intake, intake_of, intake_of_part
from twice_audit._engine.stores import stamp_of
from twice_audit._index.rows import digest_of, pack, unpack
from twice_audit._index.writing import IndexWriter
from twice_audit._settings import ProviderLogSettings
from twice_audit._sources.provider_logs.extract import open_log
from twice_audit._sources.provider_logs.records import Outline, Part
from twice_audit._sources.removals import Removals
from twice_audit.model.progress import Progress
from twice_audit.model.provider import Record


class Logs(Struct):
    stamps: list[int] = []
    # Each by itself, and with the rows that are in doubt only beside the others.
    alone: list[Intake] = []
    intakes: list[Intake] = []


def read_logs(
    index: IndexWriter,
    settings: Sequence[ProviderLogSettings],
    profiles: Profiles,
    removals: Removals,
    progress: Progress,
) -> Logs:
    known, tables = index.fact("logs", Logs, Logs()), index.logs
    logs = Logs([stamp_of([log.path]) for log in settings])
    if logs.stamps == known.stamps:
        return known
    tables.unfold()
    for number, (each, stamp) in enumerate(zip(settings, logs.stamps, strict=True)):
        if [stamp] == known.stamps[number : number + 1]:
            logs.alone.append(known.alone[number])
            continue
        log, parts, rows = open_log(each, profiles), list[Intake](), 0
        for place, part in enumerate(log.parts()):
            progress(f"Reading {Path(each.path).name}", rows, None)
            parts.append(_take(index, number, place, part, removals))
            rows += parts[-1].read.rows
        tables.end_log(number, len(parts))
        logs.alone.append(intake_of(log, each, parts))

    tables.fold_charges()
    folding.fold_repeats(tables)
    if len(settings) > 1:
        folding.fold_twins(tables, max(intake.widest_spread for intake in logs.alone))
    logs.intakes = [replace(intake, rejected=list(intake.rejected)) for intake in logs.alone]
    for number, rejected in folding.fold_reversals(tables):
        logs.intakes[number].rejected.append(rejected)
    index.put_fact("logs", logs)
    index.put_fact("rejected", [row for intake in logs.intakes for row in intake.rejected])
    return logs


def _take(index: IndexWriter, log: int, place: int, part: Part, removals: Removals) -> Intake:
    digest = digest_of(part.content)
    if kept := index.logs.part(log, place, digest):
        intake, outline = unpack(kept, tuple[Intake, Outline])
    else:
        rows, outline = part.read()
        intake = intake_of_part(rows)
        rows = [r for r in rows if not (isinstance(r, Record) and removals.has_forgotten(r))]
        records = (row for row in rows if isinstance(row, Record))
        index.logs.put_part(log, place, records, filter(None, map(folding.charge_in, rows)))
        if outline.stands_alone:
            index.logs.keep_part(log, place, digest, pack((intake, outline)))
        index.keep()
    part.whole.add(outline)
    return intake
