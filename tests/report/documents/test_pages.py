"""Reviewing and downloading, in a browser."""

import json
import re
import shutil

from playwright.sync_api import expect

from tests.audit.packs.packs import members
from tests.closing import LOG, audited, finding, mark, refund, succeeds
from tests.dashboard.browsing import new_page, serving, settle, visit
from tests.dashboard.pages.hostile_case import MARKUP


def main(page):
    return page.get_by_test_id("stMain")


def submit(page, button, **fields):
    for label, text in fields.items():
        page.get_by_label(label.replace("_", " ")).fill(text)
    page.get_by_role("button", name=button).click()


def test_one_person_marks_a_group_and_another_signs_it_off(own_case, page, browser):
    with serving(own_case) as served:
        visit(page, f"{served.url}/reviews")
        page.get_by_role("link", name="Paid or sent more than once").first.click()
        page.get_by_test_id("stRadio").get_by_text("recovered").click()
        submit(page, "Save for 2 findings", Your_name="Ana")
        expect(main(page)).to_contain_text("The reason is missing")
        submit(page, "Save for 2 findings", Why=MARKUP)
        expect(main(page)).to_contain_text("2 findings marked recovered")

        page.get_by_role("link", name="Sign off").first.click()
        expect(page.locator("h1")).to_contain_text("Review ")
        settle(page)
        submit(page, "Sign off", Your_name="ANA")
        expect(main(page)).to_contain_text("someone else must sign it off")

        with new_page(browser) as other:
            visit(other, page.url)
            submit(other, "Sign off", Your_name="Ben")
            expect(main(other)).to_contain_text("The review is signed off")
        expect(main(page)).to_contain_text("Signed off by Ben")
        expect(main(page)).to_contain_text(MARKUP)
        visit(page, served.url)
        expect(main(page)).to_contain_text("Recovered 19.90 EUR, 42.00 USD")
    assert audited(own_case)["totals"]["reviews"] == {"recovered": 2}


def test_an_amount_is_corrected_once_and_the_case_is_signed_off(bench, page):
    refund(bench, "a", "order-1", "lost-response")
    bench.settings(LOG)
    with serving(bench.folder) as served:
        visit(page, f"{served.url}/reviews?id={finding(bench.folder)['id']}")
        page.get_by_role("link", name="Correct the amount").click()
        page.get_by_label("Amount really overpaid").fill("30")
        settle(page)
        page.get_by_role("textbox", name="Your name").fill("Ana")
        page.get_by_role("textbox", name="Why").fill("Part was postage.\nSee the invoice.")
        page.get_by_role("button", name="Correct the amount").dblclick(delay=40)
        expect(main(page)).to_contain_text("The amount is corrected to 30.00 USD")
        expect(main(page)).to_contain_text("Part was postage. See the invoice.")
        visit(page, f"{served.url}/reviews")
        submit(page, "Sign off the case", Your_name="Ben")
        expect(main(page)).to_contain_text("Ben signed the case off")
    assert len((bench.folder / "reviews.jsonl").read_text().splitlines()) == 2
    assert audited(bench.folder)["totals"]["excess"]["USD"]["confirmed"] == "30.00"


def test_a_download_and_a_sign_off_are_of_the_period_that_is_shown(bench, page):
    refund(bench, "a", "order-1", "lost-response")
    with serving(bench.folder) as served:
        visit(page, f"{served.url}/reviews?from=2001-01-01")
        submit(page, "Sign off the case", Your_name="Ben")
        expect(main(page)).to_contain_text("Ben signed the case off for the days from 2001-01-01")
        visit(page, f"{served.url}/report?to=2001-01-01")
        with page.expect_download() as started:
            page.get_by_role("button", name="Download .html").click()
        report = started.value.path().read_text()
    assert "up to and including 2001-01-01 (UTC)" in report
    assert "order-1" not in report
    assert "The case is not signed off." in report


def test_a_downloaded_pack_verifies_and_opens_read_only(own_case, page, tmp_path):
    id = finding(own_case, subject="return-99", kind="refund")["id"]
    mark(own_case, id, "confirmed")
    with serving(own_case) as served:
        visit(page, f"{served.url}/thread?id=refund-99")
        page.get_by_role("link", name="Report this thread").click()
        for suffix in (".md", ".zip"):
            with page.expect_download() as started:
                page.get_by_role("button", name=f"Download {suffix}").click()
            saved = shutil.copy(started.value.path(), tmp_path / started.value.suggested_filename)
    assert (
        "Only these threads of the case: refund-99"
        in (tmp_path / "unguarded-refund-99.md").read_text()
    )
    assert "(refund-99)" in succeeds("verify", saved).out

    with serving(saved) as served:
        visit(page, f"{served.url}/reviews?id={id}")
        expect(main(page)).to_contain_text("Marked confirmed by Ana")
        expect(main(page)).to_contain_text("A pack cannot be changed")
        visit(page, f"{served.url}/thread?id=refund-99&tab=checkpoints")
        expect(main(page)).to_contain_text("human_gate")
        visit(page, f"{served.url}/report")
        expect(page.get_by_role("button", name="Download .zip")).to_be_disabled()


def test_the_report_page_takes_one_exact_id_and_says_what_a_file_is(bench, page):
    def downloaded(suffix):
        settle(page)
        with page.expect_download() as started:
            page.get_by_role("button", name=f"Download {suffix}").click()
        return started.value.path()

    for thread in ("t-10", "t-1", "at-1"):
        refund(bench, thread, f"order-{thread}")
    with serving(bench.folder) as served:
        visit(page, f"{served.url}/report")
        page.get_by_role("combobox").press_sequentially("t-1")
        page.keyboard.press("Enter")
        expect(page).to_have_url(f"{served.url}/report?thread=t-1")
        page.keyboard.press("Escape")
        assert json.loads(members(downloaded(".zip"))["manifest.json"])["is_masked"]
        page.get_by_text("Pack the raw rows").click()
        expect(main(page)).to_contain_text("with any secret")
        assert not json.loads(members(downloaded(".zip"))["manifest.json"])["is_masked"]

        bench.settings("not toml")
        expect(page.get_by_role("button", name="Download .zip")).to_be_disabled()
        shown = re.search(r"audit as of (.*?UTC)", main(page).inner_text())[1]
        draft = downloaded(".md").read_text()
    assert "Out of date: the last refresh failed" in draft
    assert f"as of {shown}" in draft
