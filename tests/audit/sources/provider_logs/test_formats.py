"""Each provider's export, in each type of file, is known by its content."""

import csv
import io
import json
import zipfile
from datetime import datetime

import pytest
import xlsxwriter

from tests.audit.reconcile.exports import stripe_event, stripe_list, stripe_refund
from tests.audit.sources.provider_logs.logs import USUAL, open_log, read, read_rows
from twice_audit._settings import ColumnSettings
from twice_audit.model.errors import AuditError
from twice_audit.model.provider import Record, RejectedRow
from twice_audit.model.wording import moment, money

ADYEN = """\
Type,Psp Reference,Merchant Reference,Creation Date,TimeZone,Modification Reference,\
Gross Currency,Gross Debit (GC),Gross Credit (GC)
Settled,PSP1,order-1,2026-03-13 09:00:00,CET,MOD0,EUR,,1500.00
Refunded,PSP1,order-1,2026-03-14 11:00:05,CET,MOD1,EUR,1204.35,
Fee,,,2026-03-15 09:00:00,CET,Transaction Fees,EUR,,
"""
STRIPE = """\
balance_transaction_id,created_utc,currency,gross,reporting_category,source_id,charge_id,\
customer_facing_amount,customer_facing_currency
txn_0,2026-03-13 09:00:00,usd,1600.00,charge,PSP1,PSP1,1500.00,eur
txn_1,2026-03-14 10:00:05,usd,-1300.00,refund,MOD1,PSP1,-1204.35,eur
"""
PAYPAL = """\
Date,Time,TimeZone,Type,Status,Currency,Gross,Transaction ID,Reference Txn ID
03/02/2026,01:00:00,PST,Express Checkout Payment,Completed,EUR,"1,500.00",PSP1,
03/14/2026,03:00:05,PDT,Payment Refund,Completed,EUR,"-1,204.35",MOD1,PSP1
03/15/2026,03:00:05,PDT,Payment Refund,Completed,EUR,9.00,RECEIVED,PSP7
03/15/2026,03:00:05,PDT,Payment Refund,Denied,EUR,-9.00,DENIED,PSP1
"""
PAYPAL_GERMAN = """\
Datum,Uhrzeit,Zeitzone,Beschreibung,Währung,Brutto,Transaktionscode,Zugehöriger Transaktionscode
14.03.2026,11:00:05,Europe/Berlin,Rückzahlung,EUR,"-1.204,35",MOD1,PSP1
"""
PAYPAL_SPANISH = """\
Fecha,Hora,Zona horaria,Descripción,Divisa,Bruto,Id. de transacción,Id. de referencia de trans.
14/3/2026,11:00:05,Europe/Madrid,Reembolso de pago,EUR,"-1.204,35",MOD1,PSP1
"""
PLAIN = (
    "id,created,kind,subject,amount,currency\nMOD1,2026-03-14 10:00:05,refund,PSP1,1204.35,EUR\n"
)
THE_REFUND = ("MOD1", "2026-03-14 10:00:05 UTC", "refund", "PSP1", "1,204.35 EUR")


def refunds(rows):
    rows = list(rows)
    assert not [row for row in rows if isinstance(row, RejectedRow)]
    return [
        (row.id, moment(row.time), row.kind, row.subject, money(row.money))
        for row in rows
        if isinstance(row, Record) and row.status == "done"
    ]


def workbook(*sheets):
    file = io.BytesIO()
    options = {"strings_to_numbers": True, "default_date_format": "yyyy-mm-dd hh:mm"}
    with xlsxwriter.Workbook(file, options) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows, 2):
                sheet.write_row(number, 1, row)
    return file.getvalue()


def cells(text):
    return list(csv.reader(io.StringIO(text)))


def objects(text):
    return list(csv.DictReader(io.StringIO(text)))


FILES = {
    "csv": str,
    "xlsx": lambda text: workbook([["Notes"]], [["March"], *cells(text)]),
    "json": lambda text: json.dumps(objects(text), indent=1),
    "wrapped json": lambda text: json.dumps({"items": objects(text), "count": 1}),
    "json lines": lambda text: "\n".join(map(json.dumps, objects(text))),
}


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize(
    "text", [ADYEN, STRIPE, PAYPAL, PAYPAL_GERMAN, PAYPAL_SPANISH, PLAIN], ids=range(6)
)
def test_every_format_in_every_file_gives_the_one_refund(tmp_path, text, file):
    assert refunds(read(tmp_path, FILES[file](text))) == [THE_REFUND]


@pytest.mark.parametrize(
    ("currency", "expected"),
    [("usd", "42.00"), ("jpy", "4,200"), ("kwd", "4.200"), ("isk", "42")],
)
def test_stripes_minor_units(tmp_path, currency, expected):
    [record] = read(tmp_path, stripe_list(stripe_refund("re_1", currency=currency)))
    assert money(record.money) == f"{expected} {currency.upper()}"


