"""The journal's bytes for a thread of one node and one declared request."""

from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import TypedDict
from uuid import uuid4

from langgraph.graph import START, StateGraph

import twice
from benchmarks.cases import Cases
from benchmarks.commands import cost
from benchmarks.results import Row
from benchmarks.workload import TWICE, audit_json
from twice_samples.provider import Provider
from twice_samples.recording import JOURNAL, recording

PRICE = Decimal("42.00")


class State(TypedDict):
    order: str


def journal_size(cases: Cases) -> Iterator[Row]:
    for threads, name in ((1, "alone in its file"), (max(cases.largest // 100, 2), "among many")):
        folder = cases.folder / f"journal of {threads}"
        _record(folder, threads)
        written, before = _size(folder) / threads, audit_json(str(folder))
        cost(TWICE, "prune", folder, "--yes")
        assert audit_json(str(folder)) == before
        compacted = _size(folder) / threads
        cost(TWICE, "prune", folder, "--before=2999-01-01", "--yes")
        assert not audit_json(str(folder))["threads"]
        yield Row(
            f"A compacted thread of one node and one request, {name}",
            f"{written:,.0f} bytes as written",
            f"{_size(folder) / threads:,.0f} once dropped",
            compacted,
            "{:,.0f} bytes",
            required=2000,
        )


def _record(folder: Path, threads: int) -> None:
    def pay(state: State) -> None:
        order, key = state["order"], f"refund:{state['order']}"
        with twice.effect("refund", order, key=key, amount=PRICE, currency="USD"):
            provider.client.refund(order, PRICE, "USD", key)

    with recording(folder) as saver, Provider() as provider:
        saver.conn.execute("PRAGMA synchronous = OFF")
        graph = StateGraph(State).add_node(pay).add_edge(START, "pay").compile(saver)
        for number in range(threads):
            graph.invoke(
                {"order": f"order-{number}"}, {"configurable": {"thread_id": str(uuid4())}}
            )


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in (folder / JOURNAL).iterdir())
