"""A real `twice run -- langgraph dev`, from the venv that .ci/agent-server makes for it."""

import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.errors import InvalidUpdateError
from langgraph.types import Command
from langgraph_sdk import get_sync_client

import twice
from tests.audit.sources.checkpoints import served_graphs
from tests.audit.sources.checkpoints.stores import packed
from tests.instrumentation.capture.wire import Http, Reply, Server
from twice_audit._case import find_case
from twice_audit._sources.checkpoints import agent_server, open_store
from twice_audit.cases import open_case

PROGRAMS = os.environ.get("AGENT_SERVER_BIN")
pytestmark = pytest.mark.skipif(not PROGRAMS, reason="`bash .ci/agent-server` runs this.")

OFFLINE = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
}
GO, ON = {"input": {"order": "a"}}, {"input": None}
YES, NO = ({"command": {"resume": word}} for word in ("yes", "no"))
EACH, EDIT, REPLAY = "answer each by its id", "edit the state", "replay the first node"
# Each names a graph, and what is done to one thread of it.
STORIES = {
    "plain": ("plain", GO),
    "two turns": ("plain", GO, GO),
    "waiting": ("gated", GO),
    "answered": ("gated", GO, YES),
    "answered late": ("gated", GO, YES, NO),
    "answered with an update": (
        "gated",
        GO,
        {"command": {"resume": "yes", "update": {"order": "b", "events": ["by hand"]}}},
    ),
    "saved on exit": ("gated", GO | {"durability": "exit"}, YES | {"durability": "exit"}),
    "edited": ("gated", GO, EDIT, YES),
    "abandoned": ("gated", GO, GO),
    "half answered": ("asking", GO, YES),
    "two questions": ("asking", GO, YES, NO),
    "failed": ("failing", GO),
    "recovered": ("failing", GO, ON),
    "breakpoint": ("stopping", GO, ON),
    "replayed": ("plain", GO, REPLAY),
    "echo": ("echoing", GO),
    "tool error": ("tooling", GO),
    "conflict": ("conflicting", GO),
    "sends": ("fanned", GO, EACH),
    "parallel": ("parallel", GO, ON),
    "loop": ("looping", {"input": {"risk": 7}}),
    "subgraphs": ("nested", GO, YES),
    "subgraph called twice": ("calls_twice", GO),
    "subgraph with memory": ("remembering", GO, YES),
    "careful": ("careful", {"input": {"order": "careful"}}, YES),
    "careless": ("careless", {"input": {"order": "careless"}}, YES),
}
GRAPHS = {"functional", "hiding", *(graph for graph, *_ in STORIES.values())}


def on_server(client, graph, *steps):
    thread = client.threads.create()["thread_id"]
    for step in steps:
        if step == EDIT:
            client.threads.update_state(thread, {"risk": 9})
            continue
        if step == EACH:
            asked = client.threads.get_state(thread)["interrupts"]
            step = {"command": {"resume": {each["id"]: "yes" for each in asked}}}
        elif step == REPLAY:
            step = {"checkpoint": client.threads.get_history(thread)[-2]["checkpoint"]}
        client.runs.wait(thread, graph, raise_error=False, **step)
    return thread


