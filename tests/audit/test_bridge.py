"""Periods and the bridge, on a quarter in three currencies."""

import csv
import random
import shutil
from collections import Counter
from datetime import date, timedelta
from decimal import Decimal

import openpyxl
import pytest

import twice_audit
from tests.closing import LOG, audited, command, finding, mark, refund, succeeds
from twice_samples.quarter.recording import record_quarter
from twice_samples.quarter.style import Style

CURRENCIES = ("USD", "EUR", "JPY")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quarter") / "case"
    told = record_quarter(folder, Style(currencies=CURRENCIES), ordinary=4)
    audited(folder)
    return folder, told


@pytest.fixture
def case(recorded, tmp_path):
    return shutil.copytree(recorded[0], tmp_path / "case")


def rows_of(case):
    with (case / "provider.csv").open() as file:
        return list(csv.DictReader(file))


def refunds_in(rows, first="", last="9"):
    """The export's own total, worked out as an auditor would."""
    failed = {row["source_id"] for row in rows if row["reporting_category"] == "refund_failure"}
    paid = Counter()
    for row in rows:
        is_paid = row["reporting_category"] == "refund" and row["source_id"] not in failed
        if is_paid and first <= row["created_utc"][:10] <= last:
            paid[row["currency"].upper()] -= Decimal(row["gross"])
    return paid


def overlap(case, chance):
    """The export as two that share some rows."""
    rows = rows_of(case)
    start, end = sorted(chance.sample(range(5, len(rows) - 5), 2))
    for name, part in (("provider.csv", rows[:end]), ("later.csv", rows[start:])):
        with (case / name).open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(part)
    with (case / "twice.toml").open("a") as file:
        file.write('\n[[provider_log]]\npath = "later.csv"\n')


def review_at_random(case, chance):
    priced = [f for f in audited(case)["findings"] if f.get("excess") or f.get("owed")]
    for each in chance.choices(priced, k=10):
        (part,) = (each["excess"] or each["owed"]).values()
        most = int(Decimal(part["confirmed"]) + Decimal(part["possible"]))
        amount = f"--amount={chance.randint(1, most)}"
        action = chance.choice(("correct", "recovered", "written-off", "benign"))
        flags = ("--case", case, "--by=Ana", "--why=Checked.")
        if action == "correct":
            succeeds("review", "correct", each["id"], amount, *flags)
        elif action == "benign":
            succeeds("review", "sign", mark(case, each["id"], action), "--case", case, "--by=Ben")
        else:
            # Refused if a correction has put it above what is at stake.
            command("review", "mark", each["id"], "--as", action, amount, *flags)


def lines(audit):
    return Counter(
        {
            (currency, name): Decimal(value)
            for currency, bridge in audit["bridge"].items()
            for name, value in bridge.items()
        }
    )


def adds_up(audit, paid):
    found, totals = lines(audit), audit["totals"]
    assert min(found.values(), default=0) >= 0
    for code in CURRENCIES:
        b = Counter({name: amount for (its, name), amount in found.items() if its == code})
        assert b["paid"] == paid[code]
        faulted = b["paid"] - b["rightful"] - b["elsewhere"] + b["outside"]
        assert faulted - b["possible"] == b["overpaid"]
        closed = b["recovered"] + b["accepted"] + b["written_off"]
        assert b["overpaid"] + b["unconfirmed"] - closed == b["outstanding"]
        assert b["recovered"] == Decimal(totals["recovered"].get(code, 0))
        for line, part in (("overpaid", "confirmed"), ("possible", "possible")):
            each = (f.get("excess", {}).get(code, {}).get(part, 0) for f in audit["findings"])
            assert b[line] == sum(map(Decimal, each))
            assert b[line] == Decimal(totals["excess"].get(code, {}).get(part, 0))


