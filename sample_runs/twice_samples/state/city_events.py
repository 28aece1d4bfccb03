"""A chatbot with three tools. One fails quietly, and one message is replaced by its id."""

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from twice_samples.state.runner import Runner, Values, scripted_model, tool_call


def find_events(city: str) -> dict[str, list[str]]:
    """What is on in a city tonight."""
    return {"events": ["Jazz in the park", "Night market"]}


def get_weather(city: str) -> dict[str, str]:
    """Tonight's forecast."""
    # The mistake: a returned error counts as a success, where a raised one would not.
    return {"error": "The weather service timed out."}


def get_tickets(event: str) -> dict[str, int]:
    """How many tickets are left."""
    return {"left": 12}


def city_events(runner: Runner) -> Values:
    model = scripted_model(
        tool_call(1, "find_events", city="Porto"),
        tool_call(2, "get_weather", city="Porto"),
        tool_call(3, "get_tickets", event="Jazz in the park"),
        AIMessage("Try Jazz in the park: 12 tickets are left.", id="answer"),
    )

    def chatbot(state: MessagesState) -> Values:
        reply = model.invoke(state["messages"])
        if reply.tool_calls:
            return {"messages": [reply]}
        # Once it is answered, the question is stored again without the address it gave away.
        question = HumanMessage("What is on tonight in Porto?", id="question")
        return {"messages": [question, reply]}

    graph = StateGraph(MessagesState).add_node(chatbot)
    graph.add_node("tools", ToolNode([find_events, get_weather, get_tickets]))
    graph.add_edge(START, "chatbot").add_edge("tools", "chatbot")
    graph.add_conditional_edges("chatbot", tools_condition)
    question = HumanMessage("What is on tonight near my flat on Rua Nova, Porto?", id="question")
    return runner.invoke(graph, {"messages": [question]})
