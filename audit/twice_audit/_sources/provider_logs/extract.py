"""Some rows of a provider's log, as they were read, and an outline of the rest."""

from collections.abc import Callable, Iterator
from hashlib import file_digest
from pathlib import Path

import msgspec
from msgspec import Struct

from twice.formats.profiles import Profiles
from twice_audit._settings import ProviderLogSettings
from twice_audit._sources.provider_logs.formats.format import Format
from twice_audit._sources.provider_logs.log import ProviderLog
from twice_audit._sources.provider_logs.records import LogRow, Outline, Part
from twice_audit._sources.provider_logs.tables import Layout
from twice_audit.model.errors import AuditError
from twice_audit.model.provider import Reach, Record, RejectedRow, SkippedRow, Stretch

SUFFIX = ".extract.json"


class LogExtract(Struct, frozen=True, kw_only=True):
    """It is read in place of a `ProviderLog`. Each row points to its place in the original.

    Packs store it, so its fields and those of its rows keep their names and meanings.
    """

    name: str
    sha256: str
    format_name: str
    provider: str | None
    # These speak of the whole log, and so decide what the lack of a record proves.
    kinds: tuple[str, ...]
    first: int | None
    last: int | None
    incomplete: str | None
    zone_is_unknown: bool
    records: tuple[Record, ...]
    rejected: tuple[RejectedRow, ...]
    skipped: tuple[SkippedRow, ...] = ()
    # Absent from the first packs, whose rows count as one stretch.
    stretches: Reach | None = None

    def __iter__(self) -> Iterator[LogRow]:
        yield from self.records
        yield from self.rejected
        yield from self.skipped

    def parts(self) -> Iterator[Part]:
        yield Part(None, lambda: (list(self), Outline()), Outline())

    @property
    def format(self) -> Format:
        name = f"extract, {self.format_name}"
        return Format(name=name, layout=Layout({}), provider=self.provider)

    @property
    def reach(self) -> Reach:
        whole = (Stretch(self.first, self.last),) if self.first and self.last else ()
        return self.stretches or Reach(whole)

    @property
    def notes(self) -> tuple[str, ...]:
        return ()

    def lack(self) -> str | None:
        return self.incomplete


def open_log(settings: ProviderLogSettings, profiles: Profiles) -> ProviderLog | LogExtract:
    path = settings.path
    if not path.endswith(SUFFIX):
        return ProviderLog(settings, profiles)
    try:
        return msgspec.json.decode(Path(path).read_bytes(), type=LogExtract)
    except (OSError, msgspec.MsgspecError, RecursionError) as error:
        raise AuditError(f"{path} cannot be read ({error}). Ask for a new pack.") from error


def extract(path: Path, log: ProviderLog, packed: Callable[[LogRow], LogRow | None]) -> LogExtract:
    """`packed` gives what is to be kept of a row, if anything."""
    kinds = {log.format.kind.lower()} if log.format.kind else set()
    times: list[int] = []
    kept: list[LogRow] = []
    for row in log:
        if not isinstance(row, RejectedRow) and row.time:
            times = [min([row.time, *times]), max([row.time, *times])]
        if isinstance(row, Record):
            kinds.add(row.kind)
        if part := packed(row):
            kept.append(part)
    with path.open("rb") as file:
        digest = file_digest(file, "sha256").hexdigest()
    return LogExtract(
        name=path.name,
        sha256=digest,
        format_name=log.format.name,
        provider=log.format.provider,
        kinds=tuple(sorted(kinds)),
        first=min(times, default=None),
        last=max(times, default=None),
        incomplete=log.lack(),
        zone_is_unknown=log.zone_is_unknown,
        records=tuple(row for row in kept if isinstance(row, Record)),
        rejected=tuple(row for row in kept if isinstance(row, RejectedRow)),
        skipped=tuple(row for row in kept if isinstance(row, SkippedRow)),
        stretches=log.reach,
    )
