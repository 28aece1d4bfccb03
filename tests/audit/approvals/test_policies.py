"""What a policy asks for, and how it reads answers and amounts."""

from dataclasses import dataclass
from decimal import Decimal

import pytest
from langgraph.types import Command, interrupt

from tests.audit.approvals.gates import POLICY, RULES, audit, gate, pay, paying, rules, run
from tests.bench import chain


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
    assert "The approver, desk-4, saw `amount: 120.00, currency: USD`" in finding.why
    assert "answered `approved: no, by: desk-4`" in finding.why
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
