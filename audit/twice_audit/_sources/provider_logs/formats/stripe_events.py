"""Stripe's events, from `GET /v1/events` or a webhook's log. No other export has the keys."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from twice_audit._sources.provider_logs.formats import stripe_refunds
from twice_audit._sources.provider_logs.formats.format import word
from twice_audit._sources.provider_logs.tables import Layout, Row
from twice_audit.model.wording import counted

_REFUND = stripe_refunds.refund_layout("data.object.")


def _unpack(event: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """An event keeps its key only for the refund that its request made.

    In older API versions, `charge.refunded` lists all the charge's refunds, newest first.
    """
    match event:
        case {"type": "charge.refunded", "data": {"object": {"refunds": {"data": [new, *old]}}}}:
            yield {**event, "data": {"object": new}}
            yield from ({**event, "data": {"object": refund}, "request": None} for refund in old)
        case {"type": str(type), "data": {"object": _}} if type != "refund.created":
            yield {**event, "request": None}
        case _:
            yield event


def _lack(rows: Iterable[Row]) -> str | None:
    refunded, explained = set(), set()
    for row in rows:
        if word(row.cells, "object") == "refund":
            explained.add(row.cells.get("subject"))
        elif word(row.cells, "type") == "charge.refunded":
            refunded.add(row.cells.get("id"))
    bare = len(refunded - explained)
    return (
        f"it has no `refund.created` event for {counted(bare, 'refunded charge')}" if bare else None
    )


FORMAT = replace(
    stripe_refunds.FORMAT,
    name="Stripe events",
    layout=Layout(
        {"type": ("type",), "object": _REFUND.required["object"]},
        {
            **_REFUND.required,
            **_REFUND.optional,
            "key": ("request.idempotency_key",),
            "logged": ("created",),
        },
        _REFUND.references,
        _unpack,
    ),
    lack=_lack,
)
