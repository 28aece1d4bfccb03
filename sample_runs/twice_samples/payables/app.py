"""Pays suppliers' invoices through a bank's API, and books them in SQLite. It imports no Twice.

check -> approve -> pay -> book
"""

import json
import sqlite3
import uuid
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, TypedDict
from urllib.request import ProxyHandler, Request, build_opener

from langgraph.graph import END, START, StateGraph
from langgraph.types import RetryPolicy, interrupt

SCHEMA = """
CREATE TABLE ledger (invoice_no, supplier_id, amount_cents, currency, booked_at);
CREATE TABLE invoices (number PRIMARY KEY, status);
"""
NEEDS_APPROVAL_ABOVE = Decimal(2000)
_RETRY = RetryPolicy(initial_interval=0.01, jitter=False, retry_on=OSError)


class Invoice(TypedDict):
    number: str
    supplier: str
    total: str


class State(TypedDict, total=False):
    invoice: Invoice
    approved: bool
    transfer: str


@dataclass(frozen=True)
class Payables:
    api: str
    books: Path

    def graph(self) -> StateGraph[State]:
        builder = StateGraph(State)
        for node in (self.check, self.approve, self.pay, self.book):
            builder.add_node(node, retry_policy=_RETRY)
        builder.add_edge(START, "check").add_edge("check", "approve").add_edge("pay", "book")
        return builder.add_conditional_edges(
            "approve", lambda state: "pay" if state["approved"] else END, ["pay", END]
        )

    def check(self, state: State) -> State:
        self._set_status(state["invoice"], "received")
        return {}

    def approve(self, state: State) -> State:
        invoice = state["invoice"]
        order = self._post("/purchase-orders/search", {"supplierId": invoice["supplier"]})
        if Decimal(invoice["total"]) <= NEEDS_APPROVAL_ABOVE:
            return {"approved": True}
        return {"approved": interrupt({**invoice, "order": order["id"]}) == "yes"}

    def pay(self, state: State) -> State:
        invoice = state["invoice"]
        transfer = self._post(
            "/transfers",
            {
                "requestId": str(uuid.uuid4()),
                "creditor": {"supplierId": invoice["supplier"]},
                "remittance": {"invoiceNumber": invoice["number"]},
                "instructedAmount": {"value": invoice["total"], "currency": "EUR"},
            },
        )["id"]
        # If this fails, the whole node runs again.
        while self._post("/transfers/status", {"transferId": transfer})["status"] == "pending":
            pass
        return {"transfer": transfer}

    def book(self, state: State) -> State:
        invoice = state["invoice"]
        cents = int(Decimal(invoice["total"]) * 100)
        self._commit(
            "INSERT INTO ledger VALUES (?, ?, ?, 'EUR', ?)",
            (invoice["number"], invoice["supplier"], cents, datetime.now(UTC).isoformat()),
        )
        self._set_status(invoice, "paid")
        return {}

    def _set_status(self, invoice: Invoice, status: str) -> None:
        self._commit(
            "INSERT INTO invoices VALUES (?, ?) ON CONFLICT DO UPDATE SET status = excluded.status",
            (invoice["number"], status),
        )

    def _commit(self, statement: str, values: tuple[object, ...]) -> None:
        with closing(sqlite3.connect(self.books)) as books, books:
            books.execute(statement, values)

    def _post(self, path: str, body: dict[str, Any]) -> Any:
        headers = {"Content-Type": "application/json"}
        request = Request(self.api + path, json.dumps(body).encode(), headers)
        with build_opener(ProxyHandler({})).open(request, timeout=10) as response:
            return json.load(response)
