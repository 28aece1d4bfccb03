"""A list gains an entry twice by a fault, and beside each, by the same thing happening twice."""

import operator
from dataclasses import dataclass
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.graph import END, MessagesState

from tests.audit.history.graphs import CONFIG, Desk, append_all, chain, state_with, writes

Lines = state_with(lines=Annotated[list, operator.add], events=Annotated[list, operator.add])
DeltaChat = state_with(messages=Annotated[list, DeltaChannel(append_all)])


@pytest.fixture
def sqlite(tmp_path):
    return Desk(tmp_path / "app.sqlite")


def in_place(old, new):
    old.extend(new)
    return old


def repeats(desk):
    return [(r.field, r.node, r.cause, r.entries) for r in desk.history().repeats]


def routed(reducer, field="lines"):
    nodes = {name: writes(**{field: [name]}) for name in ("intake", "assess")}
    graph = chain(state_with(**{field: Annotated[list, reducer]}), **nodes)
    return graph.add_conditional_edges("assess", lambda _: END)


@pytest.mark.parametrize("durability", ["sync", "async"])
@pytest.mark.parametrize("field", ["events", "lines"])
def test_a_reducer_that_works_in_place_applies_a_write_twice(desk, field, durability):
    desk.run(routed(in_place, field), {field: []}, durability=durability)
    (found,) = desk.findings()
    assert (found.rule, found.node) == ("repeated-entry", "assess")
    assert found.what == f'`{field}` gained 1 entry a second time, starting with "assess".'


def test_it_is_found_inside_a_subgraph_and_before_an_edit(sqlite):
    graph = chain(state_with(risk=int), inner=routed(in_place).compile())
    with sqlite.graph(graph) as app:
        app.invoke({"risk": 0}, CONFIG, durability="sync")
        app.update_state(CONFIG, {"risk": 1})
    assert repeats(sqlite) == [("lines", "assess", "reducer", 1)]


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_the_same_entries_written_afresh_are_no_fault(desk, durability):
    with desk.graph(routed(operator.add)) as graph:
        for _ in range(3):
            graph.invoke({"lines": ["intake"]}, CONFIG, durability=durability)
        earlier = list(graph.get_state_history(CONFIG))[1].config
        for _ in range(2):
            graph.invoke(None, graph.update_state(earlier, {"lines": ["assess"]}, "intake"))
    assert not repeats(desk)


def test_a_list_that_is_replaced_or_searched_again_is_no_fault(sqlite):
    schema = state_with(zeros=list, found=Annotated[list, operator.add])
    first, second = writes(zeros=[0, 0], found=[1, 2]), writes(zeros=[0] * 4, found=[1, 2, 3])
    assert not repeats(sqlite.run(chain(schema, first=first, second=second), {"zeros": [0]}))


@pytest.mark.parametrize("cause", ["node", "subgraph"])
def test_a_list_that_is_not_the_trail_is_handed_back(sqlite, cause):
    def whole(state):
        return {"lines": [*state["lines"], "tax"]}

    last = whole if cause == "node" else chain(Lines, tax=writes(lines=["tax"])).compile()
    nodes = {name: writes(lines=[name], events=[name]) for name in ("goods", "post")}
    sqlite.run(chain(Lines, **nodes, last=last), {"lines": []})
    assert repeats(sqlite) == [("lines", "last", cause, 2)]


@dataclass
class Cart:
    items: list


def deep_in_place(old, new):
    old.setdefault("open", {}).setdefault("items", []).extend(new["open"]["items"])
    return old


def deep(old, new):
    return {"open": {"items": old.get("open", {}).get("items", []) + new["open"]["items"]}}


def carts(reducer, last=None):
    nodes = {name: writes(cart={"open": {"items": [name]}}) for name in ("goods", "post")}
    schema = state_with(cart=Annotated[dict, reducer] if reducer else dict)
    graph = chain(schema, **nodes, last=last or writes(cart={"open": {"items": ["post"]}}))
    return graph.add_conditional_edges("last", lambda _: END)


def whole_cart(state):
    return {"cart": {"open": {"items": [*state["cart"]["open"]["items"], "post"]}}}


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        (carts(deep_in_place), [("cart.open.items", "post", "reducer", 1)]),
        (carts(deep, whole_cart), [("cart.open.items", "last", "node", 2)]),
        (carts(deep), []),
        (carts(None, whole_cart), []),
        (carts(operator.or_, whole_cart), []),
    ],
    ids=["in place", "handed back", "written twice", "replaced", "merged by key"],
)
def test_a_list_inside_a_field(sqlite, graph, expected):
    assert repeats(sqlite.run(graph, {"cart": {"open": {"items": []}}})) == expected


def test_a_list_inside_a_dataclass(sqlite):
    def add(old, new):
        return Cart(old.items + new.items)

    nodes = {name: writes(cart=Cart([name])) for name in ("goods", "post")}
    graph = chain(state_with(cart=Annotated[Cart, add]), **nodes, last=lambda state: state)
    assert repeats(sqlite.run(graph, {"cart": Cart([])})) == [("cart.items", "last", "node", 2)]


def chat(schema=MessagesState):
    return chain(schema, model=lambda _: {"messages": [AIMessage("Noted.")]})


def turns(*inputs):
    return [{"messages": list(given)} for given in inputs]


HELLO, NOTED, MORE = ("user", "Hello"), ("assistant", "Noted."), ("user", "More")
RULES = ("system", "Be brief.")


@pytest.mark.parametrize("schema", [MessagesState, DeltaChat])
def test_a_client_that_sends_the_history_again(desk, schema):
    desk.run(chat(schema), *turns([RULES, HELLO], [RULES, HELLO, NOTED, MORE]))
    (found,) = desk.findings()
    assert found.what == '`messages` gained 2 entries a second time, starting with "Hello".'
    assert "Send only what is new" in found.fix


def test_a_client_that_sends_its_own_half_again(sqlite):
    sqlite.run(chat(), *turns([HELLO], [HELLO, MORE], [HELLO, MORE, ("user", "Last")]))
    assert repeats(sqlite) == [("messages", None, "input", 2)]


@pytest.mark.parametrize(
    "inputs",
    [
        [[HELLO]] * 3,
        [[RULES, HELLO]] * 3,
        [[HELLO, MORE]] * 3,
        [[("user", "Example"), ("assistant", "Sample"), said] for said in (HELLO, HELLO, MORE)],
    ],
    ids=["same words", "system prompt", "same pair", "examples"],
)
def test_a_user_may_say_the_same_thing_twice(sqlite, inputs):
    assert not sqlite.run(chat(), *turns(*inputs)).findings()


@pytest.mark.parametrize("how", ["with ids", "in place of the old"])
def test_a_history_that_the_reducer_recognises_is_no_fault(sqlite, how):
    with sqlite.graph(chat()) as graph:
        held = graph.invoke({"messages": [HELLO]}, CONFIG)["messages"]
        again = held if how == "with ids" else [RemoveMessage("__remove_all__"), HELLO, NOTED]
        graph.invoke({"messages": [*again, HELLO]}, CONFIG)
    assert not sqlite.findings()
