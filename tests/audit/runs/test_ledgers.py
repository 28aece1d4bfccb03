import itertools
from contextlib import suppress

import pytest
from langgraph.types import Command, interrupt

import twice
from tests.bench import RETRY, chain, die, in_child


@pytest.fixture
def ledger(tmp_path):
    return twice.Ledger(tmp_path / "ledger.sqlite")


@pytest.fixture(params=itertools.product(["around", "inside"], ["seen", "unseen"]), ids="-".join)
def declared(request, bench, ledger):
    """A declared refund through the ledger, with the block around `once` or inside the action."""
    place, wire = request.param

    def pay(key="k", then=lambda: None, subject="order-1"):
        def send():
            id = bench.send(subject).id if wire == "seen" else None
            then()
            return id

        def block(body):
            with twice.effect("refund", subject, amount="42.00", currency="USD") as call:
                call.applied(body())

        if place == "around":
            block(lambda: ledger.once(key, send))
        else:
            ledger.once(key, lambda: block(send))

    return pay


def outcomes(result):
    (effect,) = result.report.effects
    delivered = (effect.delivered.min, effect.delivered.max)
    return [request.outcome for request in effect.requests], delivered


def above_a_gate(bench, pay):
    def gate(state):
        pay()
        interrupt("ok?")

    bench.invoke(chain(gate), {})
    parked = bench.audit()
    bench.invoke(chain(gate), Command(resume="yes"))
    return parked, bench.audit()


def test_a_hit_is_replayed_and_the_effect_is_guarded(bench, declared):
    parked, resumed = above_a_gate(bench, declared)
    assert (parked.rules, resumed.rules) == (set(), {"node-reran"})
    assert outcomes(resumed) == (["applied", "replayed"], (1, 1))


def test_a_hit_on_an_undeclared_request_is_replayed(bench, ledger):
    _, resumed = above_a_gate(bench, lambda: ledger.once("k", lambda: bench.send("order-1").id))
    assert resumed.rules == {"node-reran"}
    assert outcomes(resumed) == (["applied", "replayed"], (1, 1))


def in_two_threads(bench, pay):
    def node(state):
        pay()

    for thread in ("first", "t"):
        bench.invoke(chain(node), {}, thread)
    return bench.audit()


def test_a_hit_in_another_thread_joins_the_effect(bench, declared):
    result = in_two_threads(bench, declared)
    assert (result.rules, outcomes(result)) == (set(), (["applied", "replayed"], (1, 1)))


def test_an_undeclared_hit_in_another_thread_joins_the_effect(bench, ledger):
    result = in_two_threads(bench, lambda: ledger.once("k", lambda: bench.send("order-1").id))
    assert (result.rules, outcomes(result)) == (set(), (["applied", "replayed"], (1, 1)))


def test_a_key_that_changes_guards_nothing(bench, declared):
    keys = iter(["k1", "k2"])
    _, resumed = above_a_gate(bench, lambda: declared(next(keys)))
    assert outcomes(resumed) == (["applied", "applied"], (2, 2))
    assert "effect-before-interrupt" in resumed.rules
    assert "ledger key changed (`k1` and `k2`)" in resumed.finding("duplicate-effect").fix


def test_a_key_that_changes_hides_no_undeclared_duplicate(bench, ledger):
    keys = iter(["k1", "k2"])
    _, resumed = above_a_gate(bench, lambda: ledger.once(next(keys), lambda: bench.send("o").id))
    assert outcomes(resumed) == (["applied", "applied"], (2, 2))


def killed_after_paying(bench, declared):
    def node(state):
        declared(then=then)

    then = die
    in_child(lambda: bench.invoke(chain(node), {}, durability="sync"))
    then = int
    return chain(node)


def test_a_killed_thread_is_safe_to_resume_and_a_settled_claim_is_replayed(bench, ledger, declared):
    graph = killed_after_paying(bench, declared)
    assert bench.audit().rules <= {"unknown-outcome"}
    with suppress(twice.OutcomeUnknown):
        bench.invoke(graph, None)
    ledger.settle("k")
    bench.invoke(graph, None)
    seen, delivered = outcomes(result := bench.audit())
    assert (seen[-1], delivered, result.rules) == ("replayed", (1, 1), {"node-reran"})


def test_a_released_claim_hides_no_duplicate(bench, ledger, declared):
    graph = killed_after_paying(bench, declared)
    ledger.release("k")
    bench.invoke(graph, None)
    assert "release a claim only if" in bench.audit().finding("duplicate-effect").fix


def test_a_retry_inside_one_action_is_a_duplicate(bench, ledger):
    def send():
        with suppress(ConnectionError):
            bench.send("order-1")
        return bench.send("order-1").id

    def node(state):
        with twice.effect("refund", "order-1", amount="42.00", currency="USD"):
            ledger.once("k", send)

    bench.provider.fail("order-1", "lost-response")
    bench.invoke(chain(node, retry_policy=RETRY), {})
    assert bench.audit(log=True).delivered == {"order-1": (2, 2)}
    assert bench.paid() == 2


def test_an_effect_under_the_key_of_another_never_happened(bench, ledger):
    def node(state):
        for subject in ("order-1", "order-2"):
            with twice.effect("refund", subject):
                ledger.once("refund", int)

    bench.invoke(chain(node), {})
    result = bench.audit()
    assert result.delivered == {"order-1": (1, 1), "order-2": (0, 0)}
    assert "had named another effect" in result.finding("missing-key").fix
