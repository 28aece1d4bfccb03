"""What really happens at the desk, by the provider's and LangGraph's own count."""

from dataclasses import replace

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from twice_samples.desk_runs import record_desk
from twice_samples.traffic import REFUND_17, REFUND_99


def history(folder):
    with SqliteSaver.from_conn_string(str(folder / "checkpoints.sqlite")) as checkpointer:
        return [saved.checkpoint["channel_values"] for saved in checkpointer.list(None)]


def test_the_trail_tells_of_one_refund_where_two_were_paid(tmp_path):
    record_desk(tmp_path, [replace(REFUND_99, fault="lost-retry")], guards=False)
    assert history(tmp_path)[0]["events"] == [
        "received return-99 for 42.00 USD",
        "assessed as high risk",
        "approved by the reviewer",
        "refunded 42.00 USD as re_000004",
        "closed return-99",
    ]


def test_a_provider_that_fails_twice_pays_on_the_third_try(tmp_path):
    ticket = replace(REFUND_17, fault="503-retry", failures=2)
    received = record_desk(tmp_path, [ticket], guards=True).received
    assert [request.outcome for request in received] == ["refused", "refused", "applied"]


@pytest.mark.parametrize(("answer", "notices"), [("rejected", 2), (None, 1)])
def test_nothing_is_paid_without_an_approval(tmp_path, answer, notices):
    provider = record_desk(tmp_path, [replace(REFUND_99, answer=answer)], guards=False)
    assert [request.kind for request in provider.received] == ["notice"] * notices


def test_a_case_is_never_recorded_over(tmp_path):
    record_desk(tmp_path, [REFUND_17], guards=True)
    with pytest.raises(FileExistsError):
        record_desk(tmp_path, [REFUND_99], guards=True)
    assert "return-17" in (tmp_path / "provider.csv").read_text()
