"""Users' text stays text, and fits. The `page` fixture fails a test that fetches from outside."""

import csv
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import serving, visit
from tests.dashboard.pages.hostile_case import FORMULA, LONG, MARKUP, NODE, record_hostile

# A closed menu is not laid out at the width that it opens to.
CLIPPED = """() => [...document.querySelectorAll('.stMain, .tw, .tw .table, .tw .card, .tw nav')]
    .filter(box => !box.matches('details:not([open]) > nav'))
    .filter(box => box.scrollWidth > box.clientWidth + 1).map(box => box.outerHTML.slice(0, 200))"""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with serving(record_hostile(tmp_path_factory.mktemp("hostile") / "__a & b__")) as served:
        yield served.url


@pytest.mark.parametrize(
    ("path", "texts"),
    [
        ("", (MARKUP, LONG, NODE, "__a & b__", "3,703,702.50 USD")),
        ("findings", (MARKUP, LONG, NODE)),
        ("threads", (MARKUP, LONG, FORMULA)),
        ("effects", (MARKUP, LONG, NODE)),
        (f"compare?{urlencode({'id': MARKUP, 'other_id': LONG})}", (MARKUP, LONG, NODE)),
        ("evidence", (LONG, "<b>never</b>", "1 rejected", "export the log again")),
    ],
    ids=lambda value: value[:8] if isinstance(value, str) else "",
)
def test_text_is_shown_as_written_and_nothing_is_clipped(page, url, path, texts):
    visit(page, f"{url}/{path}")
    if path == "effects":
        page.locator(".opener").filter(has_text=LONG).click()
    for text in texts:
        expect(page.get_by_test_id("stMain")).to_contain_text(text)
    assert page.locator(".tw img, .tw i, a[href*='//a.invalid']").count() == 0
    assert page.evaluate(CLIPPED) == []


def test_any_id_can_be_searched_for_and_linked_to(page, url):
    visit(page, f"{url}/threads")
    page.get_by_label("Search").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator(".count")).to_have_text("1 thread")
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    page.reload()
    expect(page.locator("h1")).to_have_text(MARKUP)


def test_a_downloaded_cell_is_no_formula(page, url):
    visit(page, f"{url}/effects?q=hyperlink")
    with page.expect_download() as started:
        page.get_by_role("button", name="CSV").click()
    (row,) = csv.DictReader(started.value.path().read_text().splitlines())
    assert (row["subject"], row["amount"]) == (f"'{FORMULA}", "1234567.50")
