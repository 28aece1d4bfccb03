"""The services that the app calls, on loopback. They know no idempotency key."""

import json
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any, Literal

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
