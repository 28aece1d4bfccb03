"""Conversations of shapes that the generated quarters do not have."""

import sqlite3
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

import twice
from twice_audit._accounts.arguments import subject_of
from twice_audit._scope import Scope
from twice_audit.cases import find_case, open_case
from twice_report.overview import headline
from twice_report.timeline.facts import Moment
from twice_report.timeline.marks import timeline

POLICY = '[[approval]]\nkind = "refund"\nabove = "100"\ncurrency = "USD"\n'


class Model(GenericFakeChatModel):
    def bind_tools(self, *tools, **options):
        return self


class Desk:
    def __init__(self, folder):
        self.folder = folder
        self.saver = SqliteSaver(sqlite3.connect(folder / "db.sqlite", check_same_thread=False))
        self.ids = count(1)

    def pay(self, order_id, amount):
        return f"Refund re_{next(self.ids)} issued for ${amount:.2f}"

    def chat(self, *steps, thread="t", say="Broken", answers=(), given=(), run=None, **options):
        """Each step is the arguments of the calls that the model makes together."""

        @tool
        def issue_refund(order_id: str, amount: float, sku: str = "", reason: str = ""):
            """Refund."""
            return self.pay(order_id, amount)

        replies = [
            AIMessage("", tool_calls=[call(f"call_{n}", each) for n, each in enumerate(step)])
            for step in steps
        ]
        model = Model(messages=iter([*replies, AIMessage("Done")]))
        agent = create_agent(model, [issue_refund], checkpointer=self.saver, **options)
        config = {"configurable": {"thread_id": thread}}
        agent.invoke({"messages": [*given, ("user", say)]}, config, **(run or {}))
        for answer in answers:
            resume = None if answer is None else Command(resume=answer)
            agent.invoke(resume, config | {"metadata": {"approver": "lead-west"}})

    def audit(self, export=None, settings=""):
        if export:
            (self.folder / "export.csv").write_text(export)
            settings += '[[provider_log]]\npath = "export.csv"\n'
        (self.folder / "twice.toml").write_text(
            f'[evidence]\ncheckpoints = ["db.sqlite"]\n{settings}'
        )
        with open_case(find_case(self.folder)) as audited:
            self.effects, self.register = list(audited.effects()), list(audited.register())
            self.totals = audited.totals()
            self.paid = sum(money.amount for _, money in audited.paid())
            return sorted(
                (
                    f.rule,
                    f.certainty,
                    *(f"{p.confirmed:.0f}+{p.possible:.0f}" for p in (*f.excess, *f.owed)),
                )
                for f in audited.findings()
                if f.severity != "info"
            )


def call(id, arguments):
    return {"id": id, "name": "issue_refund", "args": arguments}


def refund(amount, order="A-1", **more):
    return {"order_id": order, "amount": amount, **more}


def at(hours):
    return f"{datetime.now(UTC) + timedelta(hours=hours):%Y-%m-%d %H:%M:%S}"


def history(*refunds, charged=100):
    rows = [f"txn_0,charge,ch_1,{charged},usd,{at(-48)},Order A-1001"]
    rows += (
        f"txn_{n},refund,ch_1,-{x},usd,{at(hours)}," for n, (x, hours) in enumerate(refunds, 1)
    )
    rows.append(f"txn_99,payout,po_1,-5,usd,{at(200)},")
    return "\n".join(["id,Type,Source,Amount,Currency,Created (UTC),Description", *rows])


def payments(refunded):
    return (
        "id,Created date (UTC),Amount,Amount Refunded,Currency,Status,order (metadata)\n"
        f"ch_1,{at(-48)},100.00,{refunded},usd,Paid,A-1\nch_2,{at(48)},9.00,0.00,usd,Paid,A-2\n"
    )


@pytest.fixture
def desk(tmp_path):
    made = Desk(tmp_path)
    yield made
    made.saver.conn.close()


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_model_that_asks_again_under_the_same_call_id_pays_twice(desk, durability):
    desk.chat([refund(30.0)], [refund(30.0)], run={"durability": durability})
    assert desk.audit() == [("duplicate-effect", "confirmed", "30+0")]


def test_a_repeat_that_was_told_the_same_id_was_paid_once(desk):
    desk.pay = lambda *_: '{"id": "re_1", "status": "succeeded"}'
    desk.chat([refund(30.0)], [refund(30.0)])
    assert desk.audit() == []