def test_what_is_rightful_is_the_export_less_the_true_overpayment(recorded):
    case, told = recorded
    found, paid = lines(audited(case)), refunds_in(rows_of(case))
    for code in CURRENCIES:
        truth = sum(each.truth.overpaid for each in told if each.order.currency == code)
        least = found[code, "rightful"]
        assert least <= paid[code] - truth <= least + found[code, "possible"]
        assert found[code, "outside"] == found[code, "elsewhere"] == 0


@pytest.mark.parametrize("seed", range(3))
def test_the_bridge_adds_up_and_adjoining_periods_make_the_whole(case, seed):
    chance, rows = random.Random(seed), rows_of(case)
    if seed:
        overlap(case, chance)
    review_at_random(case, chance)
    whole = audited(case)
    adds_up(whole, refunds_in(rows))

    # A period that ends on the eve of a faulty payment parts it from the payment that it repeats.
    days = {f["paid_at"][:10] for f in whole["findings"] if f.get("excess")}
    starts = [date(2000, 1, 1), *map(date.fromisoformat, sorted(chance.sample(sorted(days), 4)))]
    ends = [*(start - timedelta(1) for start in starts[1:]), date(2100, 1, 1)]
    summed, ids = Counter(), []
    for first, last in zip(starts, ends, strict=True):
        part = audited(case, f"--from={first}", f"--to={last}")
        adds_up(part, refunds_in(rows, str(first), str(last)))
        summed.update(lines(part))
        ids += (f["id"] for f in part["findings"] if f["rule"] != "evidence-gap")
    assert sorted(ids) == sorted(f["id"] for f in whole["findings"] if f["rule"] != "evidence-gap")
    for key, amount in lines(whole).items():
        assert summed[key] == amount or key[1] in ("outside", "elsewhere")


def test_a_period_has_its_own_verdicts_exit_status_and_tests(recorded):
    case, _ = recorded
    whole = audited(case)
    worst = whole["findings"][0]
    day = worst["paid_at"][:10]
    one = twice_audit.audit(case, from_date=date.fromisoformat(day), to_date=day).to_dict()
    assert one == audited(case, f"--from={day}", f"--to={day}")
    assert one["period"] == {"from": day, "to": day, "time_zone": "UTC"}
    assert worst in one["findings"]
    assert 0 < one["totals"]["verdicts"]["incident"] < whole["totals"]["verdicts"]["incident"]
    assert 0 < sum(t["findings"] for t in one["tests"]) <= len(one["findings"])
    assert command("audit", case, f"--from={day}", f"--to={day}").status == 1
    before = command("audit", case, "--to=2001-01-01")
    assert before.status == 3
    assert "up to and including 2001-01-01 (UTC): 0 threads" in before.said
    assert "no thread and no provider record in this period" in before.said
    assert "Every payment was checked" not in before.said


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--from=03/04/2026"], "is not a day"),
        (["--from=2026-02-30"], "is not a day"),
        (["--from=2026-04-01", "--to=2026-03-31"], "before it begins"),
        (["--to=2026-03-31", "--time-zone=CEST"], "is no time zone"),
    ],
)
def test_a_period_that_cannot_be_read_is_refused(recorded, flags, message):
    ran = command("audit", recorded[0], *flags)
    assert ran.status == 2
    assert message in ran.said


def test_the_days_are_those_of_the_exports_time_zone(bench):
    rows = "id,created,kind,subject,amount,currency\nr1,2026-04-01 00:30,refund,order-1,5.00,EUR\n"
    refund(bench, "a", "order-2")
    case = bench.folder
    (case / "export.csv").write_text(rows)
    bench.settings(LOG.replace("provider.csv", "export.csv") + 'time_zone = "Europe/Berlin"\n')
    assert audited(case, "--from=2026-04-01")["bridge"]["EUR"]["paid"] == "5.00"
    assert audited(case, "--to=2026-03-31")["bridge"] == {}
    assert audited(case, "--to=2026-03-31", "--time-zone=UTC")["bridge"]["EUR"]["paid"] == "5.00"


