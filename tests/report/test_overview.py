"""Every renderer gets one sum of excess and one order of findings."""

from decimal import Decimal

import pytest

from twice_audit.cases import Scope, find_case, open_case
from twice_audit.model.base import Money
from twice_audit.model.effects import Excess
from twice_audit.model.findings import total_excess, worst_first
from twice_audit.model.wording import excess_words
from twice_report.overview import headline


@pytest.fixture(scope="module")
def audited(demo_cases):
    with open_case(find_case(demo_cases / "unguarded")) as opened:
        yield opened


def test_the_index_and_the_model_put_findings_in_one_order(audited):
    listed = list(audited.findings())
    assert worst_first(reversed(listed)) == listed


def test_the_headline_is_the_sum_of_the_findings_the_groups_and_the_threads(audited):
    excess = audited.totals().excess
    every_thread = Scope(audited, (summary.thread for summary in audited.threads()))
    assert excess
    assert total_excess(part for f in audited.findings() for part in f.excess) == excess
    assert total_excess(part for g in audited.summary().groups for part in g.excess) == excess
    assert every_thread.totals().excess == excess
    assert headline(audited.totals()).overpaid == tuple(
        Money(part.confirmed, part.currency) for part in excess
    )


def test_what_is_only_possible_is_never_added_to_what_is_confirmed():
    parts = (("USD", "0.1", "0"), ("EUR", "0", "5"), ("USD", "0.2", "1"), ("JPY", "0", "0"))
    total = total_excess(Excess(code, Decimal(sure), Decimal(more)) for code, sure, more in parts)
    assert list(excess_words(total)) == ["0.30 USD", "perhaps 5.00 EUR", "perhaps 1.00 USD"]
