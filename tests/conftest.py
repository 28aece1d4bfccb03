import logging
import os
import shutil
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from langgraph.checkpoint.base import id as checkpoint_ids

import twice
from tests.mongodb import mongodb, mongodb_server  # noqa: F401
from tests.postgres import postgres, postgres_server  # noqa: F401


@pytest.fixture(autouse=True)
def no_swallowed_errors(request, caplog):
    """Instrumentation logs its own failures instead of raising them; here they fail the test."""
    # Celery's worker and MCP's server each leave the root logger at a level of their own.
    logging.getLogger().setLevel(logging.WARNING)
    yield
    twice.uninstrument()
    if "expects_twice_errors" not in request.fixturenames:
        records = caplog.get_records("call")
        assert not [r for r in records if r.name == "twice" and r.levelno >= logging.ERROR]


@pytest.fixture(autouse=True)
def checkpoint_ids_follow_the_clock():
    """LangGraph's ids never go back. After a test in the future, forks would all give the same."""
    checkpoint_ids._last_v6_timestamp = None


@pytest.fixture
def expects_twice_errors():
    """Asked for by a test that makes instrumentation fail on purpose."""


@pytest.fixture
def bench(tmp_path):
    """An instrumented case with a payment provider of its own."""
    from tests.bench import Bench
    from twice_samples.provider import Provider

    folder = tmp_path / "case"
    folder.mkdir()
    with Provider(log=folder / "provider.csv") as provider:
        made = Bench(folder, provider)
        made.instrument()
        yield made


@pytest.fixture(scope="session")
def demo_cases(tmp_path_factory):
    """The folder of the demo's cases. Copy a case to change it."""
    folder = tmp_path_factory.mktemp("demo")
    command = [sys.executable, "-m", "twice_cli", "demo", folder, "--no-dashboard"]
    subprocess.run(command, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="session")
def demo_url(demo_cases):
    from tests.dashboard.browsing import serving

    with serving(*(demo_cases / name for name in ("unguarded", "guarded", "state"))) as served:
        yield served.url


# Not for the session: Playwright keeps an event loop running, in which `asyncio.run` would fail.
@pytest.fixture(scope="module")
def browser():
    from tests.dashboard.browsing import CHROMIUM, chromium

    if not CHROMIUM:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH.")
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def window(browser):
    """Its tabs share a cache, which halves what it costs to load Streamlit."""
    return browser.new_context(viewport={"width": 1280, "height": 900}, color_scheme="light")


@pytest.fixture
def page(window):
    """1280 px wide. The test fails if the page asks anything of another host."""
    asked, opened = [], window.new_page()
    opened.on("request", lambda request: asked.append(request.url))
    yield opened
    opened.close()
    window.clear_cookies()
    assert [url for url in asked if urlsplit(url).hostname not in ("127.0.0.1", None)] == []


@pytest.fixture
def own_case(demo_cases, tmp_path):
    """A copy of `unguarded` that a test may change."""
    without_index = shutil.ignore_patterns("index")
    return shutil.copytree(demo_cases / "unguarded", tmp_path / "unguarded", ignore=without_index)


@pytest.fixture(scope="session")
def odd_case(tmp_path_factory, pytestconfig):
    """Recorded in a process of its own, since it forks and sets the clock back."""
    folder = tmp_path_factory.mktemp("odd")
    recorder = [sys.executable, "-m", "tests.odd_threads", folder]
    subprocess.run(recorder, check=True, cwd=pytestconfig.rootpath)
    return folder


@pytest.fixture(scope="session")
def reports(odd_case, demo_cases):
    """By case, then by thread. `history` and `spans` are the odd threads with half the evidence."""
    from twice_audit.cases import find_case, open_case

    cases = {
        **{name: find_case(demo_cases / name) for name in ("unguarded", "guarded", "state")},
        "odd": find_case(odd_case),
        "history": find_case(checkpoints=odd_case / "checkpoints.sqlite"),
        "spans": find_case(spans=[odd_case / "journal"]),
    }
    found = {}
    for name, case in cases.items():
        with open_case(case) as index:
            found[name] = {row.thread: index.thread(row.thread) for row in index.threads()}
    return found


@pytest.fixture(scope="session")
def wrong_amounts(tmp_path_factory):
    from tests.bench import Bench
    from tests.wrong_amounts import record
    from twice_samples.provider import Provider

    folder = tmp_path_factory.mktemp("expenses")
    with Provider() as provider:
        made = Bench(folder, provider)
        made.instrument()
        record(made)
        twice.uninstrument()
    return folder
