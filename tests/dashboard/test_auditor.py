"""An auditor with files and no terminal, from an empty dashboard to the report."""

import csv
import re
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import choose, download, serving, settle, upload, visit
from twice_samples.quarter.recording import record_quarter
from twice_samples.quarter.style import Style

NAME = "../Q1 <b>refunds</b> & *more*"
NOTES = b"""Credit notes of the shop floor

Voucher;Booked;Sale;Total;State
CN-1;03/02/2026;SHOP-7001;19,90;released
CN-2;03/02/2026;SHOP-7001;19,90;released
CN-3;04/02/2026;SHOP-7002;twelve;released
CN-4;05/02/2026;SHOP-7003;5,00;released;5
"""
WRONG = b"id,created,kind,subject,amount,currency\nre_x,03/04/2026,refund,other-shop,42,USD\n"


@pytest.fixture
def quarter(tmp_path):
    return record_quarter(tmp_path / "given", Style(), ordinary=4), tmp_path / "given"


def press(page, name, **options):
    settle(page)
    page.get_by_role("button", name=name).click(**options)


def follow(page, name):
    page.get_by_label("Pages").get_by_role("link", name=name, exact=True).click()
    expect(page.get_by_label("Pages").locator("[aria-current]")).to_have_text(name)
    settle(page)


def says(page, words):
    expect(page.locator(".notice").filter(has_text=words)).to_be_visible()
    settle(page)
    assert not re.search(r"twice\.toml|twice run|terminal|uploads/", page.inner_text(".stMain"))


def tile(page, title):
    return page.locator(".figures .card").filter(has=page.get_by_text(title, exact=True))


def rows_of(page):
    return list(csv.DictReader(download(page, "CSV").decode("utf-8-sig").splitlines()))


def test_she_closes_a_quarter_in_the_browser(page, quarter, tmp_path):
    told, given = quarter
    (desk := tmp_path / "desk").mkdir()
    with serving(cwd=desk) as served:
        visit(page, served.url)
        make_the_case(page)
        add_the_files(page, given)
        set_the_limit(page)
        read_the_figures(page, told)
        map_her_own_table(page)
        set_the_period(page)
        search(page, told)
        address, overpaid = page.url.removeprefix(served.url), tile(page, "Overpaid").inner_text()
    assert [each.name for each in desk.glob("*/[!.]*")] == ["1-q1-b-refunds-b-more"]

    with serving(cwd=desk) as served:
        visit(page, served.url + address)
        expect(page.locator("h1")).to_have_text(NAME)
        assert tile(page, "Overpaid").inner_text() == overpaid
        follow(page, "Report")
        report = download(page, "Download .html").decode()
    assert "../Q1 &lt;b&gt;refunds&lt;/b&gt; &amp; *more*" in report
    assert "2026-02-01 to 2026-02-28" in report
    assert re.search(r"[\d,.]+ USD", overpaid)[0] in report


def make_the_case(page):
    press(page, "Make the case")
    says(page, "Give the case a name")
    page.get_by_label("Name of the case").fill(NAME)
    press(page, "Make the case", click_count=2, delay=60)
    says(page, "Add the app's checkpoint database")
    expect(page.locator("h1")).to_have_text(f"Set-up of {NAME}")


def add_the_files(page, given):
    upload(page, {"app.db": (given / "checkpoints.sqlite").read_bytes(), "app.db-wal": b""})
    says(page, "Audited")
    follow(page, "Overview")
    says(page, "Checkpoints alone")
    follow(page, "Set-up")
    upload(page, {"wrong.csv": WRONG, "stripe.csv": (given / "provider.csv").read_bytes()})
    says(page, 'wrong.csv, row 2: "03/04/2026" could be')
    press(page, "The day comes first")
    says(page, "Audited")
    wrong = page.get_by_test_id("stHorizontalBlock").filter(has_text="wrong.csv")
    expect(wrong).to_contain_text("2026-04-03")
    # The second click lands on the next file's button.
    wrong.get_by_role("button", name="Remove").click(click_count=2, delay=400)
    says(page, "Removed wrong.csv")
    says(page, "Audited")
    expect(page.locator(".file strong")).to_have_text(["app.db", "stripe.csv"])


