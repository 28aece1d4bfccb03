"""The Lab, which runs the real graph."""

from playwright.sync_api import expect

from tests.dashboard.browsing import choose, settle, visit


def test_the_guards_change_what_reaches_the_provider(page, demo_url):
    visit(page, f"{demo_url}/lab")
    deeds = page.locator(".received td:nth-child(3)")
    expect(deeds).to_have_text(
        ["Applied it", "▲Applied it again", "Applied it", "◆Applied it again"]
    )
    expect(page.locator(".combinations tbody tr")).to_have_count(16)
    choose(page, "Guards", "On: keys, and a node for the notice")
    expect(deeds).to_have_text(["Applied it", "Applied it", "Knew the key, and did nothing"])
    page.get_by_role("link", name="Last", exact=True).click()
    span = page.locator(".evidence .halves")
    expect(span).to_be_visible()
    assert "/lab?request=high&fault=lost-retry&guards=on&at=" in page.url

    ran = page.locator(".standing").inner_text()
    page.get_by_role("button", name="Run again").click()
    expect(page.locator(".standing")).not_to_have_text(ran)
    page.get_by_role("link", name="Refused (503), then a retry").first.click()
    expect(deeds).to_have_text(["Refused it", "Applied it"])
    settle(page)
