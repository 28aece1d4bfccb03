"""The CPU time that recording adds to a SQL statement, on SQLite in memory."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import TypedDict

from langgraph.graph import START, StateGraph

import twice
from benchmarks.cases import Cases
from benchmarks.results import Row
from benchmarks.workload import audit_json

ROUNDS = 15
STATEMENTS = 200
_WRITE = "INSERT INTO refunds (order_id, amount, currency) VALUES (?, 42.50, 'USD')"
_READ = "SELECT amount FROM refunds WHERE rowid = ?"


class _State(TypedDict):
    seconds: float


def statements(cases: Cases) -> Iterator[Row]:
    journal = cases.folder / "statements"
    outside = _added(journal, lambda: _timed(_WRITE))
    yield Row("CPU added to a SQL statement outside a node", "", "", outside, "{:.1f} µs", 2, 1)
    for name, sql in (("read", _READ), ("write", _WRITE)):
        added = _added(journal, _in_a_node(sql))
        yield Row(f"CPU added to a SQL {name} in a node", "", "", added, "{:.0f} µs")
    assert audit_json(f"--spans={journal}")["totals"]["effects"] >= STATEMENTS


def _added(journal: Path, measure: Callable[[], float]) -> float:
    differences = []
    for _ in range(ROUNDS):
        bare = measure()
        twice.instrument(journal)
        differences.append(measure() - bare)
        twice.uninstrument()
    return median(differences) * 1e6


def _in_a_node(sql: str) -> Callable[[], float]:
    builder = StateGraph(_State).add_node("act", lambda state: {"seconds": _timed(sql)})
    graph = builder.add_edge(START, "act").compile()
    return lambda: graph.invoke({"seconds": 0})["seconds"]


def _timed(sql: str) -> float:
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE refunds (order_id, amount, currency)")
        start = time.process_time()
        with connection:
            for number in range(STATEMENTS):
                connection.execute(sql, (f"A-{number}",))
        return (time.process_time() - start) / STATEMENTS
