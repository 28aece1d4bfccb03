"""A bench for running real graphs into a case, and for reading what the audit makes of it."""

import asyncio
import os
import signal
import sqlite3
import warnings
from contextlib import closing, contextmanager
from decimal import Decimal
from typing import Annotated, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import RetryPolicy

import twice
from twice_audit._case import find_case
from twice_audit._opening import open_index

RETRY = RetryPolicy(max_attempts=3, initial_interval=0, jitter=False, retry_on=Exception)


def extend(old, new):
    return old + [entry for entry in new if entry not in old]


class State(TypedDict, total=False):
    item: str
    lap: int
    notes: Annotated[list, extend]


def chain(*nodes, **options):
    """A graph of these functions in a row. `options` go to every node."""
    builder = StateGraph(State)
    previous = START
    for node in nodes:
        builder.add_node(node, **options).add_edge(previous, node.__name__)
        previous = node.__name__
    return builder


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def in_child(action):
    """Run `action` in a forked process, which may `die()`. Returns its exit status."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        pid = os.fork()
    if not pid:
        status = 1
        try:
            action()
            status = 0
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


class Bench:
    """Each call opens the database and closes it again, as separate runs of an app would."""

    def __init__(self, folder, provider):
        self.folder = folder
        self.provider = provider
        self.database = folder / "checkpoints.sqlite"
        self.log = folder / "provider.csv"

    def instrument(self):
        twice.instrument(self.folder / "journal")

    def send(self, subject, key=None):
        """A refund that the app does not declare."""
        return self.provider.client.refund(subject, Decimal("42.00"), "USD", key=key)

    def pay(self, subject="order-1", key=None, amount="42.00"):
        with twice.effect("refund", subject, key=key, amount=amount, currency="USD"):
            self.provider.client.refund(subject, Decimal(amount), "USD", key=key)

    def paid(self, subject="order-1"):
        return self.provider.applied("refund", subject)

    @contextmanager
    def graph(self, builder, **options):
        with closing(sqlite3.connect(self.database, check_same_thread=False)) as connection:
            connection.execute("PRAGMA synchronous = OFF")
            yield compiled(builder, SqliteSaver(connection), options)

    def invoke(self, builder, input, thread="t", at=None, compile=None, **options):
        with self.graph(builder, **(compile or {})) as graph:
            return graph.invoke(input, config(thread, at), **options)

    def ainvoke(self, builder, input, thread="t", at=None, **options):
        async def call():
            async with AsyncSqliteSaver.from_conn_string(str(self.database)) as saver:
                await saver.conn.execute("PRAGMA synchronous = OFF")
                graph = compiled(builder, saver, {})
                try:
                    return await graph.ainvoke(input, config(thread, at), **options)
                finally:
                    # LangGraph can leave a write under way, whose lock would outlast `close`.
                    if rest := asyncio.all_tasks() - {asyncio.current_task()}:
                        await asyncio.wait(rest, timeout=5)

        return asyncio.run(call())

    def history(self, builder, thread="t"):
        with self.graph(builder) as graph:
            return list(graph.get_state_history(config(thread)))

    def checkpoint_before(self, builder, node, thread="t"):
        states = [state for state in self.history(builder, thread) if node in state.next]
        return states[-1].config["configurable"]["checkpoint_id"]

    def settings(self, text):
        (self.folder / "twice.toml").write_text(text)

    @contextmanager
    def index(self, evidence="both", log=False):
        named = {
            "both": {"folder": self.folder},
            "spans": {"spans": [self.folder / "journal"]},
            "history": {"checkpoints": self.database},
        }[evidence]
        with open_index(find_case(**named, provider_logs=[self.log] if log else [])) as index:
            yield index

    def audit(self, thread="t", **options):
        with self.index(**options) as index:
            return Result(index.thread(thread))


class Result:
    """A thread's report, in the shapes that tests compare."""

    def __init__(self, report):
        self.report = report
        self.verdict = report.verdict
        self.rules = {finding.rule for finding in report.findings}
        self.reruns = {f.node: list(f.causes) for f in self.findings("node-reran")}
        self.delivered = {
            effect.subject or effect.kind: (effect.delivered.min, effect.delivered.max)
            for effect in report.effects
        }

    def findings(self, rule):
        return [finding for finding in self.report.findings if finding.rule == rule]

    def finding(self, rule):
        (only,) = self.findings(rule)
        return only


def config(thread="t", at=None):
    return {"configurable": {"thread_id": thread, **({"checkpoint_id": at} if at else {})}}


def compiled(builder, saver, options):
    """`builder` is a StateGraph, or a function from a checkpointer to a graph."""
    return builder.compile(saver, **options) if isinstance(builder, StateGraph) else builder(saver)