def on_sqlite(saver, thread, graph, *steps):
    graph = getattr(served_graphs, graph).copy({"checkpointer": saver})
    for step in steps:
        config = {"configurable": {"thread_id": thread}}
        if step == EDIT:
            graph.update_state(config, {"risk": 9})
            continue
        if step == EACH:
            asked = graph.get_state(config).interrupts
            step = {"command": {"resume": {each.id: "yes" for each in asked}}}
        elif step == REPLAY:
            step, config = ON, list(graph.get_state_history(config))[-2].config
        with suppress(ValueError, InvalidUpdateError):
            graph.invoke(
                Command(**step["command"]) if "command" in step else step["input"],
                config,
                durability=step.get("durability"),
            )


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Every story, run on the server and on SQLite under the same thread id."""
    home, local = map(tmp_path_factory.mktemp, ("served", "local"))
    shutil.copy(served_graphs.__file__, home / "desk.py")
    settings = {"dependencies": ["."], "graphs": {name: f"./desk.py:{name}" for name in GRAPHS}}
    (home / "langgraph.json").write_text(json.dumps(settings))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    dev = [Path(PROGRAMS, "langgraph"), "dev", "--no-browser", "--no-reload", "--host", "127.0.0.1"]
    command = [Path(PROGRAMS, "twice"), "run", "--", *dev, "--port", str(port)]
    command += ["--n-jobs-per-worker", "8"]
    with Server(Http) as provider, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PROVIDER", provider.url)
        provider.replies.extend(Reply(body={"id": f"re_{number}"}) for number in range(8))
        quiet = {"stdout": subprocess.DEVNULL, "env": os.environ | OFFLINE}
        with subprocess.Popen(command, cwd=home, **quiet) as app:
            try:
                while not is_up(url):
                    assert app.poll() is None
                    time.sleep(0.2)
                client = get_sync_client(url=url, api_key=None)
                with ThreadPoolExecutor(8) as pool:
                    ids = pool.map(lambda story: on_server(client, *story), STORIES.values())
                threads = dict(zip(STORIES, ids, strict=True))
                twice.instrument(local / "journal")
                with closing(sqlite3.connect(local / "app.sqlite", check_same_thread=False)) as db:
                    for name, story in STORIES.items():
                        on_sqlite(SqliteSaver(db), threads[name], *story)
                twice.uninstrument()
                case = home / ".twice"
                (case / "twice.toml").write_text(f'[evidence]\ncheckpoints = ["{url}"]')
                yield SimpleNamespace(
                    url=url, client=client, threads=threads, case=case, local=local
                )
            finally:
                app.send_signal(signal.SIGINT)


def is_up(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/ok", trust_env=False).is_success
    return False


@pytest.fixture(scope="module", params=["history", "both"])
def audits(request, served):
    if request.param == "both":
        cases = find_case(served.case), find_case(served.local)
    else:
        cases = (find_case(checkpoints=at) for at in (served.url, served.local / "app.sqlite"))
    there, here = cases
    with open_case(there) as one, open_case(here) as other:
        yield one, other


def conclusions(index, thread):
    report = index.thread(thread)
    history = report.run.history
    with index.saved_state(history) as state:
        approvals = [
            (a.kind, a.node, a.how, *(v and v.data for v in (a.question, a.answer, a.update)))
            for a in state.approvals()
        ]
    return {
        "verdict": (report.verdict, report.run.state),
        "findings": sorted((f.rule, f.node or "", f.certainty, f.causes) for f in report.findings),
        "works": sorted(
            (w.within, w.node, w.status, [(e.outcome, e.cause, e.routes) for e in w.executions])
            for w in report.run.works
        ),
        "checkpoints": sorted((c.step, c.source, c.due) for c in history.checkpoints),
        "trail": [(entry.text, entry.node) for entry in history.trail],
        "approvals": approvals,
    }


@pytest.mark.parametrize("story", STORIES)
def test_the_audit_equals_that_of_the_same_graph_on_sqlite(served, audits, story):
    there, here = (conclusions(index, served.threads[story]) for index in audits)
    if story == "saved on exit":
        # The server's runs keep an answer that no checkpoint does.
        assert there.pop("approvals") == [("interrupt", "gate", "resume", "approve?", "yes", None)]
        del here["approvals"]
    assert there == here


def test_journal_and_history_give_clean_or_the_duplicate_and_so_does_a_pack(served, tmp_path):
    for folder in (served.case, packed(served.case, tmp_path)):
        with open_case(find_case(folder)) as index:
            careful, careless = (index.thread(served.threads[n]) for n in ("careful", "careless"))
            assert (careful.verdict, careless.verdict) == ("clean", "incident")
            assert careful.run.history.checkpoints
            assert "duplicate-effect" in {finding.rule for finding in careless.findings}
            (limit,) = index.limits()
            assert "subgraphs that a tool calls" in limit


def test_small_pages_give_the_same_rows(served, monkeypatch):
    def everything():
        with open_store(served.url) as store:
            return list(store.read_many(list(store.threads())))

    whole = everything()
    monkeypatch.setattr(agent_server, "PAGE", 2)
    assert everything() == whole
    assert {stored.thread for stored in whole} >= set(served.threads.values())


def test_a_refresh_notices_runs_edits_and_deletions(served):
    def checkpoints():
        with open_case(find_case(served.case)) as index:
            return len(index.thread(thread).run.history.checkpoints)

    thread = on_server(served.client, "gated", GO)
    assert checkpoints() == 3
    served.client.threads.update_state(thread, {"risk": 1})
    assert checkpoints() == 4
    served.client.runs.wait(thread, "gated", **YES)
    assert checkpoints() == 6
    served.client.threads.delete(thread)
    assert checkpoints() == 0


def test_the_journal_shows_a_duplicate_in_a_subgraph_that_the_server_hides(served):
    thread = on_server(served.client, "hiding", {"input": {"order": "hidden"}}, YES)
    with open_case(find_case(served.case)) as index:
        report = index.thread(thread)
    assert {checkpoint.namespace for checkpoint in report.run.history.checkpoints} == {""}
    (found,) = (finding for finding in report.findings if finding.rule == "duplicate-effect")
    assert (report.verdict, found.causes, report.run.gaps) == (
        "incident",
        ("interrupt-resume",),
        (),
    )


def test_an_entrypoint_is_clean_and_a_thread_that_never_ran_is_left_out(served):
    idle = served.client.threads.create()["thread_id"]
    thread = on_server(served.client, "functional", GO, YES)
    with open_case(find_case(served.case)) as index:
        assert index.thread(thread).verdict == "clean"
        assert idle not in {summary.thread for summary in index.threads()}
