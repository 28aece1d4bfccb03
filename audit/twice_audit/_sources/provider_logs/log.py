"""A provider's log: a file of any type, in a format that its content gives away."""

import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from python_calamine import CalamineError

from twice.formats.profiles import Profiles
from twice_audit._settings import ProviderLogSettings
from twice_audit._sources.provider_logs.csv_table import CsvTable
from twice_audit._sources.provider_logs.formats import FORMATS
from twice_audit._sources.provider_logs.formats.mapped import mapped_format
from twice_audit._sources.provider_logs.json_table import OPENING, JsonTable, lacks_pages
from twice_audit._sources.provider_logs.records import LogRow, Part, RecordReader
from twice_audit._sources.provider_logs.tables import Layout, LogFile, Table, quoted
from twice_audit._sources.provider_logs.xlsx_table import open_workbook
from twice_audit.model.errors import AuditError
from twice_audit.model.provider import Reach
from twice_audit.model.wording import counted

LARGEST_UNPACKED = 200_000_000
MOST_FILES = 1000

_ZIP = b"PK\x03\x04"
_TABLES = (".csv", ".tsv", ".tab", ".json", ".jsonl", ".ndjson", ".xlsx", ".xls", ".zip", ".gz")
_MOST_NAMED = 20


class ProviderLog:
    """Raises AuditError for a file that cannot be used, or whose meaning is not certain.

    Its `reach`, its `notes` and its `lack` are known once it has been read.
    """

    def __init__(self, settings: ProviderLogSettings, profiles: Profiles) -> None:
        formats = [mapped_format(settings.columns, settings)] if settings.columns else FORMATS
        self._left_out: list[str] = []
        tables = open_tables(
            Path(settings.path), [format.layout for format in formats], self._left_out
        )
        self._readers = [
            RecordReader(table, format, settings, profiles)
            for table in tables
            for format in formats
            if format.layout is table.layout
        ]
        self.format = self._readers[0].format
        if other := next(
            (r for r in self._readers if r.format.provider != self.format.provider), None
        ):
            raise AuditError(
                f"{settings.path}: it mixes two providers' logs ({self.format.name} and "
                f"{other.format.name}). Give each as a file of its own."
            )

    def __iter__(self) -> Iterator[LogRow]:
        for part in self.parts():
            rows, outline = part.read()
            part.whole.add(outline)
            yield from rows

    def parts(self) -> Iterator[Part]:
        """In the file's order."""
        return (part for reader in self._readers for part in reader.parts())

    def lack(self) -> str | None:
        """Why the log is known to be incomplete."""
        tables = (reader.table for reader in self._readers)
        if lacks_pages(page for t in tables if isinstance(t, JsonTable) for page in t.pages):
            return "a page says `has_more`, and the next one is missing"
        for format in dict.fromkeys(reader.format.name for reader in self._readers):
            readers = [reader for reader in self._readers if reader.format.name == format]
            rows = (row for reader in readers for row in reader.table.rows())
            if (lack := readers[0].format.lack) and (why := lack(rows)):
                return why
        return None

    @property
    def reach(self) -> Reach:
        stretches = (stretch for reader in self._readers for stretch in reader.stretches)
        lag = max(reader.lag for reader in self._readers)
        return Reach(tuple(sorted(stretches, key=lambda stretch: stretch.first)), lag)

    @property
    def notes(self) -> tuple[str, ...]:
        """What of the file was not audited."""
        types = sum(
            (Counter(reader.outline.skipped_types) for reader in self._readers), Counter[str]()
        )
        skipped = [f"{quoted(type)} ({counted(rows, 'row')})" for type, rows in types.most_common()]
        return (
            *_note("Only refunds are audited, and not", skipped),
            *_note("Not read, for want of a known header", list(map(quoted, self._left_out))),
        )

    @property
    def zone_is_unknown(self) -> bool:
        return any(reader.outline.zone_is_unknown for reader in self._readers)


def _note(says: str, names: list[str]) -> list[str]:
    more = f", and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    return [f"{says}: {', '.join(names[:_MOST_NAMED])}{more}."] if names else []


def open_tables(path: Path, layouts: Sequence[Layout], left_out: list[str]) -> Sequence[Table]:
    # A pipe would not do: the file is read more than once.
    if not path.is_file():
        problem = "not a regular file" if path.exists() else "no such file"
        raise AuditError(f"{path}: {problem}. Give the path of the provider's log.")
    try:
        file = LogFile(path, path.name, path.stat().st_size, lambda: path.open("rb"))
        return _Unpacking(layouts, left_out).tables(file)
    except OSError as error:
        problem = error.strerror or str(error)
        raise AuditError(f"{path}: {problem}. Check the provider log's path.") from error
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise AuditError(
            f"{path}: not a workbook or zip that can be read. Save it again, with no password."
        ) from error


class _Unpacking:
    """The limit holds for an archive and the workbooks in it together."""

    def __init__(self, layouts: Sequence[Layout], left_out: list[str]) -> None:
        self._layouts = layouts
        self._left_out = left_out
        self._unpacked = 0

    def tables(self, file: LogFile, *, is_member: bool = False) -> Sequence[Table]:
        with file.open() as opened:
            if opened.read(len(_ZIP)) == _ZIP:
                return self._of_archive(file, zipfile.ZipFile(opened), is_member)
        with file.text() as text:
            is_json = OPENING.match(text.read(4096))
        return [(JsonTable if is_json else CsvTable)(file, self._layouts)]

    def _of_archive(
        self, file: LogFile, archive: zipfile.ZipFile, is_member: bool
    ) -> Sequence[Table]:
        names = archive.namelist()
        self._unpacked += sum(part.file_size for part in archive.infolist())
        if self._unpacked > LARGEST_UNPACKED or len(names) > MOST_FILES:
            raise AuditError(
                f"{file.path}: larger than the limit of {LARGEST_UNPACKED // 10**6} MB unpacked, "
                f"in {MOST_FILES:,} files. Give the log as CSV files, with no zip."
            )
        if "xl/workbook.xml" in names:
            return open_workbook(file, archive, self._layouts, self._left_out)
        if is_member:
            raise AuditError(f"{file.path}: a zip inside a zip is not read. Unpack it.")
        tables: list[Table] = []
        for part in sorted(archive.infolist(), key=lambda part: _in_order(part.filename)):
            name = PurePosixPath(part.filename)
            if part.is_dir() or name.name.startswith("."):
                continue
            opener = partial(io.BytesIO, archive.read(part))
            member = LogFile(
                Path(f"{file.path}/{name}"), f"{file.name}/{name}", part.file_size, opener
            )
            try:
                tables += self.tables(member, is_member=True)
            except AuditError:
                if name.suffix.lower() in _TABLES:
                    raise
                self._left_out.append(str(name))
        if not tables:
            raise AuditError(f"{file.path}: it holds no provider log. Give CSV, xlsx or JSON.")
        return tables


def _in_order(name: str) -> str:
    """Page 2 comes before page 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)
