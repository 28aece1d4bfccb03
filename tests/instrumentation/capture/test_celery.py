"""Tasks through a real broker to a real worker, and the audit against what the worker ran."""

import gc

import pytest
from celery import Celery
from celery.contrib.testing.worker import start_worker

from tests.bench import RETRY, chain
from tests.instrumentation.capture.repeats import counts, gaps, gated, overpaid

ran = []


@pytest.fixture(scope="module")
def refund(redis_port):
    url = f"redis://127.0.0.1:{redis_port}/1"
    app = Celery("billing", broker=url, backend=url, set_as_current=False)
    app.conf.update(worker_hijack_root_logger=False, task_send_sent_event=True)

    @app.task(name="billing.refund")
    def refund(order_id, amount, currency="USD"):
        ran.append(order_id)

    @app.task(name="billing.drain")
    def drain():
        pass

    def wait():
        drain.delay().get(timeout=20)

    refund.wait = wait
    with start_worker(app, perform_ping_check=False):
        yield refund
    # A result that is dropped after its back end has gone tries to reach it for minutes.
    app.backend.result_consumer.stop()
    app.backend.result_consumer._pubsub = None
    gc.collect()


def test_a_task_is_one_request_and_its_arguments_price_it(bench, refund):
    result = gated(bench, lambda: refund.delay("A-1", "42.00", "EUR").get(timeout=20))
    assert (ran.count("A-1"), counts(result), gaps(result)) == (2, [(2, 2)], [])
    assert overpaid(result) == ["42.00 EUR"]
    assert result.report.effects[0].subject == "A-1"


def test_a_task_below_its_gate_is_clean(bench, refund):
    result = gated(bench, lambda: refund.s("A-2", amount="42.00").apply_async(), below=True)
    refund.wait()
    assert (ran.count("A-2"), counts(result), result.verdict) == (1, [(1, 1)], "clean")


@pytest.mark.parametrize(
    ("fault", "times", "counted"), [("refused", 1, (1, 1)), ("response-lost", 2, (1, 2))]
)
def test_a_fault(bench, refund, strike, fault, times, counted):
    def pay(state):
        refund.delay(fault, "42.00")

    strike(fault)
    bench.invoke(chain(pay, retry_policy=RETRY), {})
    refund.wait()
    assert (ran.count(fault), counts(bench.audit())) == (times, [counted])
