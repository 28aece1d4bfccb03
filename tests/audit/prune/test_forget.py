"""`twice forget`: every byte of the case is searched for what it should have erased."""

import json
import sqlite3
import threading
import zipfile
from contextlib import closing

import pytest

import twice
from tests.audit.prune.cases import LATER, alarms, forget, holders, prune, verdicts, verifies
from tests.bench import RETRY, chain
from tests.closing import audited, command, finding, mark, refund, succeeds
from tests.collect.collecting import batch, contents, span, until


@pytest.mark.parametrize("first", [None, (), (LATER,)])
def test_nothing_is_left_and_nothing_comes_back(case, first):
    before = alarms(case)
    assert "index.sqlite" in holders(case, "alice-7")
    if first is not None:
        prune(case, *first)
    said = forget(case, "alice-7")
    assert "checkpoints.sqlite" in said
    assert "provider.csv" in said
    assert "Packs" in said
    assert alarms(case) == before
    assert "alice-7" not in verdicts(case)
    assert holders(case, "alice-7") == holders(case, "order-of-alice") == []
    with zipfile.ZipFile(verifies(case)) as pack:
        assert not [name for name in pack.namelist() if b"alice" in pack.read(name)]
    forget(case, "alice-7")


def test_an_open_index_keeps_nothing_in_its_log(case):
    audited(case)
    with closing(sqlite3.connect(case / "index" / "index.sqlite")) as dashboard:
        dashboard.execute("SELECT * FROM threads").fetchall()
        forget(case, "alice-7")
        assert holders(case, "alice") == []


def test_its_reviews_go_and_the_others_stand(bench, case):
    bench.instrument()
    refund(bench, "carol", "order-9", "lost-response")
    theirs = mark(case, finding(case, subject="order-9")["id"], "benign", why="She is ill.")
    succeeds("review", "sign", theirs, "--case", case, "--by=Ben")
    mark(case, finding(case)["id"], "confirmed", why="Just as in carol, and not carolina.")
    assert "duplicate-effect" in forget(case, "carol")
    assert holders(case, "She is ill") == holders(case, "order-9") == []
    assert finding(case)["review"]["why"] == "Just as in (forgotten), and not carolina."
    assert {alarm[1:] for alarm in alarms(case)} == {("lost",)}


def test_the_reviews_of_a_pruned_thread_go_too(case):
    for each in audited(case)["findings"]:
        mark(case, each["id"], "written-off", why="She is ill.")
    prune(case, LATER)
    assert holders(case, "She is ill") == ["reviews.jsonl"]
    forget(case, "lost")
    assert holders(case, "She is ill") == holders(case, "order-1") == []


def test_a_live_file_is_erased_in_place_and_its_writer_goes_on(bench):
    case = bench.folder
    for thread in ("alice-7", "bob"):
        refund(bench, thread, f"order-of-{thread}", key=thread)
    forget(case, "alice-7")
    refund(bench, "carol", "order-9", key="9")
    assert (holders(case, "alice"), alarms(case)) == ([], [])
    twice.uninstrument()
    (file,) = (case / "journal").glob("2*")
    lines = file.read_bytes().splitlines(keepends=True)
    assert all(map(json.loads, lines))
    prune(case)
    assert (verdicts(case), alarms(case)) == ({"bob": "clean", "carol": "clean"}, [])
    file.write_bytes(b"".join(lines[:3] + lines[4:]))
    assert alarms(case) == [("evidence-gap",)]


def test_a_forgotten_id_that_is_used_again_is_audited(bench, case):
    forget(case, "alice-7")
    bench.instrument()
    refund(bench, "alice-7", "order-8", "lost-response")
    assert ("duplicate-effect", "alice-7") in alarms(case)
    assert not [alarm for alarm in alarms(case) if alarm[0] in ("evidence-gap", "orphan-record")]


@pytest.mark.parametrize("is_live", [False, True])
def test_it_goes_from_spans_outside_any_node(bench, is_live):
    def outside(subject):
        helper = threading.Thread(target=bench.send, args=(subject,))
        helper.start()
        helper.join()

    def inner(state):
        outside("order-of-either")

    def pay(state):
        outside("order-of-alice")
        other = threading.Thread(target=bench.invoke, args=(chain(inner), {}, "bob"))
        other.start()
        other.join()

    bench.invoke(chain(pay), {}, "alice-7")
    if not is_live:
        twice.uninstrument()
    before = [alarm for alarm in alarms(bench.folder) if "alice-7" not in alarm]
    forget(bench.folder, "alice-7")
    assert (holders(bench.folder, "alice"), alarms(bench.folder)) == ([], before)


def test_its_keys_go_from_a_ledger_in_the_case(bench):
    ledger = twice.Ledger(bench.folder / "ledger.sqlite")

    def pay(state):
        ledger.once(f"refund:{state['item']}", lambda: bench.pay(state["item"]) or state["item"])

    for thread in ("alice-7", "bob"):
        bench.invoke(chain(pay, retry_policy=RETRY), {"item": f"order-of-{thread}"}, thread)
    assert "1 key from the ledger" in forget(bench.folder, "alice-7")
    assert holders(bench.folder, "alice") == []
    assert ledger.once("refund:order-of-bob", list) == "order-of-bob"


def test_it_goes_from_what_a_collector_received_and_the_rest_still_arrives(collector, bench):
    def task(number, thread):
        metadata = {"thread_id": thread, "langgraph_checkpoint_ns": f"pay:{number}"}
        metadata |= {"langgraph_node": "pay", "langgraph_step": 1}
        fields = {"openinference.span.kind": "CHAIN", "metadata": json.dumps(metadata)}
        attributes = [{"key": k, "value": {"stringValue": v}} for k, v in fields.items()]
        return span(number, traceId=f"{number:032x}", name="pay", attributes=attributes)

    def caught_up():
        sizes = lambda files: {name: len(content) for name, content in files.items()}  # noqa: E731
        until(lambda: sizes(collector.files("2*.jsonl")) == sizes(contents(journal)))

    case, journal = collector.case, bench.folder / "journal"
    twice.instrument(journal, forward=collector.url)
    (case / "twice.toml").write_text(f"[evidence]\ncheckpoints = ['{bench.database}']")
    refund(bench, "alice-7", "order-of-alice", key="1")
    collector.post(batch(task(1, "alice-7"), task(2, "traced")))
    caught_up()
    assert "workers' own journals" in forget(case, "alice-7")
    refund(bench, "bob", "order-2", key="2")
    collector.post(batch(task(3, "later")))
    caught_up()
    twice.uninstrument()
    assert holders(case, "alice") == []
    assert set(verdicts(case)) == {"bob", "traced", "later"}
    assert verdicts(case)["bob"] == "clean"
    assert not collector.files("*.lost")


def test_an_unknown_thread_is_refused(case):
    ran = command("forget", "alice-8", "--case", case, "--yes")
    assert ran.status == 2
    assert "Did you mean 'alice-7'" in ran.said
