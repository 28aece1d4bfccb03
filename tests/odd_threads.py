"""One case of threads that are hard to show, recorded by running them.

python -m tests.odd_threads FOLDER
"""

import operator
import sys
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, TypedDict
from unittest.mock import Mock, patch

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.graph import END, START, StateGraph, add_messages
from langgraph.types import Command, Send, interrupt

import twice
from tests.bench import RETRY, Bench, config, die, in_child

HOSTILE = (
    '<img src=x onerror="window.hacked=1"> **b** [l](http://x.test/) \x1b[31m %{y} "]; \\N &lt;'
)
HOSTILE_NODE = '<b>"n\\N&amp;'
SECRET = "sk-" + "live0123456789" * 3
LAPS = 150


class State(TypedDict, total=False):
    events: Annotated[list, operator.add]
    messages: Annotated[list, add_messages]
    data: Any
    api_key: str


def row(**nodes):
    return StateGraph(State).add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes)))


def notes(line):
    return lambda _: {"events": [line]}


def pay(subject):
    with twice.effect("refund", subject, amount="42.00", currency="USD"):
        pass


def gate(_):
    return {"events": [f"the reviewer said {interrupt('Go ahead?')}"]}


@contextmanager
def days_ago(days):
    now = time.time_ns

    def then():
        return now() - days * 86_400 * 10**9

    clock = Mock(now=lambda _: datetime.fromtimestamp(then() / 1e9, UTC))
    with patch("time.time_ns", then), patch("langgraph.pregel._checkpoint.datetime", clock):
        yield


def waited(bench):
    graph = row(triage=notes("received"), gate=gate, refund=lambda _: pay("order-1"))
    with days_ago(3):
        bench.invoke(graph, {"events": []}, "waited")
    bench.invoke(graph, Command(resume="yes"), "waited")


def waiting(bench):
    inner = row(look_up=lambda _: {"data": 1}, gate=gate).compile()
    bench.invoke(row(review=inner, close=notes("closed")), {"events": []}, "waiting")


def forked(bench):
    graph = row(draft=lambda _: {"data": "draft"}, send=lambda _: pay("order-2"))
    bench.invoke(graph, {"events": []}, "forked")
    with bench.graph(graph) as app:
        before = next(s for s in app.get_state_history(config("forked")) if "send" in s.next)
        app.invoke(None, app.update_state(before.config, {"data": "edited"}))


def killed(bench):
    def dying(_):
        with twice.effect("refund", "order-3", amount="42.00", currency="USD"):
            die()

    graph = row(triage=notes("received"), refund=dying)
    in_child(lambda: bench.invoke(graph, {"events": []}, "killed", durability="sync"))


def fanned_out(bench):
    failed = []

    def work(item):
        time.sleep(0.01)
        if item == 2 and not failed:
            failed.append(item)
            raise ConnectionError
        return {"events": [f"item {item}"]}

    graph = StateGraph(State).add_node("work", work, retry_policy=RETRY)
    graph.add_conditional_edges(START, lambda _: [Send("work", item) for item in range(4)])
    bench.invoke(graph, {"events": []}, "fanned-out")


def looped(bench, laps=LAPS):
    def lap(state):
        if state["data"] in (laps // 2, laps // 2 + 1):
            pay("order-4")
        return {"data": state["data"] + 1}

    graph = row(lap=lap)
    graph.add_conditional_edges("lap", lambda state: END if state["data"] == laps else "lap")
    with bench.graph(graph) as app:
        app.invoke({"data": 0}, {**config("looped"), "recursion_limit": laps + 9})


def hostile(bench):
    def node(_):
        with twice.effect(HOSTILE, HOSTILE, provider=HOSTILE):
            pass
        call = {"name": HOSTILE, "args": {HOSTILE: HOSTILE}, "id": "1"}
        messages = [AIMessage(HOSTILE, tool_calls=[call]), ToolMessage(HOSTILE, tool_call_id="1")]
        data = {HOSTILE: interrupt(HOSTILE), "long": "line\n" * 9000}
        return {"events": [HOSTILE], "messages": messages, "data": data, "api_key": SECRET}

    graph = row(**{HOSTILE_NODE: node})
    bench.invoke(graph, {"events": []}, HOSTILE)
    bench.invoke(graph, Command(resume=HOSTILE), HOSTILE)


def failed(bench):
    with suppress(ZeroDivisionError):
        bench.invoke(row(triage=notes("received"), divide=lambda _: 1 / 0), {"data": 0}, "failed")


def record(folder):
    folder.mkdir(exist_ok=True)
    bench = Bench(folder, None)
    bench.instrument()
    for thread in (waited, waiting, forked, killed, fanned_out, looped, hostile, failed):
        thread(bench)
    twice.uninstrument()


if __name__ == "__main__":
    record(Path(sys.argv[1]))
