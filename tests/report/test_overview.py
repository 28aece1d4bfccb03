"""Every renderer gets one sum of excess and one order of findings."""

from decimal import Decimal

import pytest
from msgspec.structs import replace

from twice_audit.cases import Scope, find_case, open_case
from twice_audit.model.base import Money
from twice_audit.model.effects import Excess
from twice_audit.model.findings import total_excess, worst_first
from twice_audit.model.wording import excess_words
from twice_report.findings import advised_once, finding_view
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


@pytest.mark.parametrize("doubt", ["gaps", "unpriced", "wrong_amounts"])
def test_the_headline_says_none_only_when_nothing_is_left_out(audited, doubt):
    paid = replace(audited.totals(), gaps=0, unpriced=0, wrong_amounts=0)
    assert headline(paid).caveat == ""
    assert headline(replace(paid, excess=())).nothing.figure == "None"
    assert headline(replace(paid, **{doubt: 1})).caveat.startswith("Not in these amounts: 1 ")
    nothing = headline(replace(paid, excess=(), **{doubt: 1})).nothing
    assert all("not known" in words.lower() for words in nothing)


def test_a_payment_above_its_approval_is_in_the_headline(demo_cases):
    with open_case(find_case(demo_cases / "controls")) as controls:
        (found,) = controls.search_findings(rule="differs-from-approval").rows()
        assert found.excess
        assert headline(controls.totals()).totals.excess == total_excess(
            part for each in controls.findings() for part in each.excess
        )


def test_a_report_of_every_thread_leaves_out_what_the_case_does(audited):
    every_thread = Scope(audited, (summary.thread for summary in audited.threads()))
    assert audited.totals().unpriced
    assert headline(every_thread.totals()).caveat == headline(audited.totals()).caveat


def test_a_group_is_advised_once(audited):
    group = next(g for g in audited.finding_groups(examples=5) if g.count > 4)
    views = advised_once(finding_view(finding, audited.reviews) for finding in group.examples)
    assert [bool(view.finding.fix) for view in views] == [True, False, False, False, False]
