"""The shortcuts for straight threads give what the full pass and the full join give."""

import random
import sqlite3
from collections import Counter
from contextlib import closing, suppress

import pytest
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.errors import InvalidUpdateError
from langgraph.graph import END, START
from langgraph.types import Command, Overwrite, interrupt
from msgspec.structs import replace

from tests.audit.history.graphs import State, builder, fails, says, writes
from twice.formats.profiles import load_profiles
from twice_audit._history.fast_path import read_linear
from twice_audit._history.history import read_in_full
from twice_audit._runs.fast_path import linear_run
from twice_audit._runs.span_tree import SpanTree
from twice_audit._runs.thread import join_in_full
from twice_audit._settings import StateSettings
from twice_audit._sources.checkpoints import open_store

THREADS = 100


def random_node(rng, name):
    return rng.choice(
        [
            *[says(name)] * 5,
            says(name, "password=hunter2"),
            says("same"),
            lambda _: None,
            writes(risk=1),
            writes(total=1, events=[{"by": name}]),
            writes(messages=[ToolMessage("Error: declined", tool_call_id=name)]),
            writes(events=Overwrite([name])),
            lambda state: {"data": [*state.get("data", []), name]},
            lambda state: {"events": [*state.get("events", []), name]},
            lambda _: {"events": [interrupt("one")]},
            lambda _: {"events": [interrupt("one"), interrupt("two")]},
            fails(1, says(name)),
            fails(2, lambda _: {"events": [interrupt("one")]}),
        ]
    )


def random_graph(rng):
    names = [*"abcd"[: rng.randint(1, 4)]]
    graph = builder(State, {name: random_node(rng, name) for name in names})
    for source, target in zip([START, *names], names, strict=False):
        graph.add_edge(source, target)
    if rng.random() < 0.2:
        graph.add_edge(START, names[-1])
    laps = iter([rng.choice(names)] * rng.choice([0, 0, 1, 2]))
    return graph.add_conditional_edges(names[-1], lambda _: next(laps, END)), names


@pytest.fixture(scope="module")
def threads(tmp_path_factory):
    """Each as it was left, and with a write and a checkpoint lost."""
    path = tmp_path_factory.mktemp("shortcuts") / "app.sqlite"
    rng = random.Random(0)
    with closing(sqlite3.connect(path, check_same_thread=False)) as db:
        db.execute("PRAGMA synchronous = OFF")
        for thread in range(THREADS):
            graph, names = random_graph(rng)
            pauses = rng.sample(names, rng.random() < 0.15)
            compiled = graph.compile(SqliteSaver(db), interrupt_before=pauses)
            later = [None, Command(resume="yes"), Command(resume="yes"), {"risk": 0}]
            first = rng.choice([{"risk": 0}, {"events": []}, {"events": ["given"]}])
            for given in (first, *rng.choices(later, k=rng.randint(0, 3))):
                with suppress(ConnectionError, InvalidUpdateError, RuntimeError):
                    compiled.invoke(given, {"configurable": {"thread_id": str(thread)}})
    with open_store(str(path)) as store:
        whole = list(store.read_many(list(store.threads())))

    def short_of_one(rows):
        lost = rng.choice(rows)
        return [row for row in rows if row is not lost]

    return [
        *whole,
        *(replace(stored, writes=short_of_one(stored.writes)) for stored in whole),
        *(replace(stored, checkpoints=short_of_one(stored.checkpoints)) for stored in whole),
    ]


@pytest.mark.parametrize("trail", [None, "events", "data", "messages"])
def test_a_linear_history_is_the_full_one(threads, trail):
    taken = Counter()
    for stored in threads:
        history = read_linear(stored, trail)
        assert history is None or history == read_in_full(stored, StateSettings(trail))
        taken[history is not None] += 1
    assert min(taken[True], taken[False]) > THREADS / 3


def test_a_linear_run_is_the_full_one(threads):
    taken, profiles = Counter(), load_profiles({}, {})
    for stored in threads:
        history = read_in_full(stored, StateSettings())
        run = linear_run(history)
        assert run is None or (run, []) == join_in_full(SpanTree([]), history, (), profiles)
        taken[run is not None] += 1
    assert min(taken[True], taken[False]) > THREADS / 3
