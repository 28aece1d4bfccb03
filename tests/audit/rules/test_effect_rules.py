"""Each rule about effects, on real runs, beside what the provider really did."""

import itertools
import time
from collections import Counter
from contextlib import suppress
from decimal import Decimal

import pytest
import requests
from langgraph.types import Command, interrupt

import twice
from tests.bench import RETRY, chain, die, in_child
from tests.instrumentation.capture.wire import Http, Reply, Server
from twice_audit._rules import groups_of
from twice_audit.model.effects import Excess


def once(action, **options):
    def pay(state):
        action()

    return chain(pay, **options)


def excess(result):
    return [part for effect in result.report.effects for part in effect.excess]


def usd(confirmed, possible):
    return [Excess("USD", Decimal(confirmed), Decimal(possible))]


class TestDuplicates:
    def test_a_lost_response_is_possible_until_the_log_confirms_it(self, bench):
        bench.provider.fail("order-1", "lost-response")
        bench.invoke(once(bench.pay, retry_policy=RETRY), {})
        alone, logged = bench.audit(), bench.audit(log=True)
        assert (alone.delivered, excess(alone)) == ({"order-1": (1, 2)}, usd(0, 42))
        assert (logged.delivered, excess(logged)) == ({"order-1": (2, 2)}, usd(42, 0))
        assert (alone.verdict, logged.verdict) == ("at-risk", "incident")
        assert alone.finding("duplicate-effect").id == logged.finding("duplicate-effect").id

    def test_a_503_is_possible_until_the_log_clears_it(self, bench):
        bench.provider.fail("order-1", "503")
        bench.invoke(once(bench.pay, retry_policy=RETRY), {})
        assert bench.audit().finding("duplicate-effect").certainty == "possible"
        assert "duplicate-effect" not in bench.audit(log=True).rules

    def test_two_threads_pay_one_refund_under_their_own_keys(self, bench):
        for thread in "tu":
            bench.invoke(once(lambda thread=thread: bench.pay(key=thread)), {}, thread)
        result = bench.audit("u")
        assert result.finding("duplicate-effect").threads == ("t", "u")
        assert result.finding("unstable-key").certainty == "confirmed"
        assert bench.audit("t").verdict == result.verdict == "incident"
        with bench.index() as index:
            assert list(index.totals().excess) == usd(42, 0)

    def test_two_threads_under_one_business_key_pay_once(self, bench):
        for thread in "tu":
            bench.invoke(once(lambda: bench.pay(key="refund:order-1")), {}, thread)
        assert (bench.audit().rules, bench.audit().verdict) == ({"repeated-key"}, "clean")

    def test_another_amount_with_no_rerun_is_only_possible(self, bench):
        for thread, amount in zip("tu", ("42.00", "10.00"), strict=True):
            bench.invoke(once(lambda amount=amount: bench.pay(amount=amount)), {}, thread)
        for result in (bench.audit(), bench.audit(log=True)):
            assert result.finding("duplicate-effect").certainty == "possible"
            assert excess(result) == usd(0, 10)

    def test_another_amount_in_a_rerun_is_confirmed(self, bench):
        amounts = iter(["42.00", "10.00"])

        def pay():
            bench.pay(amount=(amount := next(amounts)))
            assert amount == "10.00"

        bench.invoke(once(pay, retry_policy=RETRY), {})
        assert excess(bench.audit()) == usd(10, 0)

    @pytest.mark.parametrize(
        ("marks", "key", "delivered"),
        [
            (["applied:a", "applied:b"], "k", (2, 2)),
            (["applied:a", "applied:a"], "k", (1, 1)),
            (["applied:", "applied:"], "k", (1, 1)),
            (["unknown:", "replayed:a"], "k", (1, 1)),
            (["unknown:", "unknown:"], "k", (0, 1)),
            (["applied:a", "applied:a"], None, (1, 1)),
            (["applied:a", "applied:b", "applied:a"], None, (2, 2)),
            (["applied:order-1", "applied:order-1"], None, (1, 2)),
            (["applied:a", "replayed:a"], None, (1, 1)),
            (["unknown:", "replayed:a"], None, (1, 1)),
            (["refused:", "applied:"], None, (1, 1)),
            (["refused:", "refused:"], None, (0, 0)),
            (["unknown:", "refused:"], None, (0, 1)),
            (["applied:", "applied:"], "None", (1, 2)),
            (["applied:a", "applied:b"], "None", (2, 2)),
        ],
    )
    def test_what_marks_prove(self, bench, marks, key, delivered):
        def pay():
            for outcome, _, id in (mark.partition(":") for mark in marks):
                with twice.effect("refund", "order-1", key=key) as call:
                    getattr(call, outcome)(*filter(None, [id]))

        bench.invoke(once(pay), {})
        assert bench.audit().delivered == {"order-1": delivered}


