"""The workpaper's sheets for a finance director: the bridge, the tests and the lists."""

from collections.abc import Iterable, Iterator

from twice_audit.model.bridges import Claim
from twice_report.bridge import ClaimView, bridge_lines, is_overpaid
from twice_report.documents.contents import Contents
from twice_report.workbook import Sheet, number, priced, time_cell

Rows = Iterator[tuple[object, ...]]
_CLAIM = "finding, time (UTC), customer, order, charge, provider ids, cause, currency"
_SUMS = ("confirmed", "possible", "settled", "accepted", "written_off", "outstanding")
_REST = "accepted as benign, written off, outstanding, review, threads"


def money_sheets(contents: Contents) -> Iterator[Sheet]:
    currencies = [bridge.currency for bridge in contents.bridges]
    lines = bridge_lines(contents.bridges) if currencies else ()
    yield Sheet(
        "Bridge", ("line", *currencies), ((x.label, *map(number, x.amounts)) for x in lines)
    )
    yield Sheet.of("Tests", "test, rule, ran, rows, untested, findings, limits", _tests(contents))
    yield Sheet.of(
        "Recovery",
        f"{_CLAIM}, overpaid, perhaps overpaid, recovered, {_REST}",
        _claims(contents.reckoning.overpaid),
    )
    yield Sheet.of(
        "Owed",
        f"{_CLAIM}, owed, perhaps owed, paid since, {_REST}",
        _claims(contents.reckoning.owed),
    )
    yield Sheet.of(
        "Approvals",
        "asked (UTC), answered (UTC), approver, decision, kind, customer, order, requested, "
        "requested currency, approved, approved currency, paid, paid currency, beyond approval, "
        "provider ids, thread, gate",
        _approvals(contents),
    )


def _tests(contents: Contents) -> Rows:
    for view in contents.tests:
        test = view.test
        yield view.title, test.rule, test.ran, test.rows, test.untested, test.findings, view.needs


def _claims(claims: Iterable[Claim]) -> Rows:
    for row in map(ClaimView, claims):
        finding = row.claim.finding
        about = finding.about
        yield (
            *(finding.id, time_cell(finding.date), about.customer, row.order, about.charge),
            *(", ".join(about.provider_ids), row.cause, row.claim.currency),
            *(number(row.amount(name)) for name in _SUMS),
            *(row.status, ", ".join(finding.threads)),
        )


def _approvals(contents: Contents) -> Rows:
    for e in contents.register():
        yield (
            *(time_cell(e.asked), time_cell(e.answered), e.approver, e.decision, e.kind),
            *(e.about.customer, e.about.order or e.about.charge),
            *(*priced(e.requested), *priced(e.approved), *priced(e.paid), is_overpaid(e)),
            *(", ".join(e.about.provider_ids), e.thread, e.gate),
        )
