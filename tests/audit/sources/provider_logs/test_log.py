"""Logs that come in several pieces: the files of a zip, and pages of JSON."""

import io
import zipfile

import pytest

from tests.audit.reconcile.exports import adyen_refund, plain_log, stripe_list, stripe_refund, table
from tests.audit.sources.provider_logs.logs import open_log, read
from twice_audit.model.errors import AuditError

ONE, TWO = (plain_log(stripe_refund(id)) for id in ("re_1", "re_2"))


def zipped(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def read_log(folder, content):
    rows = read(folder, content)
    log = open_log(folder / "log.csv")
    assert list(log) == rows
    return rows, log


def test_every_file_of_a_zip_is_read_or_named(tmp_path):
    files = {"10.CSV": TWO.encode("utf-16"), "9.csv": ONE, "__MACOSX/._9.csv": "", "a.pdf": "%PDF"}
    rows, log = read_log(tmp_path, zipped(files))
    assert [row.pointer.at for row in rows] == ["log.csv/9.csv:2", "log.csv/10.CSV:2"]
    assert log.notes == ('Not read, for want of a known header: "a.pdf".',)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"1.csv": ONE, "2.csv": TWO.replace("amount", "sum")}, "2.csv: no column is named amount"),
        ({"1.csv": ONE, "2.csv": table([adyen_refund("A")])}, "mixes two providers"),
        ({"1.zip": zipped({"1.csv": ONE})}, "a zip inside a zip"),
        ({"notes.txt": "Hello"}, "holds no provider log"),
        ({f"{number}.csv": "" for number in range(1001)}, "1,000 files"),
    ],
    ids=range(5),
)
def test_a_zip_that_cannot_be_used_gets_one_line(tmp_path, files, message):
    with pytest.raises(AuditError, match=message):
        read(tmp_path, zipped(files))


def page(ago, has_more):
    return stripe_list(stripe_refund(f"re_{ago}", ago=ago), has_more=has_more)


@pytest.mark.parametrize(
    "join",
    ["".join, "\n".join, lambda pages: zipped({f"{n}.json": p for n, p in enumerate(pages)})],
)
@pytest.mark.parametrize(
    ("pages", "is_whole"),
    [
        ([(10, True), (20, True), (30, False)], True),
        ([(10, True), (20, True)], False),
        ([(30, False), (10, True)], False),
        ([(30, True), (10, False)], False),
        ([(10, True), (10, True), (20, False)], True),
    ],
    ids=["whole", "cut", "a second is cut", "the first is cut", "begun again"],
)
def test_stripes_pages_are_judged_together(tmp_path, join, pages, is_whole):
    rows, log = read_log(tmp_path, join([page(*each) for each in pages]))
    assert [row.id for row in rows] == [f"re_{ago}" for ago, _ in pages]
    assert (log.lack() is None) == is_whole


def test_no_row_that_moves_money_is_left_out_without_a_word(tmp_path):
    types = "Chargeback", "Chargeback", "RefundedInSomeNewWay", ""
    rows, log = read_log(tmp_path, table([adyen_refund("A", type=type) for type in types]))
    assert log.notes == ('Only refunds are audited, and not: "Chargeback" (2 rows).',)
    assert "not a type of refund" in rows[2].reason
    assert "does not say of what type" in rows[3].reason
