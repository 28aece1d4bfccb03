"""A person corrects what was inferred, and the audit follows."""

import sqlite3
import tomllib
from contextlib import closing

import pytest
from playwright.sync_api import expect

import twice
from tests.bench import Bench, chain
from tests.dashboard.browsing import choose, serving, settle, visit
from tests.dashboard.pages.test_hostile_text import CLIPPED

TABLE = "<i>credits</i> **of** [a](b) " + "long" * 8
NOTE = "# Ours.\n"


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """A credit of 250, in units that nothing tells, is delivered twice."""
    folder = tmp_path_factory.mktemp("credits")
    bench, books = Bench(folder, None), sqlite3.connect(":memory:", check_same_thread=False)
    books.execute(f'CREATE TABLE "{TABLE}" (order_id, amount, points)')

    def credit(state):
        with books:
            books.execute(f'INSERT INTO "{TABLE}" VALUES (?, 250, 700)', (state["item"],))

    bench.instrument()
    with closing(books):
        for thread in ("first", "second"):
            bench.invoke(chain(credit), {"item": "A-17"}, thread)
    twice.uninstrument()
    return folder


@pytest.fixture(scope="module")
def url(case):
    with serving(case) as served:
        yield served.url


def press(page, label):
    settle(page)
    page.get_by_role("button", name=label, exact=True).click()


def test_a_correction_is_saved_applied_and_taken_back(page, case, url):
    (settings := case / "twice.toml").write_text(NOTE)
    card = page.locator(".destination")
    visit(page, f"{url}/destinations")
    expect(card).to_contain_text("2 requests in 2 threads")
    expect(card).to_contain_text("amount (250), in major or minor units: not priced")

    page.get_by_role("link", name="Correct").click()
    choose(page, "Amount", "points (700)")
    choose(page, "Units", "minor")
    page.get_by_role("combobox", name="Currency").fill("EUR")
    page.keyboard.press("Enter")
    press(page, "Save")
    expect(card).to_contain_text("points in minor units (7.00 EUR)")
    (table,) = tomllib.loads(settings.read_text())["routes"]["fields"]
    assert table == {
        "route": f"INSERT /{TABLE}",
        "amount": "points",
        "units": "minor",
        "currency": "EUR",
    }

    page.get_by_label("Your name").fill("Ann")
    press(page, "Mark as a read")
    expect(card).to_contain_text("Roleread")
    expect(page.get_by_text(f"UTC: Ann marked INSERT /{TABLE} as a read.")).to_be_visible()
    press(page, "Undo the mark")
    expect(card).to_contain_text("7.00 EUR")
    press(page, "Infer them again")
    expect(card).to_contain_text("not priced")
    assert settings.read_text().split("\n", 2)[2].strip() == NOTE.strip()


@pytest.mark.parametrize("width", [390, 1280])
def test_a_name_stays_text_and_fits(page, url, width):
    page.set_viewport_size({"width": width, "height": 900})
    visit(page, f"{url}/destinations?q=CREDITS")
    for _ in ("the list", "the one"):
        expect(page.locator(".destination h3")).to_have_text(f"INSERT /{TABLE}")
        assert page.locator(".tw i").count() == 0
        page.locator(".periods summary").click()
        expect(page.get_by_label("Periods")).to_be_visible()
        assert page.evaluate(CLIPPED) == []
        visit(page, f"{url}/destinations?route=INSERT+/{TABLE}")


def test_settings_that_cannot_be_written_offer_no_form(page, case, url):
    (settings := case / "twice.toml").touch()
    settings.chmod(0o444)
    visit(page, f"{url}/destinations?route=INSERT+/{TABLE}")
    settings.chmod(0o644)
    expect(page.locator(".notice")).to_contain_text("Read only")
    assert page.get_by_role("button", name="Mark as a read").count() == 0
