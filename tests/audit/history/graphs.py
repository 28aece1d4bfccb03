"""Real graphs on a real checkpointer, and the audit's reading of what they leave."""

import operator
import sqlite3
from collections import Counter
from contextlib import closing, contextmanager, suppress
from itertools import pairwise
from typing import Annotated, Any, TypedDict

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph, add_messages

from tests.mongodb import mongo_saver
from twice_audit._history.history import read_histories
from twice_audit._history.state import ThreadState
from twice_audit._rules import check
from twice_audit._settings import StateSettings
from twice_audit._sources.checkpoints import open_store

CONFIG = {"configurable": {"thread_id": "t"}}


class State(TypedDict, total=False):
    events: Annotated[list, operator.add]
    messages: Annotated[list, add_messages]
    total: Annotated[int, operator.add]
    risk: int
    data: Any


def state_with(**fields):
    return TypedDict("Custom", fields, total=False)


def append_all(entries, batches):
    return entries + [entry for batch in batches for entry in batch]


def writes(**update):
    return lambda _: update


def says(*lines):
    return writes(events=list(lines))


def builder(schema, nodes):
    graph = StateGraph(schema)
    for name, node in nodes.items():
        graph.add_node(name, node)
    return graph


def chain(schema=State, /, **nodes):
    graph = builder(schema, nodes)
    for a, b in pairwise([START, *nodes]):
        graph.add_edge(a, b)
    return graph


def fan(schema=State, /, **nodes):
    graph = builder(schema, nodes)
    for name in nodes:
        graph.add_edge(START, name)
    return graph


def fails(times, then=None):
    runs = Counter()

    def node(state):
        runs["all"] += 1
        if runs["all"] <= times:
            raise ConnectionError("503")
        return then(state) if then else {}

    return node


class Desk:
    """A database that graphs write to. `location` is where the audit reads it."""

    def __init__(self, location, owner=None, drops_paths=False):
        self.location = str(location)
        self.owner = owner
        self.drops_paths = drops_paths
        self.serde = None

    @contextmanager
    def graph(self, graph, **options):
        """The writer is closed before anything is read, as the reader requires."""
        if self.owner and self.owner.startswith("mongodb"):
            with mongo_saver(self.owner, serde=self.serde) as saver:
                yield graph.compile(saver, **options)
            return
        if self.owner:
            with PostgresSaver.from_conn_string(self.owner) as saver:
                saver.serde = self.serde or saver.serde
                saver.setup()
                yield graph.compile(saver, **options)
            return
        with closing(sqlite3.connect(self.location, check_same_thread=False)) as connection:
            connection.execute("PRAGMA synchronous = OFF")
            yield graph.compile(SqliteSaver(connection, serde=self.serde), **options)
            if self.drops_paths:
                connection.execute("ALTER TABLE writes DROP COLUMN task_path")

    def run(self, graph, *inputs, durability="sync", raises=ConnectionError, **options):
        with self.graph(graph, **options) as compiled:
            for given in inputs or [{"risk": 0}]:
                with suppress(raises):
                    compiled.invoke(given, CONFIG, durability=durability)
        return self

    def history(self, trail=None):
        with open_store(self.location) as store:
            return read_histories([store.read("t")], StateSettings(trail))[0].made()

    @contextmanager
    def state(self):
        with open_store(self.location) as store:
            stored = store.read("t")
            yield ThreadState(stored, read_histories([stored], StateSettings())[0].made())

    def task(self, node):
        (task,) = (t for c in self.history().checkpoints for t in c.tasks if t.node == node)
        return task

    def findings(self, trail=None):
        history = self.history(trail)
        return list(check(history))

    def verdicts(self, trail=None):
        return [(found.rule, found.node, found.certainty) for found in self.findings(trail)]
