import json
import sqlite3
from contextlib import closing, suppress
from uuid import UUID

import pytest
from langgraph.func import entrypoint, task
from langgraph.types import Command, Send, interrupt

from tests.audit.history.graphs import CONFIG, Desk, chain, fails, fan, says, writes
from twice_audit._sources.checkpoints import open_store

GO = {"risk": 0}
YES = Command(resume="yes")


def asks(times):
    return lambda _: {"data": [interrupt(f"q{n}") for n in range(times)]}


def runs(task):
    return len(task.stops) + task.finished


def test_names_tasks_and_their_routes_without_the_graph(desk):
    graph = fan(p=says("p"), q=says("q"))
    graph.add_node("join", says("join")).add_edge(["p", "q"], "join")
    graph.add_node("w", says("w"))
    graph.add_conditional_edges("join", lambda _: [Send("w", {}), Send("w", {})])
    history = desk.run(graph).history()
    assert [
        [(t.node, t.kind, t.index, t.routes) for t in c.tasks] for c in history.checkpoints
    ] == [
        [("__start__", "node", 0, ("p", "q"))],
        [("p", "node", 0, ("join",)), ("q", "node", 0, ("join",))],
        [("join", "node", 0, ("w",))],
        [("w", "send", 0, ()), ("w", "send", 1, ())],
        [],
    ]
    assert [c.due for c in history.checkpoints] == [
        ("__start__",),
        ("p", "q"),
        ("join",),
        ("w",),
        (),
    ]
    assert [(entry.text, entry.node) for entry in history.trail] == [
        (name, name) for name in ("p", "q", "join", "w", "w")
    ]
    assert history.gaps == ()


@pytest.mark.parametrize(("questions", "answers"), [(1, 0), (1, 1), (2, 1), (2, 2), (3, 3)])
def test_each_answer_is_one_more_run(desk, questions, answers):
    gate = desk.run(chain(gate=asks(questions)), GO, *[YES] * answers).task("gate")
    assert (runs(gate), gate.finished) == (answers + 1, questions == answers)


def test_a_parent_stops_each_time_its_subgraph_does(desk):
    inner = chain(one=asks(1), two=asks(1)).compile()
    assert runs(desk.run(chain(sub=inner), GO, YES, YES).task("sub")) == 3


def test_an_answer_then_an_error_then_success(desk):
    failing = fails(1)
    gate = desk.run(chain(gate=lambda s: failing(interrupt("q"))), GO, YES, None).task("gate")
    assert (gate.stops, gate.finished) == (("interrupted", "failed"), True)


def test_an_error_then_a_question(desk):
    gate = desk.run(chain(gate=fails(1, asks(1))), GO, None).task("gate")
    assert (gate.stops, gate.finished) == (("failed", "interrupted"), False)


def test_a_router_that_raises_is_one_run(desk):
    graph = chain(pay=says("paid")).add_conditional_edges("pay", fails(1))
    pay = desk.run(graph).task("pay")
    assert (runs(pay), pay.error) == (1, "ConnectionError('503')")


def test_a_handled_error_is_one_run_and_a_handler(desk):
    graph = chain(a=says("a")).add_node("pay", fails(1), error_handler=lambda state: {"risk": 9})
    desk.run(graph.add_edge("a", "pay"))
    assert (desk.task("pay").stops, desk.task("pay").finished) == (("failed",), False)
    assert desk.task("__error_handler__pay").kind == "handler"


def test_a_sibling_cancelled_before_its_turn_has_not_run(desk):
    ran = []
    siblings = {name: lambda _, name=name: ran.append(name) for name in "bcdef"}
    with desk.graph(fan(a=fails(1), **siblings)) as graph:
        for given in (GO, None):
            with suppress(ConnectionError):
                graph.invoke(given, CONFIG | {"max_concurrency": 1})
    assert all(runs(desk.task(name)) <= ran.count(name) for name in siblings)


def test_exit_durability_shows_a_resumed_task_as_finished(desk):
    desk.run(chain(gate=asks(1), pay=says("paid")), GO, YES, durability="exit")
    assert runs(desk.task("gate")) == 2
    assert [gap.name for gap in desk.history().gaps] == ["unsaved-steps"]