def test_an_overpayment_that_no_export_shows_leaves_the_rest_rightful(bench):
    refund(bench, "a", "order-1")
    log = (bench.folder / "provider.csv").read_bytes()
    for thread in ("b", "c"):
        refund(bench, thread, "order-2")
    (bench.folder / "early.csv").write_bytes(log)
    bench.settings(LOG.replace("provider.csv", "early.csv"))
    assert finding(bench.folder, subject="order-2")["excess"]["USD"]["confirmed"] == "42.00"
    usd = audited(bench.folder)["bridge"]["USD"]
    assert [usd[line] for line in ("paid", "rightful", "outside", "overpaid")] == ["42.00"] * 4


def test_the_report_and_the_workpaper_list_who_owes_what(recorded, tmp_path):
    case, told = recorded
    for name in ("r.html", "r.xlsx"):
        succeeds("report", case, "--out", tmp_path / name)
    html, book = (tmp_path / "r.html").read_text(), openpyxl.load_workbook(tmp_path / "r.xlsx")
    sheets = {}
    for name in ("Bridge", "Recovery", "Owed", "Approvals"):
        header, *rows = book[name].values
        sheets[name] = [dict(zip(header, row, strict=True)) for row in rows]
    for sheet, end, amount in (("Recovery", "owed", "overpaid"), ("Owed", "approvals", "owed")):
        section = html.split(f'<h2 id="{sheet.lower()}"')[1].split(f'<h2 id="{end}"')[0]
        for order in (each.order for each in told if getattr(each.truth, amount)):
            # The evidence names no order for a charge that was only refunded by hand.
            assert order.id in section or order.charge in section
            assert order.customer in section
            assert {(order.customer, order.id), (order.customer, order.charge)} & {
                (r["customer"], r["order"]) for r in sheets[sheet]
            }
    for code in CURRENCIES:
        running, *rest = (Decimal(str(row[code])) for row in sheets["Bridge"])
        for row, amount in zip(sheets["Bridge"][1:], rest, strict=True):
            if row["line"] in ("Overpaid", "Outstanding"):
                assert amount == running
            else:
                running += amount
    assert any(r["decision"] == "rejected" and r["beyond approval"] for r in sheets["Approvals"])
    assert any(
        r["decision"] == "approved" and r["paid"] == r["approved"] for r in sheets["Approvals"]
    )


def test_a_report_of_one_thread_has_no_other_order_and_no_total_of_the_case(recorded, tmp_path):
    case, told = recorded
    own = next(each for each in told if each.truth.overpaid and len(each.threads) == 1)
    succeeds("report", case, "--out", tmp_path / "r.html", "--thread", own.threads[0])
    html = (tmp_path / "r.html").read_text()
    assert own.order.id in html
    assert not [e.order.id for e in told if e is not own and e.order.id in html]
    assert f"{refunds_in(rows_of(case))[own.order.currency]:,}" not in html
    assert 'id="tests"' not in html


def test_a_thread_outside_the_period_gets_no_empty_report(recorded, tmp_path):
    case, told = recorded
    thread = next(each.threads[0] for each in told if each.threads)
    ran = command("report", case, "--out", tmp_path / "r.md", "--thread", thread, "--to=2001-01-01")
    assert ran.status == 2
    assert "has nothing in the period" in ran.said


def test_a_pack_of_a_period_opens_and_verifies_as_that_period(case, tmp_path):
    period = (f"--from={sorted(row['created_utc'] for row in rows_of(case))[-30][:10]}",)
    succeeds("review", "sign-case", "--case", case, "--by=Ben", *period)
    pack = tmp_path / "pack.zip"
    assert "evidence is of all dates" in succeeds("report", case, "--out", pack, *period).said
    assert "reports, written again, are the same" in succeeds("verify", pack).said
    packed, wanted = audited(pack), audited(case, *period)
    assert packed["sign_off"]["holds"]
    for part in ("period", "bridge", "totals"):
        assert packed[part] == wanted[part]
    assert packed["bridge"] != audited(case)["bridge"]
