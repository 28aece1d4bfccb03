"""A person settles one claim and releases another, and both threads go on."""

import pytest
from playwright.sync_api import expect

import twice
from tests.bench import RETRY, chain
from tests.dashboard.browsing import serving, settle, visit


def test_claims_are_decided_and_their_threads_go_on(page, bench):
    def pay(state):
        bench.send(state["item"])

    graph = chain(pay, retry_policy=RETRY)
    threads = {"order-1": "<i>lost</i> **answer**", "order-2": "down"}
    twice.instrument(bench.folder / "journal", guard=True)
    bench.settings('[[provider_log]]\npath = "provider.csv"')
    for order, fault in (("order-1", "lost-response"), ("order-2", "503")):
        bench.provider.fail(order, fault)
        with pytest.raises(twice.OutcomeUnknown):
            bench.invoke(graph, {"item": order}, threads[order])
    twice.uninstrument()

    with serving(bench.folder) as served:
        for order, decision, done in (
            ("order-1", "Settle", "is settled"),
            ("order-2", "Release", "is released"),
        ):
            visit(page, f"{served.url}/claims")
            card = page.locator("article.claim").first
            expect(card).to_contain_text(threads[order])
            assert ("Has it" in card.inner_text()) == (decision == "Settle")
            card.get_by_text("Decide").click()
            button = page.get_by_role("button", name=decision, exact=True)
            expect(button).to_be_visible()
            expect(page.get_by_text("happen twice")).to_have_count(int(decision == "Settle"))
            page.get_by_label("Your name").fill("Ann")
            page.get_by_label("Your name").blur()
            settle(page)
            button.click()
            expect(page.get_by_text(done)).to_be_visible()
        visit(page, f"{served.url}/claims")
        expect(page.get_by_text("Nothing is waiting")).to_be_visible()
        expect(page.get_by_role("cell", name="Ann")).to_have_count(2)

    twice.instrument(bench.folder / "journal", guard=True)
    for thread in threads.values():
        bench.invoke(graph, None, thread)
    assert [bench.paid(order) for order in threads] == [1, 1]