def test_exit_durability_does_not_finish_an_abandoned_task(desk):
    graph = chain(gate=lambda state: {"data": interrupt("q")} if state["risk"] else {})
    assert runs(desk.run(graph, {"risk": 1}, GO, durability="exit").task("gate")) == 1


@pytest.mark.parametrize("before", [[], ["gate"]])
def test_a_state_edit_is_no_run(desk, before):
    with desk.graph(chain(gate=asks(1), pay=says("paid")), interrupt_before=before) as graph:
        graph.invoke(GO, CONFIG)
        graph.update_state(CONFIG, {"events": ["edited"]}, as_node="gate")
        graph.invoke(None, CONFIG)
    history = desk.history()
    gates = [runs(t) for c in history.checkpoints for t in c.tasks if t.node != "__start__"]
    assert gates == ([1] if before else [1, 1])
    assert [(e.text, e.node) for e in history.trail] == [("edited", None), ("paid", "pay")]


def test_a_finished_call_in_a_resumed_entrypoint_ran_once(desk):
    pay = task(lambda: "paid")

    class Flow:
        def compile(self, saver):
            @entrypoint(saver)
            def flow(_):
                return pay().result(), interrupt("q")

            return flow

    desk.run(Flow(), GO, YES)
    assert (runs(desk.task("flow")), runs(desk.task("@task"))) == (2, 1)
    assert desk.history().checkpoints[0].due == ("flow",)


def test_the_input_digest_leaves_message_ids_out(desk):
    turns = [{"messages": [{"role": "user", "content": text}]} for text in ("hi", "hi", "bye")]
    history = desk.run(chain(a=writes()), *turns).history()
    first, second, third = (c.input_digest for c in history.checkpoints if c.source == "input")
    assert first == second != third


def test_threads_read_together_are_as_read_alone(desk, monkeypatch):
    for store in ("sqlite", "postgres"):
        monkeypatch.setattr(f"twice_audit._sources.checkpoints.{store}.BATCH_ROWS", 12)
    with desk.graph(chain(a=says("a"), gate=lambda _: interrupt("q"))) as graph:
        for thread in range(9):
            graph.invoke({"risk": thread}, {"configurable": {"thread_id": str(thread)}})
    threads = [*"876", "unknown", "\0", *"0123454"]
    with open_store(desk.location) as store:
        together = list(store.read_many(threads))
        assert together == [store.read(thread) for thread in threads]
    assert [len(stored.checkpoints) for stored in together] == [3] * 3 + [0] * 2 + [3] * 7


def test_the_first_savers_kept_no_writes_and_their_tasks_are_still_named(tmp_path):
    """An edge was a channel named for the node that it left. `pay` is due, and never finished."""
    seen = {"plan": {"start:plan": 2}, "check": {"branch:plan:route:check": 3}, "pay": {"check": 0}}
    channels = [
        {"__start__": {"order": 1}},
        {"start:plan": "__start__"},
        {"plan": "plan", "branch:plan:route:check": "plan"},
        {"check": "check"},
    ]
    with closing(sqlite3.connect(tmp_path / "old")) as db, db:
        db.execute(
            "CREATE TABLE checkpoints (thread_id, thread_ts, parent_ts, checkpoint, metadata)"
        )
        for n, values in enumerate(channels):
            body = {"v": 1, "ts": "2024-06-14", "channel_values": values, "versions_seen": seen}
            about = {"source": "loop" if n else "input", "step": n - 1}
            ids = str(UUID(int=n + 1)), str(UUID(int=n)) if n else None
            row = ("t", *ids, json.dumps(body), json.dumps(about))
            db.execute("INSERT INTO checkpoints VALUES (?, ?, ?, ?, ?)", row)
    checkpoints = Desk(tmp_path / "old").history().checkpoints
    tasks = [(task.node, task.routes) for saved in checkpoints[1:] for task in saved.tasks]
    assert (tasks, checkpoints[-1].due) == ([("plan", ("check",)), ("check", ("pay",))], ("pay",))
