"""The time that the guard adds to a write and to an invocation, with its ledger in SQLite."""

import itertools
import time
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from statistics import median
from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph

import twice
from benchmarks.cases import Cases
from benchmarks.results import Row
from twice_samples.provider import Provider

ROUNDS = 7
TIMES = 20
_numbers = itertools.count()
# Seconds of the process's CPU, and by the clock.
_Cost = tuple[float, float]


class _State(TypedDict):
    cost: _Cost


def guard(cases: Cases) -> Iterator[Row]:
    journal = cases.folder / "guard" / "journal"
    with Provider() as provider:

        def refund() -> None:
            provider.client.refund(f"order-{next(_numbers)}", Decimal("42.00"), "USD", key=None)

        paying, idle = _invoking(lambda: _timed(refund)), _invoking(lambda: (0, 0))
        for name, measure in (("a write", paying), ("an invocation", lambda: _timed(idle))):
            for clock, added in zip(("CPU", "Time"), _added(journal, measure), strict=True):
                yield Row(f"{clock} that the guard adds to {name}", "", "", added, "{:.1f} ms")


def _added(journal: Path, measure: Callable[[], _Cost]) -> list[float]:
    differences = []
    for _ in range(ROUNDS):
        twice.instrument(journal)
        recorded = measure()
        twice.instrument(journal, guard=True)
        differences.append([a - b for a, b in zip(measure(), recorded, strict=True)])
        twice.uninstrument()
    return [median(clock) * 1e3 for clock in zip(*differences, strict=True)]


def _invoking(node: Callable[[], _Cost]) -> Callable[[], _Cost]:
    builder = StateGraph(_State).add_node("act", lambda state: {"cost": node()})
    graph = builder.add_edge(START, "act").compile(InMemorySaver())

    def invoke() -> _Cost:
        thread = {"thread_id": str(next(_numbers))}
        cost: _Cost = graph.invoke({"cost": (0, 0)}, {"configurable": thread})["cost"]
        return cost

    return invoke


def _timed(action: Callable[[], object]) -> _Cost:
    cpu, clock = time.process_time(), time.perf_counter()
    for _ in range(TIMES):
        action()
    return (time.process_time() - cpu) / TIMES, (time.perf_counter() - clock) / TIMES
