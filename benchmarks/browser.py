"""Pages of the real dashboard, timed in Chromium from the request until they are drawn in full."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from statistics import median

from playwright.sync_api import Page

from benchmarks.cases import Cases
from benchmarks.results import Row
from benchmarks.seed import paid_twice
from benchmarks.workload import Workload
from tests.dashboard.browsing import chromium, new_page, serving, settle
from twice_dashboard.app.address import COUNT_AHEAD

ROUNDS = 7
CHART = ".js-plotly-plot .point"
_IDLE = '[data-testid="stApp"][data-test-script-state="notRunning"]'


def pages(cases: Cases) -> Iterator[Row]:
    sizes = cases.audited(0.01), cases.audited(1)
    with ExitStack() as opened:
        browser = opened.enter_context(chromium())
        sites = [
            (opened.enter_context(serving(case.workload.folder)).url, _visits(case.workload))
            for case in sizes
        ]
        page = new_page(browser)
        for name in sites[0][1]:
            # The first round fills the browser's cache and imports the page's code.
            _, *rounds = (
                [_seconds(page, url, *visits[name]) for url, visits in sites]
                for _ in range(ROUNDS + 1)
            )
            small, large = map(median, zip(*rounds, strict=True))
            yield Row(
                f"{name} at {sizes[1].threads:,} threads",
                f"{large:.2f} s",
                f"at {sizes[0].threads:,}, {small:.2f} s",
                large / small,
                "{:.2f} times as long",
                required=2,
                aim=1.1,
            )


def _visits(workload: Workload) -> dict[str, tuple[str, str, str]]:
    """Each page's address, something that is drawn late, and text that shows it to be right."""
    ticket = paid_twice(workload.copies // 2)
    row = "td a.id"
    counted = min(workload.threads, COUNT_AHEAD)
    return {
        "Overview": ("/", CHART, f"{workload.threads:,} threads"),
        "Search for one subject": (f"/threads?q={ticket.subject}", row, ticket.thread),
        "Search that every thread matches": ("/threads?q=refund", row, f"{counted:,} threads"),
        "Thread page": (f"/thread?id={ticket.thread}", CHART, f"{ticket.subject} was paid twice"),
    }


def _seconds(page: Page, site: str, address: str, drawn: str, text: str) -> float:
    page.goto("about:blank")
    began = time.perf_counter()
    page.goto(site + address, wait_until="commit")
    wait_until_drawn(page, drawn)
    took = time.perf_counter() - began
    settle(page)
    assert text in page.inner_text("body"), f"{address} does not say {text!r}"
    return took


def wait_until_drawn(page: Page, drawn: str) -> None:
    # Tested on every frame. Playwright's other waits back off to half a second.
    page.wait_for_function(
        "selectors => selectors.every(selector => document.querySelector(selector))",
        arg=[drawn, _IDLE],
        timeout=120_000,
    )