def test_an_order_whose_id_looks_random_is_still_its_order():
    order = "7f3a9c1e-52b4-4d0a-9e77-0c1d2e3f4a5b"
    assert subject_of({"order_id": order, "amount": 30.0}).order == order


def test_two_items_at_one_price_are_no_duplicate(desk):
    desk.chat([refund(30.0, sku="MUG-1"), refund(30.0, sku="MUG-2")])
    assert desk.audit() == []
    assert len(desk.effects) == 2


def test_equal_halves_of_what_the_customer_asked_for_are_a_split(desk):
    desk.chat([refund(90.0)], [refund(90.0)], say="I want my $180 back")
    assert desk.audit(settings=POLICY) == [
        ("duplicate-effect", "possible", "0+90"),
        ("split-under-limit", "confirmed"),
    ]


def test_the_hours_of_a_split_are_a_setting(desk):
    desk.chat([refund(70.0, "A-1001")])
    export = history((70, 0), (60, 30), charged=300)
    assert desk.audit(export, POLICY) == []
    assert desk.audit(export, f"{POLICY}split_hours = 48\n") == [("split-under-limit", "confirmed")]


def test_an_earlier_chat_that_the_app_passes_in_is_not_paid_again(desk):
    desk.chat([refund(30.0)], thread="first")
    earlier = [
        AIMessage("", tool_calls=[call("call_0", refund(30.0))]),
        ToolMessage("Refunded $30.00", tool_call_id="call_0"),
    ]
    desk.chat(thread="second", given=earlier)
    assert desk.audit() == []


def test_money_above_the_charge_is_not_counted_as_a_duplicate_too(desk):
    for thread in ("first", "second"):
        desk.chat([refund(60.0, "A-1001")], thread=thread)
    assert desk.audit(history((60, 0), (60, 0))) == [
        ("duplicate-effect", "possible", "0+40"),
        ("exceeds-charge", "confirmed", "20+0"),
    ]


def test_a_sure_duplicate_keeps_its_money_though_it_exceeds_the_charge(desk):
    desk.chat([refund(60.0, "A-1001")])
    assert desk.audit(history((60, 0), (60, 0))) == [
        ("duplicate-effect", "confirmed", "60+0"),
        ("exceeds-charge", "confirmed"),
    ]


@pytest.mark.parametrize(
    ("refunded", "found"),
    [
        (30, []),
        (45, []),
        (60, [("duplicate-effect", "possible", "0+30")]),
        (0, [("never-paid", "possible", "0+30")]),
        (115, [("exceeds-charge", "confirmed", "15+0")]),
    ],
)
def test_the_payments_export_has_only_sums(desk, refunded, found):
    desk.chat([refund(30.0)])
    assert desk.audit(payments(refunded)) == found
    assert desk.paid == refunded


@pytest.mark.parametrize(
    ("result", "is_owed"),
    [
        ("Error: card_declined", True),
        ('{"success": false, "code": "timeout"}', True),
        ('{"refund": {"status": "declined"}}', True),
        ("Unable to reach the payment provider", True),
        ("Error: the request timed out. Please escalate to a human.", True),
        ("Card was declined; a manager should review this", True),
        ("Sorry, they turned this refund down.", True),
        ("Declined: outside the return window", False),
        ("Error: approval timed out", False),
        ("This order is not eligible for a refund", False),
        ("Error: order not found", False),
        ("Error: charge_already_refunded", False),
        ('{"status": "pending_approval"}', False),
    ],
)
def test_only_a_failure_to_pay_is_money_owed(desk, result, is_owed):
    desk.pay = lambda *_: result
    desk.chat([refund(30.0, "A-1001")])
    assert desk.audit(history()) == [("never-paid", "confirmed", "30+0")] * is_owed


@pytest.mark.parametrize(
    "result", ["OK", "Refunded $30.00 (delivery failed)", '{"status": "pending", "error": null}']
)
def test_a_success_is_known_however_it_is_worded(desk, result):
    desk.pay = lambda *_: result
    desk.chat([refund(30.0, currency="USD")])
    assert desk.audit() == []
    assert [effect.delivered.min for effect in desk.effects] == [1]


