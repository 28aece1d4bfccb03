"""A shop's account, in the files that Stripe exports."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from twice_samples.quarter.shop import SERIES, Order, Shop
from twice_samples.quarter.style import Export


class _Entry(NamedTuple):
    time: datetime
    type: str
    source: str
    amount: Decimal
    order: Order
    is_by_hand: bool = False


def write_exports(shop: Shop, export: Export, folder: Path) -> list[str]:
    """Returns the files' names."""
    if export == "refunds-and-payments":
        (folder / "refunds.json").write_text(json.dumps(_refund_list(shop)), "utf-8")
        _write(folder / "payments.csv", _payments(shop))
        return ["refunds.json", "payments.csv"]
    entries = enumerate(sorted(_entries(shop), key=lambda entry: entry.time), 1)
    rows = (_row(f"txn_{SERIES}{number:06}", entry, export) for number, entry in entries)
    _write(folder / "provider.csv", rows)
    return ["provider.csv"]


def _entries(shop: Shop) -> Iterator[_Entry]:
    for order in shop.orders:
        yield _Entry(order.time, "charge", order.charge, order.total, order)
    for each in shop.refunds:
        yield _Entry(each.time, "refund", each.id, -each.amount, each.order, each.is_by_hand)
        if each.failed:
            yield _Entry(each.failed, "refund_failure", each.id, each.amount, each.order)


def _row(id: str, entry: _Entry, export: Export) -> dict[str, object]:
    order, is_charge = entry.order, entry.type == "charge"
    if export == "balance-history":
        return {
            "id": id,
            "Type": entry.type,
            "Source": order.charge,
            "Amount": entry.amount,
            "Fee": 0,
            "Net": entry.amount,
            "Currency": order.currency.lower(),
            "Created (UTC)": f"{entry.time:%Y-%m-%d %H:%M}",
            "Description": f"Order {order.id}" if is_charge else "REFUND FOR CHARGE",
        }
    row: dict[str, object] = {
        "balance_transaction_id": id,
        "created_utc": f"{entry.time:%Y-%m-%d %H:%M:%S}",
        "currency": order.currency.lower(),
        "gross": entry.amount,
        "reporting_category": entry.type,
        "charge_id": order.charge,
    }
    if export == "itemized":
        row |= {"source_id": entry.source, "customer_id": order.customer}
    if export == "itemized-metadata":
        is_noted = entry.type == "refund" and not entry.is_by_hand
        row |= {
            "payment_metadata[order]": order.id,
            "refund_metadata[order]": order.id * is_noted,
            "refund_metadata[channel]": "assistant" * is_noted,
        }
    return row


def _refund_list(shop: Shop) -> dict[str, object]:
    refunds = [
        {
            "id": refund.id,
            "object": "refund",
            "amount": int(refund.amount * refund.order.cents),
            "charge": refund.order.charge,
            "created": int(refund.time.timestamp()),
            "currency": refund.order.currency.lower(),
            "status": "failed" if refund.failed else "succeeded",
        }
        for refund in shop.refunds
    ]
    return {"object": "list", "data": refunds, "has_more": False}


def _payments(shop: Shop) -> Iterator[dict[str, object]]:
    refunded: dict[Order, Decimal] = defaultdict(Decimal)
    for refund in shop.refunds:
        refunded[refund.order] += 0 if refund.failed else refund.amount
    for order in shop.orders:
        yield {
            "id": order.charge,
            "Created date (UTC)": f"{order.time:%Y-%m-%d %H:%M:%S}",
            "Amount": order.total,
            "Amount Refunded": refunded[order],
            "Currency": order.currency.lower(),
            "Status": "Refunded" if refunded[order] >= order.total else "Paid",
            "Customer ID": order.customer,
            "order_id (metadata)": order.id,
        }


def _write(path: Path, rows: Iterable[dict[str, object]]) -> None:
    first, *others = rows
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(first), lineterminator="\n")
        writer.writeheader()
        writer.writerows((first, *others))
