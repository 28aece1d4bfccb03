import re

import pytest

from tests.bench import chain
from twice_report.story import grounds, story


def test_a_duplicate_leads_with_its_cost_and_cause(reports):
    assert story(reports["unguarded"]["refund-99"]) == (
        "The refund for return-99 was paid twice: 42.00 USD too much. `execute` got no response "
        "to its request and ran again because a RetryPolicy retried it. The notice for return-99 "
        "was sent twice."
    )


def test_a_clean_thread_says_what_it_rests_on_and_why_nodes_ran_again(reports):
    report = reports["guarded"]["refund-99"]
    assert grounds(report) == "based on 2 effects"
    assert "and the refund for return-99 each happened once." in story(report)
    assert "`execute` ran twice because a RetryPolicy retried it" in story(report)


@pytest.mark.parametrize(
    ("thread", "told"),
    [
        ("waited", "It happened once. The thread went through 3 nodes in 3 days and finished."),
        ("waiting", "is waiting for an answer at `review > gate`."),
        ("killed", "It may have happened."),
        ("killed", "has no end on record at `refund`: it was killed, or is still at work."),
        ("failed", "failed at `divide`."),
        ("forked", "replayed from an older checkpoint"),
        ("looped", "made 150 executions of 1 node"),
        ("fanned-out", "but the evidence has 1 gap, so this may not be all."),
    ],
)
def test_it_says_where_the_thread_stands(reports, thread, told):
    assert told in story(reports["odd"][thread])


def test_history_alone_gives_lower_bounds_and_claims_nothing_of_effects(reports):
    assert "`gate` ran at least twice" in story(reports["history"]["waited"])
    for report in reports["history"].values():
        assert story(report).endswith("or a request that left nothing in the state.")
        assert not re.search("No effect|Nothing was re-run", story(report))
        assert "gap in the evidence" in grounds(report)


def test_a_breakpoint_is_not_called_a_question(bench):
    def refund(_):
        return {}

    bench.invoke(chain(refund), {"item": "a"}, compile={"interrupt_before": ["refund"]})
    assert story(bench.audit().report).endswith("is stopped before `refund`.")


def test_every_story_has_two_or_three_sentences(reports):
    for threads in reports.values():
        for report in threads.values():
            assert 2 <= len(re.findall(r"\.(?: |$)", story(report))) <= 3, story(report)
