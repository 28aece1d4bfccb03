"""Reading one provider's log into the index, in parts cached by their content."""

from collections.abc import Sequence
from pathlib import Path

from twice.formats.profiles import Profiles
from twice_audit._effects import record_folding as folding
from twice_audit._effects.log_accounts import Intake, Sum
from twice_audit._index.rows import digest_of, pack, unpack
from twice_audit._index.writing import IndexWriter
from twice_audit._settings import ProviderLogSettings
from twice_audit._sources.provider_logs import ProviderLog
from twice_audit._sources.provider_logs.extract import LogExtract, open_log
from twice_audit._sources.provider_logs.records import LogRow, Outline, Part
from twice_audit._sources.removals import Removals
from twice_audit.model.progress import Progress
from twice_audit.model.provider import Record, RejectedRow


def read_log(
    index: IndexWriter,
    number: int,
    settings: ProviderLogSettings,
    profiles: Profiles,
    removals: Removals,
    progress: Progress,
) -> Intake:
    log, parts, rows = open_log(settings, profiles), list[Intake](), 0
    for place, part in enumerate(log.parts()):
        progress(f"Reading {Path(settings.path).name}", rows, None)
        parts.append(_take(index, number, place, part, removals))
        rows += parts[-1].read.rows
    index.logs.end_log(number, len(parts))
    return _intake_of(log, settings, parts)


def _take(index: IndexWriter, log: int, place: int, part: Part, removals: Removals) -> Intake:
    digest = digest_of(part.content)
    if kept := index.logs.part(log, place, digest):
        intake, outline = unpack(kept, tuple[Intake, Outline])
    else:
        rows, outline = part.read()
        intake = _intake_of_part(rows)
        rows = [r for r in rows if not (isinstance(r, Record) and removals.has_forgotten(r))]
        records = (row for row in rows if isinstance(row, Record))
        index.logs.put_part(log, place, records, filter(None, map(folding.charge_in, rows)))
        if outline.stands_alone:
            index.logs.keep_part(log, place, digest, pack((intake, outline)))
        index.keep()
    part.whole.add(outline)
    return intake


def _intake_of_part(rows: Sequence[LogRow]) -> Intake:
    read = Sum()
    for row in rows:
        read.add(row.money)
    records = [row for row in rows if isinstance(row, Record)]
    times = [row.time for row in rows if not isinstance(row, RejectedRow) and row.time]
    return Intake(
        kinds={record.kind for record in records},
        first=min(times, default=None),
        last=max(times, default=None),
        read=read.tally(),
        rejected=[row for row in rows if isinstance(row, RejectedRow)],
        widest_spread=max((record.spread for record in records), default=0),
    )


def _intake_of(
    log: ProviderLog | LogExtract, settings: ProviderLogSettings, parts: list[Intake]
) -> Intake:
    name, read = Path(settings.path).name, Sum()
    if isinstance(log, LogExtract):
        whole = Intake(kinds=set(log.kinds), first=log.first, last=log.last)
        name, parts = log.name, [whole, *parts]
    for part in parts:
        read.rows += part.read.rows
        for each in part.read.sums:
            read.sums[each.currency] += each.amount
    stated = {kind.lower() for kind in (log.format.kind, settings.kind) if kind}
    return Intake(
        name=name,
        format=log.format.name,
        provider=log.format.provider,
        kinds=stated.union(*(part.kinds for part in parts)),
        first=min((part.first for part in parts if part.first), default=None),
        last=max((part.last for part in parts if part.last), default=None),
        read=read.tally(),
        rejected=[row for part in parts for row in part.rejected],
        lack=log.lack(),
        zone_is_unknown=log.zone_is_unknown,
        widest_spread=max((part.widest_spread for part in parts), default=0),
        reach=log.reach,
        notes=log.notes,
    )
