"""Providers' exports, made up, with the columns that their documentation gives."""

import csv
import io
import json
import time
from datetime import UTC, datetime


def table(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def clock(created):
    return f"{datetime.fromtimestamp(created, UTC):%Y-%m-%d %H:%M:%S}"


def stripe_refund(id, charge="ch_1", amount=4200, ago=0, **more):
    return {
        "id": id,
        "object": "refund",
        "amount": amount,
        "balance_transaction": f"txn_{id}",
        "charge": charge,
        "created": int(time.time()) - ago,
        "currency": "usd",
        "metadata": {},
        "payment_intent": None,
        "status": "succeeded",
        **more,
    }


def stripe_list(*refunds, has_more=False):
    return json.dumps({"object": "list", "data": refunds, "has_more": has_more}, indent=2)


def stripe_event(type, about, key=None):
    request = {"id": "req_1", "idempotency_key": key}
    return {
        "id": "evt_1",
        "object": "event",
        "type": type,
        "data": {"object": about},
        "request": request,
    }


def stripe_balance(*refunds, with_ids=False):
    return table(
        [
            {
                "balance_transaction_id": refund["balance_transaction"],
                "created_utc": clock(refund["created"]),
                "currency": refund["currency"],
                "gross": f"-{refund['amount'] // 100}.{refund['amount'] % 100:02}",
                "reporting_category": refund.get("category", "refund"),
            }
            | ({"source_id": refund["id"], "charge_id": refund["charge"]} if with_ids else {})
            for refund in refunds
        ]
    )


def plain_log(*refunds):
    return table(
        [
            {
                "id": refund["id"],
                "created": datetime.fromtimestamp(refund["created"], UTC).isoformat(),
                "kind": refund.get("kind", "refund"),
                "subject": refund["charge"],
                "amount": f"{refund['amount'] // 100}.{refund['amount'] % 100:02}",
                "currency": "USD",
                "key": refund.get("key"),
                "status": refund["status"],
            }
            for refund in refunds
        ]
    )


def adyen_refund(id, payment="P1", amount="42.00", ago=0, *, type="Refunded", batch=4):
    return {
        "Psp Reference": payment,
        "Creation Date": clock(int(time.time()) - ago),
        "TimeZone": "UTC",
        "Type": type,
        "Modification Reference": id,
        "Gross Currency": "USD",
        "Gross Debit (GC)": amount,
        "Batch Number": batch,
    }
