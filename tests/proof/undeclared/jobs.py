"""What happens to an app: the ways to pay twice, and the rightful repeats that look like them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from tests.bench import die
from tests.proof.undeclared.app import Crash


class Job(NamedTuple):
    run: Callable
    # What a duplicate's finding must give as a cause. None if nothing is meant to go wrong.
    cause: str | None
    by_agent: bool
    fault: str | None
    # An app does only one such, after its other jobs. Most of them fork or start threads.
    is_costly: bool

    def suits(self, channel):
        return (channel.is_seen or self.by_agent) and self.fault in (None, *channel.faults)


JOBS = {}


def job(cause=None, *, by_agent=False, fault=None, costly=False):
    return lambda run: JOBS.setdefault(run.__name__, Job(run, cause, by_agent, fault, costly))


def request(app, *payments):
    """As a queue or a webhook would hand it over."""
    items = [app.dialect.values(each, by_model=True, memo="As asked") for each in payments]
    return items[0] if len(items) == 1 else {"items": items}


def asking(app, *payments):
    return f"Please pay {' and '.join(f'{app.dialect.noun} {p.reference}' for p in payments)}."


def failing(times, error=ConnectionError):
    """Raises the first few times that it is called."""
    left = [error] * times

    def fail():
        if left:
            raise left.pop()

    return fail


def in_turn(*actions):
    return lambda: [action() for action in actions]


def paying(app, *payments):
    return in_turn(*(partial(app.pay, each) for each in payments))


def run_one(app, payment, thread=None):
    app.run(request(app, payment), thread, work=paying(app, payment))


def alike(app, count=2):
    """Payments with one amount, and perhaps one party."""
    first = app.dialect.payment()
    shared = {"amount": first.amount} | ({"party": first.party} if app.dice.random() < 0.5 else {})
    return [first, *(app.dialect.payment(**shared) for _ in range(count - 1))]


def bills(app, *months):
    """Of one subscription. The input says which month it is, and the write perhaps does not."""
    first, says_when = app.dialect.payment(), app.dice.random() < 0.5
    for month in months:
        same = {"party": first.party, "amount": first.amount, "reference": None}
        due = app.dialect.payment(**same, period=month if says_when else None)
        yield partial(app.run, {**app.dialect.about(due), "month": month}, work=paying(app, due))


@job("retry")
def retried(app):
    payment = app.dialect.payment()
    work = in_turn(paying(app, payment), failing(app.dice.randint(1, 2)))
    app.run(request(app, payment), work=work)


@job("retry")
def batch_retried_half_way(app):
    *done, last = payments = alike(app, 3)
    app.run(
        request(app, *payments), work=in_turn(paying(app, *done), failing(1), paying(app, last))
    )


@job("retry")
def one_of_a_fan_out_retried(app):
    first, second = alike(app)
    each = [paying(app, first), in_turn(paying(app, second), failing(1))]
    app.run(request(app, first, second), each=each)


@job("crash-resume")
def crashed_and_resumed(app):
    payment = app.dialect.payment()
    app.run(request(app, payment), work=in_turn(paying(app, payment), failing(1, Crash)))


@job("interrupt-resume")
def written_above_the_gate(app):
    payment = app.dialect.payment()
    app.run(request(app, payment), above=paying(app, payment))


@job("replay")
def replayed(app):
    run_one(app, app.dialect.payment(), thread := app.thread())
    app.replay(thread)


@job("redelivered")
def redelivered(app):
    payment, thread = app.dialect.payment(), app.thread()
    run_one(app, payment, thread)
    run_one(app, payment, app.dice.choice([thread, None]))


@job("redelivered")
def one_month_redelivered(app):
    (bill,), thread = bills(app, "2026-03"), app.thread()
    bill(thread)
    bill(app.dice.choice([thread, None]))


def _with_fault(app, fault):
    payment, faults = app.dialect.payment(), [fault]
    app.run(request(app, payment), work=lambda: app.pay(payment, faults.pop() if faults else None))


@job("retry", fault="lost")
def answer_lost(app):
    _with_fault(app, "lost")


@job("retry", fault="refused")
def refused_and_sent_again(app):
    """It arrives once. With no key, the thread may yet be at risk."""
    _with_fault(app, "refused")


def _killed(app, unheard):
    payment, thread = app.dialect.payment(), app.thread()
    first = partial(app.run, request(app, payment), thread, work=in_turn(paying(app, payment), die))
    app.killed(payment, first, unheard=unheard)
    app.run(None, thread, work=paying(app, payment))


@job("kill-resume", fault="killed", costly=True)
def killed_after_the_answer(app):
    _killed(app, unheard=False)


@job("kill-resume", fault="killed", costly=True)
def killed_before_the_answer(app):
    _killed(app, unheard=True)


def _side_by_side(app, failures, *, in_one_node):
    payments = alike(app, 3)
    first, *rest = (partial(app.pay_beside_others, each) for each in payments)
    with app.counted():
        if in_one_node:
            work = in_turn(partial(app.at_once, first, *rest), failing(failures))
            app.run(request(app, *payments), work=work)
        else:
            each = [in_turn(first, failing(failures)), *rest]
            app.run(request(app, *payments), each=each, together=True)


@job("retry", costly=True)
def writes_at_once_retried(app):
    _side_by_side(app, 1, in_one_node=app.dice.random() < 0.5)


@job(costly=True)
def writes_at_once(app):
    _side_by_side(app, 0, in_one_node=app.dice.random() < 0.5)


@job(costly=True)
def one_party_paid_for_two_things(app):
    """Only the input says what each is for."""
    first = app.dialect.payment()
    for thing in (first, app.dialect.payment(party=first.party, amount=first.amount)):
        due = replace(thing, reference=None, is_bare=True)
        app.run(request(app, thing), work=paying(app, due))


@job("model-repeat", by_agent=True)
def model_asks_again(app):
    payment = app.dialect.payment()
    between = [[("status", payment)]] * app.dice.randint(0, 1)
    app.chat(app.thread(), asking(app, payment), [payment], *between, [payment])


@job("redelivered", by_agent=True)
def message_redelivered(app):
    payment, thread = app.dialect.payment(), app.thread()
    app.chat(thread, asking(app, payment), [payment])
    app.chat(thread if app.dice.random() < 0.5 else app.thread(), asking(app, payment), [payment])


@job("retry", by_agent=True)
def tool_node_retried(app):
    payment = app.dialect.payment()
    app.chat(app.thread(), asking(app, payment), [payment], after=failing(1))


@job()
def two_orders_with_one_amount(app):
    thread = app.dice.choice([None, app.thread])
    shared = thread and thread()
    for payment in alike(app):
        run_one(app, payment, shared)


@job()
def one_customers_different_orders(app):
    party, thread = app.dialect.new_party(), app.thread()
    for _ in range(2):
        run_one(app, app.dialect.payment(party=party), thread)


@job()
def one_order_paid_in_two_parts(app):
    first = app.dialect.payment()
    rest = app.dialect.payment(
        party=first.party, reference=first.reference, amount=first.amount + 7
    )
    for payment in (first, rest):
        run_one(app, payment)


@job()
def monthly_subscription(app):
    thread = app.thread() if app.dice.random() < 0.5 else None
    for bill in bills(app, "2026-03", "2026-04"):
        bill(thread)


@job()
def batch_in_one_node(app):
    payments = alike(app, 3)
    app.run(request(app, *payments), work=paying(app, *payments))


@job()
def fan_out(app):
    payments = alike(app, 3)
    app.run(request(app, *payments), each=[paying(app, payment) for payment in payments])


@job()
def read_above_the_gate_and_write_below(app):
    payment, channel = app.dialect.payment(), app.channel
    above = (partial(each, payment) for each in (channel.read, channel.mark) if each)
    app.run(request(app, payment), above=in_turn(*above), work=paying(app, payment))


@job()
def polling(app):
    payment = app.dialect.payment()
    poll = partial(app.channel.read, payment)
    app.run(
        request(app, payment), work=paying(app, payment), each=[in_turn(poll, poll, failing(1))]
    )


@job(by_agent=True)
def yes_twice(app):
    thread = app.thread()
    for payment in alike(app):
        app.chat(thread, asking(app, payment))
        app.chat(thread, "yes", [payment])


@job(by_agent=True)
def model_pays_two_orders(app):
    first, second = alike(app)
    steps = app.dice.choice([[[first, second]], [[first], [second]]])
    app.chat(app.thread(), asking(app, first, second), *steps)


@job(by_agent=True)
def model_polls(app):
    payment = app.dialect.payment()
    app.chat(app.thread(), asking(app, payment), [payment], *[[("status", payment)]] * 2)
