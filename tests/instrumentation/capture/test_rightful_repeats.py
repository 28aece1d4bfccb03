"""What looks like a duplicate in an unedited app, and is none."""

import re
import uuid

from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

from tests.instrumentation.capture.undeclared import (
    FIVE,
    each_in_a_turn,
    each_on_a_thread,
    in_a_retried_node,
    in_one_node,
    payout,
)
from tests.instrumentation.capture.wire import Reply


def fan_out(app):
    builder = StateGraph(dict).add_node("act", lambda item: app.post("/refunds", item))
    lines = [{"order": "A-1", "amount": 5.0, "description": name} for name in ("hat", "cap")]
    builder.add_conditional_edges(START, lambda _: [Send("act", line) for line in lines])
    builder.compile(app.saver).invoke({"order": "A-1"}, app.config("t"))


def two_items_in_one_message(app):
    calls = [{"order": "A-1", "amount": 4.0, "memo": memo} for memo in ("left", "right")]
    app.converse(payout(app), "both broke", calls)


def yes_twice(app):
    for order in ("A-1", "A-2"):
        app.converse(payout(app), "yes", [{"order": order, "amount": 4.0}])


def thanks_on_many_threads(app):
    def tool(text: str):
        app.post("/chat", {"channel": "C1", "text": text})

    for thread in "aab":
        app.converse(tool, "thanks", [{"text": "You are welcome."}], thread=thread)


def model_polls(app):
    def tool(shipment: str):
        app.post("/carrier/where", {"shipment": shipment}, answer=Reply(body={"at": "depot"}))

    app.converse(tool, "where?", *[[{"shipment": "S-1"}]] * 3)


def write_below_its_gate(app):
    def node(state):
        app.post("/risk/score", {"order": "A-1", "amount": 5.0})
        app.post("/fraud/screen", {"order": "A-1", "amount": 5.0})
        interrupt("ok?")
        app.post("/refunds", {"order": "A-1", "amount": 5.0})

    app.run(node, {"order": "A-1"})
    app.run(node, Command(resume=True))


def put_under_lasting_ids(app):
    lines = [f"/lines/{uuid.uuid4()}" for _ in "ab"]
    app.retried(lambda _: [app.post(line, FIVE | {"order": 7}, method="PUT") for line in lines])


def payout_validated(app):
    valid = Reply(body={"valid": True})
    app.retried(lambda _: app.post("/payouts/validate", FIVE | {"iban": "x"}, answer=valid))


def payout_validated_and_made(app):
    def node(state):
        app.post("/payouts/validate", FIVE | {"claim": 7})
        interrupt("ok?")
        app.post("/payouts", FIVE | {"claim": 7})

    app.run(node, {"claim": 7})
    app.run(node, Command(resume=True))


RIGHTFUL = {
    "two orders with one amount": each_on_a_thread("/r", FIVE | {"order": 1}, FIVE | {"order": 2}),
    "one customer's orders": each_in_a_turn(
        "/r", *(FIVE | {"customer_id": "c1", "orderId": str(uuid.uuid4())} for _ in "ab")
    ),
    "two partial refunds": each_in_a_turn("/orders/7/refunds", FIVE, FIVE | {"amount": "6.00"}),
    "instalments": each_in_a_turn("/r", *(FIVE | {"invoice": 7, "instalment": n} for n in (1, 2))),
    "a subscription with its period": each_on_a_thread(
        "/charges",
        *(FIVE | {"subscription": "S-1", "period": month} for month in ("2026-01", "2026-02")),
        given={"subscription_id": "S-1", "amount": 5},
    ),
    "a subscription without": each_on_a_thread("/charges", *[FIVE | {"member_id": "M-1"}] * 2),
    "a subscription on one thread": each_in_a_turn("/charges", *[FIVE | {"customer": "c1"}] * 2),
    "two reasons for one order": each_in_a_turn(
        "/r", *(FIVE | {"order": 7, "reason_code": code} for code in ("late", "broken"))
    ),
    "two payees of one order": each_in_a_turn(
        "/payouts", *(FIVE | {"order": 7, "to": f"{name}@example.com"} for name in "ab")
    ),
    "a status that goes back": each_in_a_turn(
        "/tickets/7", *({"status": status} for status in ("open", "closed", "open"))
    ),
    "comments on a ticket": each_in_a_turn("/tickets/7/comments", {"body": "a"}, {"body": "b"}),
    "a scheduled job": each_on_a_thread(
        "/digest", *[{"channel": "C100", "text": "All quiet"}] * 2, given={"channel": "C100"}
    ),
    "a batch with one input": each_on_a_thread(
        "/r", FIVE | {"order": 1}, FIVE | {"order": 2}, given={"batch_id": "B-17"}
    ),
    "two lines of an invoice": in_one_node(
        "/invoices/7/lines", *(FIVE | {"description": name} for name in "ab")
    ),
    "polling": in_one_node("/exports/wait", *[{"export_id": 12}] * 3),
    "a search": in_a_retried_node("/api/findOrders", {"order": "A-1"}),
    "a page": in_a_retried_node("/api/orders", {"customer": "c1", "cursor": "abc"}),
    "a quote": in_a_retried_node("/fx/quote", FIVE | {"to": "EUR"}),
    "a query": in_a_retried_node("/kb", {"query": "where is it"}),
    "a status": in_a_retried_node("/orders/7/status", {}),
    "a log line": in_a_retried_node("/v1/logs", FIVE | {"order": "A-1", "message": "refunding"}),
    "a metric": in_a_retried_node("/ingest", {"metric": "refunds", "value": 1}),
    **{
        story.__name__: story
        for story in (
            fan_out,
            two_items_in_one_message,
            yes_twice,
            thanks_on_many_threads,
            model_polls,
            put_under_lasting_ids,
            payout_validated,
            payout_validated_and_made,
            write_below_its_gate,
        )
    },
}


def test_rightful_repeats_raise_nothing(app):
    for name, story in RIGHTFUL.items():
        app.story, sent = f"/{re.sub('[ _]', '/', name)}", len(app.server.received)
        story(app)
        assert len(app.server.received) > sent + 1, name
    document = app.audited()
    assert [f["message"] for f in document["findings"] if f["severity"] != "info"] == []
