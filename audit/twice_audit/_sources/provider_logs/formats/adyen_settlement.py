"""Adyen's settlement details report."""

import re

from twice_audit._sources.provider_logs.formats.format import Cells, Format, word
from twice_audit._sources.provider_logs.tables import Layout, quoted
from twice_audit.model.provider import Measure, Status

_REFUND = re.compile(r"refunded(installment)?(reversed)?(installment)?(externally(withinfo)?)?")


def _status(cells: Cells) -> Status | None:
    type = word(cells, "type")
    if refund := _REFUND.fullmatch(type):
        return "reversal" if refund[2] else "done"
    if "refund" in type:
        raise ValueError(f"{quoted(cells['type'])} is not a type of refund that Twice knows")
    return None


def _measure(cells: Cells) -> Measure:
    """A payment's other captures may be in batches that were not given."""
    type = word(cells, "type")
    return "part" if "installment" in type or type == "settled" else "paid"


FORMAT = Format(
    name="Adyen settlement details",
    layout=Layout(
        {
            "id": ("Modification Reference",),
            # The payment's, which each of its refunds repeats.
            "subject": ("Psp Reference",),
            "created": ("Creation Date",),
            "type": ("Type",),
            "amount": ("Gross Debit (GC)", "Gross Credit (GC)"),
            "currency": ("Gross Currency",),
        },
        {
            "zone": ("TimeZone", "Time Zone"),
            "batch": ("Batch Number",),
            "account": ("Merchant Account",),
        },
        references=("Merchant Reference", "Modification Merchant Reference"),
    ),
    provider="adyen",
    kind="refund",
    status=_status,
    charge=lambda cells: cells.get("subject") if word(cells, "type") == "settled" else None,
    measure=_measure,
    is_settlement=True,
    sign="either",
    is_local=True,
)
