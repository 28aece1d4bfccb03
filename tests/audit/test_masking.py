"""What is masked, what only looks as if it should be, and where text may never reach."""

import os
from decimal import Decimal
from operator import add
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import ToolMessage
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from pydantic import SecretStr

from tests.audit.packs.packs import every_byte, pack
from tests.closing import audited, succeeds
from twice_audit._history.readable import line
from twice_audit._masking import mask


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Incorrect API key provided: sk-proj-ab****wxyz.", "Incorrect API key provided: ***"),
        ("API key 'f00d1234f00d1234f00d' is wrong", "API key '***' is wrong"),
        ("postgresql://app:p@ss@db.example.com/x", "postgresql://app:***@db.example.com/x"),
        ("Authorization: Bearer abc123def456", "Authorization: Bearer ***"),
        ("{'password': 'two words', 'n': 1}", "{'password': '***', 'n': 1}"),
        ("GET /x?access_token=abc&page=2", "GET /x?access_token=***&page=2"),
        ("/v1?key=K&X-Amz-Signature=S&sig=S&q=1", "/v1?key=***&X-Amz-Signature=***&sig=***&q=1"),
        ("hooks.slack.com/services/T01/B01/abcdefghijkl", "hooks.slack.com/services/***"),
        ("charged 6011111111111117.", "charged ***."),
        ("paid with 4242 4242 4242 4242, 3782-822463-10005", "paid with ***, ***"),
        ("in 2026 4242 4242 4242 4242 12/27", "in 2026 *** 12/27"),
        ("invalid 5555555555554444", "invalid ***"),
        ("card no. 1234567812345678 is mistyped", "card no. *** is mistyped"),
        ("order 7: card_4242424242424242", "order 7: card_***"),
        ("to <Ann.O+x@mail.example.co.uk>, zoë@müller.de.", "to <***>, ***."),
        ("/users/ann%40example.com/orders", "/users/***/orders"),
    ],
)
def test_what_is_hidden(text, masked):
    assert mask(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "risk-assessment under key=refund:99, Basic plan, tokens: 5",
        "POST /refunds?idempotency_key=refund-99&order=7",
        "order 4242424242424242, order-4242424242424242, #4242424242424242",
        '{"pspReference": "4242424242424242", "orderId": 4242424242424242}',
        "re_3MtwBw4242424242424242 and 8815329842815468 and 4242424242424241",
        "4242424242424242.00 IDR, 0.4242424242424242, amount: 4242424242424242",
        "at 1767225600000 and 1767225600000000004, EAN 4006381333931",
        "42424242-4242-4242-4242-424242424242, 112-4242424-4242424",
        "langgraph@1.0.2, @task, 2 @ 4.50",
    ],
)
def test_ids_keys_and_amounts_stay(text):
    assert mask(text) == text


def test_a_fields_name_tells_a_card_from_an_id():
    number = 4242424242424242
    assert line({"pay_with": number, "order_ids": [number], "psp_reference": str(number)}) == (
        f'{{"pay_with": "***", "order_ids": [{number}], "psp_reference": "{number}"}}'
    )


class State(TypedDict, total=False):
    api_key: str
    customer: dict
    messages: list
    events: Annotated[list, add]


CARD = 4000056655665556
PLANTED = (
    *(b"4242424242424242", b"6011111111111117", b"5555555555554444", CARD.to_bytes(8)),
    *(b"ann@example.com", b"cy@example.com", b"meta@example.com"),
    *(b"QUERYKEY", b"PLAINKEY", b"TYPED"),
)
POLICY = '[[approval]]\nkind = "refund"\ngate = "gate"\napprover_at = "answer.by"\n'


def test_nothing_planted_reaches_a_file_and_no_file_is_open_to_others(bench, tmp_path):
    def tool(state):
        result = '{"error": "declined for ann@example.com", "card": "4242424242424242"}'
        message = ToolMessage(result, tool_call_id="1", name="charge")
        return {"events": ["charged 6011111111111117"], "messages": [message]}

    def gate(state):
        interrupt("Refund cy@example.com on 5555555555554444?")

    def pay(state):
        bench.pay()
        raise ValueError("403 for https://maps.example/v1?key=QUERYKEY")

    builder = StateGraph(State).add_sequence([tool, gate, pay]).add_edge(START, "tool")
    customer = {"pay_with": CARD, "pin": SecretStr("TYPED"), "owes": Decimal("1.50")}
    config = {"configurable": {"thread_id": "t"}, "metadata": {"user": "meta@example.com"}}
    with bench.graph(builder) as graph:
        graph.invoke({"api_key": "PLAINKEY", "customer": customer}, config)
        with pytest.raises(ValueError, match="403"):
            graph.invoke(Command(resume={"approved": False, "by": "boss@example.com"}), config)
    bench.settings(POLICY)

    old = os.umask(0o022)
    try:
        files = [tmp_path / f"report{suffix}" for suffix in (".html", ".xlsx", ".md", ".zip")]
        for file in files:
            succeeds("report", bench.folder, "--out", file)
    finally:
        os.umask(old)
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}
    whole = audited(bench.folder)
    written = every_byte(*files, *bench.folder.glob("index/*")) + str(whole).encode()
    assert [text for text in (*PLANTED, b"%d" % CARD) if text in written] == []
    assert {"tool-error", "unapproved-effect"} <= {found["rule"] for found in whole["findings"]}
    assert "The approver, boss@example.com," in str(whole)
    assert audited(files[-1]) == whole
    succeeds("verify", files[-1])

    raw = pack(bench.folder, unmasked=True)
    assert [text for text in PLANTED if text not in every_byte(raw)] == []
    assert audited(raw) == whole


def test_an_answer_still_names_a_subject_that_is_an_address(bench):
    def gate(state):
        interrupt("Refund ann@example.com?")

    def pay(state):
        bench.pay("ann@example.com", key="k")

    def route(state):
        return "pay" if state["events"][-1] == "go" else "gate"

    builder = StateGraph(State).add_node(gate).add_node(pay).add_conditional_edges(START, route)
    for given in ({"events": ["ask"]}, Command(resume=True), {"events": ["go"]}):
        bench.invoke(builder, given)
    bench.settings(POLICY)
    assert audited(bench.folder)["findings"] == audited(pack(bench.folder))["findings"]
    assert "unapproved-effect" not in bench.audit().rules
