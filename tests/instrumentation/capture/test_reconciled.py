"""Refunds through the real Stripe SDK, with nothing declared, against Stripe's refund list."""

import pytest
import stripe
from langgraph.types import RetryPolicy

from tests.audit.reconcile.exports import stripe_list, stripe_refund
from tests.instrumentation.capture.wire import HANG_UP, Reply, graph_of
from twice_audit import audit


@pytest.mark.parametrize("paid", [["re_2"], ["re_1", "re_2"]])
@pytest.mark.parametrize("about", [{"charge": "ch_1"}, {"payment_intent": "pi_1"}])
def test_the_list_settles_a_lost_response(server, journal, tmp_path, about, paid):
    server.replies.extend([HANG_UP, Reply(body=stripe_refund("re_2"))])
    addresses = {"api": server.url}
    client = stripe.StripeClient("sk_test_x", base_addresses=addresses, max_network_retries=0)

    def pay(state):
        client.v1.refunds.create({**about, "amount": 4200})

    retry = RetryPolicy(initial_interval=0, jitter=False, retry_on=Exception)
    graph_of(pay, retry_policy=retry).compile().invoke({}, {"configurable": {"thread_id": "t"}})
    earlier = stripe_refund("re_0", payment_intent="pi_1", ago=3 * 86_400)
    log = tmp_path / "refunds.json"
    log.write_text(stripe_list(earlier, *(stripe_refund(id, payment_intent="pi_1") for id in paid)))

    [effect] = audit(tmp_path, provider_log=log).to_dict()["effects"]
    assert effect["delivered"] == {"min": len(paid), "max": len(paid)}
