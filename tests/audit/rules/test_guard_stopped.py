"""The audit of guarded runs, against what the provider really received."""

import pytest
from langgraph.types import Command, interrupt

import twice
from tests.bench import RETRY, chain
from tests.instrumentation.capture.test_smtplib import send as mail
from tests.instrumentation.capture.wire import HANG_UP, Http, Reply, Server, Smtp
from tests.instrumentation.guard.apps import Boom, retried
from tests.instrumentation.guard.test_clients import stripe_refund
from twice.formats.claim_tables import Claims
from twice_audit.model.wording import excess_words

HELD = {"node-reran", "guard-stopped"}


@pytest.fixture(autouse=True)
def guard(bench, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    twice.instrument(bench.folder / "journal", guard=True)


def kept(result):
    return list(excess_words(result.finding("guard-stopped").kept))


@pytest.mark.parametrize("way", ["send", "pay"])
def test_a_refund_above_a_gate(bench, way):
    def gate(state):
        getattr(bench, way)("order-1")
        interrupt("one?"), interrupt("two?")

    bench.invoke(chain(gate), {})
    assert bench.audit().verdict == "clean"
    for _ in range(2):
        bench.invoke(chain(gate), Command(resume="yes"))
    for log in (False, True):
        result = bench.audit(log=log)
        assert (bench.paid(), list(result.delivered.values())) == (1, [(1, 1)])
        assert (result.rules, result.verdict, kept(result)) == (HELD, "clean", ["84.00 USD"])
    with bench.index() as index:
        assert list(excess_words(index.totals().kept)) == ["84.00 USD"]


def test_a_key_that_changes_harms_nothing(bench):
    retried(bench, lambda: bench.pay(key="a"), lambda: bench.pay(key="b"))
    assert (bench.paid(), bench.audit().rules) == (1, HELD)


def test_the_apps_own_key_is_not_the_guards_merit(bench):
    with Server(Http) as server:
        retried(bench, *[lambda: stripe_refund(server, False, idempotency_key="a")] * 2)
    assert bench.audit().rules == {"node-reran", "repeated-key"}


@pytest.mark.parametrize(
    ("first", "headers", "expected"),
    [
        ("answered", {}, "42.00 USD"),
        ("lost", {"Idempotent-Replayed": "true"}, "42.00 USD"),
        ("lost", {}, "perhaps 42.00 USD"),
    ],
)
def test_a_key_of_the_guards(bench, first, headers, expected):
    refund = {"id": "re_1", "amount": 4200, "currency": "usd"}
    with Server(Http) as server:
        server.replies.append(HANG_UP if first == "lost" else Reply(body=refund))
        server.replies.append(Reply(body=refund, headers=headers))
        retried(bench, *[lambda: stripe_refund(server, False)] * 2)
    result = bench.audit()
    assert (result.rules, result.delivered, kept(result)) == (HELD, {"ch_1": (1, 1)}, [expected])


def test_a_mail(bench):
    with Server(Smtp) as server:
        retried(bench, *[lambda: mail(server)] * 2)
    assert (bench.audit().rules, bench.audit().delivered) == (HELD, {"mail": (1, 1)})


def test_a_held_refund_is_unknown_until_it_is_settled(bench):
    def pay(state):
        bench.send("order-1")

    bench.provider.fail("order-1", "lost-response")
    with pytest.raises(twice.OutcomeUnknown) as raised:
        bench.invoke(chain(pay, retry_policy=RETRY), {})
    held = bench.audit()
    assert (held.rules, kept(held)) == ({*HELD, "unknown-outcome"}, ["perhaps 42.00 USD"])
    assert raised.value.claim.key in held.finding("guard-stopped").fix
    why = held.finding("guard-stopped").why
    assert "had its request held by the guard and ran again" in why
    assert "refusal" not in why
    Claims(str(bench.folder / "ledger.sqlite")).settle(raised.value.claim.key)
    bench.invoke(chain(pay), None)
    for log in (False, True):
        settled = bench.audit(log=log)
        assert (bench.paid(), settled.rules, kept(settled)) == (1, HELD, ["42.00 USD"])


def test_a_duplicate_from_another_thread_is_still_reported(bench):
    for thread in "st":
        retried(bench, bench.pay, thread=thread)
    assert (bench.paid(), bench.audit().verdict) == (2, "incident")


def test_what_may_be_a_new_turns_payment_is_only_perhaps_kept(bench):
    def pay(state):
        bench.pay("order-2" if endings[-1] else "order-1")
        if ending := endings.pop():
            raise ending

    endings = [Boom, Boom, None]
    bench.invoke(chain(pay), {})
    for error in (Boom, twice.OutcomeUnknown):
        with pytest.raises(error):
            bench.invoke(chain(pay), {})
    assert kept(bench.audit()) == ["perhaps 42.00 USD"]
