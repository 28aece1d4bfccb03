"""Duplicates in unedited apps, against what the provider received."""

import smtplib
import sqlite3
import time
import uuid
from contextlib import closing
from datetime import UTC, datetime

import pytest
from langgraph.types import Command, interrupt

from tests.instrumentation.capture.undeclared import (
    FIVE,
    duplicates,
    each_on_a_thread,
    in_a_retried_node,
    payout,
)
from tests.instrumentation.capture.wire import HANG_UP


def noise():
    return {
        "requestId": str(uuid.uuid4()),
        "sentAt": datetime.now(UTC).isoformat(),
        "ts": time.time(),
        "note": f"reworded as {uuid.uuid4().hex}",
    }


def invoice_retried(app):
    body = {"invoiceNumber": "INV-7", "payee": {"name": "Acme"}, "total": "$120.50"}
    app.retried(lambda _: app.post("/ap/payments", body | noise() | {"id": str(uuid.uuid4())}))


def german_transfer_above_a_gate(app):
    def node(state):
        app.post("/zahlungen", {"Rechnungsnr": "R-1", "Betrag": "1.200,00 €", **noise()})
        interrupt("ok?")

    app.run(node, {"go": 1})
    app.run(node, Command(resume=True))


def unknown_field_changes_in_a_retry(app):
    body = {"amount_cents": 950, "currency": "gbp"}
    app.retried(lambda n: app.post("/orders/A-17/refunds", body | {"zz": "ab"[n]}))


def job_on_two_threads(app):
    def node(state, config):
        body = {"claim_ref": state["claim"], "sum": {"value": "80.00", "currency": "CHF"}}
        app.post("/disburse", body | noise(), key=config["configurable"]["thread_id"])

    for thread in ("a", "b"):
        app.run(node, {"claim": "CL-9"}, thread)


def top_up_delivered_twice(app):
    def node(state):
        body = {"id": str(uuid.uuid4()), "customer": "Jane Doe", "amount_usd": 5}
        app.post("/credits", body | noise())

    for _ in range(2):
        app.run(node, {"event_id": "evt_1"})


def credit_with_a_new_id_retried(app):
    body = {"user_id": 12, "amount": "3.00 USD"}
    app.retried(lambda _: app.post("/credits", body | {"id": str(uuid.uuid4())}))


def own_id_under_an_unknown_noun(app):
    def node(state):
        body = {"order": state["order"], "amount": "6.00 USD", "stipend_id": str(uuid.uuid4())}
        app.post("/stipends", body)

    for thread in ("a", "b"):
        app.run(node, {"order": "A-2"}, thread)


def gift_with_a_new_code(app):
    def node(state):
        made_up = {"code": f"G{uuid.uuid4().hex[:9]}", "clientMutationId": uuid.uuid4().hex}
        app.post("/gifts", {**state, "amount": "6.00 USD", **made_up})

    for thread in ("a", "b"):
        app.run(node, {"order": "A-2"}, thread)


def month_billed_twice(app):
    def node(state):
        app.post("/charges", {**state, "amount": "9.00 USD", "charge_id": str(uuid.uuid4())})

    for thread in ("a", "b"):
        app.run(node, {"subscription_id": "sub_1", "month": "2026-03"}, thread)


def model_asks_again(app):
    call = {"order": "A-1", "amount": 42.0}
    app.converse(payout(app), "pay", [call], [call])


def model_asks_again_and_the_tool_words_it(app):
    def tool(order: str):
        app.post("/payouts", {"order": order, "amount": "42.00 EUR", **noise()})

    app.converse(tool, "pay", *[[{"order": "A-1"}]] * 2)


def put_under_a_new_id(app):
    def act(_):
        app.post(f"/refunds/{uuid.uuid4()}", FIVE | {"order": "A-1"}, method="PUT")

    app.retried(act)


