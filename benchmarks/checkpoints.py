"""Times the reading of checkpoint history: many threads, one long thread, one large value.

python benchmarks/checkpoints.py [CHECKPOINTS]    The long thread takes 3 GB of disk at 5,000.
"""

import operator
import resource
import sqlite3
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, TypedDict

import msgspec
from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph, add_messages

from twice_audit._history.history import read_history
from twice_audit._history.state import ThreadState
from twice_audit._settings import StateSettings
from twice_audit._sources.checkpoints import open_store

THREADS = 2000
CONFIG = {"configurable": {"thread_id": "t"}}


class State(TypedDict, total=False):
    events: Annotated[list, operator.add]
    messages: Annotated[list, add_messages]
    data: Any


@contextmanager
def timed(label):
    start = time.perf_counter()
    yield
    print(f"  {label:<34}{time.perf_counter() - start:6.2f} s")


@contextmanager
def recorded(path, *updates):
    """Runs a chain of nodes once, and yields its graph and database."""
    graph = StateGraph(State).add_sequence(
        [(f"node{n}", lambda _, update=update: update) for n, update in enumerate(updates)]
    )
    with closing(sqlite3.connect(path, check_same_thread=False)) as db, db:
        compiled = graph.add_edge(START, "node0").compile(SqliteSaver(db))
        compiled.invoke({"events": []}, CONFIG, durability="sync")
        yield compiled, db


def many_threads(path):
    print(f"{THREADS:,} threads of 7 checkpoints")
    with recorded(path, *({"events": [f"step {n} is done"]} for n in range(5))) as (graph, db):
        for table in ("checkpoints", "writes"):
            rows = db.execute(f"SELECT * FROM {table}").fetchall()
            insert = f"INSERT INTO {table} VALUES ({','.join('?' * len(rows[0]))})"
            db.executemany(insert, [(n, *row[1:]) for n in range(1, THREADS) for row in rows])
        with timed("get_state_history"):
            for thread in ("t", *map(str, range(1, THREADS))):
                list(graph.get_state_history({"configurable": {"thread_id": thread}}))
    with timed("read_history"), open_store(str(path)) as store:
        for thread, _ in store.fingerprints():
            read_history(store.read(thread), StateSettings())


def long_thread(path, count):
    """Its rows are made here: LangGraph would take minutes to save them."""
    with recorded(path, {}) as (graph, db):
        db.executescript("DELETE FROM checkpoints; DELETE FROM writes; PRAGMA journal_mode = OFF")
        messages, events, encode = [], [], msgspec.msgpack.encode
        for step in range(count):
            id_, parent = f"{step:08}", f"{step - 1:08}" if step else None
            message = AIMessage(f"Reply {step}", id=f"m{step}")
            messages.append(msgspec.Raw(graph.checkpointer.serde.dumps_typed(message)[1]))
            events.append(f"step {step}")
            values = {"messages": messages, "events": events, "branch:to:chat": None}
            body = encode({"v": 4, "ts": "2026-01-01T00:00:00+00:00", "channel_values": values})
            metadata = msgspec.json.encode({"source": "loop", "step": step - 1})
            row = (id_, parent, body, metadata)
            db.execute("INSERT INTO checkpoints VALUES ('t', '', ?, ?, 'msgpack', ?, ?)", row)
            for index, field in enumerate(("messages", "events") if parent else ()):
                db.execute(
                    "INSERT INTO writes VALUES"
                    " ('t', '', ?, ?, '~__pregel_pull, chat', ?, ?, 'msgpack', ?)",
                    (parent, f"task{step}", index, field, encode(values[field][-1:])),
                )
    print(f"One thread of {count:,} checkpoints, {path.stat().st_size / 1e9:.1f} GB")
    browse(path, "messages")


def large_value(path):
    with recorded(path, {"data": [{"row": n, "note": "x: " * 27} for n in range(100_000)]}):
        print("One value of 10 MB")
    browse(path, "data")


def browse(path, field):
    with open_store(str(path)) as store:
        with timed("audit"):
            history = read_history(store.read("t"), StateSettings())
        last = history.checkpoints[-1].id
        with timed("open, with the tree and last step"):
            state = ThreadState(store.read("t"), history)
            state.tree()
            state.step(last)
        with timed("conversations and approvals"):
            state.conversations()
            state.approvals()
        with timed("last page of the trail"):
            state.trail_steps(-100)
        with timed("the whole value"):
            state.value(last, field)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        many_threads(Path(folder, "many"))
        long_thread(Path(folder, "long"), int(sys.argv[1]) if sys.argv[1:] else 5000)
        print(f"  peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB")
        large_value(Path(folder, "large"))