def set_the_limit(page):
    follow(page, "Overview")
    expect(page.locator(".tests")).to_contain_text("Could not run")
    expect(page.get_by_text("Checkpoints alone")).to_have_count(0)
    follow(page, "Set-up")
    page.get_by_label("Limit", exact=True).fill("100")
    press(page, "Save the limit")
    expect(page.locator(".limit")).to_contain_text("Each refund above 100.00 USD")
    says(page, "Audited")


def read_the_figures(page, told):
    sums = {}
    for title in ("Overpaid", "Perhaps overpaid", "Owed to customers"):
        follow(page, "Overview")
        expect(page.locator(".tests")).not_to_contain_text("Could not run")
        figure = tile(page, title).get_by_role("link").first
        shown = figure.inner_text()
        figure.click()
        expect(page.locator(".total")).to_have_text(shown)
        sums[title] = sum(Decimal(row["amount"]) for row in rows_of(page))
        assert f"{sums[title]:,} USD" == shown
    truth = sum(each.truth.overpaid for each in told)
    assert 0 < sums["Overpaid"] <= truth <= sums["Overpaid"] + sums["Perhaps overpaid"]
    assert sums["Owed to customers"] == sum(each.truth.owed for each in told)


def map_her_own_table(page):
    follow(page, "Set-up")
    upload(page, {"notes.csv": NOTES})
    page.get_by_role("link", name="Choose its columns").click()
    expect(page.locator(".preview th")).to_have_text(
        ["Voucher", "Booked", "Sale", "Total", "State"]
    )
    columns = {"Date": "Booked", "Amount": "Total", "Order or charge": "Sale", "Status": "State"}
    choose(page, "Currency, if no column", "USD", typed=True)
    for label, option in {**columns, "Id of the refund": "Voucher"}.items():
        choose(page, label, option)
    expect(page.locator(".reading")).to_contain_text('the status "released" is not known')
    choose(page, "Statuses that mean paid", "released")
    page.keyboard.press("Escape")
    says(page, "Say which under Dates")
    choose(page, "Dates", "The day comes first")
    expect(page.locator(".reading")).to_contain_text("19.90 USD")
    press(page, "Save")
    says(page, "Audited")
    page.get_by_role("link", name="2 rejected").click()
    reasons = page.locator(".table").first.locator("tbody tr")
    expect(reasons).to_contain_text(['"twelve" under amount', "this row has 6"])
    follow(page, "Overview")
    gaps = tile(page, "Missing evidence").get_by_role("link")
    count = gaps.inner_text()
    gaps.click()
    expect(page.locator(".count")).to_contain_text(f" of {count}")


def set_the_period(page):
    follow(page, "Overview")
    page.locator(".periods summary").click()
    page.get_by_label("From", exact=True).fill("2026-02-01")
    page.get_by_label("To", exact=True).fill("2026-02-28")
    press(page, "Set the period")
    expect(page.locator(".title")).to_contain_text("2026-02-01 to 2026-02-28")
    settle(page)
    links = page.locator(".tw a[href^='/']:not(.periods a):not(:text('See all dates'))")
    addresses = links.evaluate_all("links => links.map(link => link.href)")
    assert [each for each in addresses if "from=2026-02-01&to=2026-02-28" not in each] == []
    tile(page, "Perhaps overpaid").get_by_role("link").click()
    expect(page.locator(".total")).to_be_visible()
    rows = rows_of(page)
    assert {row["date (UTC)"][:7] for row in rows} == {"2026-02"}
    assert "19.90" in [row["amount"] for row in rows]


def search(page, told):
    follow(page, "Effects")
    everything = rows_of(page)
    order = next(t.order for t in told if any(t.order.id in row.values() for row in everything))
    for name in (order.id, order.charge, order.customer):
        # Typed, and not entered.
        page.get_by_label("Search", exact=True).fill(name)
        rows = rows_of(page)
        assert any(order.id in row.values() for row in rows)
        assert len(rows) < len(everything) / 2
        assert f"q={name}" in page.url
    page.get_by_label("Search", exact=True).fill("SHOP-7001")
    page.get_by_label("Views").get_by_role("link", name="Duplicates").click()
    expect(page).to_have_url(re.compile(r"(?=.*q=SHOP-7001)(?=.*view=duplicates)(?=.*from=)"))
    expect(page.locator(".opener").first).to_contain_text("SHOP-7001")
    follow(page, "Overview")
