"""Searching, filtering and paging, all kept in the address, and downloading the result."""

import csv
from datetime import datetime

import openpyxl
from playwright.sync_api import expect

from tests.dashboard.browsing import choose, column, visit


def test_filters_go_into_the_address_and_come_back_from_it(page, demo_url):
    visit(page, f"{demo_url}/threads?case=unguarded&page=2")
    expect(page.locator(".count")).to_have_text("26 to 36 of 36 threads")
    choose(page, "Verdict", "Incident")
    expect(column(page)).to_have_text(["refund-44", "refund-99"])
    choose(page, "Sort", "Last active first")
    expect(column(page)).to_have_text(["refund-99", "refund-44"])
    page.get_by_label("Search").fill("RETURN-44")
    page.keyboard.press("Enter")
    expect(page).to_have_url(
        f"{demo_url}/threads?case=unguarded&verdict=incident&sort=newest&q=RETURN-44"
    )
    page.reload()
    expect(column(page)).to_have_text(["refund-44"])
    expect(page.get_by_label("Search", exact=True)).to_have_value("RETURN-44")
    page.get_by_test_id("stSelectbox").first.get_by_role("button", name="Clear").click()
    expect(page).to_have_url(f"{demo_url}/threads?case=unguarded&sort=newest&q=RETURN-44")
    page.get_by_role("link", name="Clear the filters").click()
    expect(page.locator(".count")).to_have_text("1 to 25 of 36 threads")
    expect(page.get_by_label("Search", exact=True)).to_have_value("")


def test_an_address_that_matches_nothing_never_shows_everything(page, demo_url):
    for query in ("rule=unsafe-to-resume", "verdict=odd", "to=2001-01-01", "version=0"):
        visit(page, f"{demo_url}/threads?case=guarded&{query}")
        expect(page.locator(".empty")).to_contain_text("No thread matches")


def test_a_mangled_address_still_shows_a_page(page, demo_url):
    visit(page, f"{demo_url}/threads?page=99999&sort=odd&from=0001-01-01&to=soon")
    expect(page.locator(".count")).to_have_text("26 to 36 of 36 threads")
    visit(page, f"{demo_url}/effects?case=gone")
    expect(page.locator(".empty")).to_contain_text("No case named “gone” is open")
    page.locator(".cases summary").click()
    page.get_by_label("Cases").get_by_text("state").click()
    expect(page.locator(".empty")).to_contain_text("No effect was seen")


def test_the_views_tell_missing_keys_from_repeated_ones(page, demo_url):
    visit(page, f"{demo_url}/effects?view=missing-keys")
    expect(page.locator(".count")).to_have_text("1 to 25 of 45 effects")
    page.get_by_role("link", name="Repeated keys").click()
    expect(page.locator(".empty")).to_contain_text("No effect matches")
    visit(page, f"{demo_url}/effects?view=repeated-keys&case=guarded&q=99")
    expect(column(page, 3)).to_have_text(["Once"])
    expect(column(page, 5)).to_have_text(["refund:refund-99"])


def test_downloads_hold_every_row_that_the_filters_let_through(page, demo_url, tmp_path):
    def download(label):
        with page.expect_download() as started:
            page.get_by_role("button", name=label).click()
        started.value.save_as(path := tmp_path / started.value.suggested_filename)
        return path

    visit(page, f"{demo_url}/effects")
    assert len(list(csv.DictReader(download("CSV").read_text().splitlines()))) == 45
    visit(page, f"{demo_url}/effects?currency=USD")
    header, values = openpyxl.load_workbook(download("Excel")).active.values
    row = dict(zip(header, values, strict=True))
    assert (row["subject"], row["confirmed excess"], row["currency"]) == ("return-99", 42, "USD")
    assert isinstance(row["first sent (UTC)"], datetime)