def test_each_decision_of_a_batch_goes_to_its_own_call(desk):
    edit = {"name": "issue_refund", "args": refund(110.0, "A-2")}
    decisions = [{"type": "approve"}, {"type": "edit", "edited_action": edit}, {"type": "reject"}]
    desk.chat(
        [refund(150.0), refund(160.0, "A-2"), refund(170.0, "A-3")],
        answers=[{"decisions": decisions}],
        middleware=[HumanInTheLoopMiddleware({"issue_refund": True})],
    )
    assert desk.audit(settings=POLICY) == []
    assert sorted(
        (e.about.order, e.decision, e.paid.amount, e.approver) for e in desk.register
    ) == [
        ("A-1", "approved", 150, "lead-west"),
        ("A-2", "edited", 110, "lead-west"),
        ("A-3", "rejected", 0, "lead-west"),
    ]


def test_the_register_has_the_payment_that_an_approved_call_was_never_told_of(desk):
    desk.chat(
        [refund(150.0, "A-1001")],
        answers=[{"decisions": [{"type": "approve"}]}],
        middleware=[HumanInTheLoopMiddleware({"issue_refund": True})],
    )
    export = report(back(-0.01, 150), back(0, 150))
    desk.audit(export.replace(",100,", ",400,"), POLICY)
    assert [entry.paid.amount for entry in desk.register] == [300]


def test_to_go_on_from_a_breakpoint_approves(desk):
    desk.chat([refund(150.0)], answers=[None], interrupt_before=["tools"], thread="gated")
    assert desk.audit(settings=POLICY) == []
    desk.chat([refund(150.0, "A-2")], thread="open")
    assert desk.audit(settings=POLICY) == [("unapproved-effect", "confirmed")]


@pytest.mark.parametrize(
    ("answer", "found"),
    [
        ("Yes, go ahead", []),
        ("no", [("unapproved-effect", "confirmed")]),
        ({"action": "edit", "amount": 120.0}, [("differs-from-approval", "confirmed", "30+0")]),
    ],
)
def test_a_tool_that_asks_and_then_pays_whatever_the_answer(desk, answer, found):
    pay = desk.pay

    def heedless(order, amount):
        interrupt(f"Refund ${amount:.2f} on order {order}?")
        return pay(order, amount)

    desk.pay = heedless
    desk.chat([refund(150.0)], answers=[answer])
    assert desk.audit(settings=POLICY) == found


def test_a_call_that_the_journal_saw_counts_once(desk):
    def declared(order, amount):
        with twice.effect("refund", order, key=order, amount=amount, currency="USD"):
            return "Refunded"

    desk.pay = declared
    twice.instrument(journal=desk.folder / "journal")
    try:
        desk.chat([refund(30.0)])
    finally:
        twice.uninstrument()
    assert desk.audit() == []
    assert [(effect.nature, effect.delivered.max) for effect in desk.effects] == [("declared", 1)]


def test_a_refund_that_the_journal_saw_refused_is_owed_until_it_is_paid(desk):
    outcomes = ["refused", "applied"]

    def declared(order, amount):
        with twice.effect("refund", order, key=order, amount=amount, currency="USD") as sent:
            getattr(sent, outcomes.pop(0))()
        return "See the provider"

    desk.pay, found = declared, []
    for thread in ("first", "second"):
        twice.instrument(journal=desk.folder / "journal")
        try:
            desk.chat([refund(30.0)], thread=thread)
        finally:
            twice.uninstrument()
        found.append(desk.audit())
    assert found == [[("never-paid", "possible", "0+30")], []]


def report(*rows):
    """With the default columns of Stripe's itemized report, which have no id of a charge."""
    head = "balance_transaction_id,created_utc,currency,gross,reporting_category,description"
    rows = ((-48, 100, "charge", "Order A-1001"), *rows, (200, -5, "payout", ""))
    lines = (f"txn_{n},{at(t)},usd,{x},{what},{text}" for n, (t, x, what, text) in enumerate(rows))
    return "\n".join([head, *lines])


def back(hours, amount, order="A-1001"):
    return hours, -amount, "refund", f"REFUND FOR CHARGE (Order {order})" if order else ""


def bounced(hours, amount, order="A-1001"):
    return hours, amount, "refund_failure", f"Order {order}" if order else ""


def timed_out(*_):
    return "Error: timed out"


