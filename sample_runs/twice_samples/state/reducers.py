"""A field with no reducer is overwritten; one with a reducer merges what nodes write."""

import operator
from typing import Annotated, Any, TypedDict

from langgraph.errors import InvalidUpdateError
from langgraph.graph import START, StateGraph

from twice_samples.state.runner import Runner, Values


class Counters(TypedDict):
    plain: int
    summed: Annotated[int, operator.add]


def reducers(runner: Runner) -> Values:
    """Two nodes in turn write 1 to both fields: `plain` ends at 1 and `summed` at 2."""

    def count(state: Counters) -> Counters:
        return {"plain": 1, "summed": 1}

    graph = StateGraph(Counters).add_sequence([("a", count), ("b", count)]).add_edge(START, "a")
    return runner.invoke(graph, {"plain": 0, "summed": 0})


class SummedRisk(TypedDict):
    risk: Annotated[int, operator.add]
    events: Annotated[list[str], operator.add]


class PlainRisk(TypedDict):
    risk: int
    events: Annotated[list[str], operator.add]


def reviewers(runner: Runner) -> Values:
    """Two reviewers score at once, and the reducer adds their scores."""
    return runner.invoke(_review_panel(SummedRisk), {"risk": 0})


def reviewers_no_reducer(runner: Runner) -> Values:
    """Two reviewers score at once, and LangGraph stops, as it cannot tell which score to keep."""
    try:
        return runner.invoke(_review_panel(PlainRisk), {"risk": 0})
    except InvalidUpdateError as error:
        return {"error": str(error)}


def _review_panel(schema: type[SummedRisk | PlainRisk]) -> StateGraph[Any]:
    graph = StateGraph(schema)
    graph.add_node("fraud_reviewer", lambda state: {"risk": 1, "events": ["fraud risk is 1"]})
    graph.add_node("policy_reviewer", lambda state: {"risk": 2, "events": ["policy risk is 2"]})
    return graph.add_edge(START, "fraud_reviewer").add_edge(START, "policy_reviewer")


class Text(TypedDict):
    text: str
    language: str
    history: Annotated[list[str], operator.add]


def text(runner: Runner) -> Values:
    """The trail is called `history`, and no node touches `language`."""

    def clean(state: Text) -> Values:
        return {"text": " ".join(state["text"].split()), "history": ["cleaned"]}

    def shout(state: Text) -> Values:
        return {"text": state["text"].upper(), "history": ["shouted"]}

    graph = StateGraph(Text).add_sequence([clean, shout]).add_edge(START, "clean")
    return runner.invoke(graph, {"text": "  hello,   world ", "language": "en"})
