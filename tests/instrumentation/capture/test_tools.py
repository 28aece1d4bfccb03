"""A span for each try at a tool call, with the tool's requests beneath it."""

import asyncio

import pytest
import requests
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

from tests.instrumentation.capture.wire import Reply
from twice.formats import attributes as names


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def calling(*tools):
    calls = [{"name": name, "args": {}, "id": f"call-{n}"} for n, name in enumerate(tools)]
    return AIMessage("", tool_calls=calls)


@pytest.fixture(params=["sync", "async"])
def run(request):
    def run(graph, message):
        given = ({"messages": [message]}, {"configurable": {"thread_id": "t"}})
        if request.param == "sync":
            return graph.invoke(*given)
        return asyncio.run(graph.ainvoke(*given))

    return run


@pytest.fixture
def pay(server):
    def pay():
        """Pay."""
        requests.post(f"{server.url}/refunds").raise_for_status()

    return pay


def ask():
    """Ask."""
    return interrupt("May I?")


def graph_of(node):
    builder = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools")
    return builder.compile(InMemorySaver())


def test_parallel_calls_each_have_their_span(run, pay, journal):
    run(graph_of(ToolNode([pay])), calling("pay", "pay"))
    assert sorted(journal.column(names.TOOL_CALL, "name", names.OUTCOME, type="tool")) == [
        ("call-0", "execute_tool pay", "finished"),
        ("call-1", "execute_tool pay", "finished"),
    ]
    assert sorted(journal.column(names.PARENT)) == sorted(journal.column(names.ID, type="tool"))


@pytest.mark.parametrize("agent", [False, True])
def test_a_call_beside_a_pause_is_made_again_only_by_a_plain_tool_node(bench, agent):
    def pay():
        """Pay."""
        bench.send("order-1")

    def build(saver):
        if agent:
            return create_agent(Scripted(messages=replies), [pay, ask], checkpointer=saver)
        builder = StateGraph(MessagesState).add_node("tools", ToolNode([pay, ask]))
        return builder.add_edge(START, "tools").compile(saver)

    replies = iter([calling("pay", "ask"), AIMessage("Done.")])
    bench.invoke(build, {"messages": ["Pay." if agent else calling("pay", "ask")]})
    bench.invoke(build, Command(resume="yes"))
    result, times = bench.audit(), 1 if agent else 2
    assert result.reruns == {"tools": ["interrupt-resume"]}
    assert (list(result.delivered.values()), bench.paid()) == ([(times, times)], times)


def test_a_pause_is_no_error(run, journal):
    run(graph_of(ToolNode([ask])), calling("ask"))
    assert journal.column(names.OUTCOME, names.ERROR_TYPE, type="tool") == [("interrupted", None)]


def test_each_try_of_the_retry_middleware_is_a_span(run, pay, server, journal):
    server.replies.append(Reply(503))
    model = Scripted(messages=iter([calling("pay"), AIMessage("Done.")]))
    run(create_agent(model, [pay], middleware=[ToolRetryMiddleware(initial_delay=0)]), "Pay.")
    assert journal.column(names.TOOL_CALL, names.OUTCOME, names.ERROR_TYPE, type="tool") == [
        ("call-0", "failed", "HTTPError"),
        ("call-0", "finished", None),
    ]
    assert journal.column(names.PARENT) == journal.column(names.ID, type="tool")


def test_an_error_that_the_node_handles_is_still_a_failed_call(run, pay, server, journal):
    server.replies.append(Reply(503))
    run(graph_of(ToolNode([pay], handle_tool_errors=True)), calling("pay"))
    assert journal.column(names.OUTCOME, type="tool") == ["failed"]
