"""Random graphs, driven through random turns, answers, edits and forks.

Each entry of `events` and `log` begins with the name of whoever wrote it.
"""

import operator
from contextlib import suppress
from itertools import count
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.errors import InvalidUpdateError
from langgraph.graph import START, StateGraph, add_messages
from langgraph.types import Command, Send, interrupt

from tests.audit.history.graphs import append_all


def latest(old, new):
    return new


class State(TypedDict, total=False):
    events: Annotated[list, operator.add]
    log: Annotated[list, DeltaChannel(append_all, snapshot_frequency=4)]
    messages: Annotated[list, add_messages]
    total: Annotated[int, operator.add]
    order: Annotated[dict, latest]


class Private(TypedDict, total=False):
    order: Annotated[dict, latest]
    notes: Annotated[list, operator.add]


class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def look_up(item: int) -> str:
    """Looks an item up."""
    return f"item {item}"


class Script:
    def __init__(self, random):
        self.random = random
        self.serial = count()
        self.subgraphs = []
        self.builder = self._graph(State, "n", depth=0)

    def update(self, who, schema=State):
        mark = f"{who}:{next(self.serial)}"
        values = {
            "events": [mark],
            "log": [mark],
            "notes": [mark],
            "messages": [("user", mark)],
            "total": next(self.serial),
            "order": {"by": mark},
        }
        fields = sorted(schema.__annotations__)
        return {field: values[field] for field in self.random.sample(fields, 2)}

    def _graph(self, schema, prefix, depth):
        graph, groups = StateGraph(schema), [[START]]
        kinds = ["plain", "gate", "fails", "parallel", "send", "subgraph", "agent"]
        for place in range(self.random.randint(2, 4 - depth)):
            name = f"{prefix}{place}"
            kind = self.random.choice(kinds[: 7 if schema is State else 6 - (depth > 1)])
            names = [name, f"{name}b"] if kind == "parallel" else [name]
            for each in names:
                own = self.random.choice(kinds[:3]) if kind == "parallel" else kind
                graph.add_node(each, self._node(own, each, schema, depth))
            if kind == "send" and len(groups[-1]) == 1:
                sends = [Send(name, {})] * self.random.randint(1, 3)
                graph.add_conditional_edges(groups[-1][0], lambda _, sends=sends: sends, [name])
            else:
                for each in names:
                    graph.add_edge(groups[-1] if len(groups[-1]) > 1 else groups[-1][0], each)
            groups.append(names)
        return graph

    def _node(self, kind, name, schema, depth):
        if kind == "subgraph":
            self.subgraphs.append(name)
            return self._graph(Private, f"{name}s", depth + 1).compile()
        if kind == "agent":
            return create_agent(Model(messages=self._replies()), [look_up])
        failures = [ConnectionError] * (kind == "fails")
        fields = self.random.sample(sorted(schema.__annotations__), 2)

        def node(state):
            if kind == "gate":
                interrupt(f"{name}?")
            if failures:
                raise failures.pop()
            mark = f"{name}:{next(self.serial)}"
            values = {"total": 1, "order": {"by": mark}, "messages": [AIMessage(mark)]}
            return {field: values.get(field, [mark]) for field in fields}

        return node

    def _replies(self):
        for number in count():
            calls = [
                {"name": "look_up", "args": {"item": n}, "id": f"{number}-{n}"} for n in (1, 2)
            ]
            yield AIMessage("", tool_calls=calls)
            yield AIMessage(f"reply {number}")

    def drive(self, graph, config):
        random = self.random
        durability = random.choice(["sync", "sync", "async", "exit"])
        for turn in range(random.randint(3, 7)):
            history = list(graph.get_state_history(config))
            goes_back = history and random.random() < 0.4
            at = random.choice(history) if goes_back else graph.get_state(config)
            where = at.config if goes_back else config
            action = random.choice(["go", "go", "go", "edit", "edit", "input", "copy"])
            with suppress(ConnectionError, InvalidUpdateError):
                if not turn or action == "input" or (action == "go" and not at.next):
                    graph.invoke(self.update("input"), where, durability=durability)
                elif action == "edit":
                    node = random.choice([None, *at.next, *self.builder.nodes])
                    graph.update_state(where, self.update("edit"), node)
                elif action == "copy":
                    graph.update_state(where, None, "__copy__")
                else:
                    graph.invoke(self._answer(at), where, durability=durability)

    def _answer(self, at):
        if not at.interrupts or self.random.random() < 0.2:
            return None
        update = self.update("command") if self.random.random() < 0.3 else None
        return Command(resume={at.interrupts[0].id: "yes"}, update=update)
