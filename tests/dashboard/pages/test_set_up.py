"""Uploads and forms, used in haste. The whole journey is in test_auditor.py."""

import re
import subprocess

from playwright.sync_api import expect

from tests.dashboard.browsing import TWICE, serving, settle, upload, visit

ROW = "id,created,kind,subject,amount,currency\nre_{0},2030-01-0{0}T00:00Z,refund,order-{0},4,USD\n"


def test_haste_blanks_no_page_and_saves_nothing_twice(page, own_case, tmp_path):
    pages, notices = page.get_by_label("Pages"), page.locator(".notice")
    with serving("--checkpoints", own_case / "checkpoints.sqlite", cwd=tmp_path) as served:
        visit(page, f"{served.url}/setup")
        page.get_by_role("link", name="Make a case that begins with").click()
        page.get_by_text("Begin with the open case's evidence").click()
        page.get_by_label("Name of the case").fill("Kept")
        page.keyboard.press("Enter")
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Set-up of Kept")

        # Each upload starts an audit, whose end redraws whichever page is open by then.
        for number in range(1, 10):
            upload(page, {f"{number}.csv": ROW.format(number).encode()})
            pages.get_by_role("link", name="Evidence").click()
            expect(pages.locator("[aria-current]")).to_have_text("Evidence")
            pages.get_by_role("link", name="Set-up").click()
            expect(page.locator(".file")).to_have_count(1 + number)
            settle(page)
        expect(notices.filter(has_text="36 threads and 9 records")).to_be_visible()

        upload(page, {"scan.pdf": b"%PDF-1.7\n" + bytes(range(256))})
        page.get_by_role("link", name="Choose its columns").click()
        expect(
            notices.filter(has_text="No row of it looks like a table's headings")
        ).to_be_visible()
        page.go_back()
        page.get_by_role("button", name="Remove").last.click()
        expect(notices.filter(has_text="9 records")).to_be_visible()

        pages.get_by_role("link", name="Findings").click()
        page.get_by_role("link", name="Review", exact=True).first.click()
        page.get_by_role("radiogroup").get_by_text("confirmed").click()
        page.get_by_label("Your name").first.fill("Ana")
        page.get_by_label("Why").first.fill("Seen.")
        page.get_by_role("button", name="Save for").dblclick(delay=40)
        expect(notices.filter(has_text="marked confirmed")).to_be_visible()
        settle(page)
    (reviews,) = tmp_path.glob("twice-cases/*/reviews.jsonl")
    assert len(reviews.read_text().splitlines()) == 1


def test_a_pack_offers_no_change_to_its_files(page, own_case, demo_url, tmp_path):
    pack, database = tmp_path / "pack.zip", own_case / "checkpoints.sqlite"
    subprocess.run([*TWICE, "report", "--checkpoints", database, "--out", pack], check=True)
    offers = page.get_by_role("link", name=re.compile("Add or remove files|add the provider"))
    visit(page, f"{demo_url}/evidence")
    expect(offers).to_have_text(["Add or remove files."])
    with serving(pack, cwd=tmp_path) as served:
        for path, words in (("", "Checkpoints alone"), ("evidence", "never changes it")):
            visit(page, f"{served.url}/{path}")
            expect(page.get_by_text(words).first).to_be_visible()
            expect(offers).to_have_count(0)
