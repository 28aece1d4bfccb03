"""Someone with files and no terminal."""

import os
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import serving, visit

DATABASE, SPANS, LOG = range(3)


@pytest.fixture
def temporary(tmp_path):
    (tmp_path / "tmp").mkdir()
    return tmp_path / "tmp"


@pytest.fixture
def no_case(page, tmp_path, temporary):
    with serving(cwd=tmp_path, env={**os.environ, "TMPDIR": str(temporary)}) as served:
        visit(page, served.url)
        yield served


def upload(page, kind, files):
    uploader = page.get_by_test_id("stFileUploader").nth(kind)
    for name, content in files.items():
        with page.expect_response(lambda response: "upload_file" in response.url):
            file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
            uploader.locator("input").set_input_files(file)
    expect(uploader.get_by_role("button", name="Remove")).to_have_count(len(files))


def submit(page):
    page.get_by_role("button", name="Audit these files").click()


def test_uploads_become_a_case_that_goes_when_the_dashboard_does(
    page, no_case, own_case, temporary
):
    (journal,) = (own_case / "journal").iterdir()
    with closing(sqlite3.connect(own_case / "checkpoints.sqlite")) as db:
        # The new name is then only in the -wal file.
        for table in ("checkpoints", "writes"):
            db.execute(f"UPDATE {table} SET thread_id = 'moved' WHERE thread_id = 'refund-17'")
        db.commit()
        parts = {
            f"../![x](y) ?#.db{suffix}": (own_case / f"checkpoints.sqlite{suffix}").read_bytes()
            for suffix in ("", "-wal")
        }
    upload(page, DATABASE, parts)
    upload(page, SPANS, {"spans.jsonl": journal.read_bytes()})
    upload(page, LOG, {"log.csv": (own_case / "provider.csv").read_bytes()})
    submit(page)
    expect(page.locator(".title")).to_contain_text("37 threads")
    expect(page.locator(".worst")).to_contain_text("The provider's log has 2 records of it")
    no_case.process.terminate()
    assert no_case.process.wait() == 0
    assert list(temporary.iterdir()) == []


def test_files_that_cannot_be_used_are_refused_by_name(page, no_case, temporary):
    alert = page.locator(".notice")
    submit(page)
    expect(alert).to_contain_text("Choose at least one file")
    upload(page, LOG, {"log.csv": b"id,created,kind,subject,amount,currency\n"})
    submit(page)
    expect(alert).to_contain_text("Add a checkpoint database or spans")
    upload(page, DATABASE, {"notes.txt": b"not a database"})
    submit(page)
    expect(alert).to_contain_text("notes.txt")
    assert str(temporary) not in alert.inner_text()
    assert list(temporary.iterdir()) == []


def test_a_log_is_read_with_an_open_case_and_leaves_it_as_it_was(page, own_case):
    log = (
        b"id,created,kind,subject,amount,currency\nre_x,2030-01-01T00:00Z,refund,return-99,42,USD\n"
    )
    with serving(own_case) as served:
        visit(page, f"{served.url}/evidence")
        upload(page, LOG, {"late.csv": log})
        page.get_by_text("Together with this case's evidence").click()
        submit(page)
        expect(page.locator("h1")).to_have_text("unguarded+upload")
        cards = page.get_by_label("Open cases").get_by_role("link")
        expect(cards).to_contain_text(["42.00 USD", "84.00 USD"])
    assert not list(own_case.rglob("late.csv"))
