"""`twice watch` and `twice serve` as processes, and how they end."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.error import URLError
from urllib.request import urlopen

import pytest

from tests.cli.watcher.inbox import pay, titles
from tests.collect.collecting import until
from twice_cli.watcher.running import Watcher

APP = """
from typing import TypedDict
from langgraph.graph import START, StateGraph
import twice

def pay(state):
    with twice.effect("refund", "order-1", amount="42.00", currency="USD"):
        pass

builder = StateGraph(TypedDict("State", {"n": int})).add_node(pay).add_edge(START, "pay")
for thread in "ab":
    builder.compile().invoke({"n": 1}, {"configurable": {"thread_id": thread}})
"""
TWICE = sys.executable, "-m", "twice_cli"


@contextmanager
def running(*arguments, **options):
    command = [*TWICE, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def address(process, opening):
    line = next(line for line in process.stdout if line.startswith(opening))
    return re.search(r"http://\S+", line)[0]


def answers(url):
    try:
        with urlopen(url):
            return True
    except (URLError, ConnectionError) as error:
        return hasattr(error, "code")


def test_a_failed_delivery_is_retried_and_a_kill_during_the_next_repeats_nothing(bench, inbox):
    pay(bench, "a")
    inbox.status = 500
    with running("watch", bench.folder, "--notify", inbox.url, "--alert-on=critical") as watch:
        watch.stdout.readline()
        pay(bench, "b")
        assert "will be tried again" in watch.stderr.readline()
        inbox.answers.clear()
        inbox.status = 200
        until(lambda: inbox.messages, 60)
        watch.kill()
        watch.wait()
    inbox.answers.set()
    assert Watcher(bench.folder, [inbox.url], "critical").once()
    assert len(inbox.messages) == 1


def serving(folder, inbox):
    ports = "--port=0", "--collect-port=0", "--metrics-port=0"
    environment = {**os.environ, "TWICE_NOTIFY": inbox.url}
    return running("serve", "refunds", *ports, "--alert-on=critical", cwd=folder, env=environment)


def test_the_server_collects_tells_shows_and_stops(tmp_path, inbox):
    (tmp_path / "app.py").write_text(APP)
    with serving(tmp_path, inbox) as server:
        metrics, collector = address(server, "Metrics"), address(server, "Collecting")
        app = [*TWICE, "run", "--forward", collector, "--", sys.executable, "app.py"]
        subprocess.run(app, cwd=tmp_path, check=True)
        dashboard = address(server, "The dashboard is")
        until(lambda: inbox.messages and answers(dashboard), 60)
        assert b'twice_findings{severity="critical"} 1' in urlopen(metrics).read()
        server.terminate()
        assert (server.communicate(timeout=60)[1], server.returncode) == ("", 0)
    assert titles(inbox) == ["Twice, critical: Paid or sent more than once"]


@pytest.mark.skipif(sys.platform != "linux", reason="It finds the child in /proc.")
def test_a_part_that_dies_ends_the_server_and_is_told(tmp_path, inbox):
    with serving(tmp_path, inbox) as server:
        address(server, "Collecting")
        (child,) = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
        os.kill(int(child), signal.SIGKILL)
        assert "`twice collect` ended" in server.communicate(timeout=60)[1]
    assert (server.returncode, titles(inbox)) == (2, ["Twice has gone blind"])


def test_a_killed_server_leaves_no_part_running(tmp_path, inbox):
    with serving(tmp_path, inbox) as server:
        address(server, "Collecting")
        server.kill()
        # Its pipes stay open for as long as any part lives.
        assert server.communicate(timeout=60)[1] == ""
