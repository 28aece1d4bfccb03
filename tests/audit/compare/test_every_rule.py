"""Each rule can be Fixed, and is Not exercised where the fault did not come again.

A scenario runs one thread: `broken`, `fixed` under the same fault, or `idle` with no such fault.
test_fixes.py has the rules whose conditions take more than that to show.
"""

import operator
import time
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from itertools import count
from typing import Annotated
from unittest.mock import patch

import pytest
from langgraph.types import Command, Overwrite, interrupt

import twice
from tests.audit.history import graphs
from tests.audit.history.test_lost_turns import say
from tests.bench import RETRY, Bench, chain
from twice_audit._compare.rules import Group, compare_rules, rule_counts_of
from twice_audit._rules import RULES
from twice_samples.provider import Provider

LOG = '[[provider_log]]\npath = "provider.csv"\n'
WHOLE_LOG = f"{LOG}complete_from = 2020-01-01\ncomplete_to = 2200-01-01"
POLICY = '[[approval]]\nkind = "refund"\ncurrency = "USD"\nabove = "50.00"\n'
ELSEWHERE = {
    *("duplicate-effect", "missing-key", "effect-before-interrupt", "key-collision"),
    *("paid-but-failed", "ambiguous-write", "tool-error"),
}


def once(bench, action, **options):
    def pay(_):
        action()

    with suppress(ConnectionError):
        bench.invoke(chain(pay, **options), {})


def answered(bench, graph, answer="yes"):
    bench.invoke(graph, {})
    if answer:
        bench.invoke(graph, Command(resume=answer))


def unstable_key(bench, how):
    keys = count(step=int(how == "broken"))
    bench.provider.fail("order-1", "lost-response", times=int(how != "idle"))
    once(bench, lambda: bench.pay(key=f"refund-{next(keys)}"), retry_policy=RETRY)


def unknown_outcome(bench, how):
    bench.provider.fail("order-1", "lost-response", times=int(how != "idle"))
    once(bench, lambda: bench.pay(key="refund-1"), retry_policy=RETRY if how == "fixed" else None)


def unsafe_to_resume(bench, how):
    def gate(_):
        if how != "idle":
            bench.pay(key="refund-1" if how == "fixed" else None)
        interrupt("?")

    answered(bench, chain(gate), None)


def expired_key(bench, how):
    sent, now = [], time.time_ns

    def pay(_):
        if how == "broken" or not sent:
            with twice.effect("refund", "order-1", key="k", provider="stripe"):
                sent.append(1)
        interrupt("?")

    with patch("time.time_ns", lambda: now() - (how != "idle") * 25 * 3600 * 10**9):
        bench.invoke(chain(pay), {})
    bench.invoke(chain(pay), Command(resume="yes"))


def never_paid(bench, how):
    def pay():
        with suppress(ValueError), twice.effect("refund", "o", amount="9", currency="USD") as call:
            next(tries)(call)

    refuse, apply = (lambda call: call.refused()), (lambda call: call.applied("re_1"))
    tries = iter([apply] if how == "idle" else [refuse, apply])
    once(bench, lambda: [pay() for _ in range(1 + (how == "fixed"))])


def logged(action, settings=WHOLE_LOG):
    def scenario(bench, how):
        bench.settings(settings * (how != "idle"))
        once(bench, lambda: action(bench, is_broken=how == "broken"))

    return scenario


@logged
def not_at_provider(bench, is_broken):
    bench.pay()
    if is_broken:
        with twice.effect("refund", "order-2", amount="7.00", currency="USD") as call:
            call.applied("re_9")


@logged
def provider_amount_differs(bench, is_broken):
    bench.pay()
    bench.log.write_text(bench.log.read_text().replace("42.00", "99.00" if is_broken else "42.00"))


def add_record(bench, kind, subject, amount):
    with bench.log.open("a") as log:
        log.write(f"x_1,{datetime.now(UTC).isoformat()},{kind},{subject},{amount},USD,,succeeded\n")


@logged
def orphan_record(bench, is_broken):
    bench.pay()
    if is_broken:
        add_record(bench, "refund", "order-2", "7.00")


