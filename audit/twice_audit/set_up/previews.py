"""The first rows of an export: as they stand in the file, and as some settings would read them."""

from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from twice.formats.profiles import Profiles
from twice_audit._masking import mask
from twice_audit._settings import ProviderLogSettings
from twice_audit._sources.provider_logs.log import ProviderLog, open_tables
from twice_audit._sources.provider_logs.tables import Layout, heading
from twice_audit.model.errors import AuditError
from twice_audit.model.provider import Record, RejectedRow, SkippedRow

_ROWS_READ = 2000
_LONGEST_CELL = 200
_MOST_COLUMNS = 200
# No file has it, so that reading one asks which of its headings are meant.
_UNKNOWN = Layout({"created": ("\0 none \0 \1",)})


class Grid(NamedTuple):
    headings: list[str]
    # Masked.
    rows: list[list[str]]

    def values(self, column: str) -> list[str]:
        """The commonest first."""
        places = [at for at, name in enumerate(self.headings) if heading(name) == heading(column)]
        cells = Counter(row[at] for at in places for row in self.rows)
        return [cell for cell, _ in cells.most_common() if cell]


class Reading(NamedTuple):
    format: str
    records: list[Record]
    rejected: list[RejectedRow]
    skipped: int


def grid_of(path: Path) -> Grid:
    """Raises AuditError for a file that holds no table."""
    found: list[str] = []
    try:
        open_tables(path, [_UNKNOWN], [])
    except AuditError as error:
        if not error.question:
            raise
        found = list(error.question.answers)
    if not found:
        raise AuditError("No row of it looks like a table's headings. Save it as CSV or as xlsx.")
    headings = found[:_MOST_COLUMNS]
    layout = Layout({str(at): (name,) for at, name in enumerate(headings)})
    rows = islice(open_tables(path, [layout], [])[0].rows(), _ROWS_READ)
    cells = ([row.cells.get(at, "") for at in layout.required] for row in rows if row.cells)
    return Grid(headings, [[mask(cell[:_LONGEST_CELL]) for cell in row] for row in cells])


def reading_of(path: Path, settings: ProviderLogSettings, profiles: Profiles) -> Reading:
    """Raises AuditError as an audit would."""
    log = ProviderLog(replace(settings, path=str(path)), profiles)
    rows = list(islice(log, _ROWS_READ))
    return Reading(
        log.format.name,
        [row for row in rows if isinstance(row, Record)],
        [row for row in rows if isinstance(row, RejectedRow)],
        sum(isinstance(row, SkippedRow) for row in rows),
    )
