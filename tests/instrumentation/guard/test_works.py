"""What is the same work, and what only looks like it."""

import operator
import signal
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from inspect import signature
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Send, interrupt

import twice
from tests.bench import RETRY, State, chain, config, die, in_child
from tests.instrumentation.guard.apps import Boom, fail, looping, once_in, paying, retried


@pytest.mark.parametrize("run", ["invoke", "ainvoke"])
def test_each_lap_pays_once_through_its_gate(guarded, post, run):
    graph = looping(lambda: (post(), interrupt("go on?"), post()))
    for given in ({"lap": 0}, *[Command(resume="yes")] * 3):
        getattr(guarded, run)(graph, given)
    assert len(post.sent) == 6


class Batch(TypedDict):
    paid: Annotated[list, operator.add]


@pytest.mark.parametrize("plans", [("111", "111"), ("12", "321")])
def test_a_fan_out_that_is_planned_again(guarded, post, plans):
    def run(orders, then):
        def pay(order):
            post(order_id=f"A-{order}")

        builder = StateGraph(Batch).add_node("pay", pay).add_node("end", lambda _: then())
        builder.add_conditional_edges(START, lambda _: [Send("pay", each) for each in orders])
        guarded.invoke(builder.add_edge("pay", "end"), {"paid": []}, durability="exit")

    in_child(lambda: run(plans[0], die))
    run(plans[1], lambda: None)
    assert sorted(chr(sent.body[16]) for sent in post.sent) == sorted(plans[1])


def test_subgraphs_under_a_retry(guarded, post):
    inner = looping(post).compile()
    retried(guarded, *[lambda: [inner.invoke({"lap": 1}) for _ in range(2)]] * 2)
    assert len(post.sent) == 4


def test_a_graph_with_a_thread_of_its_own(guarded, post):
    inner = paying(post).compile(InMemorySaver())
    retried(guarded, *[lambda name=name: inner.invoke({}, config(name)) for name in "aab"])
    assert len(post.sent) == 2


@pytest.mark.parametrize("is_gated", [False, True])
def test_tasks(guarded, post, is_gated):
    failing = once_in(guarded.folder, fail)
    pay = task(lambda: post())

    def workflow(given):
        pay().result(), pay().result(), post()
        interrupt("go on?") if is_gated else failing()
        return pay().result()

    def builder(saver):
        return entrypoint(saver, retry_policy=RETRY)(workflow)

    for given in ["go", *[Command(resume="yes")] * is_gated] * 2:
        guarded.invoke(builder, given)
    assert len(post.sent) == 8


def test_a_tool_nodes_calls_are_each_their_own(guarded, post):
    @tool
    def refund(order: str, asks_first: bool):
        """Refunds an order."""
        if asks_first:
            interrupt("sure?")
        else:
            time.sleep(0.05)
        return post(order_id=order)

    arguments = [("A-1", False), ("A-1", False), ("A-2", True)]
    calls = [
        {"name": "refund", "args": {"order": order, "asks_first": asks}, "id": f"call_{n}"}
        for n, (order, asks) in enumerate(arguments)
    ]
    builder = StateGraph(MessagesState).add_node(ToolNode([refund])).add_edge(START, "tools")
    guarded.invoke(builder, {"messages": [AIMessage("", tool_calls=calls)]})
    assert len(guarded.invoke(builder, Command(resume="yes"))["messages"]) == 4
    assert len(post.sent) == 3


@pytest.mark.skipif(
    "wrap_tool_call" not in signature(ToolNode).parameters,
    reason="ToolNode has wrap_tool_call from langgraph-prebuilt 1.0.2",
)
def test_middleware_that_tries_a_tool_again(guarded, post):
    failing = once_in(guarded.folder, fail)

    @tool
    def refund():
        """Refunds the order."""
        return post(), failing()

    def again(request, execute):
        with suppress(Boom):
            return execute(request)
        return execute(request)

    builder = StateGraph(MessagesState).add_node(ToolNode([refund], wrap_tool_call=again))
    call = {"name": "refund", "args": {}, "id": "call_1"}
    guarded.invoke(
        builder.add_edge(START, "tools"), {"messages": [AIMessage("", tool_calls=[call])]}
    )
    assert len(post.sent) == 1


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
@pytest.mark.parametrize("is_resumed", [False, True])
def test_two_workers_at_once(guarded, post, server, request, store, is_resumed):
    if store == "postgres":
        url = request.getfixturevalue("postgres").owner
        twice.instrument(guarded.folder / "journal", guard=True, ledger=url)
    both, answers = threading.Barrier(2, timeout=30), []
    server.on_request = lambda: time.sleep(0.1)

    def pay(state):
        both.wait()
        answers.append(post())

    graph = chain(pay).compile(InMemorySaver(), interrupt_before=["pay"] * is_resumed)
    if is_resumed:
        graph.invoke({}, config())
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: graph.invoke(None if is_resumed else {}, config()), range(2)))
    assert (answers, len(post.sent)) == ([{"id": "re_1"}] * 2, 1)


def test_with_its_ledger_down_it_sends_nothing(guarded, post):
    (ledger := guarded.folder / "ledger.sqlite").write_text("not a database" * 100)
    with pytest.raises(twice.LedgerUnavailable, match=r"did not send POST .*not a database"):
        guarded.invoke(paying(post), {})
    assert not post.sent
    ledger.unlink()
    guarded.invoke(paying(post), None)
    assert (len(post.sent), ledger.stat().st_mode & 0o077) == (1, 0)


def test_with_the_guard_off_nothing_changes(guarded, post):
    twice.instrument(guarded.folder / "journal")
    retried(guarded, post, post)
    assert len(post.sent) == 2
    assert not guarded.claims.exists
    assert not any(
        "twice_guard" in s.metadata
        for s in guarded.history(StateGraph(State).add_node("pay", fail).add_edge(START, "pay"))
    )


def test_two_processes_at_once(guarded, post, server):
    """The second meets a claim whose process lives, and waits for its answer."""
    arrived, waiting = threading.Event(), guarded.folder / "waiting"

    def hold():
        arrived.set()
        while not waiting.exists():
            time.sleep(0.01)
        time.sleep(0.2)

    def work(before=lambda: None):
        paying(lambda: (before(), post())).compile().invoke({}, config())

    server.on_request = hold
    with ThreadPoolExecutor() as pool:
        first = pool.submit(in_child, work)
        assert arrived.wait(30)
        work(waiting.touch)
    assert (first.result(), len(post.sent)) == (0, 1)


def test_an_agent_whose_model_is_asked_again_after_a_kill(guarded, post):
    """Its calls come back in another order, and under other ids."""

    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    @tool
    def refund(order: str):
        """Refunds an order."""
        return post(order_id=order)

    def run(orders, then):
        def answers():
            calls = [
                {"name": "refund", "args": {"order": o}, "id": uuid.uuid4().hex} for o in orders
            ]
            yield AIMessage("", tool_calls=calls)
            then()
            yield AIMessage("Done.")

        def builder(saver):
            return create_agent(Model(messages=answers()), [refund], checkpointer=saver)

        guarded.invoke(builder, {"messages": [("user", "Refund both.")]}, durability="exit")

    assert in_child(lambda: run(["A-1", "A-2"], die)) == -signal.SIGKILL
    run(["A-2", "A-1"], lambda: None)
    assert len(post.sent) == 2
