"""Real graphs with a gate, audited under a policy."""

import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from decimal import Decimal

import pytest
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

import twice
from tests.bench import RETRY, State, chain, config

POLICY = '[[approval]]\nkind = "refund"\ngate = "gate"\nabove = 50\ncurrency = "USD"\n'
RULES = {"unapproved-effect", "differs-from-approval", "evidence-gap"}
BEFORE_PAY = {"interrupt_before": ["pay"]}


def refund(subject="order-1", amount="120.00", currency="USD"):
    with twice.effect("refund", subject, key=subject, amount=amount, currency=currency):
        pass


def gate(state):
    interrupt({"amount": "120.00", "currency": "USD"})


def pay(state):
    refund()


def paying(*amount):
    def pay(state):
        refund("order-1", *amount)

    return pay


def run(bench, graph, *answers, **options):
    bench.invoke(graph, {"item": "order-1"}, **options)
    for answer in answers:
        bench.invoke(graph, Command(resume=answer), **options)


def audit(bench, more="", gate="gate", **options):
    bench.settings(POLICY.replace('"gate"\n', f'"{gate}"\n') + more)
    return bench.audit(**options)


def rules(bench, more="", **options):
    return audit(bench, more, **options).rules & RULES


def standings(bench, more="", **options):
    return [(c.subject, c.standing) for c in audit(bench, more, **options).report.run.clearances]


@pytest.mark.parametrize(
    ("answer", "more", "expected"),
    [
        (True, "", set()),
        ("Approved", "", set()),
        ({"approved": True}, "", set()),
        ({"decisions": [{"type": "approve"}]}, "", set()),
        ("ja", 'accept = ["ja"]', set()),
        ({"v": {"ok": 1}}, 'accept = [1]\nanswer_at = "answer.v.ok"', set()),
        (False, "", {"unapproved-effect"}),
        ({"decision": "reject"}, "", {"unapproved-effect"}),
        ("yes", 'accept = ["ja"]', {"unapproved-effect"}),
        ("go ahead", "", {"evidence-gap"}),
        ({"verdict": "ja"}, 'accept = ["ja"]', {"evidence-gap"}),
    ],
)
def test_an_answer_is_a_yes_a_no_or_a_gap(bench, answer, more, expected):
    run(bench, chain(gate, pay), answer)
    assert rules(bench, more) == expected


@pytest.mark.parametrize(
    ("money", "expected"),
    [
        (("50.00",), set()),
        (("50.01",), {"unapproved-effect"}),
        (("10.00", "EUR"), {"evidence-gap"}),
        ((None, None), {"evidence-gap"}),
    ],
)
def test_only_an_amount_above_the_threshold_needs_the_gate(bench, money, expected):
    run(bench, chain(paying(*money)))
    assert rules(bench) == expected


def test_each_currency_may_have_its_own_threshold(bench):
    run(bench, chain(paying("10.00", "EUR")))
    assert rules(bench, POLICY.replace("USD", "EUR")) == set()


def test_a_finding_says_what_was_seen_and_answered_and_by_whom(bench):
    run(bench, chain(gate, pay), {"approved": False, "by": "desk-4"})
    result = audit(bench, 'approver_at = "answer.by"')
    finding = result.finding("unapproved-effect")
    assert (finding.severity, finding.certainty, finding.node) == ("critical", "confirmed", "pay")
    assert 'The approver, desk-4, saw `{"amount": "120.00", "currency": "USD"}`' in finding.why
    assert 'answered `{"approved": false, "by": "desk-4"}`' in finding.why
    [decision] = result.report.run.decisions
    assert (decision.approver, decision.is_accepted) == ("desk-4", False)


@pytest.mark.parametrize(
    ("money", "told"),
    [
        (("120",), None),
        (("135.00",), "15.00 USD too much"),
        (("12.00",), "108.00 USD too little"),
        (("120.00", "EUR"), "sent as 120.00 EUR, and `gate` approved 120.00 USD"),
    ],
)
def test_what_is_sent_is_held_to_what_was_approved(bench, money, told):
    run(bench, chain(gate, paying(*money)), True)
    result = audit(bench, 'amount_at = "answer.amount|question.amount"')
    assert result.rules & RULES == ({"differs-from-approval"} if told else set())
    assert not told or told in result.finding("differs-from-approval").what


def test_an_amount_that_the_approver_changed_is_the_one_approved(bench):
    run(bench, chain(gate, paying("80.00")), {"approved": True, "amount": Decimal(80)})
    assert rules(bench, 'amount_at = "answer.amount|question.amount"') == set()


def test_an_approved_amount_that_cannot_be_found_is_a_gap(bench):
    run(bench, chain(gate, pay), True)
    assert rules(bench, 'amount_at = "question.total"') == {"evidence-gap"}