class TestKeys:
    @pytest.mark.parametrize("key", [None, "None", "null"])
    def test_no_key_or_a_junk_key_is_missing(self, bench, key):
        bench.invoke(once(lambda: bench.pay(key=key)), {})
        assert bench.audit().rules == {"missing-key"}

    def test_a_key_that_is_declared_and_never_sent_is_missing(self, bench):
        def pay():
            with twice.effect("refund", "order-1", key="forgotten"):
                bench.send("order-1")

        bench.invoke(once(pay), {})
        assert bench.audit().rules == {"missing-key"}

    @pytest.mark.parametrize("how", ["pay", "send"])
    def test_a_key_from_the_clock(self, bench, how):
        bench.provider.fail("order-1", "lost-response")
        pay = getattr(bench, how)
        bench.invoke(once(lambda: pay("order-1", key=str(time.time_ns())), retry_policy=RETRY), {})
        result = bench.audit()
        assert list(result.delivered.values()) == [(1, 2)]
        assert result.rules == {"node-reran", "unstable-key", "duplicate-effect"}

    def test_one_key_for_two_refunds_swallows_the_second(self, bench):
        def pay():
            bench.pay("order-1", key="refund:t")
            with suppress(ValueError):
                bench.pay("order-2", key="refund:t")

        bench.invoke(once(pay), {})
        result = bench.audit(log=True)
        assert result.delivered == {"order-1": (1, 1), "order-2": (0, 0)}
        assert (result.finding("key-collision").subject, result.verdict) == ("order-2", "incident")

    def test_an_effect_with_many_keys_is_checked_under_the_one_that_collides(self, bench):
        def first(state):
            for key in "abc":
                bench.pay(key=key)

        def second(state):
            with suppress(ValueError):
                bench.pay(key="b", amount="7.00")

        bench.invoke(chain(first, second), {})
        result = bench.audit()
        (effect,) = result.report.effects
        assert "`b`" in result.finding("key-collision").what
        assert [name for name, is_enough in groups_of(effect) if is_enough] == ["key-collision b"]

    def test_a_replay_of_another_effects_answer_is_no_delivery(self, bench):
        def pay():
            for subject, outcome in (("order-1", "applied"), ("order-2", "replayed")):
                with twice.effect("refund", subject, key="k") as call:
                    getattr(call, outcome)("re_1")

        bench.invoke(once(pay), {})
        assert bench.audit().delivered == {"order-1": (1, 1), "order-2": (0, 0)}

    def test_two_providers_each_have_their_own_keys(self, bench):
        def pay():
            for kind, provider in (("refund", "payments"), ("notice", "mailer")):
                with twice.effect(kind, "order-1", key="t", provider=provider):
                    pass

        bench.invoke(once(pay), {})
        assert bench.audit().verdict == "clean"

    @pytest.mark.parametrize(("hours", "expired"), [(23, False), (25, True)])
    def test_a_key_sent_again_after_the_providers_window(self, bench, monkeypatch, hours, expired):
        def pay(state):
            with twice.effect("refund", "order-1", key="k", provider="stripe"):
                pass
            interrupt("approve?")

        now = time.time_ns
        with monkeypatch.context() as earlier:
            earlier.setattr(time, "time_ns", lambda: now() - hours * 3600 * 10**9)
            bench.invoke(chain(pay), {})
        assert ("unsafe-to-resume" in bench.audit().rules) == expired
        bench.invoke(chain(pay), Command(resume="yes"))
        result = bench.audit()
        assert ("expired-key" in result.rules) == expired
        assert result.delivered == {"order-1": (1, 1 + expired)}


