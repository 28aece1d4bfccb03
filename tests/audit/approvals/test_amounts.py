"""An amount in a sentence is read whole, or not at all."""

import pytest
from langgraph.types import interrupt

from tests.audit.approvals.gates import POLICY, RULES, paying, rules, run
from tests.bench import chain
from twice.formats.inference.questions import question_fields
from twice.formats.inference.sentences import figure_in


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("42.00 USD", "42.00 USD"),
        ("$1,200.50", "1200.50 USD"),
        ("$42 CAD", "42 CAD"),
        ("CA$42", "42 CAD"),
        ("42 euros", "42 EUR"),
        ("EUR 42,00", "42.00 EUR"),
        ("1'200.00 CHF", "1200.00 CHF"),
        ("CHF 1\u2019200", "1200 CHF"),
        ("1\u202f200\u00a0€", "1200 EUR"),
        ("1 200,00 EUR", "None"),
        ("item 2\n120.00 USD", "120.00 USD"),
        ("1.200 €", "1200 EUR"),
        ("1.250 KWD", "1.250 KWD"),
        ("2 USB cables for $42", "42 USD"),
        ("with VAT 42.00 USD", "42.00 USD"),
        ("return-99 120.00 USD", "120.00 USD"),
        ("order 1042 120.00 USD", "120.00 USD"),
        ("order 7 120.00 USD", "None"),
        ("42.500 EUR", "None"),
        ("-42.50 USD", "None"),
        ("42.00 USD of 80.00 USD", "None"),
    ],
)
def test_spellings(written, expected):
    assert str(figure_in(f"Refund {written}?")) == expected


@pytest.mark.parametrize("between", ["'", ",", " ", "\u202f"])
def test_the_journal_keeps_all_of_a_questions_amount(between):
    assert question_fields(f"Refund 2{between}200.00 CHF?")[-1] == "amount=2200.00 CHF"


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("1'200.00 USD", set()),
        ("2 USB cables for $1,200", set()),
        ("1'100.00 USD", {"differs-from-approval"}),
        ("1 200.00 USD", {"evidence-gap"}),
    ],
)
def test_a_question_in_words(bench, written, expected):
    def gate(state):
        interrupt(f"Refund {written}?")

    run(bench, chain(gate, paying("1200.00")), True)
    assert rules(bench, 'amount_at = "question"') == expected


@pytest.mark.parametrize(
    ("answer", "expected"),
    [("No problem, go ahead", "evidence-gap"), ("No, too much", "unapproved-effect")],
)
def test_not_every_answer_that_begins_with_no_rejects(bench, answer, expected):
    def gate(state):
        interrupt("Refund order-1?")

    run(bench, chain(gate, paying()), answer)
    bench.settings(POLICY.replace('gate = "gate"\n', ""))
    assert bench.audit().rules & RULES == {expected}