@pytest.mark.parametrize(("is_first", "expected"), [(True, "elsewhere"), (False, "approved")])
def test_in_the_gates_own_node_only_what_follows_the_answer_is_approved(bench, is_first, expected):
    def gate(state):
        if is_first:
            refund()
        interrupt("Refund?")
        refund()

    run(bench, chain(gate), True)
    assert standings(bench)[0] == ("order-1", expected)


def test_a_parallel_node_does_not_wait_for_the_gate(bench):
    graph = chain(gate).add_node(pay).add_edge(START, "pay")
    run(bench, graph, True)
    assert rules(bench) == {"unapproved-effect"}


def test_a_retry_and_a_resume_use_one_approval(bench):
    failures = [ValueError] * 4

    def pay(state):
        refund()
        if failures:
            raise failures.pop()

    graph = chain(gate, pay, retry_policy=RETRY)
    with suppress(ValueError):
        run(bench, graph, True)
    bench.invoke(graph, None)
    assert standings(bench) == [("order-1", "approved")]


def test_a_second_effect_finds_the_approval_used_up(bench):
    def pay(state):
        refund("small", "5.00")
        refund("order-1")
        refund("order-2")

    run(bench, chain(gate, pay), True)
    assert standings(bench) == [("order-1", "approved"), ("order-2", "used-up")]


def test_an_approval_on_another_branch_does_not_count(bench):
    def pay(state):
        refund(state["item"])

    graph = chain(gate, pay)
    run(bench, graph, True)
    at = config(at=bench.checkpoint_before(graph, "gate"))
    at["configurable"]["checkpoint_ns"] = ""
    with bench.graph(graph) as app:
        app.invoke(None, app.update_state(at, {"item": "order-2"}, as_node="gate"))
    assert standings(bench) == [("order-1", "approved"), ("order-2", "elsewhere")]


def test_a_replay_that_is_rejected_does_not_spoil_the_first_branch(bench):
    graph = chain(gate, pay)
    run(bench, graph, True)
    bench.invoke(graph, None, at=bench.checkpoint_before(graph, "gate"))
    bench.invoke(graph, Command(resume=False))
    assert standings(bench) == [("order-1", "approved"), ("order-1", "rejected")]


@pytest.mark.parametrize(
    ("answers", "expected"), [((True, False), "rejected"), ((False, True), "approved")]
)
def test_the_latest_answer_to_one_question_stands(bench, answers, expected):
    def count(state):
        return {"lap": state.get("lap", 0) + 1}

    graph = chain(gate, count).add_node(pay)
    graph.add_conditional_edges("count", lambda state: "gate" if state["lap"] < 2 else "pay")
    run(bench, graph, *answers)
    assert standings(bench) == [("order-1", expected)]


@pytest.mark.parametrize("pays_inside", [True, False])
def test_each_item_of_a_fan_out_has_its_own_answer(bench, pays_inside):
    items = ["order-1", "order-2", "order-3"]

    def gate(state):
        interrupt(f"Refund {state['item']}?")
        if pays_inside:
            refund(state["item"])

    def pay(state):
        for item in [] if pays_inside else items:
            refund(item)

    graph = StateGraph(State).add_node(gate).add_node(pay).add_edge("gate", "pay")
    graph.add_conditional_edges(START, lambda state: [Send("gate", {"item": i}) for i in items])
    asked = bench.invoke(graph, {})["__interrupt__"]
    bench.invoke(graph, Command(resume={i.id: "order-2" not in i.value for i in asked}))
    assert sorted(standings(bench)) == list(
        zip(items, ["approved", "rejected", "approved"], strict=True)
    )


def test_one_node_may_ask_and_pay_several_times(bench):
    def gate(state):
        for item in ("order-1", "order-2", "order-3"):
            if interrupt(f"Refund {item}?"):
                refund(item)

    run(bench, chain(gate), True, False, True)
    assert standings(bench) == [("order-1", "approved"), ("order-3", "approved")]


@pytest.mark.parametrize("answer", [True, False])
@pytest.mark.parametrize("inner", ["gate", "pay", "both"])
def test_the_gate_or_the_payment_may_be_in_a_subgraph(bench, inner, answer):
    graph = StateGraph(State).add_edge(START, "first")
    if inner == "both":
        graph.add_node("first", chain(gate, pay).compile())
    elif inner == "gate":
        graph.add_node("first", chain(gate).compile()).add_node(pay).add_edge("first", "pay")
    else:
        graph = chain(gate).add_node("second", chain(pay).compile()).add_edge("gate", "second")
    run(bench, graph, answer)
    assert standings(bench) == [("order-1", "approved" if answer else "rejected")]


@pytest.mark.parametrize("answer", [True, False])
def test_the_functional_api(bench, answer):
    def flow(saver):
        @entrypoint(checkpointer=saver)
        def desk(state):
            task(gate)(state).result()
            task(pay)(state).result()

        return desk

    run(bench, flow, answer)
    assert standings(bench) == [("order-1", "approved" if answer else "rejected")]


