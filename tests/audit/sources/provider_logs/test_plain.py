from decimal import Decimal

import pytest

from tests.audit.sources.provider_logs.logs import read, read_rows
from twice_audit.model.base import Money, Pointer
from twice_audit.model.provider import Record, RejectedRow


def test_a_row_becomes_a_record_that_points_to_it(tmp_path):
    assert read_rows(tmp_path, {"kind": "Refund", "currency": "usd", "key": "Key-1"}) == [
        Record(
            id="re_1",
            time=1_773_482_400 * 10**9,
            kind="refund",
            subject="return-99",
            money=Money(Decimal("42.00"), "USD"),
            key="Key-1",
            pointer=Pointer("record", "re_1", "log.csv:2"),
            spread=60 * 10**9,
        )
    ]


def test_key_status_subject_and_amount_are_optional(tmp_path):
    [record] = read(tmp_path, "id,created,kind,subject,amount,currency\nno_1,2026-03-14,notice,,,")
    assert (record.subject, record.money, record.key) == (None, None, None)


@pytest.mark.parametrize(
    "status", ["FAILED.", " Canceled", "reversed", "voided", "error", "Failed - no funds"]
)
def test_a_row_that_did_not_happen_is_marked_failed(tmp_path, status):
    [record] = read_rows(tmp_path, {"status": status, "amount": "n/a"})
    assert record.status == "failed"


@pytest.mark.parametrize("status", ["", "pending", "Succeeded", "Abgeschlossen"])
def test_a_row_that_happened(tmp_path, status):
    assert [record.status for record in read_rows(tmp_path, {"status": status})] == ["done"]


@pytest.mark.parametrize("status", ["on hold", "not paid", "Paid - then returned", "7"])
def test_an_unknown_status_is_reported_until_the_settings_explain_it(tmp_path, status):
    [rejected] = read_rows(tmp_path, {"status": status})
    assert f'the status "{status}" is not known' in rejected.reason
    assert read_rows(tmp_path, {"status": status}, succeeded=(status,))[0].status == "done"
    assert read_rows(tmp_path, {"status": status}, failed=(status.upper(),))[0].status == "failed"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"id": ""}, "the cell under id is empty"),
        ({"id": "8.81575E+15"}, 'a spreadsheet has rounded the id to "8.81575E+15"'),
        ({"created": "soon\nor later"}, '"soon or later" under created is not a time'),
        ({"amount": "-42.00"}, 'the amount "-42.00" is negative, as a reversal\'s is'),
        ({"amount": "(42.00)"}, 'the amount "(42.00)" is negative, as a reversal\'s is'),
    ],
)
def test_a_damaged_row_names_its_effect_and_the_rest_is_read(tmp_path, change, reason):
    rejected, record = read_rows(tmp_path, change, {"id": "re_2"})
    pointer = Pointer("file", "log.csv", "log.csv:2")
    assert rejected == RejectedRow(pointer, reason, "refund", "return-99", rejected.money)
    assert record.id == "re_2"


def test_a_row_of_totals_is_neither_a_record_nor_damage(tmp_path):
    total = {"id": "Total", "created": "", "kind": "", "subject": "", "status": ""}
    assert [record.id for record in read_rows(tmp_path, {}, total)] == ["re_1"]
