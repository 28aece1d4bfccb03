"""The Thread page, in Chromium."""

import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import serving, settle, visit
from tests.odd_threads import HOSTILE, HOSTILE_NODE, SECRET


@pytest.fixture(scope="module")
def served(demo_cases, odd_case):
    with serving(demo_cases / "unguarded", demo_cases / "state", odd_case) as dashboard:
        yield dashboard


@pytest.fixture
def open_thread(page, served, odd_case):
    def go(thread, case=odd_case.name, **more):
        visit(page, f"{served.url}/thread?{urlencode({'id': thread, 'case': case, **more})}")

    return go


def follow(scope, name):
    scope.get_by_role("link", name=name).first.click()


def test_one_click_leads_from_a_finding_to_its_span_checkpoint_and_source_line(page, open_thread):
    open_thread("refund-99", "unguarded")
    expect(page.locator(".story")).to_contain_text("paid twice: 42.00 USD too much")
    expect(page.locator(".js-plotly-plot")).to_contain_text("re-run: automatic retry")
    expect(page.get_by_test_id("stGraphVizChart")).to_contain_text(re.compile(r"execute\s*2 runs"))
    follow(page.locator(".traced", has_text="execute ran twice"), "Execution: failed")
    evidence = page.locator(".evidence")
    expect(evidence).to_contain_text(
        re.compile(r"failed.*refund_desk\.py:\d+Span\w{16}Journal line.*jsonl:\d+Checkpoint")
    )
    expect(evidence).to_be_in_viewport()
    evidence.locator("dd a").click()
    expect(page.locator(".step h2")).to_have_text("Step 3: after human_gate")
    expect(page.locator(".step")).to_contain_text("execute finished")


def test_selecting_a_bar_shows_its_evidence_at_an_address_that_can_be_shared(page, open_thread):
    open_thread("waited")
    expect(page.locator(".js-plotly-plot")).to_contain_text("3 days")
    page.locator(".barlayer .trace").last.locator(".point").click(force=True)
    expect(page.locator(".evidence h3")).to_contain_text("re-run: resume after a pause")
    expect(page).to_have_url(re.compile("at="))
    visit(page, page.url)
    expect(page.locator(".evidence h3")).to_contain_text("re-run: resume after a pause")
    page.locator(".scatterlayer .point").first.click(force=True)
    expect(page.locator(".evidence h3")).to_have_text("step -1")


def test_a_long_thread_opens_at_the_part_that_has_its_duplicate(page, open_thread):
    open_thread("looped")
    expect(page.locator(".evidence h3")).to_contain_text("duplicate")
    follow(page.locator(".stepper", has_text="part 2 of 3"), "Next")
    expect(page.locator(".stepper").first).to_contain_text("part 3 of 3")


def test_checkpoints_are_stepped_through_by_key_link_and_back_button(page, open_thread):
    open_thread("reducers", "state", tab="checkpoints")
    title = page.locator(".step h2")
    expect(title).to_have_text("Step 2: after b")
    page.keyboard.press("ArrowLeft")
    expect(title).to_have_text("Step 1: after a")
    plain = page.locator(".field", has_text="later overwritten by b")
    expect(plain.locator(".diff > *")).to_have_text(["was0", "now1"])
    plain.get_by_role("link", name="b", exact=True).click()
    expect(title).to_have_text("Step 2: after b")
    page.go_back()
    expect(title).to_have_text("Step 1: after a")


def test_the_tree_is_filtered_to_the_steps_that_wrote_a_field(page, open_thread):
    open_thread("trip", "state", tab="checkpoints")
    follow(page.locator(".field", has_text="verdict"), "Its steps")
    expect(page.locator(".tree a")).to_have_count(2)
    page.get_by_label("Filter the checkpoints").fill("no such thing")
    page.keyboard.press("Enter")
    expect(page.locator(".empty")).to_contain_text("No checkpoint matches")


def test_a_large_value_is_read_a_page_at_a_time(page, open_thread):
    open_thread(HOSTILE, tab="checkpoints")
    follow(page.locator(".field", has=page.locator("h3", has_text="data")), "Whole value")
    follow(page.locator(".stepper", has_text="1 to 20,000 of"), "Next")
    expect(page.locator(".stepper").last).to_contain_text("20,001 to 40,000")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert download.value.path().read_text().count("line") == 9000


@pytest.mark.parametrize(
    ("thread", "tab", "part", "told"),
    [
        ("pruning", "trail", "tbody tr", r"removed 3 messages trim\s*2\s*3 removed\s*2"),
        ("city-events", "conversation", ".call", "get_weather.*taken as a success.*timed out"),
        ("support", "approvals", ".approval", "refund.*answered by resume.*approved"),
        ("support-miswired", "approvals", ".notice", "when nothing was waiting"),
        ("reducers", "trail", ".empty", "has no trail"),
    ],
)
def test_each_tab_shows_its_part_of_the_state(page, open_thread, thread, tab, part, told):
    open_thread(thread, "state", tab=tab)
    expect(page.locator(part, has_text=re.compile(told))).to_have_count(1)


def test_users_text_stays_text_on_every_tab(page, open_thread):
    open_thread(HOSTILE)
    expect(page.locator(".js-plotly-plot .yaxislayer-above")).to_contain_text(HOSTILE_NODE)
    expect(page.get_by_test_id("stGraphVizChart")).to_contain_text(HOSTILE_NODE)
    page.locator(".barlayer .trace").last.locator(".point").hover(force=True)
    expect(page.locator(".hoverlayer")).to_contain_text('<img src=x onerror="window.hacked=1">')
    parts = (".tree", ".trail", ".message", ".approval", ".evidence")
    tabs = ("Checkpoints", "Trail", "Conversation", "Approvals", "What ran")
    for tab, part in zip(tabs, parts, strict=True):
        follow(page.locator(".tabs"), tab)
        expect(page.locator(part).first).to_be_visible()
        settle(page)
        body = page.locator("[class*=st-key-thread-]")
        expect(body).to_contain_text('onerror="window.hacked=1"> **b** [l](http://x.test/)')
        assert body.locator("img, a[href^=http]").count() == 0
        assert SECRET not in page.content()
    assert page.evaluate("window.hacked") is None


def test_a_wrong_address_gets_a_message_or_the_nearest_view(page, open_thread):
    open_thread("nobody")
    expect(page.locator(".empty")).to_contain_text("There is no thread 'nobody'")
    open_thread("failed", tab="x", at="x", findings="-1", effects="9" * 5000)
    expect(page.locator(".evidence")).to_contain_text("Select a bar")
