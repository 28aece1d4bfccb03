"""A real dashboard in a process of its own, and a real browser to read it with."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

from playwright.sync_api import expect, sync_playwright

TWICE = (sys.executable, "-m", "twice_cli")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_FLAGS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
)
expect.set_options(timeout=30_000)


@dataclass
class Served:
    url: str
    process: subprocess.Popen


@contextmanager
def serving(*arguments, command="dashboard", port=0, **options):
    """`twice dashboard ARGUMENTS` on a free loopback port. Options go to Popen."""
    call = [*TWICE, command, *map(str, arguments), "--port", str(port), "--no-browser"]
    with subprocess.Popen(call, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            addresses = (re.search(r"http://\S+", line) for line in process.stdout)
            address = next(filter(None, addresses), None)
            assert address, "the dashboard ended before it was served"
            yield Served(address[0], process)
        finally:
            process.terminate()


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)


def new_page(browser, theme="light", height=900):
    return browser.new_page(viewport={"width": 1280, "height": height}, color_scheme=theme)


def visit(page, url):
    page.goto(url)
    settle(page)


def settle(page):
    """Waits until the page has been drawn in full, and holds that it raised nothing."""
    expect(page.locator("header.menu")).to_be_visible()
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
    expect(page.get_by_test_id("stSkeleton")).to_have_count(0)
    assert page.get_by_test_id("stException").all_inner_texts() == []


def choose(page, label, option, *, typed=False):
    """A box that is drawn again while it is open loses the choice, so the page settles first."""
    settle(page)
    box = page.get_by_role("combobox", name=re.compile(rf"(^|\. ){re.escape(label)}$"))
    box.click()
    if typed:
        box.fill(option)
    page.get_by_role("option", name=option, exact=True).click()


def column(page, number=1):
    """The cells of one column of the page's table."""
    return page.locator(f".tw > .table > table > tbody > tr > td:nth-child({number})")


def upload(page, files):
    """On the Set-up page. `files` gives each one's bytes by its name."""
    sent = [
        {"name": n, "mimeType": "application/octet-stream", "buffer": b} for n, b in files.items()
    ]
    page.get_by_test_id("stFileUploader").locator("input").set_input_files(sent)
    expect(page.locator(".file strong").filter(has_text=next(iter(files)))).to_be_visible()
    settle(page)


def download(page, label):
    with page.expect_download() as started:
        page.get_by_role("button", name=label).click()
    return started.value.path().read_bytes()
