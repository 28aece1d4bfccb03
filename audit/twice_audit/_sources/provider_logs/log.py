"""A provider's log: a file of any type, in a format that its content gives away."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from twice.formats.profiles import Profiles
from twice_audit._settings import ProviderLogSettings
from twice_audit._sources.provider_logs.csv_table import CsvTable
from twice_audit._sources.provider_logs.formats import FORMATS
from twice_audit._sources.provider_logs.formats.mapped import mapped_format
from twice_audit._sources.provider_logs.formats.stripe_events import unpack_event
from twice_audit._sources.provider_logs.json_table import OPENING, JsonTable
from twice_audit._sources.provider_logs.records import RecordReader
from twice_audit._sources.provider_logs.tables import Layout, Table
from twice_audit._sources.provider_logs.xlsx_table import open_workbook
from twice_audit.model.errors import AuditError
from twice_audit.model.provider import Record, RejectedRow, SkippedRow

_ZIP = b"PK\x03\x04"


class ProviderLog:
    """Raises AuditError for a file that cannot be used, or whose meaning is not certain."""

    def __init__(self, settings: ProviderLogSettings, profiles: Profiles) -> None:
        formats = [mapped_format(settings.columns, settings)] if settings.columns else FORMATS
        tables = _open(Path(settings.path), [format.layout for format in formats])
        self._readers = [
            RecordReader(table, format, settings, profiles)
            for table in tables
            for format in formats
            if format.layout is table.layout
        ]
        self.format = self._readers[0].format

    def __iter__(self) -> Iterator[Record | SkippedRow | RejectedRow]:
        """In the file's order."""
        for reader in self._readers:
            yield from reader.read(reader.table.rows())

    def settled_lines(self) -> int | None:
        """How many lines were read, if appended ones could not change how. Ask once it has been."""
        reader = self._readers[0]
        is_settled = not reader.has_looked_around
        return (
            reader.table.settled_lines
            if isinstance(reader.table, CsvTable) and is_settled
            else None
        )

    def after(self, lines: int) -> Iterator[Record | SkippedRow | RejectedRow]:
        """The rest of a file that begins with one which had this many `settled_lines`."""
        (reader,) = self._readers
        assert isinstance(reader.table, CsvTable)
        return reader.read(reader.table.rows(lines))

    def lack(self) -> str | None:
        """Why the log is known to be incomplete. Ask once it has been read."""
        table = self._readers[0].table
        if isinstance(table, JsonTable) and table.has_more:
            return "its last page says `has_more`"
        return self.format.lack(table.rows()) if self.format.lack else None

    @property
    def zone_is_unknown(self) -> bool:
        return any(reader.times.zone_is_unknown for reader in self._readers)


def _open(path: Path, layouts: Sequence[Layout]) -> Sequence[Table]:
    # A pipe would not do: the file is read more than once.
    if not path.is_file():
        problem = "not a regular file" if path.exists() else "no such file"
        raise AuditError(f"{path}: {problem}. Give the path of the provider's log.")
    try:
        with path.open("rb") as file:
            start = file.read(4096)
    except OSError as error:
        raise AuditError(f"{path}: {error.strerror}. Check the provider log's path.") from error
    if start.startswith(_ZIP):
        return open_workbook(path, layouts)
    if OPENING.match(start):
        return [JsonTable(path, layouts, unpack_event)]
    return [CsvTable(path, layouts)]