def payment_and_its_row(app):
    def act(_):
        app.post("/refunds", {"order": "A-1", "amount": "10.00", "currency": "USD"})
        app.post("/books/entries", {"order": "A-1", "amount": "-10.00", "currency": "USD"})

    app.retried(act)


@pytest.mark.parametrize(
    ("story", "subject", "cause", "excess"),
    [
        (invoice_retried, "INV-7", "retry", ("USD", "120.50")),
        (german_transfer_above_a_gate, "R-1", "interrupt-resume", ("EUR", "1200.00")),
        (unknown_field_changes_in_a_retry, "A-17", "retry", ("GBP", "9.50")),
        (job_on_two_threads, "CL-9", "redelivered", ("CHF", "80.00")),
        (top_up_delivered_twice, None, "redelivered", ("USD", "5.00")),
        (credit_with_a_new_id_retried, "12", "retry", ("USD", "3.00")),
        (own_id_under_an_unknown_noun, "A-2", "redelivered", ("USD", "6.00")),
        (gift_with_a_new_code, "A-2", "redelivered", ("USD", "6.00")),
        (month_billed_twice, "sub_1", "redelivered", ("USD", "9.00")),
        (model_asks_again, "A-1", "model-repeat", ("EUR", "42.00")),
        (model_asks_again_and_the_tool_words_it, "A-1", "model-repeat", ("EUR", "42.00")),
        (put_under_a_new_id, "A-1", "retry", ("USD", "5.00")),
        (payment_and_its_row, "A-1", "retry", ("USD", "10.00")),
    ],
)
def test_a_duplicate_is_confirmed_and_priced(app, story, subject, cause, excess):
    story(app)
    document = app.audited()
    found = duplicates(document)
    assert len(app.server.received) == 2 * len(found)
    told = {(f["severity"], f["certainty"], f["subject"], *f["causes"]) for f in found}
    assert told == {("critical", "confirmed", subject, cause)}
    assert document["totals"]["excess"] == {excess[0]: {"confirmed": excess[1], "possible": "0.00"}}


def test_a_retried_batch_is_paired_by_its_orders_though_their_words_swap(app):
    def act(attempt):
        memos = ("broken", "late") if attempt else ("late", "broken")
        for order, memo in zip(("A-1", "A-2"), memos, strict=True):
            app.post("/refunds", {"order": order, "amount": "1.00 USD", "memo": memo})

    app.retried(act)
    assert sorted(finding["subject"] for finding in duplicates(app.audited())) == ["A-1", "A-2"]


def two_conversations(app):
    for thread in ("a", "b"):
        app.converse(
            payout(app), f"{thread} broke", [{"order": "A-1", "amount": 4.0}], thread=thread
        )


def asked_again_in_a_later_turn(app):
    for said in ("pay", "did you?"):
        app.converse(payout(app), said, [{"order": "A-1", "amount": 4.0, "memo": said}])


def one_month_billed_twice(app):
    each_on_a_thread("/bill", *[{"member_id": "M-1", "month": "2026-03", "fee": "€4"}] * 2)(app)


def answer_lost_and_asked_again(app):
    def tool(memo: str):
        body = {"booking": "XKCDQP", "fare": "4.00 EUR", "memo": memo}
        app.post("/rebates", body, answer=HANG_UP if memo == "first" else None)

    app.converse(tool, "pay", [{"memo": "first"}], [{"memo": "again"}])


@pytest.mark.parametrize(
    "story",
    [
        two_conversations,
        asked_again_in_a_later_turn,
        one_month_billed_twice,
        answer_lost_and_asked_again,
    ],
)
def test_a_repeat_that_nothing_settles_is_possible(app, story):
    story(app)
    document = app.audited()
    assert [finding["certainty"] for finding in duplicates(document)] == ["possible"]
    assert document["totals"]["excess"] == {"EUR": {"confirmed": "0.00", "possible": "4.00"}}