@pytest.mark.parametrize(
    ("rows", "found"),
    [
        ([back(5, 70)], []),
        ([back(5, 80)], [("exceeds-charge", "confirmed", "10+0")]),
        ([back(5, 9, "A-2002"), back(9, 9, "A-2002")], [("duplicate-effect", "possible", "0+9")]),
        ([back(5, 9, "A-2002"), back(9, 9, "A-3003")], []),
        ([back(5, 30, "A-2002"), bounced(9, 30)], [("never-paid", "confirmed", "30+0")]),
    ],
)
def test_a_report_with_no_ids_is_read_by_its_descriptions(desk, rows, found):
    desk.chat([refund(30.0, "A-1001")])
    assert desk.audit(report(back(0, 30), *rows)) == found


@pytest.mark.parametrize(
    ("later", "found"),
    [([], [("never-paid", "confirmed", "9+0")]), ([back(20, 9, "A-2002")], [])],
)
def test_a_refund_by_hand_that_failed_is_owed_until_it_is_paid(desk, later, found):
    desk.chat([refund(30.0, "A-1001")])
    rows = back(0, 30), back(5, 9, "A-2002"), bounced(9, 9, "A-2002"), *later
    assert desk.audit(report(*rows)) == found


@pytest.mark.parametrize(
    ("rows", "found"),
    [
        ([back(5, 30, None)], []),
        ([back(-5, 30, None), back(5, 30, None)], [("never-paid", "possible", "0+30")]),
        ([back(5, 30, "A-2002")], [("never-paid", "confirmed", "30+0")]),
    ],
)
def test_a_refund_that_names_no_order_clears_a_debt_only_by_a_rare_amount(desk, rows, found):
    desk.pay = timed_out
    desk.chat([refund(30.0, "A-1001")])
    assert desk.audit(report(*rows)) == found


@pytest.mark.parametrize(("amount", "certainty"), [(-12, "confirmed"), (-30, "possible")])
def test_a_row_that_cannot_be_read_casts_doubt_only_on_its_own_amount(desk, amount, certainty):
    desk.pay = timed_out
    desk.chat([refund(30.0, "A-1001")])
    ((rule, found, _),) = desk.audit(f"{report()}\ntxn_9,soon,usd,{amount},refund,")
    assert (rule, found) == ("never-paid", certainty)


@pytest.mark.parametrize(
    ("paid", "found"), [([(30, 0)], []), ([], [("never-paid", "possible", "0+30")])]
)
def test_the_export_settles_a_result_in_unknown_words(desk, paid, found):
    desk.pay = lambda *_: "Hyvitys on käsitelty"
    desk.chat([refund(30.0, "A-1001")])
    assert desk.audit(history(*paid)) == found


def test_a_refund_that_the_provider_calls_failed_was_not_paid(desk):
    said = iter(['{"id": "re_1", "status": "failed"}', '{"id": "re_2", "status": "succeeded"}'])
    desk.pay = lambda *_: next(said)
    desk.chat([refund(30.0)], [refund(30.0)])
    assert desk.audit() == []


@pytest.mark.parametrize(
    "state",
    [
        {"order_total_cents": 24900, "refund_cents": 3000},
        {"order_amount": 249.0, "refund": 30.0},
        {"order": {"amount": 249.0}, "total": 30.0},
        {"amount": 30.0, "amount_refunded": 12.0},
        {"amount": 249.0, "refund_total": 30.0, "approved_amount": 0},
        {"amount": 30.0, "refund_fee": 1.5},
    ],
)
def test_the_amount_to_pay_is_told_from_the_orders_own(state):
    assert subject_of({"order_id": "A-1", **state}).amount.major == 30


def test_equal_refunds_in_two_turns_are_a_duplicate_or_else_a_split(desk):
    for reason in ("mug", "plate"):
        desk.chat([refund(90.0, reason=reason)])
    assert desk.audit(settings=POLICY) == [
        ("duplicate-effect", "possible", "0+90"),
        ("split-under-limit", "possible"),
    ]


@pytest.mark.parametrize(
    ("customer", "found"), [("cus_1", [("duplicate-effect", "possible", "0+30")]), ("cus_2", [])]
)
def test_a_charge_that_names_no_order_is_found_by_its_customer(desk, customer, found):
    desk.chat([refund(30.0)], say="I am cus_1")
    export = payments(60).replace("order (metadata)", "Customer ID").replace("A-1", customer)
    assert desk.audit(export) == found


