"""The balance history that Stripe's Dashboard exports."""

from twice_audit._sources.provider_logs.formats.format import Cells, Format, word
from twice_audit._sources.provider_logs.tables import Layout
from twice_audit.model.provider import Status


def _type(cells: Cells) -> str:
    return word(cells, "type").replace(" ", "_")


def _sorted_out(cells: dict[str, str]) -> dict[str, str]:
    """A refund's source is the refund in some exports, and its charge in others."""
    source = cells.get("source", "")
    return cells | {"id" if source.startswith(("re_", "pyr_")) else "subject": source}


def _status(cells: Cells) -> Status | None:
    if _type(cells) == "refund_failure":
        return "failed" if cells.get("id") else "reversal"
    # A `payment_failure_refund` only takes back a payment that never came.
    return "done" if _type(cells) in ("refund", "payment_refund") else None


FORMAT = Format(
    name="Stripe balance history",
    layout=Layout(
        {
            "entry": ("id",),
            "type": ("Type",),
            "source": ("Source",),
            "created": ("Created (UTC)", "Created date (UTC)"),
            "amount": ("Customer Facing Amount", "Amount"),
            "currency": ("Customer Facing Currency", "Currency"),
        },
        {"paid": ("Customer Facing Amount",), "description": ("Description",)},
        references=("(metadata)",),
    ),
    provider="stripe",
    kind="refund",
    prepare=_sorted_out,
    status=_status,
    charge=lambda cells: cells.get("source") if _type(cells) in ("charge", "payment") else None,
    measure=lambda cells: "paid" if cells.get("paid") else "booked",
    sign="either",
)
