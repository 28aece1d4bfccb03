"""Stripe's itemized balance and payout reconciliation reports."""

from dataclasses import replace

from twice_audit._sources.provider_logs.formats.format import Cells, Format, word
from twice_audit._sources.provider_logs.tables import Layout
from twice_audit.model.provider import Status


def _layout(created: str) -> Layout:
    return Layout(
        {
            "entry": ("balance_transaction_id",),
            "created": (created,),
            "type": ("reporting_category",),
            # The app asked for what the customer got. `gross` is in the account's currency.
            "amount": ("customer_facing_amount", "gross"),
            "currency": ("customer_facing_currency", "currency"),
        },
        {
            "id": ("source_id",),
            "subject": ("charge_id", "payment_intent_id"),
            "intent": ("payment_intent_id",),
            "paid": ("customer_facing_amount",),
            "customer": ("customer_id",),
            "description": ("description",),
            "batch": ("automatic_payout_id",),
        },
        references=("refund_metadata", "payment_metadata", "invoice_number"),
    )


def _status(cells: Cells) -> Status | None:
    category = word(cells, "type").replace(" ", "_")
    if category == "refund_failure":
        return "failed" if cells.get("id") else "reversal"
    return "done" if category == "refund" else None


def _charge(cells: Cells) -> str | None:
    """The report's default columns have no id of a charge, and only its description names it."""
    id = cells.get("subject") or cells.get("id") or cells.get("entry")
    return id if word(cells, "type") == "charge" else None


IN_UTC = Format(
    name="Stripe balance report",
    layout=_layout("created_utc"),
    provider="stripe",
    kind="refund",
    status=_status,
    charge=_charge,
    measure=lambda cells: "paid" if cells.get("paid") else "booked",
    sign="either",
)
# `created` is in whichever zone was chosen for the report, and the file does not say which.
IN_LOCAL_TIME = replace(IN_UTC, layout=_layout("created"), is_local=True)
