"""One question about several things, and a decision for each."""

import pytest
from langgraph.types import interrupt

from tests.audit.approvals.gates import audit, refund, rules, run, standings
from tests.bench import chain

APPROVE, REJECT = {"type": "approve"}, {"type": "reject"}
AMOUNT_AT = 'amount_at = "question.action_requests.0.args.dollars"'


def call(order, dollars, tool="refund"):
    return {"name": tool, "args": {"order": order, "dollars": dollars}}


def edit(order, dollars):
    return {"type": "edit", "edited_action": call(order, dollars)}


def ask_then_pay(bench, question, answer, paid):
    def gate(state):
        interrupt(question)

    def pay(state):
        for order, dollars in paid:
            refund(order, f"{dollars}.00")

    run(bench, chain(gate, pay), answer)


def review(bench, calls, decisions, paid):
    """As LangChain's `HumanInTheLoopMiddleware` asks and is answered."""
    question = {
        "action_requests": calls,
        "review_configs": [{"action_name": "refund"}] * len(calls),
    }
    ask_then_pay(bench, question, {"decisions": decisions}, paid)


@pytest.mark.parametrize(
    ("decisions", "expected"),
    [
        ([APPROVE, APPROVE], ["approved", "approved"]),
        ([APPROVE, REJECT], ["approved", "rejected"]),
        ([REJECT, APPROVE], ["rejected", "approved"]),
        ([{"type": "respond", "message": "Done"}, edit("order-2", 700)], ["rejected", "approved"]),
        ([APPROVE, edit("order-3", 700)], ["approved", "used-up"]),
    ],
)
def test_each_tool_call_has_its_own_decision(bench, decisions, expected):
    paid = [("order-1", 60), ("order-2", 700)]
    review(bench, [call(*each) for each in paid], decisions, paid)
    assert standings(bench, AMOUNT_AT) == list(zip(["order-1", "order-2"], expected, strict=True))
    assert "differs-from-approval" not in rules(bench, AMOUNT_AT)


@pytest.mark.parametrize(("dollars", "expected"), [(70, set()), (700, {"differs-from-approval"})])
def test_an_edit_approves_the_edited_amount(bench, dollars, expected):
    review(bench, [call("order-1", 700)], [edit("order-1", 70)], [("order-1", dollars)])
    assert rules(bench, AMOUNT_AT) == expected


@pytest.mark.parametrize("approved", [call("order-1", 700, "send_mail"), call("order-1", 60)])
def test_another_call_about_the_same_subject_approves_nothing(bench, approved):
    review(bench, [call("order-1", 700), approved], [REJECT, APPROVE], [("order-1", 700)])
    assert audit(bench).finding("unapproved-effect").certainty == "confirmed"


def test_a_list_of_answers_to_a_list_of_items(bench):
    paid = [("order-1", 60), ("order-2", 70)]
    ask_then_pay(bench, {"refunds": ["order-1", "order-2"]}, [False, True], paid)
    assert standings(bench) == [("order-1", "rejected"), ("order-2", "approved")]


def test_one_yes_approves_each_subject_that_the_question_lists(bench):
    paid = [("order-1", 60), ("order-2", 70), ("order-3", 80)]
    ask_then_pay(bench, "Refund order-1 and order-2?", True, paid)
    assert [standing for _, standing in standings(bench)] == ["approved", "approved", "used-up"]
