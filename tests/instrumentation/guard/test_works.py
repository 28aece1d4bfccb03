"""What is the same request of the same work, and what only looks like it."""

import operator
import signal
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Send, interrupt

import twice
from tests.bench import RETRY, State, chain, config, die, in_child
from tests.instrumentation.capture.wire import HANG_UP, Reply
from tests.instrumentation.guard.apps import Boom, once_in, retried
from twice._guard import books, works


def fail():
    raise Boom


def paying(post, then=lambda: None):
    def pay(state):
        post()

    def note(state):
        then()

    return chain(pay, note)


def looping(body):
    def pay(state):
        body()
        return {"lap": state["lap"] + 1}

    def check(state):
        pass

    return chain(pay, check).add_conditional_edges(
        "check", lambda s: "pay" if s["lap"] < 3 else END
    )


@pytest.mark.parametrize("run", ["invoke", "ainvoke"])
def test_each_lap_pays_once_through_its_gate(guarded, post, run):
    graph = looping(lambda: (post(), interrupt("go on?"), post()))
    for given in ({"lap": 0}, *[Command(resume="yes")] * 3):
        getattr(guarded, run)(graph, given)
    assert len(post.sent) == 6


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("is_resent", [False, True])
def test_a_kill_in_a_later_turn(guarded, post, durability, is_resent):
    guarded.invoke(looping(post), {"lap": 2})
    killed = once_in(guarded.folder, die)
    graph = looping(lambda: (post(), killed()))
    status = in_child(lambda: guarded.invoke(graph, {"lap": 1}, durability=durability))
    assert (status, len(post.sent)) == (-signal.SIGKILL, 2)
    can_resume = guarded.history(graph)[0].next and not is_resent
    guarded.invoke(graph, None if can_resume else {"lap": 1}, durability=durability)
    assert len(post.sent) == 3


def test_a_kill_before_the_answer(guarded, post, strike):
    def killed():
        strike("killed").struck = lambda *_: die()
        guarded.invoke(paying(post), {}, durability="exit")

    in_child(killed)
    with pytest.raises(twice.OutcomeUnknown, match="may or may not") as raised:
        guarded.invoke(paying(post), {})
    assert len(post.sent) == 1
    guarded.claims.release(raised.value.claim.key)
    guarded.invoke(paying(post), None)
    assert len(post.sent) == 2


def test_new_turns_and_threads_go_out(guarded, post):
    for thread in "aab":
        guarded.invoke(paying(post), {}, thread)
    for saver in (None, None, InMemorySaver(), InMemorySaver()):
        paying(post).compile(saver).invoke({}, config("c"))
    for _ in range(2):
        paying(post).compile().invoke({})
    assert len(post.sent) == 9


def test_other_input_after_a_crash_is_a_new_turn(guarded, post):
    for item in "aab":
        with pytest.raises(Boom):
            guarded.invoke(paying(post, fail), {"item": item})
    assert len(post.sent) == 2


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_tomorrows_job_is_not_todays_crash(guarded, post, monkeypatch, durability):
    guarded.invoke(paying(post), {})
    in_child(lambda: guarded.invoke(paying(post, die), {}, durability=durability))
    monkeypatch.setattr(works, "_RESTART_SECONDS", 0)
    guarded.invoke(paying(post), {})
    assert len(post.sent) == 3


def test_a_stream_dropped_after_its_last_node_has_ended_its_turn(guarded, post):
    with guarded.graph(paying(post)) as graph:
        for _ in range(2):
            stream = graph.stream({}, config())
            assert any("note" in update for update in stream)
            stream.close()
    assert len(post.sent) == 2


@pytest.mark.parametrize("run", ["invoke", "ainvoke"])
def test_a_replay_and_a_state_edit_are_the_same_work(guarded, post, run):
    builder = looping(post)
    guarded.invoke(builder, {"lap": 0})
    before = guarded.checkpoint_before(builder, "check")
    getattr(guarded, run)(builder, None, at=before)
    with guarded.graph(builder) as graph:
        (state,) = (
            s for s in guarded.history(builder) if before in s.config["configurable"].values()
        )
        graph.update_state(state.config, {"item": "edited"})
    assert getattr(guarded, run)(builder, None)["lap"] == 3
    assert len(post.sent) == 3


