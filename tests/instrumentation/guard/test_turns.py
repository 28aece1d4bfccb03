"""Input that comes again, edits of the state, and where a resume takes a turn up."""

import signal
from contextlib import suppress

import pytest
import requests
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt

import twice
from tests.bench import State, chain, config, die, in_child
from tests.instrumentation.guard.apps import Boom, fail, looping, once_in, paying
from twice.formats import claims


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


NAMELESS = {"order_id": None, "customer": "cus_1"}


def outcome(action, post):
    try:
        action()
    except twice.OutcomeUnknown:
        return "held" if len(post.sent) == 1 else None
    return {1: "answered", 2: "sent"}[len(post.sent)]


@pytest.mark.parametrize(
    ("given", "fields", "ending", "is_late", "expected"),
    [
        ({"event_id": "evt_1"}, NAMELESS, "parked", True, "answered"),
        ({"order_id": "A-1"}, NAMELESS, "failed", True, "answered"),
        ({"order_id": "A-1"}, {}, "parked", False, "answered"),
        ({"order_id": "A-1"}, {}, "parked", True, "held"),
        ({"item": "Refund 5.00 on A-1"}, {}, "parked", False, "held"),
        ({"item": "yes"}, NAMELESS, "parked", False, "sent"),
        ({}, {}, "failed", True, "answered"),
        ({}, NAMELESS, "failed", False, "answered"),
        ({}, NAMELESS, "failed", True, "held"),
    ],
)
def test_the_same_input(guarded, post, monkeypatch, given, fields, ending, is_late, expected):
    end = once_in(guarded.folder, fail if ending == "failed" else lambda: interrupt("go on?"))
    graph = (
        StateGraph(dict)
        .add_sequence([("pay", lambda _: post(**fields) and None), ("end", lambda _: end())])
        .add_edge(START, "pay")
    )
    with suppress(Boom):
        guarded.invoke(graph, dict(given))
    if is_late:
        monkeypatch.setattr(claims, "_CLOSELY", 0)
    assert outcome(lambda: guarded.invoke(graph, given), post) == expected


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize(("decision", "sent"), [("settle", 4), ("release", 6)])
@pytest.mark.parametrize("then", [None, {}])
def test_a_jobs_next_run_is_not_a_restart(guarded, post, durability, decision, sent, then):
    def batch():
        post(), post(order_id="A-2")

    guarded.invoke(paying(batch), {})
    in_child(lambda: guarded.invoke(paying(batch, die), {}, durability=durability))
    for _ in range(2):
        with pytest.raises(twice.OutcomeUnknown, match="may be meant anew") as raised:
            guarded.invoke(paying(batch), {})
    getattr(guarded.claims, decision)(raised.value.claim.key)
    guarded.invoke(paying(batch), then)
    assert (len(post.sent), guarded.claims.open()) == (sent, [])


def test_a_key_does_not_hide_that_doubt(guarded, server):
    def pay():
        requests.post(f"{server.url}/v1/refunds", {"amount": 1}, headers={"Stripe-Version": "1"})

    guarded.invoke(paying(pay), {})
    for error in (Boom, twice.OutcomeUnknown):
        with pytest.raises(error):
            guarded.invoke(paying(pay, fail), {})
    assert len(server.received) == 2


class Forgetful(InMemorySaver):
    def put(self, config, checkpoint, metadata, versions):
        kept = {name: metadata[name] for name in ("source", "step", "parents")}
        return super().put(config, checkpoint, kept, versions)


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_saver_that_drops_the_stamp(guarded, post, durability, is_nested):
    builder = looping(lambda: (post(), interrupt("go on?"), post()))
    if is_nested:
        builder = StateGraph(State).add_node("inner", builder.compile()).add_edge(START, "inner")
    graph = builder.compile(Forgetful())
    for given in ({"lap": 0}, *[Command(resume="yes")] * 3) * 2:
        graph.invoke(given, config(), durability=durability)
    assert len(post.sent) == 12


