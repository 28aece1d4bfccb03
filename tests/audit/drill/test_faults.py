"""Redelivery, a model's repeat, a late request and durability: each beside an app that is safe."""

from decimal import Decimal
from typing import Annotated
from uuid import uuid4

import pytest
import requests
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.config import get_config
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt

from tests.audit.drill.tables import ONCE, column, table
from tests.bench import RETRY, chain
from tests.instrumentation.capture.clients import CLIENTS
from twice_audit import AuditError

WIRE = ["refused", "503", "response-lost", "killed", "landed-late"]
ORDER = {"item": "order-1"}


def refund(provider, key=None, subject="order-1"):
    return provider.client.refund(subject, Decimal("42.00"), "USD", key).id


def faults(result):
    return [fault for failure in result.failures for fault in failure.faults]


@pytest.mark.parametrize(
    ("key", "applied"),
    [
        (lambda state, config: f"refund:{state['item']}", 1),
        (lambda state, config: config["configurable"]["thread_id"], 2),
        (lambda state, config: f"refund:step-{config['metadata']['langgraph_step']}", 2),
    ],
    ids=["business id", "thread", "step"],
)
def test_only_a_key_from_the_business_id_stands_a_second_delivery(drill, provider, key, applied):
    def gate(state):
        assert interrupt("Pay?") == "yes"

    def pay(state):
        refund(provider, key(state, get_config()))

    result = drill(chain(gate, pay), ORDER, resume=["yes"], skip=WIRE)
    assert (column(result, "redelivered"), result.doubts) == ([applied], ())
    assert faults(result) == ["redelivered"] * (applied - 1)


def test_a_put_stands_a_second_delivery(drill, server):
    def mark(state):
        requests.put(f"{server.url}/orders/7", json={"status": "paid"}).raise_for_status()

    assert drill(chain(mark), ORDER, skip=WIRE)


def agent(pay, seam):
    call = {"name": "issue_refund", "args": {"order_id": "order-1"}, "id": "call_1"}
    script = [AIMessage("", tool_calls=[call], id="first"), AIMessage("Done.")]
    chat = GenericFakeChatModel(messages=iter(script))

    @tool
    def issue_refund(order_id: str, call_id: Annotated[str, InjectedToolCallId]) -> str:
        """Pays it back."""
        return pay(order_id, call_id)

    def model(state):
        if seam == "chat model":
            return {"messages": [chat.invoke(state["messages"])]}
        return {"messages": [script[state["messages"][-1].type == "tool"]]}

    graph = StateGraph(MessagesState).add_node(model).add_node("tools", ToolNode([issue_refund]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition)
    return graph.add_edge("tools", "model")


ASK = {"messages": [{"role": "user", "content": "Refund order-1."}]}


@pytest.mark.parametrize("seam", ["chat model", "node"])
@pytest.mark.parametrize("applied", [1, 2], ids=["business id", "call id"])
def test_a_key_from_the_call_id_does_not_stand_a_repeated_call(drill, provider, seam, applied):
    graph = agent(lambda order, call: refund(provider, order if applied == 1 else call), seam)
    result = drill(graph, ASK, skip=WIRE)
    assert (column(result, "model-repeat"), result.doubts) == ([applied], ())
    assert faults(result) == ["model-repeat"] * (applied - 1)
    assert provider.applied("refund", "order-1") == applied


def test_a_tool_whose_work_cannot_be_read_is_struck_at_its_call(drill, tmp_path):
    def pay(order, call):
        with (tmp_path / "payouts.csv").open("a") as file:
            file.write(f"{order}\n")
        return "Paid."

    result = drill(agent(pay, "node"), ASK, skip=["redelivered"])
    expected = {"none": 1, "refused": 1, "response-lost": 2, "killed": 2, "model-repeat": 2}
    assert [effect.reached for effect in result.effects] == [expected]
    assert len((tmp_path / "payouts.csv").read_text().split()) == 1 + sum(expected.values())


@pytest.mark.parametrize("keyed", [False, True])
def test_looking_before_a_retry_misses_a_request_that_is_on_its_way(
    drill, provider, tmp_path, keyed
):
    provider._log = log = tmp_path / "provider.csv"
    log.touch()

    def pay(state):
        subject = get_config()["configurable"]["thread_id"]
        if subject not in log.read_text():
            refund(provider, subject if keyed else None, subject)

    result = drill(chain(pay, retry_policy=RETRY))
    assert (table(result), faults(result)) == ([ONCE], [] if keyed else ["landed-late"])
    late = [each.outcome for each in provider.received if each.subject == result.trials[-1].thread]
    assert late == ["applied", "replayed" if keyed else "applied"]


@pytest.mark.parametrize("client", CLIENTS)
def test_each_clients_request_times_out_and_then_lands_whole(drill, server, client):
    def pay(state):
        try:
            CLIENTS[client]("POST", f"{server.url}/orders", b'{"order": 7}', {}, None)
        except Exception as error:
            if "timeout" not in repr(error).lower():
                raise SystemExit from error
            CLIENTS[client]("POST", f"{server.url}/orders", b'{"order": 7}', {"Try": "2"}, None)

    assert column(drill(chain(pay), skip=WIRE[:-1]), "landed-late") == [2]
    *_, retry, late = server.received
    assert (dict(retry.headers)["Try"], late.body) == ("2", b'{"order": 7}')
    assert "Try" not in dict(late.headers)


@pytest.mark.parametrize(("durability", "applied"), [(None, 2), ("exit", 2), ("sync", 1)])
def test_a_key_that_an_earlier_node_made_up_needs_sync(drill, provider, durability, applied):
    def prepare(state):
        return {"item": uuid4().hex}

    def pay(state):
        refund(provider, state["item"])

    result = drill(chain(prepare, pay), durability=durability, skip=[*WIRE[:3], WIRE[4]])
    assert (column(result, "killed"), result.durability) == ([applied], durability or "async")
    assert provider.applied("refund", "order-1") == 2 + applied
    assert result if applied == 1 else "--durability sync" in result.failures[0].fix


def test_the_durability_is_read_from_the_apps_file(drill, tmp_path):
    (tmp_path / "app.py").write_text(
        "from tests.bench import chain\n"
        "def nothing(state): pass\n"
        "build = chain(nothing).compile\n"
        "if __name__ == '__main__':\n"
        "    build().invoke({}, durability='exit')\n"
    )
    assert drill(f"{tmp_path / 'app.py'}:build").durability == "exit"


def test_under_the_guard_an_app_with_no_key_fails_only_on_a_second_delivery(drill, provider):
    def gate(state):
        provider.client.notice("order-1")
        interrupt("Pay?")

    def pay(state):
        assert refund(provider)

    result = drill(chain(gate, pay, retry_policy=RETRY), ORDER, resume=["yes"], guard=True)
    assert (table(result), result.doubts) == ([[1] * 6] * 2, ())
    assert faults(result) == ["redelivered"] * 2
    for kind in ("notice", "refund"):
        assert provider.applied(kind, "order-1") == len(result.trials) + 2


@pytest.mark.parametrize("options", [{"skip": ["none"]}, {"skip": "503"}, {"durability": "fast"}])
def test_a_wrong_option_is_refused(drill, options):
    with pytest.raises(AuditError):
        drill(lambda saver: None, **options)