def test_an_approval_from_an_earlier_turn_is_in_doubt(bench):
    run(bench, chain(gate), True)
    bench.invoke(chain(pay), {"item": "order-2"})
    assert audit(bench).finding("unapproved-effect").certainty == "possible"


def look_up(state):
    return {"lap": 120}


@pytest.mark.parametrize(
    ("then", "more", "expected"),
    [
        (None, "", set()),
        (Command(resume=True), "", set()),
        (Command(update={"item": "rejected"}, resume=True), "", {"evidence-gap"}),
        (Command(resume=False), "", {"unapproved-effect"}),
        (Command(update={"item": "yes"}), 'answer_at = "state.item"', set()),
        (
            Command(update={"item": "no"}, resume=True),
            'answer_at = "state.item"',
            {"unapproved-effect"},
        ),
        (None, 'amount_at = "state.lap"', set()),
        (Command(update={"lap": 90}), 'amount_at = "state.lap"', {"differs-from-approval"}),
    ],
)
def test_a_stop_before_the_node_is_a_gate(bench, then, more, expected):
    graph = chain(look_up, pay)
    run(bench, graph, compile=BEFORE_PAY)
    bench.invoke(graph, then, compile=BEFORE_PAY)
    assert rules(bench, more, gate="pay") == expected


@pytest.mark.parametrize(("word", "expected"), [("yes", "approved"), ("no", "rejected")])
def test_an_edit_at_the_stop_is_its_answer(bench, word, expected):
    graph = chain(look_up, pay)
    run(bench, graph, compile=BEFORE_PAY)
    with bench.graph(graph, **BEFORE_PAY) as app:
        app.update_state(config(), {"lap": 120})
        app.update_state(config(), {"item": word})
        app.invoke(None, config())
    assert standings(bench, 'answer_at = "state.item"', gate="pay") == [("order-1", expected)]


@pytest.mark.parametrize("stops", [True, False])
def test_a_crash_and_resume_neither_makes_nor_spoils_an_approval(bench, stops):
    failures = [ValueError]

    def pay(state):
        refund()
        if failures:
            raise failures.pop()

    graph = chain(look_up, pay)
    for given in ({}, None, None)[: 2 + stops]:
        with suppress(ValueError):
            bench.invoke(graph, given, compile=BEFORE_PAY if stops else {})
    assert standings(bench, gate="pay") == [("order-1", "approved" if stops else "none")]


@pytest.mark.parametrize("answer", [True, False])
@pytest.mark.parametrize(
    "lost", ["writes", "checkpoints WHERE json_extract(CAST(metadata AS TEXT), '$.step') < 1"]
)
def test_with_no_history_there_is_no_pass_and_no_accusation(bench, answer, lost):
    run(bench, chain(gate, pay), answer)
    with closing(sqlite3.connect(bench.database)) as db, db:
        db.execute(f"DELETE FROM {lost}")
    result = audit(bench)
    assert result.rules & RULES == {"evidence-gap"}
    assert any("`gate` approved" in gap.what for gap in result.report.run.gaps)


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_an_approval_is_not_lost_with_the_steps_that_are_not_saved(bench, durability):
    run(bench, chain(gate, look_up, pay), True, durability=durability)
    assert "unapproved-effect" not in rules(bench)


def test_a_misspelt_kind_does_not_pass_for_clean(bench):
    run(bench, chain(pay))
    bench.settings(POLICY.replace("refund", "refunds"))
    with bench.index() as index:
        [gap] = index.findings()
    assert gap.fix == "If `refund` was meant, correct `kind` in twice.toml."


@pytest.mark.parametrize(
    "question", ["Refund 1,120.50 USD for order-1?", "Pay $1120.5?", "1120.50", 1120.5]
)
def test_the_approved_amount_may_be_a_number_or_in_a_sentence(bench, question):
    def gate(state):
        interrupt(question)

    run(bench, chain(gate, paying("1120.50")), True)
    assert rules(bench, 'amount_at = "question"') == set()


@pytest.mark.parametrize(
    ("named", "expected"),
    [
        ("Gate", {"unapproved-effect", "evidence-gap"}),
        ("gates", {"unapproved-effect", "evidence-gap"}),
        ("manager", {"unapproved-effect"}),
    ],
)
def test_a_misspelt_gate_is_pointed_out(bench, named, expected):
    run(bench, chain(gate, pay), True)
    assert rules(bench, gate=named) == expected


@dataclass
class Question:
    amount: Decimal
    currency: str


@pytest.mark.parametrize(
    ("amount", "expected"), [("120.00", set()), ("20", {"differs-from-approval"})]
)
def test_a_question_may_be_an_object_that_holds_a_decimal(bench, amount, expected):
    def gate(state):
        interrupt(Question(Decimal(amount), "usd"))

    graph = chain(gate, pay)
    bench.ainvoke(graph, {"item": "order-1"})
    bench.ainvoke(graph, Command(resume={"approved": True}))
    assert rules(bench, 'amount_at = "question.amount"') == expected
