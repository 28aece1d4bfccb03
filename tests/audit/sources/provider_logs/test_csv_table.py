import pytest
from msgspec.structs import replace

from tests.audit.sources.provider_logs.logs import open_log, read, read_rows
from twice_audit.model.errors import AuditError
from twice_audit.model.provider import Record

HEADER = "id,created,kind,subject,amount,currency\n"
ROWS = "re_1,2026-03-14,refund,café,42.00,USD\nre_2,2026-03-15,refund,return-2,7.50,EUR\n"
CLEAN = HEADER + ROWS


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "byte order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "title": 'Refunds, "March\n\nid,17\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,,,\n"),
    "units": CLEAN.replace(ROWS, f",UTC,,,major,\n{ROWS}"),
    "rules": f"```\n{HEADER}-----\n{ROWS}```\n",
    "header case": HEADER.upper() + ROWS,
    "spaces": CLEAN.replace(",", "\xa0 , "),
    "quoted with spaces": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "column order": each_line(lambda line: ",".join(reversed(line.split(",")))),
    "extra column": each_line(lambda line: '"a, note",' + line),
    "trailing separator": each_line(lambda line: line + ","),
    "separate accents": CLEAN.replace("é", "e\u0301"),
    "joined exports": CLEAN.replace("re_2", "\ufeff" + HEADER + "re_2"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, name):
    saved, clean = (
        [replace(record, pointer=None) for record in read(tmp_path, text)]
        for text in (SAVED[name], CLEAN)
    )
    assert [record.subject for record in clean] == ["café", "return-2"]
    assert saved == clean


@pytest.mark.parametrize("rows_before", [0, 6000])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_excels_encodings_however_little_or_late_they_show(tmp_path, encoding, rows_before):
    text = HEADER + "re_0,2026-03-14,refund,return-0,1,USD\n" * rows_before
    last = read(tmp_path, f"{text}re_1,2026-03-14,refund,Ø,7.25 €,EUR\n".encode(encoding))[-1]
    assert (last.subject, str(last.money.amount)) == ("Ø", "7.25")


@pytest.mark.parametrize(
    "total",
    [
        "Total refunds,,,,42.00,USD",
        "Gesamtsumme,,,,49.50,",
        ",Total for March,,,1,",
        "Total:,49.50",
        "Yhteensä,,,,49.50,",
        ",,,,49.50,",
        ",,,,42.00,USD\n,,,,7.50,EUR",
    ],
)
def test_a_row_of_totals_has_a_label_or_adds_up(tmp_path, total):
    assert read(tmp_path, f"{CLEAN}{total}\n") == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    "row", [",,,,49.51,", "re_3,,,,42.00,USD", ",,,café,42.00,USD", "re_3,,,Total Oil,9,USD"]
)
def test_a_damaged_row_does_not_pass_for_totals(tmp_path, row):
    assert "is empty" in read(tmp_path, f"{CLEAN}{row}\n")[2].reason


def test_a_header_alone_is_an_empty_log(tmp_path):
    assert read(tmp_path, HEADER) == []


@pytest.mark.parametrize("column", ["id", "subject", "key"])
def test_a_quoted_cell_may_span_lines(tmp_path, column):
    first, second = read_rows(tmp_path, {column: 'one, "two"\n\nthree'}, {})
    assert getattr(first, column) == 'one, "two"\n\nthree'
    assert second.pointer.at == "log.csv:5"


@pytest.mark.parametrize("later", ["return-3", '"return-3"', 'return-3"'])
def test_an_unclosed_quote_costs_only_its_own_row(tmp_path, later):
    """Even where a later quote would close it and leave the right number of cells."""
    text = f'{HEADER}re_0,2026-03-14,refund,"return-0,1,USD\n{ROWS}'
    rejected, *records = read(tmp_path, f"{text}re_3,2026-03-14,refund,{later},1,USD\n")
    assert rejected.reason == "a quote is not closed where its cell ends"
    assert (rejected.pointer.at, rejected.subject) == ("log.csv:2", "return-0")
    assert [record.id for record in records] == ["re_1", "re_2", "re_3"]


@pytest.mark.parametrize(
    ("line", "reason", "subject"),
    [
        (b"re_0,2026-03-14,refund,return-9", "the header has 6 cells and this row has 4", None),
        (b"re_0,2026-03-14,refund,r,42.0", "the header has 6 cells and this row has 5", "r"),
        (b"re_0,2026-03-14,refund,a,b,1,USD", "the header has 6 cells and this row has 7", None),
        (b"re_0,2026-03-14,refund,caf\x81,1,USD", "it has bytes that are not text", None),
    ],
)
def test_a_damaged_row_keeps_its_subject_only_if_that_is_certain(tmp_path, line, reason, subject):
    rejected, *records = read(tmp_path, HEADER.encode() + line + b"\n" + ROWS.encode())
    assert (rejected.reason, rejected.subject) == (reason, subject)
    assert [type(record) for record in records] == [Record, Record]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("\ufeff \n\n", "the file is empty"),
        (CLEAN.replace("amount,", "sum,"), "no column is named amount"),
        (CLEAN.replace("currency", "currency,Amount"), "two columns are named amount"),
        ("name,town\nAda,London", "not a provider log"),
        (b"PK\x03\x04\x00\xff\xfe" * 50, "not a workbook or zip that can be read"),
        (bytes(range(256)) * 4, "not a provider log"),
        ("title\n" * 100 + CLEAN, "none of its first 100 lines"),
        (CLEAN + "x" * 100_001, "row 4: longer than the limit of 100,000 characters"),
    ],
    ids=range(9),
)
def test_a_file_that_cannot_be_used_gets_one_line(tmp_path, content, message):
    with pytest.raises(AuditError, match=rf"\A.*log\.csv.*{message}.*\Z"):
        read(tmp_path, content)


@pytest.mark.parametrize(("name", "message"), [("no.csv", "no such file"), ("", "not a regular")])
def test_a_path_that_is_no_file_is_refused(tmp_path, name, message):
    with pytest.raises(AuditError, match=message):
        open_log(tmp_path / name)