def test_such_a_resume_sends_nothing_while_the_ledger_is_down(guarded, post):
    graph = looping(lambda: (post(), interrupt("go on?"))).compile(Forgetful())
    graph.invoke({"lap": 2}, config())
    aside = (ledger := guarded.folder / "ledger.sqlite").rename(guarded.folder / "aside")
    ledger.mkdir()
    with pytest.raises(twice.LedgerUnavailable):
        graph.invoke(Command(resume="yes"), config())
    ledger.rmdir()
    aside.rename(ledger)
    assert (graph.invoke(Command(resume="yes"), config())["lap"], len(post.sent)) == (3, 1)


def test_a_stream_dropped_after_its_last_node_has_ended_its_turn(guarded, post):
    with guarded.graph(paying(post)) as graph:
        for _ in range(2):
            stream = graph.stream({}, config())
            assert any("note" in update for update in stream)
            stream.close()
    assert len(post.sent) == 2


def dropped_at(graph, given, name):
    stream = graph.stream(given, config())
    assert any(name in update for update in stream)
    stream.close()


@pytest.mark.parametrize("asker", ["node", "router"])
@pytest.mark.parametrize("is_dropped", [False, True])
def test_a_turn_at_its_second_question_has_not_ended(guarded, post, asker, is_dropped):
    def ask(state):
        interrupt("go on?"), interrupt("sure?")
        return END if asker == "router" else state

    builder = StateGraph(dict).add_node("pay", lambda state: post() and state)
    builder.add_node("last", ask if asker == "node" else lambda state: state)
    builder.add_edge(START, "pay").add_edge("pay", "last")
    if asker == "router":
        builder.add_conditional_edges("last", ask)
    with guarded.graph(builder) as graph:
        graph.invoke({"order_id": "A-1"}, config())
        if is_dropped:
            dropped_at(graph, Command(resume="yes"), "__interrupt__")
        else:
            graph.invoke(Command(resume="yes"), config())
        graph.invoke({"order_id": "A-1"}, config())
    assert len(post.sent) == 1


def test_a_stream_dropped_at_its_question_waits_at_a_gate(guarded, post):
    with guarded.graph(paying(lambda: post(**NAMELESS), lambda: interrupt("go on?"))) as graph:
        for _ in range(2):
            dropped_at(graph, {"item": "yes"}, "__interrupt__")
    assert len(post.sent) == 2


@pytest.mark.parametrize("is_dropped", [False, True])
def test_a_turn_with_a_deferred_node_left_has_not_ended(guarded, post, is_dropped):
    builder = paying(post).add_node("late", lambda _: None, defer=True).add_edge("pay", "late")
    with guarded.graph(builder) as graph:
        if is_dropped:
            dropped_at(graph, {"order_id": "A-1"}, "note")
        else:
            graph.invoke({"order_id": "A-1"}, config(), interrupt_after=["note"])
        graph.invoke({"order_id": "A-1"}, config())
    assert len(post.sent) == 1


def test_a_turn_whose_only_checkpoint_was_not_saved_has_not_ended(guarded, post):
    failing = once_in(guarded.folder, fail)

    class Failing(InMemorySaver):
        def put(self, *given):
            failing()
            return super().put(*given)

    graph = paying(post).compile(Failing())
    with pytest.raises(Boom):
        graph.invoke({}, config(), durability="exit")
    graph.invoke({}, config(), durability="exit")
    assert len(post.sent) == 1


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


def failing_in(lap, post, folder):
    """A node that loops to itself three times."""
    failing = once_in(folder, fail)

    def pay(state):
        post()
        if state["lap"] == lap:
            failing()
        return {"lap": state["lap"] + 1}

    return chain(pay).add_conditional_edges("pay", lambda s: "pay" if s["lap"] < 3 else END)


@pytest.mark.parametrize(("edit", "as_node"), [({"lap": 1}, "pay"), ({"item": "edited"}, None)])
def test_an_edit_of_a_first_lap_skips_it_or_leaves_it(guarded, post, edit, as_node):
    builder = failing_in(0, post, guarded.folder)
    with pytest.raises(Boom):
        guarded.invoke(builder, {"lap": 0})
    with guarded.graph(builder) as graph:
        graph.update_state(config(), edit, as_node)
    guarded.invoke(builder, None)
    assert len(post.sent) == 3


