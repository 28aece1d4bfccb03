"""The audit as JSON and CSV, written as it is read so that size does not matter."""

import codecs
import csv
from collections.abc import Iterable, Sequence
from typing import BinaryIO

import msgspec

from twice_audit.cases import Index, Reviews, document
from twice_audit.model.findings import Finding
from twice_audit.model.wording import plain_amount
from twice_report.findings import FindingView, finding_view
from twice_report.text import csv_cell

# Without the byte order mark, Excel reads a file in the local code page.
_FOR_EXCEL = "utf-8-sig"
_FINDING_COLUMNS = (
    *("id", "rule", "severity", "certainty", "threads", "node", "runs", "causes"),
    *("effect", "kind", "subject", "time", "message"),
)
_REVIEW_COLUMNS = (
    *("review", "reviewed_by", "reviewed_at", "review_reason", "recovered", "signed_off_by"),
)


def write_json(index: Index, reviews: Reviews, out: BinaryIO) -> None:
    """One item a line, which reads and diffs well."""
    out.write(msgspec.json.encode(document.head(index, reviews))[:-1])
    for name, items in document.sections(index, reviews).items():
        out.write(b',\n"%s":[' % name.encode())
        for number, item in enumerate(items):
            out.write((b",\n" if number else b"\n") + msgspec.json.encode(item))
        out.write(b"\n]")
    out.write(b"}\n")


def write_findings_csv(
    findings: Iterable[Finding], reviews: Reviews, out: BinaryIO, encoding: str = _FOR_EXCEL
) -> None:
    def row(finding: Finding) -> list[object]:
        view = finding_view(finding, reviews)
        fields = document.finding_json(view.finding, None)
        return [*map(fields.get, _FINDING_COLUMNS), *_review_cells(view)]

    write_csv((*_FINDING_COLUMNS, *_REVIEW_COLUMNS), map(row, findings), out, encoding)


def write_csv(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    out: BinaryIO,
    encoding: str = _FOR_EXCEL,
) -> None:
    writer = csv.writer(codecs.getwriter(encoding)(out))
    writer.writerow(header)
    writer.writerows([_cell(value) for value in row] for row in rows)


def _review_cells(view: FindingView) -> Sequence[object]:
    if not view.standing:
        return [None] * len(_REVIEW_COLUMNS)
    review, back = view.standing.review, view.standing.recovered
    recovered = ", ".join(f"{plain_amount(m.amount, m.currency)} {m.currency}" for m in back)
    return view.status, review.by, review.at.isoformat(), review.why, recovered, view.signer


def _cell(value: object) -> object:
    if isinstance(value, list | tuple):
        value = ", ".join(map(str, value))
    return csv_cell(value) if isinstance(value, str) else value
