"""Reading the providers' logs that have changed, and folding their rows into records."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from twice.formats.profiles import Profiles
from twice_audit._effects import record_folding as folding
from twice_audit._effects.log_accounts import Intake
from twice_audit._engine.stores import stamp_of
from twice_audit._index.writing import IndexWriter
from twice_audit._settings import ProviderLogSettings
from twice_audit._sources.removals import Removals
from twice_audit.model.progress import Progress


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
        # The readers of exports take a tenth of an audit's start-up.
        from twice_audit._engine.log_parts import read_log

        logs.alone.append(read_log(index, number, each, profiles, removals, progress))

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
