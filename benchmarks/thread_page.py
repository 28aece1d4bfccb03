"""Times the Thread page in Chromium on large threads, from a request to the page drawn in full.

python -m benchmarks.thread_page [STEPS]    The long conversation takes 3 GB of disk at 5,000.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import expect

from benchmarks.checkpoints import large_value, long_thread, timed
from tests.bench import Bench
from tests.dashboard.browsing import chromium, new_page, serving, settle
from tests.dashboard.thread.odd_threads import looped

# The link to follow, and what only the page that it leads to has.
TIMELINE = [("Checkpoints", ".tree"), ("What ran", ".js-plotly-plot .point")]
LARGE_VALUE = [("Checkpoints", ".tree"), ("Whole value", ".lines")]
CONVERSATION = [*LARGE_VALUE, ("Trail", ".trail"), ("Conversation", ".message")]


def walk(browser, thread, links, *evidence):
    with serving(*evidence) as served:
        page = new_page(browser)
        page.goto(served.url)
        settle(page)
        with timed("page: open"):
            page.goto(f"{served.url}/thread?id={thread}")
            expect(page.locator(".js-plotly-plot .point").first).to_be_attached()
            settle(page)
        for link, drawn in links:
            with timed(f"page: {link}"):
                page.get_by_role("link", name=link, exact=True).first.click()
                page.wait_for_selector(drawn, state="attached")
        page.close()


if __name__ == "__main__":
    steps = int(sys.argv[1]) if sys.argv[1:] else 5000
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        bench = Bench(folder, None)
        bench.instrument()
        looped(bench, steps)
        with chromium() as browser:
            print(f"{steps:,} executions, with spans")
            walk(browser, "looped", TIMELINE, folder)
            long_thread(folder / "long", steps)
            walk(browser, "t", CONVERSATION, "--checkpoints", folder / "long")
            large_value(folder / "large")
            walk(browser, "t", LARGE_VALUE, "--checkpoints", folder / "large")