def test_an_expanded_charge_is_still_the_subject(tmp_path):
    [record] = read(tmp_path, stripe_list(stripe_refund("re_1", {"id": "ch_1", "amount": 1})))
    assert (record.subject, money(record.money)) == ("ch_1", "42.00 USD")


def test_an_event_has_the_key_only_of_the_request_that_made_its_refund(tmp_path):
    listed = {"data": [stripe_refund("re_3"), stripe_refund("re_1")]}
    events = stripe_list(
        stripe_event("customer.created", {"id": "cus_1", "object": "customer"}, "k-0"),
        stripe_event("refund.created", stripe_refund("re_1"), "k-1"),
        stripe_event("refund.updated", stripe_refund("re_2"), "k-2"),
        stripe_event("charge.refunded", {"id": "ch_1", "refunds": listed}, "k-3"),
    )
    keys = [(row.id, row.key) for row in read(tmp_path, events) if isinstance(row, Record)]
    assert keys == [("re_1", "k-1"), ("re_2", None), ("re_3", "k-3"), ("re_1", None)]


@pytest.mark.parametrize(
    ("pages", "lack"),
    [
        ([stripe_refund("ch_1", object="charge")], "other things than refunds"),
        ([{"data": [], "has_more": True}], "has_more"),
        ([{"data": [stripe_refund("re_1")], "has_more": True}, {"data": []}], None),
        ([stripe_event("charge.refunded", {"id": "ch_1", "object": "charge"})], "refund.created"),
    ],
)
def test_a_log_may_show_that_it_is_incomplete(tmp_path, pages, lack):
    (tmp_path / "log").write_text("\n".join(map(json.dumps, pages)))
    log = open_log(tmp_path / "log")
    list(log)
    assert lack in log.lack() if lack else log.lack() is None


@pytest.mark.parametrize(
    ("created", "zone", "stated", "earliest", "hours"),
    [
        ("2026-03-14 11:00:05", "GMT+05:30", None, "2026-03-14 05:30:05", 0),
        ("2026-03-14 11:00:05", "CST", "Asia/Shanghai", "2026-03-14 03:00:05", 0),
        ("2026-03-14 11:00:05", "CST", None, "2026-03-13 21:00:05", 26),
        ("2026-03-14T11:00:05Z", "CST", None, "2026-03-14 11:00:05", 0),
        ("2026-10-25 02:30:05", "Europe/Berlin", None, "2026-10-25 00:30:05", 1),
        ("2026-03-14", "UTC", None, "2026-03-14 00:00:00", 24),
    ],
)
def test_a_time_is_only_as_exact_as_the_file_makes_it(
    tmp_path, created, zone, stated, earliest, hours
):
    text = ADYEN.replace("2026-03-14 11:00:05,CET", f"{created},{zone}")
    _, record, _ = read(tmp_path, text, time_zone=stated)
    assert (moment(record.time), record.spread // (3600 * 10**9)) == (f"{earliest} UTC", hours)


def test_an_unsettled_date_stops_the_audit_only_in_a_refund(tmp_path):
    unsettled = PAYPAL_SPANISH.replace("14/3", "4/3")
    assert refunds(read(tmp_path, unsettled.replace("Reembolso de pago", "Pago"))) == []
    with pytest.raises(AuditError, match="Set `date_order`"):
        read(tmp_path, unsettled)


def test_any_table_is_read_through_a_mapping(tmp_path):
    text = (
        "Nr;Tag;Zeit;Art;Beleg;Cent;Stand\nMOD1;14.03.2026;11:00:05;Gutschrift;PSP1;-120435;ok\n"
        "2;14.03.2026;11:00;Verkauf;PSP1;150000;ok\n3;14.03.2026;11:00;Gutschrift;PSP1;-5;Storno\n"
    )
    columns = ColumnSettings("Tag", "Nr", "Zeit", subject="Beleg", amount="Cent", status="Stand")
    rows = read(
        tmp_path,
        text,
        columns=columns,
        kind="Refund",
        currency="EUR",
        units="minor",
        sign="negative",
        only={"Art": ("gutschrift",)},
        failed=("storno",),
        time_zone="Europe/Berlin",
    )
    assert refunds(rows) == [THE_REFUND]
    with pytest.raises(AuditError, match="no column is named Tag"):
        read(tmp_path, text.replace("Tag", "Datum"), columns=columns, kind="refund")


def test_a_workbooks_own_numbers_and_dates_are_not_read_two_ways(tmp_path):
    header, when = cells(PLAIN)[0], datetime.fromisoformat("2026-03-04 10:00:05")
    first = [header, [17, when, "refund", "r", 1.234, "USD"]]
    second = [header, [8815750000000010, when, "refund", "r", 0.1 + 0.2, "USD"]]
    record, rounded = read(tmp_path, workbook(first, second))
    assert refunds([record]) == [("17", "2026-03-04 10:00:05 UTC", "refund", "r", "1.234 USD")]
    assert (record.pointer.at, rounded.pointer.at) == ("log.csv:4", "log.csv[Sheet2]:4")
    assert ("rounded the id" in rounded.reason, money(rounded.money)) == (True, "0.30 USD")


@pytest.mark.parametrize("error", ["#N/A", "#VALUE!", "#DIV/0!", ""])
@pytest.mark.parametrize("column", ["id", "subject", "amount", "status"])
def test_a_formula_with_no_value_rejects_its_row(tmp_path, column, error):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([USUAL, USUAL.values(), (USUAL | {"id": "#2"}).values()]):
            sheet.write_row(number, 0, row)
        sheet.write_formula(1, [*USUAL].index(column), "=Z9", None, error)
        sheet.write_formula(2, len(USUAL), "=Z9", None, error)
    rejected, record = read(tmp_path, file.getvalue())
    assert rejected.reason.startswith(f"the formula under {column} has no value")
    assert (record.id, money(record.money)) == ("#2", "42.00 USD")


@pytest.mark.parametrize("error", ["#N/A", "#NV", "#WERT!", "#\u00a1VALOR!", "#NAME?"])
def test_a_formulas_error_in_a_csv_is_no_subject(tmp_path, error):
    (rejected,) = read_rows(tmp_path, {"subject": error})
    assert (rejected.subject, error in rejected.reason) == (None, True)


def test_a_workbook_past_a_limit_is_refused_before_it_is_loaded(tmp_path, monkeypatch):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "id")
        sheet.write("XFD1048576", "far off")
    with pytest.raises(AuditError, match="20,000,000 cells"):
        read(tmp_path, file.getvalue())
    monkeypatch.setattr("twice_audit._sources.provider_logs.log.LARGEST_UNPACKED", 10**6)
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(10**6))
    with pytest.raises(AuditError, match="1 MB unpacked"):
        read(tmp_path, file.getvalue())


