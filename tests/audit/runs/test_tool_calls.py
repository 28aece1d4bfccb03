"""A tool call is judged where its work was not seen, and is not counted where it was."""

import subprocess

import pytest
import requests
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

from tests.instrumentation.capture.repeats import counts, gaps, gated, overpaid
from tests.instrumentation.capture.wire import Http, Journal, Reply, Server
from twice.formats.inference.verbs import acts, only_asks

ARGUMENTS = {"order_id": "A-17", "amount": 42.5, "currency": "USD", "email": "ann@example.com"}


def tool(name, work):
    def call(order_id: str, amount: float, currency: str, email: str):
        return work()

    return StructuredTool.from_function(call, name=name, description=name)


def ask():
    """Ask."""
    return interrupt("approve?")


def resumed(bench, *tools):
    """A ToolNode runs all its calls again when one of them pauses."""
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([*tools, ask]))
    graph.add_edge(START, "tools")
    calls = [{"name": each.name, "args": ARGUMENTS, "id": each.name} for each in tools]
    message = AIMessage("", tool_calls=[*calls, {"name": "ask", "args": {}, "id": "ask"}])
    for given in ({"messages": [message]}, Command(resume="yes")):
        bench.invoke(graph, given, durability="sync")
    return bench.audit()


def program():
    return subprocess.run(["true"], check=True).returncode


@pytest.mark.parametrize("work", [lambda: "Done.", program])
def test_unseen_work_is_judged_as_a_call(bench, work):
    result = resumed(bench, tool("issue_refund", work))
    assert (counts(result), overpaid(result), gaps(result)) == ([(2, 2)], ["42.50 USD"], [])
    assert "example.com" not in Journal(bench.folder / "journal").text


@pytest.mark.parametrize("work", [lambda: "Shipped.", program])
def test_a_tool_that_only_reads_raises_nothing(bench, work):
    result = resumed(bench, tool("get_order", work))
    assert (result.verdict, result.rules) == ("clean", {"node-reran"})


@pytest.mark.parametrize("second", ["Order A-17 was already refunded.", {"success": False}])
def test_a_result_that_says_no(bench, second):
    results = iter(["Refunded.", second])
    assert counts(resumed(bench, tool("issue_refund", lambda: next(results)))) == [(1, 1)]


def test_seen_work_counts_once_and_the_arguments_price_it(bench):
    with Server(Http) as server:
        server.replies.extend(Reply(body={"id": f"re_{n}"}) for n in range(2))
        url = f"{server.url}/orders/A-17/refund"
        result = resumed(bench, tool("issue_refund", lambda: requests.post(url).text))
    assert (len(server.received), counts(result), overpaid(result)) == (2, [(2, 2)], ["42.50 USD"])


def test_a_tool_that_remembers_and_sends_nothing_again(bench):
    def once():
        return bench.paid("A-17") or str(bench.send("A-17"))

    assert counts(resumed(bench, tool("issue_refund", once))) == [(1, 1)]


def test_work_that_was_seen_in_part(bench):
    with Server(Http) as server:
        result = resumed(
            bench, tool("issue_refund", lambda: requests.get(server.url) and program())
        )
    assert (counts(result), overpaid(result)) == ([(2, 2)], ["42.50 USD"])


def test_a_tool_that_asks_before_it_acts(bench):
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([tool("issue_refund", ask)]))
    graph.add_edge(START, "tools")
    message = AIMessage("", tool_calls=[{"name": "issue_refund", "args": ARGUMENTS, "id": "1"}])
    for given in ({"messages": [message]}, Command(resume="yes")):
        bench.invoke(graph, given)
    result = bench.audit()
    assert (counts(result), result.verdict) == ([(1, 1)], "clean")


@pytest.mark.parametrize(
    ("name", "pauses", "verdict"),
    [
        ("issue_refund", "last", "inconclusive"),
        ("issue_refund", "first", "clean"),
        ("issue_refund", "and then sends", "clean"),
        ("get_approval", "last", "clean"),
    ],
)
def test_a_tool_whose_work_is_unseen_and_that_pauses(bench, name, pauses, verdict):
    made = []

    def acts_first():
        made.append(1)
        ask()
        return bench.send("A-17") if pauses == "and then sends" else "Done."

    def asks_first():
        ask()
        made.append(1)

    work = tool(name, asks_first if pauses == "first" else acts_first)
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([work])).add_edge(START, "tools")
    message = AIMessage("", tool_calls=[{"name": name, "args": ARGUMENTS, "id": "1"}])
    for given in ({"messages": [message]}, Command(resume="yes")):
        bench.invoke(graph, given)
    assert (len(made), bench.audit().verdict) == (1 if pauses == "first" else 2, verdict)


def test_a_tool_that_the_node_calls_itself(bench):
    result = gated(bench, lambda: tool("issue_refund", lambda: "Done.").invoke(ARGUMENTS))
    assert (counts(result), overpaid(result)) == ([(2, 2)], ["42.50 USD"])


def test_settings_overrule_a_name(bench):
    bench.settings('[routes]\nreads = ["TOOL /issue_refund"]\neffects = ["TOOL /get_voucher"]')
    result = resumed(bench, tool("issue_refund", program), tool("get_voucher", lambda: "V"))
    assert [effect.route for effect in result.report.effects] == ["TOOL /get_voucher"]


def test_a_tool_that_touches_nothing_and_is_named_for_no_deed(bench):
    def shipping_window(order_id: str):
        """Says when it will come."""
        return "Monday."

    lookup = StructuredTool.from_function(shipping_window)
    assert gated(bench, lambda: lookup.invoke({"order_id": "A-17"})).rules == {"node-reran"}


def test_names():
    deeds = ["issue_refund", "sendCheck", "refund", "check_and_refund", "stripe_create_payment"]
    reads = ["get_refund", "stripe_list_refunds", "refund_status", "search_and_fetch", "GetOrder"]
    assert [name for name in (*deeds, *reads, "add", "draft_email") if acts(name)] == deeds
    assert [
        name for name in (*deeds, *reads, "check_in", "update_status") if only_asks(name)
    ] == reads