@pytest.mark.parametrize(
    ("money", "paid"),
    [
        ({"rate_total": "7.50"}, "7.50"),
        ({"shipping_cost": "7.50", "total": "20.00"}, "20.00"),
        ({"max_shipping_cost": "7.50"}, None),
    ],
)
def test_a_part_of_a_price_is_the_amount_only_by_itself(app, money, paid):
    in_a_retried_node("/labels", money | {"shipment": 7, "currency": "USD"})(app)
    assert app.audited()["totals"]["excess"].get("USD", {}).get("confirmed") == paid


def test_a_redelivered_job_mails_twice_and_another_job_does_not(app, mail_server):
    def node(state):
        with smtplib.SMTP("127.0.0.1", mail_server.port, "localhost") as client:
            client.sendmail("a@example.com", "b@example.com", "Subject: Shipped\n\nOn its way.")

    for thread, order in enumerate(("A-1", "A-1", "A-2")):
        app.run(node, {"order": order}, str(thread))
    (found,) = duplicates(app.audited())
    assert (found["threads"], found["causes"]) == (["0", "1"], ["redelivered"])


def test_a_refund_and_its_rows_are_one_overpayment_and_other_purchases_are_none(app, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db", check_same_thread=False)) as db:
        db.executescript("""
            CREATE TABLE refunds (id, order_id, amount_cents, currency, created_at);
            CREATE TABLE purses (id, balance); INSERT INTO purses VALUES (3, 100);
            CREATE TABLE chat (session_id, role, content);
        """)

        def refund(_):
            with db:
                row = str(uuid.uuid4()), datetime.now(UTC).isoformat()
                db.execute("INSERT INTO refunds VALUES (?, 'A-1', 500, 'USD', ?)", row)
            app.post("/refunds", FIVE | {"order": "A-1"})

        def buy(_):
            with db:
                db.execute("UPDATE purses SET balance = balance - ? WHERE id = ?", (2.5, 3))
                db.execute("INSERT INTO chat VALUES (?, 'user', ?)", ("s-1", "yes"))

        app.retried(refund)
        for thread, order in zip("aab", "123", strict=True):
            app.run(buy, {"order": order}, thread)
    document = app.audited()
    assert [(f["threads"], f["subject"]) for f in duplicates(document)] == [(["t-1"], "A-1")] * 2
    assert document["totals"]["excess"] == {"USD": {"confirmed": "5.00", "possible": "0.00"}}


def test_a_mail_that_speaks_of_money_pays_none(app):
    in_a_retried_node("/notifications", FIVE | {"order": "A-1"})(app)
    document = app.audited()
    assert [finding["severity"] for finding in duplicates(document)] == ["warning"]
    assert document["totals"]["excess"] == {}


def test_settings_correct_what_was_recorded_earlier_and_the_finding_keeps_its_id(app):
    in_a_retried_node("/pay", {"order": "A-1", "zz": "RMA-12", "amount": 4200, "qq": 7})(app)
    (before,) = duplicates(app.audited())
    assert before["severity"] == "warning"
    assert "A-1 from `order`" in before["message"]
    assert "`amount` says 4200, but not whether in major or minor units" in before["message"]

    table = '[[routes.fields]]\nroute = "POST 127.0.0.1/pay"\ncurrency = "eur"\n'
    document = app.audited(table + 'units = "minor"')
    assert document["totals"]["excess"]["EUR"]["confirmed"] == "42.00"
    document = app.audited(table + 'units = "major"\namount = "qq"\nreferences = ["zz"]')
    (after,) = duplicates(document)
    assert (after["id"], after["subject"], after["severity"]) == (
        before["id"],
        "RMA-12",
        "critical",
    )
    assert document["totals"]["excess"]["EUR"]["confirmed"] == "7.00"
    assert not duplicates(app.audited('[routes]\nreads = ["POST 127.0.0.1/pay"]'))