def test_the_lap_after_one_that_an_edit_skipped_goes_out(guarded, post):
    failing = once_in(guarded.folder, fail)
    builder = looping(lambda: (post(), failing()))
    with pytest.raises(Boom):
        guarded.invoke(builder, {"lap": 0})
    with guarded.graph(builder) as graph:
        graph.update_state(config(), {"lap": 1}, as_node="pay")
    guarded.invoke(builder, None)
    assert len(post.sent) == 3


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


NO_MONEY = {"amount": None, "currency": None}


@pytest.mark.parametrize(
    ("first", "again", "expected"),
    [
        ({"sent_at": "2026-01-01T10:00:01Z"}, {"sent_at": "2026-01-01T10:00:07Z"}, 1),
        ({"request_id": str(uuid.uuid4())}, {"request_id": str(uuid.uuid4())}, 1),
        ({"reason": "It came broken."}, {"reason": "It arrived damaged."}, 1),
        ({}, {"amount": "43.00"}, "held"),
        ({}, {"currency": "EUR"}, "held"),
        ({}, {"order_id": "A-2"}, "held"),
        ({"action": "authorize"}, {"action": "capture"}, "held"),
        ({}, {"path": "/receipts"}, 2),
        ({"path": "/orders/search"}, {"path": "/orders/search"}, 2),
        ({"path": "/login", **NO_MONEY}, {"path": "/login", **NO_MONEY}, 2),
        (
            {"path": "/notify", "text": "It has failed."},
            {"path": "/notify", "text": "It is paid."},
            2,
        ),
        (
            *[{"path": "/v1/chat/completions", "model": "m", "messages": [{"role": "user"}]}] * 2,
            2,
        ),
    ],
)
def test_a_re_run_that_sends_something_like_it(guarded, post, first, again, expected):
    try:
        retried(guarded, lambda: post(**first), lambda: post(**again))
    except twice.OutcomeUnknown:
        assert (expected, len(post.sent)) == ("held", 1)
    else:
        assert len(post.sent) == expected


@pytest.mark.parametrize(("decision", "sent"), [("settle", 1), ("release", 2)])
def test_a_person_decides_on_a_changed_request(guarded, post, decision, sent):
    with pytest.raises(twice.OutcomeUnknown, match="order_id=A-1") as raised:
        retried(guarded, post, lambda: post(order_id="A-2"))
    getattr(guarded.claims, decision)(raised.value.claim.key)
    retried(guarded, lambda: post(order_id="A-2"), lambda: post(order_id="A-2"), post)
    assert (len(post.sent), guarded.claims.open()) == (sent, [])


@pytest.mark.parametrize(
    ("failure", "is_released", "sent"),
    [(HANG_UP, False, "123"), (HANG_UP, True, "1232"), (Reply(429), False, "1232")],
)
def test_a_batch_goes_on_past_a_failure(guarded, post, server, failure, is_released, sent):
    def batch():
        for order in ("A-1", "A-2", "A-3"):
            with suppress(OSError, twice.OutcomeUnknown):
                post(order_id=order)

    def decide():
        if is_released:
            books.current.catch_up()
            guarded.claims.release(guarded.claims.open()[0].id)

    server.replies.extend([Reply(), failure])
    retried(guarded, batch, lambda: (decide(), batch()), batch)
    assert "".join(chr(request.body[16]) for request in post.sent) == sent


def test_the_apps_own_loop_is_a_retry(guarded, post, server):
    def persist():
        with suppress(OSError):
            return post()
        return post()

    server.replies.append(Reply(503))
    with pytest.raises(twice.OutcomeUnknown):
        retried(guarded, persist)
    assert len(post.sent) == 1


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


def test_a_settlement_can_be_given_a_fuller_answer(guarded, post, server):
    server.replies.append(HANG_UP)
    with pytest.raises(twice.OutcomeUnknown) as raised:
        retried(guarded, post)
    guarded.claims.settle(raised.value.claim.key)
    with pytest.raises(KeyError):
        retried(guarded, lambda: post()["status"])
    guarded.claims.settle(raised.value.claim.key, b'{"status": "paid"}')
    assert (retried(guarded, lambda: post()["status"]), len(post.sent)) == (["paid"], 1)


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