@logged
def exceeds_charge(bench, is_broken):
    add_record(bench, "charge", "order-1", "30.00" if is_broken else "60.00")
    bench.pay()


def unapproved_effect(bench, how):
    def gate(_):
        if interrupt({"order": "order-1", "amount": "90.00"}) == "yes" or how == "broken":
            bench.pay(amount="90.00")

    bench.settings(POLICY)
    answered(bench, chain(gate), "yes" if how == "idle" else "no")


def split_under_limit(bench, how):
    def gate(_):
        if how == "fixed":
            interrupt({"order": "order-1", "amount": "85.00"})
        for amount in {"broken": ("40.00", "45.00"), "fixed": ("85.00",), "idle": ()}[how]:
            bench.provider.client.refund("order-1", Decimal(amount), "USD")

    bench.settings(POLICY)
    answered(bench, chain(gate), "yes" * (how == "fixed"))


def differs_from_approval(bench, how):
    def gate(_):
        if interrupt({"order": "order-1", "amount": "90.00"}) == "yes":
            bench.pay(amount="900.00" if how == "broken" else "90.00")

    bench.settings(f'{POLICY}amount_at = "question.amount"')
    answered(bench, chain(gate), "no" if how == "idle" else "yes")


def misapplied_answer(bench, how):
    amounts = count(42, 100 * (how == "broken"))

    def gate(_):
        interrupt({"amount": f"{next(amounts)}.00", "currency": "USD"})

    answered(bench, chain(gate), "yes" * (how != "idle"))


def resume_ignored(bench, how):
    def gate(_):
        if how == "fixed":
            interrupt("?")

    answered(bench, chain(gate), "yes" * (how != "idle"))


def lost_turn(bench, how):
    say(bench, "first", (lambda: say(bench, "second")) if how == "broken" else None)
    if how == "fixed":
        say(bench, "second")


def appending(field, wrongly):
    def scenario(bench, how):
        def last(state):
            return {field: wrongly(state[field]) if how == "broken" else ["last"]}

        lists = dict.fromkeys(("events", field), Annotated[list, operator.add])
        nodes = {name: graphs.writes(**{each: [name] for each in lists}) for name in "ab"}
        nodes |= {} if how == "idle" else {"last": last}
        bench.invoke(graphs.chain(graphs.state_with(**lists), **nodes), {field: []})

    return scenario


SCENARIOS = {
    "unstable-key": unstable_key,
    "unknown-outcome": unknown_outcome,
    "unsafe-to-resume": unsafe_to_resume,
    "expired-key": expired_key,
    "never-paid": never_paid,
    "not-at-provider": not_at_provider,
    "provider-amount-differs": provider_amount_differs,
    "orphan-record": orphan_record,
    "exceeds-charge": exceeds_charge,
    "unapproved-effect": unapproved_effect,
    "split-under-limit": split_under_limit,
    "differs-from-approval": differs_from_approval,
    "misapplied-answer": misapplied_answer,
    "resume-ignored": resume_ignored,
    "lost-turn": lost_turn,
    "events-echo": appending("events", lambda old: [*old, "last"]),
    "events-rewritten": appending("events", lambda old: Overwrite(["last"])),
    "repeated-entry": appending("lines", lambda old: [*old, "last"]),
}


def test_no_rule_is_left_out():
    assert {name for name, rule in RULES.items() if rule.exercised_by} == {*SCENARIOS, *ELSEWHERE}


@pytest.mark.parametrize("rule", SCENARIOS)
def test_a_rule_is_fixed_only_where_its_fault_came_again(tmp_path, rule):
    def side(how):
        (folder := tmp_path / how).mkdir()
        with Provider(log=folder / "provider.csv") as provider:
            bench = Bench(folder, provider)
            bench.instrument()
            try:
                SCENARIOS[rule](bench, how)
            finally:
                twice.uninstrument()
        with bench.index() as index:
            return Group(how, rule_counts_of(index, None))

    broken, *others = map(side, ("broken", "fixed", "idle"))
    changes = [{c.rule: c for c in compare_rules(broken, other).changes}[rule] for other in others]
    assert [change.standing for change in changes] == ["fixed", "untested"], changes
