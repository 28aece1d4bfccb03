"""An unedited app under `twice run --guard`, and a person who decides on its claims."""

import getpass
import json
import os
import subprocess
import sys
import zipfile

import openpyxl
import pytest
from typer.testing import CliRunner

import twice
from tests.bench import RETRY, chain
from tests.instrumentation.capture.wire import Http, Reply, Server, unheard_port
from tests.instrumentation.guard.apps import retried
from tests.postgres import PASSWORD
from twice_audit.model.errors import AuditError
from twice_cli.commands import app

APP = """
import sys, urllib.request
import twice
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

def pay(state):
    urllib.request.urlopen(sys.argv[1] + "/refunds", b'{"order_id": "A-1"}')
    interrupt("approve?")

graph = StateGraph(dict).add_node(pay).add_edge(START, "pay").compile(InMemorySaver())
graph.invoke({}, {"thread_id": "t"})
twice.instrument()
graph.invoke(Command(resume="yes"), {"thread_id": "t"})
"""


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def run(folder, *arguments):
    script = [sys.executable, "-c", "import sys, twice._main as m; sys.exit(m.main())", "run"]
    environment = os.environ | {"no_proxy": "*"}
    options = {"cwd": folder, "env": environment, "capture_output": True, "text": True}
    return subprocess.run([*script, *arguments], **options)


def test_run_guards_an_app_even_if_that_calls_instrument(tmp_path):
    with Server(Http) as server:
        done = run(tmp_path, "--guard", "--", sys.executable, "-c", APP, server.url)
    assert (done.returncode, len(server.received)) == (0, 1), done.stderr
    assert (tmp_path / ".twice" / "ledger.sqlite").exists()


def test_run_refuses_a_ledger_that_is_down(tmp_path):
    with unheard_port() as held:
        url = f"postgresql://me:hush@127.0.0.1:{held.getsockname()[1]}/db"
        done = run(tmp_path, "--guard", "--ledger", url, "--", sys.executable, "-c", "print(1)")
    assert (done.returncode, done.stdout) == (2, "")
    assert "cannot be used" in done.stderr
    assert "hush" not in done.stderr


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_a_person_decides_by_the_providers_log(bench, request, monkeypatch, store):
    if store == "postgres":
        monkeypatch.setenv("TWICE_LEDGER", request.getfixturevalue("postgres").owner)
    twice.instrument(bench.folder / "journal", guard=True)
    bench.settings('[[provider_log]]\npath = "provider.csv"')
    answers = []

    def pay(state):
        answers.append(bench.send(state["item"]))

    graph, case = chain(pay, retry_policy=RETRY), ("--case", bench.folder)
    for order, fault in (("order-1", "lost-response"), ("order-2", "503")):
        bench.provider.fail(order, fault)
        with pytest.raises(twice.OutcomeUnknown):
            bench.invoke(graph, {"item": order}, order)
    paid, unpaid = json.loads(command("claims", *case, "--format", "json"))["claims"]
    assert (paid["thread"], paid["provider_log"]) == ("order-1", "applied")
    assert (unpaid["thread"], unpaid["provider_records"]) == ("order-2", [])
    assert f"Has it: {paid['provider_records'][0]} (42.00 USD" in command("claims", *case)
    shown = command("show", "order-1", *case)
    assert (" held " in shown, "refused" in shown) == (True, False)
    assert "held by the guard" in " ".join(command("compare", "order-1", "order-2", *case).split())
    command("report", bench.folder, "--out", book := bench.folder / "paper.xlsx")
    cells = {cell for row in openpyxl.load_workbook(book)["Requests"].values for cell in row}
    assert cells & {"held", "refused"} == {"held"}

    log = ()
    if store == "sqlite":
        bench.settings("")
        log = "--provider-log", bench.log
    assert "is settled" in command("claims", *log, "settle", paid["id"], *case)
    assert "is released" in command("claims", *case, "release", unpaid["id"], "--by", "Ann")
    with pytest.raises(AuditError, match="no open claim"):
        command("claims", "release", paid["id"], *case)
    for order in ("order-1", "order-2"):
        bench.invoke(graph, None, order)
    assert [bench.paid("order-1"), bench.paid("order-2")] == [1, 1]
    assert paid["provider_records"][0] in str(answers[0])
    steps = " ".join(command("compare", "order-1", "order-2", *case).split())
    assert ("USD: settled by" in steps, "ledger" in steps) == (True, False)
    assert "No claim is open" in command("claims", bench.folder)
    decided = " ".join(command("claims", "decided", *case).split())
    assert f"Who Ann Decision released Claim {unpaid['id']}" in decided
    assert f"Who {getpass.getuser()} Decision settled Claim {paid['id']}" in decided


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_forget_reaches_a_ledger_outside_the_case(bench, tmp_path, request, monkeypatch, store):
    is_a_file = store == "sqlite"
    ledger = str(tmp_path / "own.db") if is_a_file else request.getfixturevalue("postgres").owner
    twice.instrument(bench.folder / "journal", guard=True, ledger=ledger)
    once = twice.Ledger(ledger).once
    retried(bench, lambda: (bench.send("order-1"), once("order-2", lambda: bench.pay("order-2"))))
    twice.uninstrument()
    assert PASSWORD not in (bench.folder / "ledger.txt").read_text()
    said = command("forget", "t", "--case", bench.folder, "--yes")
    if not is_a_file:
        assert "Set TWICE_LEDGER" in " ".join(said.split())
        monkeypatch.setenv("TWICE_LEDGER", ledger)
        said = command("forget", "t", "--case", bench.folder, "--yes")
        assert "1 key" in said
        assert once("order-2", lambda: "anew") == "anew"
    assert "1 claim" in said


def test_no_other_database_is_opened_on_a_cases_word(bench):
    bench.invoke(chain(lambda state: None), {})
    (bench.folder / "ledger.txt").write_text(str(bench.database))
    with pytest.raises(AuditError, match="Set TWICE_LEDGER"):
        command("claims", "decided", "--case", bench.folder)


def test_the_report_says_what_was_kept(bench):
    twice.instrument(bench.folder / "journal", guard=True)
    retried(bench, bench.pay, bench.pay)
    twice.uninstrument()
    command("report", bench.folder, "--out", report := bench.folder.parent / "report.html")
    assert "Kept by the guard: 42.00 USD" in report.read_text()


@pytest.mark.parametrize("removal", [("forget", "t"), ("prune", "--before", "2100-01-01")])
def test_a_stored_answer_is_in_the_ledger_alone_and_goes_with_its_thread(bench, removal):
    import requests

    def holders():
        files = (file for file in bench.folder.rglob("*") if file.is_file())
        return [file.name for file in files if b"hush-hush" in file.read_bytes()]

    twice.instrument(bench.folder / "journal", guard=True)
    with Server(Http) as server:
        server.replies.append(Reply(body={"id": "re_1", "note": "hush-hush"}))
        retried(bench, *[lambda: requests.post(f"{server.url}/refunds", json={"order": 1})] * 2)
    twice.uninstrument()
    pack = bench.folder.parent / "pack.zip"
    command("report", bench.folder, "--out", pack)
    with zipfile.ZipFile(pack) as packed:
        assert not any(b"hush-hush" in packed.read(name) for name in packed.namelist())
    assert holders() == ["ledger.sqlite"]
    where = ("--case", bench.folder) if removal[0] == "forget" else (bench.folder,)
    assert "1 claim" in command(*removal, *where, "--yes")
    assert holders() == []