@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_damaged_json_line_costs_only_itself(tmp_path, place):
    lines = [json.dumps(stripe_refund(id)) for id in ("re_1", "re_2")]
    lines.insert(place, '{"id": "re_')
    rows = read(tmp_path, "\n".join(lines))
    assert rows.pop(place).pointer.at == f"log.csv:{place + 1}"
    assert [row.id for row in rows] == ["re_1", "re_2"]


@pytest.mark.parametrize(
    "text",
    [stripe_list(stripe_refund("re_1"))[:-9], '{"a":' * 9999, '{"error": "no such key"}'],
    ids=range(3),
)
def test_json_that_cannot_be_used_gets_one_line(tmp_path, text):
    with pytest.raises(AuditError, match=r"\A.*log\.csv: .*\Z"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    "written",
    ["4522268860022701.0", '"4,522,268,860,022,701"', "4\xa0522\xa0268\xa0860\xa0022\xa0701"],
)
def test_an_id_that_was_formatted_as_a_number_is_the_same_id(tmp_path, written):
    _, refund, _ = read(tmp_path, ADYEN.replace("PSP1", written).replace("MOD1", written))
    assert (refund.id, refund.subject) == ("4522268860022701", "4522268860022701")


@pytest.mark.parametrize("subject", ["1.0", "192.168.100.200", "2026.10"])
def test_a_subject_that_only_looks_like_a_number_is_left_alone(tmp_path, subject):
    assert read(tmp_path, ADYEN.replace("PSP1", subject))[1].subject == subject


def test_a_row_of_totals_may_have_its_label_in_any_column_and_sum_any_other(tmp_path):
    with_total = f"{ADYEN},9044537720,Total,,,77,,1204.35,1500.00\n"
    assert read(tmp_path, with_total) == read(tmp_path, ADYEN)


def test_a_missing_column_is_named_from_the_nearest_format(tmp_path):
    with pytest.raises(AuditError, match="no column is named Modification Reference"):
        read(tmp_path, ADYEN.replace("Modification Reference", "Other"))


def test_a_mapped_heading_that_is_not_there_names_its_key(tmp_path):
    columns = ColumnSettings(created="Creation Date", id="Modification Ref")
    with pytest.raises(AuditError, match=r"named Modification Ref\. Correct `id` under"):
        read(tmp_path, ADYEN, columns=columns, kind="refund")


def test_a_zones_abbreviation_is_not_corrected_to_another_continent(tmp_path):
    with pytest.raises(ValueError, match="Europe/"):
        read(tmp_path, ADYEN, time_zone="CEST")
