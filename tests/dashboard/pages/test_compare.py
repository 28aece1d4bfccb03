"""From two thread ids to the writer of a wrong amount, on a graph that is no sample."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import serving, settle, visit
from tests.wrong_amounts import SOURCES
from twice_cli.compare import compare


@pytest.fixture(scope="module")
def url(wrong_amounts):
    with serving(wrong_amounts) as served:
        yield served.url


@pytest.mark.parametrize("shape", ["input", "subgraph", "edit", "agent"])
def test_three_clicks_lead_to_the_step_and_the_writer(page, url, wrong_amounts, capsys, shape):
    step, writer = (words.replace("`", "") for words in SOURCES[shape])
    visit(page, url)
    page.get_by_role("link", name="Compare", exact=True).click()
    for side, thread in (("Before", f"{shape}-good"), ("After", f"{shape}-bad")):
        page.get_by_role("combobox", name=f"{side}: thread").click()
        page.keyboard.type(thread)
        expect(page.get_by_role("option", name=thread, exact=True)).to_be_visible()
        page.keyboard.press("Enter")
        page.wait_for_url(f"**id={thread}*")
        settle(page)
    parting = page.locator("h2:text('Where they part') + p")
    expect(parting).to_contain_text(f"At {step}")
    expect(page.locator(".amounts h3")).to_have_text(["42.00 USD", "4,200.00 USD"])
    told = page.locator(".amounts .writer").last
    expect(told).to_contain_text(f"Written by {writer} at step")

    compare(f"{shape}-good", f"{shape}-bad", case=str(wrong_amounts))
    printed = " ".join(capsys.readouterr().out.replace("`", "").split())
    assert parting.inner_text() in printed
    assert told.inner_text() in printed

    page.locator(".parting a:has(.value)").last.click()
    expect(page.locator(".followed .writer")).to_contain_text(f"Written by {writer} at step")


def test_a_nested_change_is_a_difference_that_can_be_followed(page, url):
    visit(page, f"{url}/thread?id=edit-bad&tab=value")
    page.locator(".followed li a").first.click()
    lines = page.locator(".diff > *")
    expect(lines).to_have_text(["waspayout.money.amount42", "nowpayout.money.amount4200"])
    lines.last.get_by_role("link").click()
    expect(page.locator(".followed .writer")).to_have_text("Written by a state edit at step 3.")
    assert "example.org" not in page.content()
