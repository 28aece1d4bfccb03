"""A bank on loopback, and the invoices that a queue hands the app, each on a thread of its own."""

import json
import sqlite3
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from twice_samples.payables.app import SCHEMA, Invoice, Payables
from twice_samples.recording import recording

# What goes wrong, once, with an invoice.
Trouble = Literal["status-503", "lost-response"]


class Bank(HTTPServer):
    def __init__(self, troubles: Mapping[str, Trouble]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # The invoice of each transfer that was made.
        self.transfers: dict[str, str] = {}
        self._troubles = dict(troubles)
        self._polls: Counter[str] = Counter()

    @contextmanager
    def running(self) -> Iterator[None]:
        with self:
            threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield
            finally:
                self.shutdown()

    def answer(self, path: str, body: Any) -> tuple[HTTPStatus, dict[str, str]] | None:
        if path == "/transfers":
            id, invoice = f"tr_{len(self.transfers) + 1:04}", body["remittance"]["invoiceNumber"]
            self.transfers[id] = invoice
            is_lost = self._strikes(invoice, "lost-response")
            return None if is_lost else (HTTPStatus.CREATED, {"id": id})
        if path == "/transfers/status":
            id = body["transferId"]
            if self._strikes(self.transfers[id], "status-503"):
                return HTTPStatus.SERVICE_UNAVAILABLE, {}
            self._polls[id] += 1
            return HTTPStatus.OK, {"status": "settled" if self._polls[id] > 1 else "pending"}
        return HTTPStatus.OK, {"id": f"PO-{body['supplierId']}"}

    def _strikes(self, invoice: str, trouble: Trouble) -> bool:
        return self._troubles.get(invoice) == trouble and bool(self._troubles.pop(invoice))


class _Handler(BaseHTTPRequestHandler):
    server: Bank
    timeout = 5

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if answer := self.server.answer(self.path, body):
            content = json.dumps(answer[1]).encode()
            self.send_response(answer[0])
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, format: str, *args: object) -> None:
        """Keep the terminal for Twice's own output."""


def _invoice(number: int, supplier: int, total: str) -> Invoice:
    return {"number": f"INV-{number}", "supplier": f"S-{supplier}", "total": total}


INVOICES = (
    _invoice(2201, 11, "1280.00"),
    # Two suppliers ask for one amount, and one supplier for it twice.
    _invoice(2202, 12, "450.00"),
    _invoice(2203, 13, "450.00"),
    _invoice(2204, 13, "450.00"),
    _invoice(2205, 14, "7400.00"),
    _invoice(2206, 15, "312.40"),
    _invoice(2207, 16, "96.15"),
    # The rent, for two months.
    _invoice(2208, 17, "2600.00"),
    _invoice(2209, 17, "2600.00"),
    # The queue delivers the first again.
    _invoice(2201, 11, "1280.00"),
)
TROUBLES: dict[str, Trouble] = {"INV-2206": "status-503", "INV-2207": "lost-response"}


class Truth(NamedTuple):
    """The invoice of each transfer that the bank made, and of each row of the ledger."""

    transfers: list[str]
    bookings: list[str]


def record_morning(folder: Path) -> Truth:
    bank = Bank(TROUBLES)
    with TemporaryDirectory(prefix="twice-") as elsewhere, bank.running():
        app = Payables(bank.url, Path(elsewhere, "books.sqlite"))
        with closing(sqlite3.connect(app.books)) as books:
            books.executescript(SCHEMA)
            with recording(folder, settings=False) as checkpointer:
                graph = app.graph().compile(checkpointer, name="payables")
                for number, invoice in enumerate(INVOICES, start=1):
                    config: RunnableConfig = {"configurable": {"thread_id": f"job-{number:02}"}}
                    if "__interrupt__" in graph.invoke({"invoice": invoice}, config):
                        graph.invoke(Command(resume="yes"), config)
            bookings = [number for (number,) in books.execute("SELECT invoice_no FROM ledger")]
    return Truth(list(bank.transfers.values()), bookings)
