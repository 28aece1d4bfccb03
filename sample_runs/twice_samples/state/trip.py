"""A trip planner that plans again when its first choice breaks the travel policy."""

import operator
from typing import Annotated, Literal, TypedDict

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.graph import END, START, MessagesState, StateGraph

from twice_samples.state.runner import Runner, Values, scripted_model, tool_call

BUDGET = 900
FARES = {"business": 1450, "economy": 620}
POLICY = ["Fly economy on trips under six hours.", f"Spend at most {BUDGET} USD on one trip."]


class Flight(TypedDict):
    cabin: str
    fare: int


class Trip(MessagesState):
    budget_left: int
    verdict: Literal["pass", "fail"]
    policy_clauses: Annotated[list[str], operator.add]
    candidates: Annotated[list[Flight], operator.add]
    attempts: Annotated[int, operator.add]


def retrieve_policy(state: Trip) -> Values:
    """Each lap retrieves one more clause."""
    return {"policy_clauses": [POLICY[state["attempts"]]]}


def tool_node(state: Trip) -> Values:
    reply = state["messages"][-1]
    assert isinstance(reply, AIMessage)
    [call] = reply.tool_calls
    cabin = call["args"]["cabin"]
    fare = FARES[cabin]
    result = ToolMessage(f"{cabin}: {fare} USD", name=call["name"], tool_call_id=call["id"])
    return {
        "messages": [result],
        "candidates": [Flight(cabin=cabin, fare=fare)],
        "budget_left": BUDGET - fare,
    }


def check_policy(state: Trip) -> Values:
    return {"verdict": "pass" if state["budget_left"] >= 0 else "fail", "attempts": 1}


def trip(runner: Runner) -> Values:
    model = scripted_model(
        tool_call(1, "find_flight", to="Lisbon", cabin="business"),
        tool_call(2, "find_flight", to="Lisbon", cabin="economy"),
    )

    def llm_call(state: Trip) -> Values:
        return {"messages": [model.invoke(state["messages"])]}

    graph = StateGraph(Trip).add_sequence([retrieve_policy, llm_call, tool_node, check_policy])
    graph.add_edge(START, "retrieve_policy")
    graph.add_conditional_edges(
        "check_policy", lambda state: state["verdict"], {"fail": "retrieve_policy", "pass": END}
    )
    request = HumanMessage("Find me a flight to Lisbon.", id="request")
    return runner.invoke(graph, {"messages": [request], "budget_left": BUDGET})
