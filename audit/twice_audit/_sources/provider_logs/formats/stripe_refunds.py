"""Stripe's list of refunds, as `GET /v1/refunds` returns it."""

from collections.abc import Iterable

from twice_audit._sources.provider_logs.formats.format import Cells, Format, by_status, word
from twice_audit._sources.provider_logs.tables import Layout, Row
from twice_audit.model.provider import Status


def refund_layout(prefix: str = "") -> Layout:
    """A field that was expanded is an object, which has the id inside."""

    def at(*names: str) -> tuple[str, ...]:
        return tuple(prefix + name for name in names)

    return Layout(
        {name: at(name) for name in ("id", "object", "created", "amount", "currency")},
        {
            "subject": at("charge", "charge.id", "payment_intent", "payment_intent.id"),
            "entry": at("balance_transaction", "balance_transaction.id"),
            "intent": at("payment_intent", "payment_intent.id"),
            "status": at("status"),
        },
        references=at("metadata"),
    )


def refund_status(cells: Cells) -> Status | None:
    return by_status(cells) if word(cells, "object") == "refund" else None


def _lack(rows: Iterable[Row]) -> str | None:
    """A list of charges or of payouts has the same keys."""
    others = False
    for row in rows:
        if word(row.cells, "object") == "refund":
            return None
        others |= not row.damage
    return "it lists other things than refunds" if others else None


FORMAT = Format(
    name="Stripe refund list",
    layout=refund_layout(),
    provider="stripe",
    kind="refund",
    status=refund_status,
    units="minor",
    lack=_lack,
)
