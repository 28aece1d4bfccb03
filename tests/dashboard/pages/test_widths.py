"""Every page on a phone, a tablet and a small laptop."""

import re

from playwright.sync_api import expect

from tests.dashboard.browsing import settle, visit
from twice_dashboard.pages import PAGES

# What reaches past the window's edge, outside any box that scrolls sideways.
CUT_OFF = """() => {
  const scrolls = (e) => !e.matches(".stMain")
    && (getComputedStyle(e).overflowX !== "visible" || scrolls(e.parentElement));
  return [...document.querySelectorAll(".stMain *")]
    .filter((e) => e.getBoundingClientRect().right > innerWidth + 1)
    .filter((e) => e.checkVisibility() && !e.closest("svg") && !scrolls(e.parentElement))
    .map((e) => e.outerHTML.slice(0, 120));
}"""
DEEPER = (
    *(f"thread?id=refund-99{tab}" for tab in ("", "&tab=checkpoints")),
    "compare?id=refund-99",
    "new",
)


def open_in_place(page, address):
    """Loading Streamlit anew for each page would take seconds."""
    drawn = page.locator("[data-run]").get_attribute("data-run")
    page.evaluate(
        "to => (history.pushState({}, '', to), dispatchEvent(new PopStateEvent('popstate')))",
        address,
    )
    expect(page.locator("[data-run]")).not_to_have_attribute("data-run", drawn)
    settle(page)


def test_a_finger_scrolls_the_timeline_and_selects_a_bar(browser, demo_url):
    with browser.new_page(viewport={"width": 390, "height": 900}, has_touch=True) as page:
        visit(page, f"{demo_url}/thread?id=refund-99")
        bar = page.locator(".barlayer .point").first
        bar.scroll_into_view_if_needed()
        box, screen = bar.bounding_box(), page.context.new_cdp_session(page)
        # A bar is as wide as its work was slow, so it may reach past either side.
        left, right = max(box["x"], 0), min(box["x"] + box["width"], 390)
        page.touchscreen.tap((left + right) / 2, box["y"] + box["height"] / 2)
        expect(page).to_have_url(re.compile("at="))
        settle(page)
        timeline = "document.querySelector('[class*=st-key-timeline-]')"
        page.evaluate(f"{timeline}.scrollLeft = 0")
        y = bar.bounding_box()["y"]
        for kind, *places in (("Start", 330), ("Move", 250), ("Move", 100), ("End",)):
            touch = {"type": f"touch{kind}", "touchPoints": [{"x": x, "y": y} for x in places]}
            screen.send("Input.dispatchTouchEvent", touch)
        page.wait_for_function(f"{timeline}.scrollLeft > 0")


def test_nothing_is_cut_off_and_every_menu_is_within_reach(page, demo_url):
    visit(page, demo_url)
    # The Lab's first visit runs every combination, so its own tests look at it.
    paths = [each.path for each in PAGES if each.under is None and each.path != "lab"]
    for path in (*paths, *DEEPER):
        open_in_place(page, f"/{path}")
        for width in (390, 768, 1024):
            page.set_viewport_size({"width": width, "height": 800})
            # Charts take a moment to follow.
            page.wait_for_function(f"({CUT_OFF})().length === 0")
    for width in (390, 768, 1024):
        page.set_viewport_size({"width": width, "height": 800})
        for link in page.get_by_label("Pages").get_by_role("link").all():
            expect(link).to_be_in_viewport(ratio=0.99)
        for menu in page.locator(".drop").all():
            menu.locator("summary").click()
            expect(menu.locator("nav")).to_be_in_viewport(ratio=0.99)
            menu.locator("summary").click()
