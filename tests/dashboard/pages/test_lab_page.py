"""The Lab, which runs the real graph."""

from playwright.sync_api import expect

from tests.dashboard.browsing import choose, serving, settle, visit


def test_the_guards_change_what_reaches_the_provider(page, demo_url):
    visit(page, f"{demo_url}/lab")
    deeds = page.locator(".received td:nth-child(3)")
    expect(deeds).to_have_text(
        ["Applied it", "▲Applied it again", "Applied it", "◆Applied it again"]
    )
    expect(page.locator(".combinations tbody tr")).to_have_count(30)
    choose(page, "Guards", "Off, but run with --guard")
    expect(deeds).to_have_text(["Applied it", "Applied it"])
    expect(page.locator(".guarding")).to_contain_text("applies 2 notices and 2 refunds")
    choose(page, "Guards", "On: keys, and a node for the notice")
    expect(deeds).to_have_text(["Applied it", "Applied it", "Knew the key, and did nothing"])
    # The last choice's stepper stays until the page is drawn in full.
    settle(page)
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


def test_it_opens_with_no_case_and_pays_twice_after_a_crash(page, tmp_path):
    with serving(cwd=tmp_path) as served:
        visit(page, served.url)
        page.get_by_role("link", name="Lab", exact=True).click()
        expect(page.locator(".combinations")).to_be_visible(timeout=120_000)
        choose(page, "Fault", "Paid, then crashed, then a resume")
        expect(page.locator(".received td:nth-child(5)").nth(2)).to_contain_text("HTTP 20")
        expect(page.locator(".received td:nth-child(3)").last).to_have_text("◆Applied it again")
        settle(page)
