"""On random threads, Twice shows of each checkpoint what `get_state_history` does.

SEEDS=300 runs more of them.
"""

import os
from random import Random

import pytest
from langchain_core.messages import BaseMessage

from tests.audit.history.graphs import CONFIG, Desk
from tests.audit.history.random_threads import Script
from twice_audit._history.channels import NULL_TASK
from twice_audit._rules import check

SEEDS = range(int(os.environ.get("FIRST_SEED", "0")), int(os.environ.get("SEEDS", "12")))


@pytest.mark.parametrize("seed", SEEDS)
def test_each_checkpoint_has_langgraphs_state_parent_and_tasks(seed, tmp_path, request):
    if seed % 4 == 3:
        database = request.getfixturevalue("postgres")
        desk = Desk(database.reader, database.owner)
    else:
        desk = Desk(tmp_path / "app.sqlite", drops_paths=seed % 4 == 2)
    random = Random(seed)
    script = Script(random)
    stops = random.sample(sorted(script.builder.nodes), random.random() < 0.3)
    with desk.graph(script.builder, interrupt_before=stops) as graph:
        script.drive(graph, CONFIG)
    with desk.graph(script.builder) as graph:
        expected = dict(_histories(graph))

    with desk.state() as state:
        rows = state.tree()
        assert sorted(row.checkpoint.id for row in rows) == sorted(expected)
        for row in rows:
            snapshot, commanded = expected[row.checkpoint.id]
            _compare(state, row.checkpoint, snapshot, commanded)
            if not row.missing and not (row.checkpoint.source == "fork" and state.history.gaps):
                _check_writers(state.step(row.checkpoint.id), script.subgraphs)
        head = max(id for id, (each, _) in expected.items() if not _namespace(each))
        _check_trail(state, expected[head][0])
        for approval in state.approvals():
            at = state.step(approval.checkpoint).checkpoint
            # A run that goes on from a copy leaves the rows of one that was resumed.
            has_stopped = set(at.due) & set(stops) or at.source == "fork"
            is_passed = approval.how in ("resume", "continued")
            assert approval.kind == "interrupt" or has_stopped or not is_passed
        # The only fault in these graphs: a subgraph hands `notes` back to the one that holds it.
        assert all((r.field, r.cause) == ("notes", "subgraph") for r in state.history.repeats)
        rules = {finding.rule for finding in check(state.history)}
        assert rules <= {"repeated-entry"}


def _histories(graph):
    saved = list(graph.checkpointer.list(CONFIG))
    commanded = {
        each.checkpoint["id"]: {
            field for task, field, _ in each.pending_writes if task == NULL_TASK
        }
        for each in saved
    }
    for namespace in {each.config["configurable"]["checkpoint_ns"] for each in saved}:
        config = {"configurable": {**CONFIG["configurable"], "checkpoint_ns": namespace}}
        for snapshot in graph.get_state_history(config):
            id = snapshot.config["configurable"]["checkpoint_id"]
            yield id, (snapshot, commanded[id])


def _namespace(snapshot):
    return snapshot.config["configurable"]["checkpoint_ns"]


def _compare(state, checkpoint, snapshot, commanded):
    parent = snapshot.parent_config and snapshot.parent_config["configurable"]["checkpoint_id"]
    assert (checkpoint.parent, checkpoint.namespace) == (parent, _namespace(snapshot))
    assert set(checkpoint.due) == {task.name for task in snapshot.tasks}
    tasks = {task.id: task for task in snapshot.tasks}
    for task in checkpoint.tasks:
        assert task.node == tasks[task.id].name
    stopped = {task.id for task in snapshot.tasks if task.interrupts or task.error}
    assert stopped <= {task.id for task in checkpoint.tasks if task.stops or task.error}
    # LangGraph shows a `Command`'s update where it was sent, and Twice where it arrives.
    shown = {change.field for change in state.step(checkpoint.id).fields}
    for field in (shown | snapshot.values.keys()) - commanded:
        value = state.value(checkpoint.id, field)
        assert _plain(value and value.data) == _plain(snapshot.values.get(field)), field


def _plain(value):
    if isinstance(value, list):
        return list(map(_plain, value)) or None
    if isinstance(value, BaseMessage):
        return value.id, value.content
    is_message = isinstance(value, dict) and "content" in value
    return (value.get("id"), value["content"]) if is_message else value or None


def _check_writers(step, subgraphs):
    for change in step.fields:
        if change.field not in ("events", "log", "notes") or not change.came:
            continue
        credited = {
            (mark, write.origin.node or write.origin.by)
            for write in change.writes
            for mark in write.value.data
        }
        assert {mark for mark, _ in credited} >= set(change.came.data)
        for mark, writer in credited:
            assert mark in change.after.data
            # A node that cannot be named is no wrong one.
            assert (writer == "input" and step.checkpoint.namespace) or writer in (
                mark.partition(":")[0],
                "node",
                *subgraphs,
            )


def _check_trail(state, head):
    if state.history.trail_field != "events":
        return
    entries = [entry for step in state.trail_steps() for entry in step.entries]
    held = state.value(head.config["configurable"]["checkpoint_id"], "events")
    assert [entry.text for entry in entries] == (held.data if held else [])
    assert entries == [entry for entry in state.history.trail if not entry.is_left_behind]
    for entry in state.history.trail:
        assert entry.node in (entry.text.partition(":")[0], None)
