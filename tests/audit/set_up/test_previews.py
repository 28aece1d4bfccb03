"""An export in nobody's format, shown so that its columns can be chosen."""

import csv
import io
import json
import zipfile

import pytest
import xlsxwriter

from twice.formats.profiles import load_profiles
from twice_audit.model.errors import AuditError
from twice_audit.set_up.previews import grid_of, reading_of
from twice_audit.set_up.settings import ColumnSettings, ProviderLogSettings

HEADINGS = ["Beleg", "Gebucht", "Auftrag", "Betrag", "Notiz"]
ROWS = [
    ["G-1", "03.04.2026", "A-7", "12,50", "a, b, c, d, e, f, g, h"],
    ["G-2", "05.04.2026", "A-8", "7,00", "ana@example.com"],
]
TITLED = [["Gutschriften, Q2"], [], HEADINGS, *ROWS]


def text(separator, encoding):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows(TITLED)
    return out.getvalue().encode(encoding)


def workbook():
    out = io.BytesIO()
    with xlsxwriter.Workbook(out) as book:
        book.add_worksheet().write_row(0, 0, ["Bericht", "intern"])
        sheet = book.add_worksheet()
        for number, row in enumerate(TITLED):
            sheet.write_row(number, 0, row)
    return out.getvalue()


def zipped():
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", text(",", "utf-8"))
    return out.getvalue()


FILES = {
    "comma": lambda: text(",", "utf-8-sig"),
    "semicolon": lambda: text(";", "cp1252"),
    "tab": lambda: text("\t", "utf-16"),
    "xlsx": workbook,
    "zip": zipped,
    "json": lambda: json.dumps([dict(zip(HEADINGS, row, strict=True)) for row in ROWS]).encode(),
}


@pytest.mark.parametrize("kind", FILES)
def test_its_headings_are_found_and_an_unclear_date_is_a_question(kind, tmp_path):
    (path := tmp_path / "export").write_bytes(FILES[kind]())
    grid = grid_of(path)
    assert [name.capitalize() for name in grid.headings] == HEADINGS
    assert grid.rows[0] == ROWS[0]
    assert "ana@" not in grid.rows[1][-1]
    assert grid.values("AUFTRAG") == ["A-7", "A-8"]

    def read(**more):
        columns = ColumnSettings(grid.headings[1], amount=grid.headings[3])
        settings = ProviderLogSettings("", kind="refund", currency="EUR", columns=columns, **more)
        return reading_of(path, settings, load_profiles({}, {}))

    with pytest.raises(AuditError) as refusal:
        read()
    question = refusal.value.question
    assert (question.setting, set(question.answers)) == ("date_order", {"day-first", "month-first"})
    assert [str(r.money.amount) for r in read(date_order="day-first").records] == ["12.50", "7.00"]


@pytest.mark.parametrize(
    "content", [b"%PDF-1.7\n" + bytes(range(256)), b"a note", b"1,2\n3,4", b"[]"]
)
def test_what_is_no_table_is_refused(content, tmp_path):
    (path := tmp_path / "export").write_bytes(content)
    with pytest.raises(AuditError, match="headings"):
        grid_of(path)