class TestParkedThreads:
    @pytest.mark.parametrize(
        ("key", "rules"),
        [(None, {"missing-key", "effect-before-interrupt", "unsafe-to-resume"}), ("k", set())],
    )
    def test_an_effect_above_an_interrupt(self, bench, key, rules):
        bench.invoke(once(lambda: (bench.pay(key=key), interrupt("approve?"))), {})
        assert bench.audit().rules == rules

    def test_an_effect_that_the_resumed_node_leaves_out_was_guarded(self, bench):
        graph = once(lambda: (bench.paid() or bench.pay(), interrupt("approve?")))
        for input in ({}, Command(resume="yes")):
            bench.invoke(graph, input)
        assert bench.audit().rules == {"missing-key", "node-reran"}

    def test_an_effect_in_a_finished_node_is_safe(self, bench):
        def gate(state):
            interrupt("approve?")

        bench.invoke(once(bench.pay).add_node(gate).add_edge("pay", "gate"), {})
        assert bench.audit().rules == {"missing-key"}

    def test_stepping_over_the_failed_node_makes_a_thread_safe(self, bench):
        graph = once(lambda: (bench.pay(), 1 / 0)).add_node("done", lambda state: None)
        with suppress(ZeroDivisionError):
            bench.invoke(graph.add_edge("pay", "done"), {})
        assert bench.audit().finding("unsafe-to-resume").certainty == "confirmed"
        with bench.graph(graph) as compiled:
            compiled.update_state({"configurable": {"thread_id": "t"}}, {}, as_node="pay")
        assert "unsafe-to-resume" not in bench.audit().rules

    def test_a_replay_parked_ahead_of_a_payment_could_pay_again(self, bench):
        def gate(state):
            interrupt("approve?")

        def pay(state):
            bench.pay()

        def start(state):
            pass

        graph = chain(start, gate, pay)
        for input in ({}, Command(resume="yes")):
            bench.invoke(graph, input)
        bench.invoke(graph, None, at=bench.checkpoint_before(graph, "start"))
        assert bench.audit().finding("unsafe-to-resume").certainty == "possible"

    def test_a_kill_in_mid_request_leaves_the_outcome_unknown(self, bench):
        def pay():
            with twice.effect("refund", "order-1", key="k"):
                die()

        in_child(lambda: bench.invoke(once(pay), {}, durability="sync"))
        result = bench.audit()
        assert (result.delivered, result.rules) == ({"order-1": (0, 1)}, {"unknown-outcome"})

    def test_the_log_settles_an_unknown_outcome(self, bench):
        bench.provider.fail("order-1", "lost-response")
        with suppress(OSError):
            bench.invoke(once(lambda: bench.pay(key="k")), {})
        assert "unknown-outcome" in bench.audit().rules
        assert "unknown-outcome" not in bench.audit(log=True).rules


class TestCaptured:
    @pytest.fixture
    def server(self):
        with Server(Http) as server:
            yield server

    def failing_once(self, send):
        runs = Counter()

        def pay():
            runs["pay"] += 1
            send(runs["pay"])
            assert runs["pay"] > 1

        return once(pay, retry_policy=RETRY)

    def test_a_presumed_effect_sent_once_raises_nothing(self, bench):
        bench.invoke(once(lambda: bench.send("order-1")), {})
        assert (bench.audit().verdict, len(bench.audit().report.effects)) == ("clean", 1)

    def test_the_finding_gives_the_line_that_settles_a_presumed_route(self, bench, server):
        server.replies.extend(Reply(body={"id": id}) for id in "ab")
        bench.invoke(self.failing_once(lambda run: requests.post(server.url)), {})
        finding = bench.audit().finding("duplicate-effect")
        assert (finding.severity, finding.certainty) == ("warning", "possible")
        effects, reads = finding.fix.split("`")[-4::2]
        bench.settings(f"[routes]\n{effects}")
        assert bench.audit().finding("duplicate-effect").certainty == "confirmed"
        bench.settings(f"[routes]\n{reads}")
        assert (bench.audit().rules, bench.audit().verdict) == ({"node-reran"}, "clean")

    def test_changed_content_in_the_same_place_is_possible(self, bench):
        bench.invoke(self.failing_once(lambda run: bench.send(f"draft-{run}")), {})
        assert list(bench.audit().delivered.values()) == [(1, 2)]

    def test_a_rerun_pairs_its_requests_off_by_content_not_by_order(self, bench):
        orders = {1: "ab", 2: "cba"}
        bench.invoke(self.failing_once(lambda run: [bench.send(s) for s in orders[run]]), {})
        counts = [(e.delivered.min, e.delivered.max) for e in bench.audit().report.effects]
        assert counts == [(2, 2), (2, 2), (1, 1)]

    def test_the_same_content_from_other_work_is_possible(self, bench):
        for item in "ab":
            bench.invoke(once(lambda: bench.send("order-1")), {"item": item})
        assert list(bench.audit().delivered.values()) == [(1, 2)]

    def test_the_same_content_under_its_own_keys_is_two_effects(self, bench):
        keys = map(str, itertools.count())
        for item in "ab":
            bench.invoke(once(lambda: bench.send("top-up", key=next(keys))), {"item": item})
        assert (bench.audit().verdict, len(bench.audit().report.effects)) == ("clean", 2)

    def test_the_same_order_and_amount_under_two_keys_is_possible(self, bench):
        keys = map(str, itertools.count())
        for item in "ab":
            bench.invoke(once(lambda: bench.send("order-1", key=next(keys))), {"item": item})
        assert list(bench.audit().delivered.values()) == [(1, 2)]
