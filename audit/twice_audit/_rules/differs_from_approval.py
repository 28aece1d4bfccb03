from collections.abc import Iterator

from twice_audit._rules.conditions import Occasion
from twice_audit._rules.findings import about_clearance, name_in
from twice_audit._rules.rule import Rule
from twice_audit.model.base import Money
from twice_audit.model.findings import Finding
from twice_audit.model.payments import Cleared
from twice_audit.model.phrases import gate_name
from twice_audit.model.report import ThreadReport
from twice_audit.model.wording import money, sentence


def differs_from_approval(run: Cleared) -> Iterator[Finding]:
    """An approval is for one amount in one currency."""
    told: set[tuple[str, str]] = set()
    for clearance in run.clearances:
        sent, decision = clearance.money, clearance.decision
        if clearance.standing != "approved" or not sent or not decision or decision.amount is None:
            continue
        approved = Money(decision.amount, decision.currency or sent.currency)
        if _is_same(sent, approved) or (clearance.effect, clearance.gate) in told:
            continue
        told.add((clearance.effect, clearance.gate))
        yield about_clearance(
            RULE,
            run.thread,
            clearance,
            what=sentence(
                f"{name_in(clearance)} was sent as {money(sent)}, and {gate_name(clearance.gate)} "
                f"approved {money(approved)}{_difference(sent, approved)}"
            ),
            why="",
            fix="Send the amount that was approved, and ask again whenever it changes.",
        )


def _is_same(sent: Money, approved: Money) -> bool:
    """An amount that the app held as a float, such as 0.1 + 0.2, is a hair off what it sent."""
    return sent.currency == approved.currency and abs(abs(sent.amount) - approved.amount) < 1e-9


def _difference(sent: Money, approved: Money) -> str:
    if sent.currency != approved.currency:
        return ""
    over = abs(sent.amount) - approved.amount
    return f": {money(Money(abs(over), sent.currency))} too {'much' if over > 0 else 'little'}"


def _approved_amounts(report: ThreadReport) -> Iterator[str]:
    for each in report.run.clearances:
        is_priced = each.money and each.decision and each.decision.amount is not None
        if each.standing == "approved" and is_priced:
            yield each.kind


RULE = Rule(
    "differs-from-approval",
    "Not the amount that was approved",
    differs_from_approval,
    looks_at=Cleared,
    nature="harm",
    figure="wrong-amounts",
    exercised_by=Occasion("the {} was sent after its amount was approved", _approved_amounts),
    when_fixed="and the two were the same",
)
