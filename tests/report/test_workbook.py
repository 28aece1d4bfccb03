import io
from datetime import UTC, datetime
from decimal import Decimal

import openpyxl
import pytest

from twice_report import workbook
from twice_report.workbook import Sheet, write_workbook


def written(*rows):
    out = io.BytesIO()
    write_workbook([Sheet("Rows", ["value"], ([value] for value in rows))], out)
    return openpyxl.load_workbook(out)


@pytest.mark.parametrize("text", ["=1+1", "{=A1}", "007", "http://a.invalid", "<r>a & b</r>"])
def test_text_stays_text(text):
    cell = written(text).active["A2"]
    assert (cell.value, cell.data_type, cell.hyperlink) == (text, "s", None)


def test_amounts_and_times_are_real():
    sheet = written(Decimal("42.50"), Decimal(8400), datetime(2030, 1, 2, 3, tzinfo=UTC)).active
    assert (sheet["A2"].value, sheet["A2"].number_format) == (42.5, "#,##0.00")
    assert (sheet["A3"].value, sheet["A3"].number_format) == (8400, "#,##0")
    assert sheet["A4"].value.isoformat() == "2030-01-02T03:00:00"


def test_rows_past_a_sheets_limit_go_on_to_the_next(monkeypatch):
    monkeypatch.setattr(workbook, "_MOST_ROWS", 2)
    assert {sheet.title: list(sheet.values)[1:] for sheet in written(1, 2, 3)} == {
        "Rows": [(1,), (2,)],
        "Rows 2": [(3,)],
    }
    assert list(written().active.values) == [("value",)]
