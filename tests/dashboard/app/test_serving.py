"""Starting and stopping."""

import os
import shutil
import signal
import socket
import subprocess

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import TWICE, serving, visit


def refusal(*arguments, cwd):
    call = [*TWICE, "dashboard", "--no-browser", *map(str, arguments)]
    done = subprocess.run(call, cwd=cwd, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (2, "")
    (line,) = done.stderr.splitlines()
    return line


def test_bad_evidence_is_one_line_and_nothing_is_served_or_made(tmp_path):
    (tmp_path / "notes.txt").write_text("not a database")
    assert "notes.txt" in refusal("--checkpoints", "notes.txt", cwd=tmp_path)
    assert "There is no case at gone" in refusal("gone", cwd=tmp_path)
    assert os.listdir(tmp_path) == ["notes.txt"]


def test_a_database_that_cannot_be_reached_is_named_without_its_password(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"postgresql://auditor:hunter2@127.0.0.1:{deaf.getsockname()[1]}/app"
        line = refusal("--checkpoints", url, cwd=tmp_path)
    assert "127.0.0.1" in line
    assert "hunter2" not in line


def test_a_busy_port_is_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "already in use. Choose another with --port" in refusal("--port", port, cwd=tmp_path)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_quietly_and_removes_the_temporary_index(page, own_case, tmp_path, stop):
    (temporary := tmp_path / "tmp").mkdir()
    flags = ("--checkpoints", own_case / "checkpoints.sqlite")
    environment = {**os.environ, "TMPDIR": str(temporary)}
    with serving(*flags, env=environment, stderr=subprocess.PIPE) as served:
        visit(page, served.url)
        assert list(temporary.glob("*/index.sqlite"))
        served.process.send_signal(stop)
        assert (served.process.wait(), served.process.stderr.read()) == (0, "")
    assert list(temporary.iterdir()) == []


def test_two_cases_with_one_name_both_work(page, own_case, demo_cases, tmp_path):
    namesake = tmp_path / "fixed" / own_case.name
    shutil.copytree(demo_cases / "guarded", namesake, ignore=shutil.ignore_patterns("index"))
    with serving(own_case, namesake) as served:
        visit(page, served.url)
        expect(page.locator(".verdicts")).to_contain_text("2 incidents")
        page.get_by_label("Open cases").get_by_text("fixed/unguarded").click()
        expect(page.locator(".verdicts")).to_contain_text("36 clean")


def test_the_demo_opens_on_the_unguarded_case(page, tmp_path):
    with serving(tmp_path, command="demo") as served:
        visit(page, served.url)
        expect(page.locator("h1")).to_have_text("unguarded")
        cases = ["unguarded", "guarded", "state", "controls", "undeclared", "quarter"]
        expect(page.locator(".case-cards strong")).to_have_text(cases)
