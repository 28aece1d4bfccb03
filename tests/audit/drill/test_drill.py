import asyncio
import os
import time
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from uuid import uuid4

import pytest
from langgraph.config import get_config
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Send, interrupt

import twice
from tests.audit.drill.tables import ONCE, UNGUARDED, table
from tests.bench import RETRY, State, chain
from twice_audit import AuditError
from twice_audit._case import find_case
from twice_audit._opening import open_index
from twice_samples.refund_desk import RefundDesk

REFUND = {"task": "return-99", "amount": {"value": "42.00", "currency": "USD"}}


@pytest.fixture
def refund(provider):
    """One that the app does not declare."""
    return lambda subject="order-1", key=None: provider.client.refund(
        subject, Decimal("42.00"), "USD", key
    )


def declare(subject="order-1", key=None):
    with twice.effect("refund", subject, key=key):
        pass


def pay(state):
    declare(key="refund:order-1")


def gate(state):
    assert interrupt("Pay?") == "yes"


def thread_id():
    return get_config()["configurable"]["thread_id"]


def desk(provider, guards):
    return RefundDesk(provider.client, lambda task: "high", guards).graph()


def test_the_unguarded_desk_fails_with_node_line_and_fix(drill, provider):
    result = drill(desk(provider, guards=False), REFUND, resume=["approved"], durability="sync")
    assert table(result) == [[2, 2, 2, 3, 3, 3], [1, 1, 1, 2, 2, 2]]
    assert (bool(result), result.verdict, result.doubts) == (False, "failed", ())
    notice, refund = result.failures
    assert (notice.node, refund.node) == ("human_gate", "execute")
    assert refund.faults == (
        "response-lost",
        "killed",
        "landed-late",
        "resumed-twice",
        "redelivered",
    )
    assert "a node of its own" in notice.fix
    assert "`refund:return-99`" in refund.fix
    file, _, line = refund.code.rpartition(":")
    assert "twice.effect(" in Path(file).read_text().splitlines()[int(line) - 1]


def test_the_guarded_desk_passes_and_no_trial_shows_a_duplicate(drill, provider):
    """Its keys are made from the thread's id, so it needs one thread for each refund."""
    options = {"durability": "sync", "skip": ["redelivered"]}
    result = drill(desk(provider, guards=True), REFUND, resume=["approved"], **options)
    assert result
    assert table(result) == [[1] * 6] * 2
    assert provider.applied("refund", "return-99") == len(result.trials) == 13
    causes = set()
    for trial in result.trials:
        with open_index(find_case(trial.case)) as index:
            report = index.thread(trial.thread)
        assert report.verdict == "clean"
        causes.update(cause for finding in report.findings for cause in finding.causes)
    assert causes == {"retry", "crash-resume", "kill-resume", "interrupt-resume", "concurrent"}


def test_a_business_key_that_the_provider_remembers_passes_drill_after_drill(drill, refund):
    def pay(state):
        refund(key="refund:order-1")

    assert [table(drill(chain(pay))) for _ in range(2)] == [[ONCE]] * 2


def test_keys_that_the_provider_remembers_hide_no_duplicate(drill, refund):
    tries = []

    def pay(state):
        tries.append(None)
        refund(key=f"refund:try-{len(tries)}")

    for _ in range(2):
        assert table(drill(chain(pay, retry_policy=RETRY))) == [[1, 1, 1, 2, 1]]


def test_a_provider_that_ignores_the_key_is_found_out(drill, refund):
    def pay(state):
        with twice.effect("refund", "order-1", key="never sent") as call:
            call.applied(uuid4())

    assert table(drill(chain(pay))) == [UNGUARDED]


@pytest.mark.parametrize(("key", "expected"), [(None, UNGUARDED), ("k", ONCE)])
def test_an_effect_that_is_only_declared_meets_every_fault(drill, key, expected):
    def pay(state):
        declare(f"order-of-{thread_id()}", key)

    assert table(drill(chain(pay))) == [expected]


@pytest.mark.parametrize("declared", [True, False])
def test_a_fresh_id_in_each_try_hides_no_duplicate(drill, refund, declared):
    def pay(state):
        (declare if declared else refund)(uuid4().hex, key=uuid4().hex)

    assert table(drill(chain(pay))) == [UNGUARDED]


def test_a_swallowed_error_loses_the_effect(drill, refund):
    def pay(state):
        with suppress(ConnectionError):
            refund(key="k")

    result = drill(chain(pay))
    assert table(result) == [[1, 0, 0, 1, 1]]
    assert [(f.problem, f.faults) for f in result.failures] == [("lost", ("refused", "503"))]


def test_a_fault_at_one_effect_repeats_the_one_before_it(drill, refund):
    def pay(state):
        refund("order-1")
        refund("order-2", key="k")

    assert table(drill(chain(pay))) == [[1, 2, 2, 2, 2], ONCE]


def test_a_retry_by_an_edge_back_is_a_duplicate(drill, refund):
    def pay(state):
        with suppress(ConnectionError):
            return {"item": refund().id}

    graph = chain(pay).add_conditional_edges("pay", lambda s: "__end__" if "item" in s else "pay")
    assert table(drill(graph)) == [UNGUARDED]


def test_the_second_effect_under_one_key_is_lost(drill):
    def pay(state):
        for subject in ("order-1", "order-2"):
            with twice.effect("refund", subject):
                twice.Ledger("ledger.sqlite").once("refund", int)

    (failure,) = drill(chain(pay)).failures
    assert (failure.problem, failure.subject) == ("lost", "order-2")


