"""Stripe's Payments export: a row for each charge, with only the sum that was refunded of it."""

from twice_audit._sources.provider_logs.formats.format import Cells, Format, word
from twice_audit._sources.provider_logs.tables import Layout

_NOT_TAKEN = ("failed", "canceled", "cancelled", "blocked", "incomplete", "uncaptured", "expired")


def _charge(cells: Cells) -> str | None:
    is_taken = word(cells, "status") not in _NOT_TAKEN and word(cells, "captured") != "false"
    return cells.get("id") if is_taken else None


FORMAT = Format(
    name="Stripe payments",
    layout=Layout(
        {
            "id": ("id",),
            "created": ("Created date (UTC)", "Created (UTC)"),
            "amount": ("Amount",),
            "refunded": ("Amount Refunded",),
            "currency": ("Currency",),
        },
        {
            "status": ("Status",),
            "captured": ("Captured",),
            "customer": ("Customer ID",),
            "intent": ("PaymentIntent ID",),
            "description": ("Description",),
        },
        references=("(metadata)", "Invoice ID", "Invoice Number"),
    ),
    provider="stripe",
    status=lambda cells: None,
    charge=_charge,
)
