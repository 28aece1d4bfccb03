"""What the headline says where the evidence cannot bound the overpayment."""

import pytest

from tests.audit.accounts.desk import at, back, history, payments, refund, report
from twice_audit._scope import Scope
from twice_audit.cases import find_case, open_case, period_of
from twice_report.overview import headline


def test_the_headline_is_settled_by_an_export_and_not_by_history_alone(desk):
    desk.chat([refund(30.0, "A-1001")])
    desk.audit()
    assert headline(desk.totals).nothing.phrase == "not known, with 1 gap in the evidence"
    desk.audit(history((30, 0)))
    assert headline(desk.totals).nothing.phrase == "none in the 1 effect seen"
    assert headline(desk.totals).caveat.startswith("Every payment was checked against the export.")


def test_the_headline_counts_the_payments_that_nothing_places(desk):
    desk.chat([refund(30.0, "A-1001")])
    assert desk.audit(report(back(0, 30), back(5, 30, None))) == []
    assert "1 payment with no order or charge" in headline(desk.totals).nothing.phrase
    with open_case(find_case(desk.folder)) as audited:
        assert Scope(audited, ["t"]).totals().blind_spots == ()


@pytest.mark.parametrize(
    ("export", "said"),
    [
        (lambda: history((30, 0)), ""),
        (lambda: None, "1 payment with no export (30.00 USD) may hide a retry"),
        (lambda: report(back(0, 30), back(5, 20, None)), "no order or charge (20.00 USD) may hide"),
        (lambda: payments(30).replace("A-1\n", "A-1001\n"), ""),
        (
            lambda: payments(70).replace("A-1\n", "A-1001\n"),
            "1 payment shown only in a charge's sum (40.00 USD) may hide a person paying twice",
        ),
        (
            lambda: report(back(0, 30), back(5, 20, "A-2002")),
            "1 payment with no charge in the exports (20.00 USD) may hide a refund above its",
        ),
    ],
)
def test_the_headline_says_why_the_amounts_are_no_upper_limit(desk, export, said):
    desk.chat([refund(30.0, "A-1001")])
    assert desk.audit(export()) == []
    told = headline(desk.totals)
    assert (said in told.caveat, bool(told.unbounded)) == (True, bool(said))
    is_whole = not said or "no charge in the exports" in said
    assert (desk.totals.is_reconciled, told.nothing.figure == "None") == (is_whole, is_whole)


def test_a_call_that_no_export_covers_counts_only_in_its_own_period(desk):
    desk.chat([refund(30.0, "A-1001")])
    desk.audit("\n".join(history((20, -30)).splitlines()[:-1]))
    assert [spot.reason for spot in desk.totals.blind_spots] == ["uncovered"]
    case = find_case(desk.folder)
    with open_case(case) as audited:
        audited.keep_to(period_of(case, None, at(-26)[:10], None))
        assert audited.totals().blind_spots == ()