def test_parallel_effects_are_each_struck_and_each_counted(drill, refund):
    def pay(state):
        refund(state["item"], key=state["item"])

    graph = StateGraph(State).add_node(pay)
    graph.add_conditional_edges(START, lambda _: [Send("pay", {"item": item}) for item in "abc"])
    result = drill(graph)
    assert (table(result), len(result.trials), result.verdict) == ([ONCE] * 3, 17, "passed")


@pytest.mark.parametrize("around", [True, False])
def test_a_ledger_passes_and_the_apps_own_is_left_alone(drill, tmp_path, around):
    ledger = twice.Ledger(tmp_path / "ledger.sqlite")

    def pay(state):
        if around:
            with twice.effect("refund", "order-1"):
                assert ledger.once("k", lambda: {"id": 7}) == {"id": 7}
        else:
            ledger.once("k", declare)

    result = drill(chain(gate, pay), resume=["yes"])
    assert (table(result), result.verdict) == ([[1] * 6], "passed")
    assert [trial.resolved for trial in result.trials] == [(), (), *[("k",)] * 4, ()]
    assert not (tmp_path / "ledger.sqlite").exists()


def test_a_check_before_sending_loses_the_race(drill, tmp_path):
    def pay(state):
        if not (done := tmp_path / thread_id()).exists():
            declare()
            done.touch()

    assert table(drill(chain(gate, pay), resume=["yes"])) == [[*UNGUARDED, 2]]


@pytest.mark.parametrize("async_build", [False, True])
def test_an_async_graph_is_drilled(drill, async_build):
    async def pay(state):
        async with twice.effect("refund", "order-1"):
            await asyncio.sleep(0)

    graph = StateGraph(State).add_node("inner", chain(gate, pay).compile())
    graph.add_edge(START, "inner")

    async def build(checkpointer):
        return graph.compile(checkpointer)

    assert table(drill(build if async_build else graph, resume=["yes"])) == [[*UNGUARDED, 2]]


def test_an_entrypoint_is_drilled(drill):
    def build(checkpointer):
        @entrypoint(checkpointer)
        def flow(given):
            gate(given)
            task(pay)(given).result()

        return flow

    assert table(drill(build, resume=["yes"])) == [[1] * 6]


def test_a_breakpoint_is_a_gate_that_takes_no_answer(drill):
    def pay(state):
        declare()

    result = drill(lambda saver: chain(pay).compile(saver, interrupt_before=["pay"]))
    assert table(result) == [[*UNGUARDED, 2]]


def test_each_question_gets_its_own_answer_whatever_the_fault(drill):
    def ask(state):
        assert interrupt("First?") is False
        pay(state)
        assert interrupt("Second?") is None

    def beside(state):
        assert interrupt("Third?") == {}

    graph = chain(ask).add_node(beside).add_edge(START, "beside")
    result = drill(graph, resume=[False, None, {}])
    assert {trial.ended for trial in result.trials} == {"finished"}
    assert [trial.fault for trial in result.trials].count("resumed-twice") == 3
    assert result


def nothing(state):
    pass


def broken(state):
    raise ValueError("no such order")


def stuck(state):
    time.sleep(60)


def exits(state):
    os._exit(7)


@pytest.mark.parametrize(
    ("nodes", "doubt"),
    [
        ([nothing], "No effect was found"),
        ([pay, broken], "no fault injected: ValueError (no such order) at " + __file__),
        ([pay, gate], "waits at `gate` with no answer left"),
        ([pay, exits], "with status 7"),
    ],
)
def test_what_cannot_be_drilled_is_never_a_pass(drill, nodes, doubt):
    result = drill(chain(*nodes))
    assert (result.verdict, len(result.trials)) == ("inconclusive", 1)
    assert doubt in result.doubts[0]


def test_a_trial_that_hangs_is_stopped(drill):
    assert "did not end within 0.3 s" in drill(chain(stuck), timeout=0.3).doubts[0]


def test_an_app_that_remembers_earlier_trials_is_not_said_to_lose_the_effect(drill, tmp_path):
    def pay(state):
        if not (done := tmp_path / "done").exists():
            declare()
            done.touch()

    result = drill(chain(pay))
    assert (result.verdict, len(result.doubts)) == ("inconclusive", 1)
    assert "remembers earlier trials" in result.doubts[0]


def test_the_cases_settings_hold_in_each_trial(drill, refund, tmp_path):
    def pay(state):
        refund()

    (tmp_path / "twice.toml").write_text(
        '[evidence]\ncheckpoints = ["app.sqlite"]\n[routes]\nreads = ["POST 127.0.0.1/refunds"]'
    )
    assert "No effect was found" in drill(chain(pay)).doubts[0]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda saver: chain(pay), "BUILD must return"),
        (lambda saver: chain(pay).compile(), "BUILD must return"),
        (lambda: None, "raised TypeError"),
        ("app.py", "is not FILE.py:BUILD"),
        ("missing.py:build", "not a file that exists"),
    ],
)
def test_a_wrong_build_is_refused_and_leaves_no_trials(drill, tmp_path, build, message):
    with pytest.raises(AuditError, match=message):
        drill(build)
    assert list(tmp_path.glob("drills/*")) == []