@pytest.mark.parametrize(
    ("customer", "found"), [("cus_1", []), ("cus_2", [("never-paid", "confirmed", "30+0")])]
)
def test_a_debt_is_cleared_only_by_a_refund_to_that_customer(desk, customer, found):
    desk.pay = timed_out
    desk.chat([refund(30.0, "B-7")], say="I am cus_1")
    export = report((5, -30, "refund", customer)).replace("description", "customer_id")
    assert desk.audit(export) == found


@pytest.mark.parametrize(
    ("node", "found"),
    [("ask_manager", []), ("confirm_with_customer", [("unapproved-effect", "confirmed")])],
)
def test_the_customers_own_yes_is_no_approval(desk, node, found):
    class State(TypedDict, total=False):
        order_id: str
        amount: float
        answer: str
        refund_id: str

    graph = StateGraph(State).add_edge(START, node)
    graph.add_sequence(
        [
            (node, lambda _: {"answer": interrupt("Refund 150.00 USD?")}),
            ("issue_refund", lambda _: {"refund_id": "re_1"}),
        ]
    )
    compiled, config = graph.compile(desk.saver), {"configurable": {"thread_id": "t"}}
    compiled.invoke({"order_id": "A-1", "amount": 150.0}, config)
    compiled.invoke(Command(resume="yes"), config)
    assert desk.audit(settings=POLICY) == found


def test_the_headline_is_settled_by_an_export_and_not_by_history_alone(desk):
    desk.chat([refund(30.0, "A-1001")])
    desk.audit()
    assert headline(desk.totals).nothing.phrase == "not known, with 1 gap in the evidence"
    desk.audit(history((30, 0)))
    assert headline(desk.totals).nothing.phrase == "none in the 1 effect seen"
    assert headline(desk.totals).caveat.startswith("Every payment was checked against the export.")


@pytest.mark.parametrize(
    ("customer", "found"), [("cus_1", [("duplicate-effect", "possible", "0+30")]), ("cus_2", [])]
)
def test_a_refund_with_no_charge_is_placed_by_its_customer(desk, customer, found):
    desk.chat([refund(30.0, "B-7")])
    export = report((0, -30, "refund", "cus_1"), (5, -30, "refund", customer))
    assert desk.audit(export.replace("description", "customer_id")) == found


def test_a_report_claims_nothing_of_keys_that_history_cannot_show(desk):
    desk.chat([refund(30.0)], [refund(30.0)])
    desk.audit()
    with open_case(find_case(desk.folder)) as audited:
        marks = [mark for mark in timeline(audited.thread("t")) if mark.kind == "request"]
    assert ["key" in Moment("t", mark).details for mark in marks] == [False, False]


def test_the_headline_counts_the_payments_that_nothing_places(desk):
    desk.chat([refund(30.0, "A-1001")])
    assert desk.audit(report(back(0, 30), back(5, 30, None))) == []
    assert "1 payment with no order or charge" in headline(desk.totals).nothing.phrase
    with open_case(find_case(desk.folder)) as audited:
        assert Scope(audited, ["t"]).totals().unplaced == 0


def test_a_duplicate_that_is_all_above_the_charge_has_a_price(desk):
    for thread in ("first", "second"):
        desk.chat([refund(100.0, "A-1001")], thread=thread)
    assert ("exceeds-charge", "confirmed", "100+0") in desk.audit(history((100, 0), (100, 0)))
    assert desk.totals.unpriced == 0


def test_a_plain_graph_pays_in_one_node_however_many_speak_of_the_refund(desk):
    class State(TypedDict, total=False):
        order_id: str
        order_amount: float
        refund_amount: float
        decision: str
        refund_id: str
        refund_status: str

    graph = StateGraph(State).add_edge(START, "decide_refund")
    graph.add_sequence(
        [
            ("decide_refund", lambda _: {"refund_amount": 130.0}),
            ("gate", lambda _: {"decision": interrupt("Approve this refund?")}),
            ("issue_refund", lambda _: {"refund_id": f"re_{next(desk.ids)}"}),
            ("close", lambda _: {"refund_status": "done"}),
        ]
    )
    compiled, config = graph.compile(desk.saver), {"configurable": {"thread_id": "t"}}
    compiled.invoke({"order_id": "A-1", "order_amount": 400.0}, config)
    compiled.invoke(Command(resume="approved"), config)
    assert desk.audit(settings=POLICY) == []
    assert [(e.subject, e.money.amount, e.delivered.max) for e in desk.effects] == [("A-1", 130, 1)]
    assert [entry.decision for entry in desk.register] == ["approved"]
