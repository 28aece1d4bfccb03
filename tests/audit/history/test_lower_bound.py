"""Random graphs that ask, fail, are edited and replayed, with every real execution counted."""

import random
from collections import Counter
from contextlib import suppress
from itertools import count

import pytest
from langgraph.config import get_config
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from tests.audit.history.graphs import CONFIG, Desk, state_with
from tests.audit.history.graphs import State as Shared


def random_graph(chance, runs, names, schema=Shared):
    def make_node(name):
        questions, failures = chance.choice([0, 0, 1, 2]), {chance.randrange(1, 8) for _ in "ab"}

        def node(_):
            task = get_config()["configurable"]["__pregel_task_id"]
            runs[task] += 1
            for number in range(questions):
                interrupt(number)
            if runs[task] in failures:
                raise ConnectionError
            return {"events": [name], "total": 1} if schema is Shared else {}

        if schema is not Shared or chance.random() > 0.25:
            return node
        inner = random_graph(chance, runs, names, state_with(risk=int)).compile()

        def holder(_):
            runs[get_config()["configurable"]["__pregel_task_id"]] += 1
            inner.invoke({"risk": 0})

        return holder

    graph, previous = StateGraph(schema), [START]
    for _ in range(2):
        layer = [f"n{next(names)}" for _ in range(chance.randint(1, 2))]
        for name in layer:
            graph.add_node(name, make_node(name))
            graph.add_edge(previous if len(previous) > 1 else previous[0], name)
        previous = layer
    return graph


def next_input(chance, state):
    if not state.next or chance.random() < 0.1:
        return {"risk": 0}
    if not state.interrupts or chance.random() < 0.2:
        return None
    if len(state.interrupts) == 1 and chance.random() < 0.6:
        return Command(resume="yes")
    return Command(resume={chance.choice(state.interrupts).id: "yes"})


@pytest.mark.parametrize("seed", [*range(20), 70, 78, 82, 338])
def test_history_never_claims_a_run_or_a_finding_that_was_not(tmp_path, seed):
    chance, runs = random.Random(seed), Counter()
    desk = Desk(tmp_path / "app.sqlite", drops_paths=seed % 2)
    durability = chance.choice(["sync", "async", "exit"])
    with desk.graph(random_graph(chance, runs, count())) as graph:
        for _ in range(8):
            state, config, roll = graph.get_state(CONFIG), CONFIG, chance.random()
            given = next_input(chance, state)
            if roll < 0.1 and state.next:
                graph.update_state(CONFIG, {"events": ["edit"]}, as_node=state.next[0])
                given = None
            elif roll < 0.2 and state.next:
                config, given = chance.choice(list(graph.get_state_history(CONFIG))).config, None
            with suppress(ConnectionError):
                graph.invoke(given, config, durability=durability)
    tasks = [t for c in desk.history().checkpoints for t in c.tasks if t.node != "__start__"]
    assert [task for task in tasks if len(task.stops) + task.finished > runs[task.id]] == []
    assert [task for task in tasks if not task.node.startswith("n")] == []
    assert desk.findings() == []
    with desk.state() as state:
        steps = [state.step(row.checkpoint.id) for row in state.tree()]
        assert len(steps) == len(desk.history().checkpoints)
        assert all(approval.node.startswith("n") for approval in state.approvals())
