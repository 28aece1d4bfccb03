"""Adyen's settlement details report."""

from twice_audit._sources.provider_logs.formats.format import Format, word
from twice_audit._sources.provider_logs.tables import Layout
from twice_audit.model.provider import Status

_TYPES: dict[str, Status] = {
    "refunded": "done",
    "refundedexternally": "done",
    "refundedexternallywithinfo": "done",
    "refundedreversed": "reversal",
}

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
        {"zone": ("TimeZone", "Time Zone")},
        references=("Merchant Reference", "Modification Merchant Reference"),
    ),
    provider="adyen",
    kind="refund",
    status=lambda cells: _TYPES.get(word(cells, "type")),
    sign="either",
    is_local=True,
)
