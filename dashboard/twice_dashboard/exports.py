"""The audit as JSON and CSV, written as it is read so that size does not matter."""

import codecs
import csv
from collections.abc import Iterable, Sequence
from typing import BinaryIO

import orjson

from twice_audit import _document
from twice_audit._index.reading import Index
from twice_audit._records.findings import Finding
from twice_dashboard.text import csv_cell

_FINDING_COLUMNS = (
    *("id", "rule", "severity", "certainty", "threads", "node", "runs", "causes"),
    *("effect", "kind", "subject", "time", "message"),
)


def write_json(index: Index, out: BinaryIO) -> None:
    """One item a line, which reads and diffs well."""
    out.write(orjson.dumps(_document.head(index))[:-1])
    for name, items in _document.sections(index).items():
        out.write(b',\n"%s":[' % name.encode())
        for number, item in enumerate(items):
            out.write((b",\n" if number else b"\n") + orjson.dumps(item))
        out.write(b"\n]")
    out.write(b"}\n")


def write_findings_csv(findings: Iterable[Finding], out: BinaryIO) -> None:
    rows = map(_document.finding_json, findings)
    write_csv(_FINDING_COLUMNS, ([row.get(name) for name in _FINDING_COLUMNS] for row in rows), out)


def write_csv(header: Sequence[str], rows: Iterable[Sequence[object]], out: BinaryIO) -> None:
    writer = csv.writer(codecs.getwriter("utf-8")(out))
    writer.writerow(header)
    writer.writerows([_cell(value) for value in row] for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, list | tuple):
        value = ", ".join(map(str, value))
    return csv_cell(value) if isinstance(value, str) else value
