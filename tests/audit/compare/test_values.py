"""Which values two threads differ in, and which differences tell nothing."""

import time
import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from langgraph.graph import START, StateGraph

from tests.audit.values.graphs import Open
from tests.wrong_amounts import SOURCES
from twice_audit.cases import find_case, open_case
from twice_audit.model.comparisons import Side
from twice_report.comparisons import parting_words
from twice_report.traces import writer


def compared(folder, *threads):
    with open_case(find_case(folder)) as case:
        left, right = (Side(thread, case.thread(thread)) for thread in threads)
        return case.compare(left, case, right)


def written(bench, one, other):
    for thread, data in (("first", one), ("second", other)):
        graph = StateGraph(Open).add_node("work", lambda _, data=data: {"data": data()})
        bench.invoke(graph.add_edge(START, "work"), {}, thread)
    return compared(bench.folder, "first", "second")


def values(comparison):
    found = comparison.parting.values
    return {v.path: tuple(held and held.text for held in (v.left, v.right)) for v in found}


@pytest.mark.parametrize("shape", SOURCES)
def test_the_step_and_the_writer_behind_a_wrong_amount(wrong_amounts, shape):
    found = compared(wrong_amounts, f"{shape}-good", f"{shape}-bad")
    step, who = SOURCES[shape]
    assert parting_words(found.parting, "A", "B").startswith(f"At {step}")
    (amounts,) = found.amounts
    rightful = who if shape == "agent" else "the input"
    assert [writer(trace.hops[-1]) for trace in amounts.traces] == [rightful, who]


def test_ids_and_times_of_the_run_are_no_difference(bench):
    def data():
        now, id_ = datetime.now(UTC), uuid.uuid4()
        times = {"at": now, "local": datetime.now(), "ts": time.time()}  # noqa: DTZ005
        return {"id": id_, "request_id": str(now), "log": f"job {id_} began {now}", **times}

    found = written(bench, data, data)
    assert (found.parting, found.differences) == (None, ())
    assert "data.id" in found.left_out


def test_an_order_a_payee_and_a_due_date_are(bench):
    def data():
        now = datetime.now(UTC)
        ids = {"order_id": uuid.uuid4(), "payee": {"id": uuid.uuid4()}}
        return {**ids, "due_at": now, "ship": now + timedelta(3), "note": f"order {uuid.uuid4()}"}

    names = {"order_id", "payee.id", "due_at", "ship", "note"}
    assert set(values(written(bench, data, data))) == {f"data.{name}" for name in names}


def test_values_are_compared_whole_and_shown_masked(bench):
    def data(who, lines, total):
        secret = {"credentials": {who: who}, "to": f"{who}@example.org"}
        return lambda: {**secret, "by": {f"{who}@example.org": 1}, "lines": lines, "total": total}

    lines = [{"sku": "a", "n": 1}, {"sku": "b", "n": 2}, {"sku": "c", "n": 3}]
    found = written(bench, data("kim", lines, 42.0), data("lee", lines[1:], Decimal("42.00")))
    assert values(found)["data.to"] == values(found)["data.credentials"] == ("***", "***")
    assert values(found)["data.lines.0"] == ('{"sku": "a", "n": 1}', None)
    assert set(values(found)) == {"data.to", "data.credentials", "data.by.#1", "data.lines.0"}
    assert "kim" not in repr(found)


def test_a_random_id_that_the_caller_gave_is_a_difference(bench):
    graph = StateGraph(Open).add_node("work", lambda _: None).add_edge(START, "work")
    for thread in ("first", "second"):
        bench.invoke(graph, {"data": {"policy": uuid.uuid4(), "session_id": uuid.uuid4()}}, thread)
    assert set(values(compared(bench.folder, "first", "second"))) == {"data.policy"}
