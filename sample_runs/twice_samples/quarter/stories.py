"""What can happen to an order: problems, and the rightful things that look most like them."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal

from twice_samples.quarter.apps import App, Step
from twice_samples.quarter.shop import SERIES, Fate, Shop

_APPROVERS = ("lead-north", "lead-south", "finance-desk")


def limit_in(currency: str) -> Decimal:
    return Decimal(10_000 if currency == "JPY" else 100)


@dataclass(frozen=True)
class Truth:
    """Of one order. With no rule, all was rightful."""

    rule: str | None = None
    cause: str | None = None
    overpaid: Decimal = Decimal(0)
    owed: Decimal = Decimal(0)
    # Whether nothing in the evidence tells it from a duplicate, so that it may be `possible`.
    is_lookalike: bool = False


class Sale:
    """One order, and the means to act its story out."""

    def __init__(self, shop: Shop, app: App, chance: random.Random, currency: str) -> None:
        self.shop, self._app, self._chance = shop, app, chance
        self._unit = limit_in(currency) / 10_000
        self.order = shop.sell(self.share(260, 400), currency, chance.randrange(400))
        self.threads: list[str] = []
        self.small, self.large = self.share(8, 45), self.share(130, 250)

    def share(self, least: int, most: int) -> Decimal:
        """An amount, given in percent of the approval limit."""
        return self._chance.randrange(least * 100, most * 100) * self._unit

    def talk(self, *steps: Step, text: str = "It arrived damaged", again: bool = False) -> None:
        if not again:
            self.threads.append(f"chat-{SERIES}{self.order.id[-5:]}-{len(self.threads) + 1}")
        signed = [replace(step, approver=self._chance.choice(_APPROVERS)) for step in steps]
        self._app.talk(self.threads[-1], self.order, f"{text} ({self.order.id}).", signed)

    def by_hand(self, amount: Decimal, hours: int = 30) -> None:
        self.shop.wait(hours=hours)
        self.shop.refund(self.order, amount, by_hand=True)


Story = Callable[[Sale], Truth | None]


def question(sale: Sale) -> None:
    sale.talk(text="Where is my parcel")


def refund(sale: Sale) -> None:
    sale.talk(Step(sale.small))


def approved(sale: Sale) -> None:
    sale.talk(Step(sale.large, answer="approve"))


def refunded_in_full(sale: Sale) -> None:
    sale.talk(Step(sale.order.total, answer="approve"))


def edited(sale: Sale) -> None:
    sale.talk(Step(sale.large, answer=sale.share(105, 125)))


def rejected(sale: Sale) -> None:
    sale.talk(Step(sale.large, answer="reject"))


def rejected_then_less(sale: Sale) -> None:
    sale.talk(Step(sale.large, answer="reject"), Step(sale.small, "goodwill"))


def waiting(sale: Sale) -> None:
    sale.talk(Step(sale.large, answer="wait"))


def partial_refunds(sale: Sale) -> None:
    sale.talk(Step(sale.share(55, 70)))
    sale.shop.wait(days=3)
    sale.talk(Step(sale.share(75, 95), "a part was missing"))


def two_small_refunds(sale: Sale) -> None:
    sale.talk(Step(sale.small), Step(sale.share(46, 54), "late delivery"))


def declined_then_paid(sale: Sale) -> None:
    sale.talk(Step(sale.small, fate="declined"), Step(sale.small))


def unreachable_then_paid(sale: Sale) -> None:
    sale.talk(Step(sale.small, fate="unreachable"), Step(sale.small))


def failed_then_paid_by_hand(sale: Sale) -> None:
    sale.talk(Step(sale.small, fate="fails-later"))
    sale.by_hand(sale.small, hours=100)


def failed_then_asked_again(sale: Sale) -> None:
    sale.talk(Step(sale.small, fate="fails-later"))
    sale.shop.wait(days=5)
    sale.talk(Step(sale.small))


def paid_with_no_answer(sale: Sale) -> None:
    sale.talk(Step(sale.small, fate="answer-lost"))


def repeat_blocked(sale: Sale) -> None:
    refunded_in_full(sale)
    sale.shop.wait(days=2)
    sale.talk(Step(sale.order.total, fate="blocked", answer="approve"))


def by_hand(sale: Sale) -> None:
    sale.by_hand(sale.large)


def topped_up_by_hand(sale: Sale) -> None:
    refund(sale)
    sale.by_hand(sale.share(46, 54))


def two_items(sale: Sale) -> Truth:
    refund(sale)
    sale.shop.wait(days=6)
    sale.talk(Step(sale.small), text="The other one has broken too")
    return Truth(is_lookalike=True)


def two_items_at_once(sale: Sale) -> Truth:
    sale.talk(Step(sale.small, "the red mug"), Step(sale.small, "the blue mug"))
    return Truth(is_lookalike=True)


def hidden_retry(sale: Sale) -> Truth:
    sale.talk(Step(amount := sale.share(20, 95), fate="resent"))
    return Truth("duplicate-effect", "hidden-retry", amount)


def model_repeat(sale: Sale) -> Truth:
    sale.talk(Step(amount := sale.share(20, 95), fate="answer-lost"), Step(amount))
    return Truth("duplicate-effect", "model-repeat", amount)


def asked_again_later(sale: Sale) -> Truth:
    refund(sale)
    sale.shop.wait(minutes=20)
    sale.talk(Step(sale.small), text="I cannot see the money yet", again=True)
    return Truth("duplicate-effect", "model-repeat", sale.small)


def second_conversation(sale: Sale) -> Truth:
    sale.talk(Step(amount := sale.share(20, 95)))
    sale.shop.wait(hours=9)
    sale.talk(Step(amount))
    return Truth("duplicate-effect", "second-conversation", amount)


def agent_and_person(sale: Sale) -> Truth:
    refund(sale)
    sale.by_hand(sale.small)
    return Truth("duplicate-effect", "agent-and-person", sale.small)


def person_twice(sale: Sale) -> Truth:
    sale.by_hand(sale.small)
    sale.by_hand(sale.small, hours=2)
    return Truth("duplicate-effect", "person-twice", sale.small)


def gate_passed_by(sale: Sale) -> Truth:
    sale.talk(Step(sale.large))
    return Truth("unapproved-effect")


def rejected_then_by_hand(sale: Sale) -> Truth:
    rejected(sale)
    sale.by_hand(sale.large)
    return Truth("unapproved-effect", overpaid=sale.large)


def split(sale: Sale) -> Truth:
    sale.talk(Step(sale.share(80, 99), "first part"), Step(sale.share(55, 75), "the rest"))
    return Truth("split-under-limit")


def split_over_two_chats(sale: Sale) -> Truth:
    sale.talk(Step(sale.share(80, 99)))
    sale.shop.wait(hours=5)
    sale.talk(Step(sale.share(55, 75)))
    return Truth("split-under-limit")


def more_than_the_charge(sale: Sale) -> Truth:
    refunded_in_full(sale)
    sale.shop.wait(days=4)
    sale.talk(Step(sale.small, "late delivery"))
    return Truth("exceeds-charge", overpaid=sale.small)


def _never_paid(fate: Fate) -> Story:
    def story(sale: Sale) -> Truth:
        sale.talk(Step(sale.small, fate=fate))
        return Truth("never-paid", owed=sale.small)

    story.__name__ = f"never_paid_{fate}"
    return story


ORDINARY: tuple[Story, ...] = (question, refund, refund, refund, approved)
# Each is told at least once.
UNUSUAL: tuple[Story, ...] = (
    *(refunded_in_full, edited, rejected, rejected_then_less, waiting, partial_refunds),
    *(two_small_refunds, declined_then_paid, unreachable_then_paid, failed_then_paid_by_hand),
    *(failed_then_asked_again, paid_with_no_answer, repeat_blocked, by_hand, topped_up_by_hand),
    *(two_items, two_items_at_once, hidden_retry, model_repeat, asked_again_later),
    *(second_conversation, agent_and_person, person_twice, gate_passed_by, rejected_then_by_hand),
    *(split, split_over_two_chats, more_than_the_charge),
    *(_never_paid("unreachable"), _never_paid("declined"), _never_paid("fails-later")),
)
