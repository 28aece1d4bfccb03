"""Evidence that changes while a page is open."""

import sqlite3
import threading
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import serving, settle, visit
from twice_audit._case import find_case
from twice_audit._opening import refresh_in_child


def test_new_evidence_appears_and_the_reader_keeps_their_place(page, own_case):
    log = own_case / "provider.csv"
    paid = next(row for row in log.read_text().splitlines() if "refund,return-99" in row)
    with serving(own_case) as served:
        visit(page, f"{served.url}/effects?view=duplicates")
        page.get_by_role("link", name="refund · return-99").click()
        expect(page.locator(".opened")).to_contain_text("2 provider records")
        settle(page)
        (box := page.get_by_role("combobox", name="Overpaid in")).fill("half typed")
        main = page.get_by_test_id("stMain")
        main.evaluate("main => main.scrollTo(0, 120)")
        with log.open("a") as file:
            file.write(f"third{paid}\n")
        expect(page.locator(".opened")).to_contain_text("84.00 USD too much")
        expect(box).to_have_value("half typed")
        assert main.evaluate("main => main.scrollTop") >= 120


def test_a_failed_refresh_is_shown_until_one_succeeds(page, own_case):
    settings = own_case / "twice.toml"
    good = settings.read_text()
    with serving(own_case) as served:
        visit(page, served.url)
        settings.write_text(good.replace("provider.csv", "gone.csv"))
        alert = page.get_by_role("alert")
        expect(alert).to_contain_text("gone.csv")
        expect(alert).to_contain_text("the audit as of")
        expect(page.locator(".freshness")).to_contain_text("Out of date")
        settings.write_text(good)
        expect(alert).to_have_count(0)
        expect(page.locator(".freshness")).to_contain_text("As of")


def test_a_refresh_that_would_go_on_for_long_can_be_stopped(own_case, tmp_path):
    path, stop = tmp_path / "index.sqlite", threading.Event()
    with closing(sqlite3.connect(path, isolation_level=None)) as other_writer:
        other_writer.executescript("PRAGMA journal_mode = WAL; BEGIN IMMEDIATE")
        threading.Timer(1, stop.set).start()
        with pytest.raises(RuntimeError, match="It was stopped"):
            refresh_in_child(find_case(own_case), path, stop=stop)
