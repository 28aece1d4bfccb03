"""Single threads at their largest: their audit, and each tab of their page in Chromium."""

import operator
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated, Any, TypedDict

import msgspec
from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph, add_messages
from playwright.sync_api import Browser

from benchmarks.browser import CHART, wait_until_drawn
from benchmarks.cases import Cases
from benchmarks.commands import cost
from benchmarks.results import Row
from benchmarks.workload import TWICE, audit_json
from tests.dashboard.browsing import chromium, new_page, serving, visit
from twice_audit.cases import FILE_NAME
from twice_samples.recording import CHECKPOINTS, recording

CONFIG = {"configurable": {"thread_id": "t"}}
# Each link to follow, and what only the page that it leads to has.
_TIMELINE = {"Checkpoints": ".tree", "What ran": CHART}
_VALUE = {"Checkpoints": ".tree", "Whole value": ".lines"}
_CONVERSATION = {**_VALUE, "Trail": ".trail", "Conversation": ".message"}


class State(TypedDict, total=False):
    events: Annotated[list[str], operator.add]
    messages: Annotated[list[Any], add_messages]
    data: Any


def large_threads(cases: Cases) -> Iterator[Row]:
    steps = cases.largest // 20
    with chromium() as browser:
        for work, record, links in (
            (f"A loop of {steps:,} executions, with spans", _loop, _TIMELINE),
            (f"{steps:,} checkpoints with a growing message list", _conversation, _CONVERSATION),
            ("One value of 10 MB", _large_value, _VALUE),
        ):
            folder = cases.folder / record.__name__
            checkpoints = record(folder, steps)
            audit = cost(TWICE, "audit", folder, "--fail-on=never")
            assert audit_json(str(folder))["totals"]["checkpoints"] == checkpoints
            audited = f"audit {audit.seconds:.1f} s in {max(audit.megabytes):.0f} MB"
            yield Row(work, ", ".join([audited, *_walk(browser, folder, links)]))


def _walk(browser: Browser, folder: Path, links: dict[str, str]) -> Iterator[str]:
    with serving(folder) as served, closing(new_page(browser)) as page:
        visit(page, served.url)
        began = time.perf_counter()
        page.goto(f"{served.url}/thread?id=t")
        wait_until_drawn(page, CHART)
        yield f"page {time.perf_counter() - began:.1f} s"
        for link, drawn in links.items():
            began = time.perf_counter()
            page.get_by_role("link", name=link, exact=True).first.click()
            wait_until_drawn(page, drawn)
            yield f"{link} {time.perf_counter() - began:.1f} s"


def _loop(folder: Path, laps: int) -> int:
    """Like the two below, it records a case and returns its number of checkpoints."""
    graph = StateGraph(State).add_node("lap", lambda state: {"data": state["data"] + 1})
    graph.add_edge(START, "lap")
    graph.add_conditional_edges("lap", lambda state: END if state["data"] == laps else "lap")
    with recording(folder, provider_log=False) as saver:
        graph.compile(saver).invoke({"data": 0}, {**CONFIG, "recursion_limit": laps + 2})
    return laps + 2


def _large_value(folder: Path, _: int) -> int:
    rows = [{"row": n, "note": "x: " * 27} for n in range(100_000)]
    graph = StateGraph(State).add_node("load", lambda _: {"data": rows}).add_edge(START, "load")
    with _database(folder) as saver:
        graph.compile(saver).invoke({"events": []}, CONFIG)
    return 3


def _conversation(folder: Path, count: int) -> int:
    """Its rows are made here: LangGraph would take minutes to save them."""
    messages, events, encode = [], [], msgspec.msgpack.encode
    with _database(folder) as saver:
        for step in range(count):
            id_, parent = f"{step:08}", f"{step - 1:08}" if step else None
            message = AIMessage(f"Reply {step}", id=f"m{step}")
            messages.append(msgspec.Raw(saver.serde.dumps_typed(message)[1]))
            events.append(f"step {step}")
            values = {"messages": messages, "events": events, "branch:to:chat": None}
            body = encode({"v": 4, "ts": "2026-01-01T00:00:00+00:00", "channel_values": values})
            metadata = msgspec.json.encode({"source": "loop", "step": step - 1})
            saver.conn.execute(
                "INSERT INTO checkpoints VALUES ('t', '', ?, ?, 'msgpack', ?, ?)",
                (id_, parent, body, metadata),
            )
            for index, field in enumerate(("messages", "events") if parent else ()):
                saver.conn.execute(
                    "INSERT INTO writes VALUES"
                    " ('t', '', ?, ?, '~__pregel_pull, chat', ?, ?, 'msgpack', ?)",
                    (parent, f"task{step}", index, field, encode(values[field][-1:])),
                )
    return count


@contextmanager
def _database(folder: Path) -> Iterator[SqliteSaver]:
    folder.mkdir()
    (folder / FILE_NAME).write_text(f'[evidence]\ncheckpoints = ["{CHECKPOINTS}"]\n')
    with closing(sqlite3.connect(folder / CHECKPOINTS, check_same_thread=False)) as db, db:
        saver = SqliteSaver(db)
        saver.setup()
        db.execute("PRAGMA journal_mode = OFF")
        yield saver