@pytest.mark.parametrize(("edit", "decision"), [({"lap": 2}, "release"), ({"lap": 1}, "settle")])
def test_of_a_later_lap_only_a_person_knows_which(guarded, post, edit, decision):
    builder = failing_in(1, post, guarded.folder)
    with pytest.raises(Boom):
        guarded.invoke(builder, {"lap": 0})
    with guarded.graph(builder) as graph:
        graph.update_state(config(), edit)
    with pytest.raises(twice.OutcomeUnknown, match="another lap") as raised:
        guarded.invoke(builder, None)
    getattr(guarded.claims, decision)(raised.value.claim.key)
    guarded.invoke(builder, None)
    assert len(post.sent) == 3


@pytest.mark.parametrize(("reached", "decisions"), [(1, ["release"]), (2, ["release", "settle"])])
def test_a_skipped_lap_is_counted_where_an_earlier_run_went_further(
    guarded, post, reached, decisions
):
    failing, paid = once_in(guarded.folder, fail), []

    def pay(state):
        sent = len(post.sent)
        post()
        paid.extend([state["lap"]] * (len(post.sent) - sent))
        if state["lap"] == reached:
            failing()
        return {"lap": state["lap"] + 1}

    builder = chain(pay).add_conditional_edges("pay", lambda s: "pay" if s["lap"] < 5 else END)
    with pytest.raises(Boom):
        guarded.invoke(builder, {"lap": 0})
    (second,) = (state for state in guarded.history(builder) if state.values.get("lap") == 1)
    with guarded.graph(builder) as graph:
        graph.update_state(second.config, {"lap": 2})
    for decision in decisions:
        with pytest.raises(twice.OutcomeUnknown, match="another lap") as raised:
            guarded.invoke(builder, None)
        getattr(guarded.claims, decision)(raised.value.claim.key)
    guarded.invoke(builder, None)
    guarded.invoke(
        builder, None, at=guarded.history(builder)[1].config["configurable"]["checkpoint_id"]
    )
    guarded.invoke(builder, None, at=second.config["configurable"]["checkpoint_id"])
    assert (paid, guarded.claims.open()) == ([0, 1, 2, 3, 4], [])


def released_until_it_ends(guarded, builder):
    while True:
        try:
            return guarded.invoke(builder, None)
        except twice.OutcomeUnknown as held:
            guarded.claims.release(held.claim.key)


def test_what_was_sent_before_a_skipped_lap_was_known_is_not_sent_again(guarded, post):
    def pay(state):
        if state["lap"] == 2:
            post("/credits")
        post()
        if state["lap"] == 1:
            raise Boom
        return {"lap": state["lap"] + 1}

    builder = chain(pay).add_conditional_edges("pay", lambda s: "pay" if s["lap"] < 3 else END)
    with pytest.raises(Boom):
        guarded.invoke(builder, {"lap": 0})
    with guarded.graph(builder) as graph:
        graph.update_state(config(), {"lap": 2})
    released_until_it_ends(guarded, builder)
    assert [each.line.split()[1] for each in post.sent] == [
        *["/refunds"] * 2,
        "/credits",
        "/refunds",
    ]


@pytest.mark.parametrize("first", [0, 1])
def test_edits_in_a_row_that_leave_a_loop_cost_its_next_round_nothing(guarded, post, first):
    def pay(state):
        post()
        if first <= state["lap"] < 3:
            raise Boom
        return {"lap": state["lap"] + 1}

    def route(state):
        return {3: "again", 5: END}.get(state["lap"], "pay")

    builder = chain(pay).add_conditional_edges("pay", route)
    builder.add_node("again", lambda _: {"lap": 4}).add_edge("again", "pay")
    with pytest.raises(Boom):
        guarded.invoke(builder, {"lap": 0})
    for lap in range(first + 1, 4):
        with guarded.graph(builder) as graph:
            graph.update_state(config(), {"lap": lap}, "pay")
        with suppress(Boom):
            released_until_it_ends(guarded, builder)
    assert len(post.sent) == 4
