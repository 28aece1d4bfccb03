"""The demo, read as an auditor, an engineer and the reviewer of an incident would read it."""

import re

from playwright.sync_api import expect

from tests.dashboard.browsing import choose, column, settle, visit


def test_the_first_screen_says_who_was_paid_twice_and_why(page, demo_url):
    page.set_viewport_size({"width": 1280, "height": 720})
    visit(page, demo_url)
    worst = page.locator(".worst article").first
    expect(worst).to_be_in_viewport(ratio=1)
    for words in (
        "The refund for return-99 was paid twice: 42.00 USD too much",
        "RetryPolicy",
        "The notice for return-99 was sent twice",
        "interrupt()",
    ):
        expect(worst).to_contain_text(words)
    expect(worst.get_by_role("link", name="In guarded")).to_contain_text("Clean")
    expect(page.get_by_label("Open cases").get_by_role("link")).to_contain_text(
        [
            "Overpaid 19.90 EUR and 42.00 USD",
            "Nothing paid twice in 45 effects",
            "No effect was seen",
        ]
    )
    worst.get_by_role("link", name="refund-99").click()
    expect(page).to_have_url(f"{demo_url}/thread?id=refund-99&case=unguarded")
    expect(page.locator("h1")).to_contain_text("refund-99")


def test_two_clicks_lead_from_a_sum_to_the_providers_own_records(page, demo_url):
    visit(page, demo_url)
    page.locator(".figures").get_by_role("link", name="42.00 USD").click()
    expect(column(page, 2)).to_have_text(["42.00 USD"])
    expect(column(page, 3)).to_contain_text(["refund-99"])
    page.get_by_role("link", name="refund · return-99").click()
    opened = page.locator(".opened")
    for words in ("2 requests", "automatic retry", "2 provider records", "42.00 USD too much"):
        expect(opened).to_contain_text(words)
    page.reload()
    expect(opened).to_contain_text("provider.csv:")


def test_the_auditor_can_account_for_each_row_of_the_log(page, demo_url, demo_cases):
    visit(page, f"{demo_url}/evidence")
    rows = len((demo_cases / "unguarded" / "provider.csv").read_text().splitlines()) - 1
    cells = page.locator("table").filter(has_text="Unmatched").locator("td.number > :first-child")
    expect(cells).to_have_text([f"{count} rows" for count in (rows, 0, 0, rows, 0, 0)])


def test_the_engineer_compares_guarded_with_unguarded(page, demo_url):
    visit(page, f"{demo_url}/thread?id=refund-99&case=unguarded")
    page.get_by_role("link", name="Compare this thread").click()
    for words in (
        "2 refunds in unguarded, against 1 in guarded",
        "the key refund:refund-99 in guarded",
        "Only guarded ran the node notify",
        "7 checkpoints in unguarded, against 8 in guarded",
    ):
        expect(page.locator(".differences")).to_contain_text(words)
    page.get_by_role("link", name="Show only those").click()
    expect(page.locator(".aligned td:nth-child(2)")).to_have_text(
        ["notify", "human_gate", "execute"]
    )
    page.get_by_role("link", name="ran twice: automatic retry").last.click()
    expect(page.locator(".evidence h3")).to_contain_text("execute")
    expect(page.locator(".evidence")).to_contain_text("refund_desk.py:")
    assert "case=guarded" in page.url

    page.get_by_label("Pages").get_by_role("link", name="Compare").click()
    duplicates = page.get_by_role("row").filter(has_text="duplicate-effect")
    expect(duplicates).to_contain_text("New")
    page.get_by_role("link", name="Swap").click()
    expect(duplicates).to_contain_text("Fixed")
    expect(duplicates).to_contain_text("In 2 threads of guarded, the refund lost its answer")


def test_any_two_threads_can_be_chosen_and_linked_to(page, demo_url):
    visit(page, f"{demo_url}/compare")
    choose(page, "Before: thread", "refund-44")
    sides = page.locator(".sides header h3")
    expect(sides).to_have_text(["refund-44 in unguarded", "refund-44 in guarded"])
    choose(page, "After: case", "unguarded")
    expect(page.get_by_text("Choose a second thread")).to_be_visible()
    choose(page, "After: thread", "refund-99")
    expect(sides).to_have_text(["refund-44 in unguarded", "refund-99 in unguarded"])
    page.reload()
    expect(page.locator(".differences")).to_contain_text("Only refund-99 ran the node human_gate")
    choose(page, "After: case", "state")
    expect(page.get_by_text("state has no thread “refund-99”")).to_be_visible()


def test_the_reviewer_finds_when_it_began(page, demo_url):
    visit(page, demo_url)
    first = page.get_by_role("row").filter(has_text="Critical").get_by_text("UTC").first
    began = first.inner_text()
    first.click()
    expect(page.locator(".count")).to_have_text("2 findings")
    expect(page.locator(".finding header a")).to_have_text(["refund-44", "refund-99"])
    expect(page.locator(".finding").first).to_contain_text(began)


def test_the_reviewer_finds_the_parked_thread_that_is_unsafe(page, demo_url):
    visit(page, demo_url)
    tile = page.locator(".figures section").filter(has_text="Unsafe to resume")
    tile.get_by_role("link", name="1 thread").click()
    expect(column(page)).to_have_text(["refund-88"])
    expect(column(page, 4)).to_have_text(["Waiting"])
    page.go_back()
    page.get_by_label("Open cases").get_by_text("guarded", exact=True).click()
    expect(tile).to_contain_text("None")


def test_every_count_leads_to_as_many_rows(page, demo_url):
    visit(page, demo_url)
    links = page.locator(".title a, .verdicts a:not(.zero), td.number > a:not(.amount)")
    counts = {
        link.get_attribute("href"): re.search(r"\d+", link.inner_text())[0] for link in links.all()
    }
    assert len(counts) > 10
    for address, count in counts.items():
        page.locator(f"a[href='{address}']").first.click()
        expect(page.locator(".count")).to_have_text(re.compile(rf"(^| of ){count} [a-z]+$"))
        page.go_back()


def test_a_bar_leads_to_its_findings_and_back(page, demo_url):
    visit(page, demo_url)
    bar = page.locator(".barlayer .trace").first.locator(".point").last
    bar.scroll_into_view_if_needed()
    bar.click(force=True)
    expect(page.locator(".count")).to_be_visible()
    expect(page.locator(".finding")).to_contain_text(["return-99 was paid twice"])
    page.go_back()
    expect(page.locator("h1")).to_have_text("unguarded")
    settle(page)
    assert "findings" not in page.url


def test_with_nothing_to_compare_the_page_leads_to_a_new_case(page, demo_url):
    visit(page, f"{demo_url}/compare?case=unguarded&other_case=unguarded")
    page.get_by_role("link", name="upload its evidence").click()
    expect(page.locator("h1")).to_have_text("New case")


def test_a_typed_thread_id_is_not_taken_for_another_that_looks_like_it(page, demo_url):
    visit(page, f"{demo_url}/compare")
    box = page.get_by_role("combobox", name="Before: thread")
    box.click()
    box.press_sequentially("rfnd-99")
    expect(page.get_by_role("option")).to_have_text([re.compile("rfnd-99")])
    box.press("Enter")
    expect(page.get_by_text("unguarded has no thread “rfnd-99”")).to_be_visible()
