"""A payment provider on loopback, which honours idempotency keys and fails when told to.

with Provider(log=folder / "provider.csv") as provider:
    provider.fail("return-99", "lost-response")
    provider.client.refund("return-99", Decimal("42.00"), "USD")  # raises; the refund is paid
    provider.applied("refund", "return-99")  # 1
"""

import csv
import json
import sys
import threading
from collections import defaultdict, deque
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Literal, Self

import msgspec

from twice_samples.client import KEY_HEADER, REPLAY_HEADER, Client

Failure = Literal["503", "lost-response"]

_KINDS = {"/refunds": "refund", "/notices": "notice"}
_COLUMNS = ("id", "created", "kind", "subject", "amount", "currency", "key", "status")


class _Body(msgspec.Struct, frozen=True):
    subject: str
    amount: str = ""
    currency: str = ""


@dataclass(frozen=True)
class Received:
    """One well-formed request, and what the provider did about it."""

    kind: str
    subject: str
    key: str | None
    outcome: Literal["applied", "replayed", "refused"]
    id: str | None
    # None when the response was dropped.
    status: HTTPStatus | None


class Provider:
    """Serves `POST /refunds` and `POST /notices` on a free port while its `with` block lasts.

    A body is JSON with `subject` and, for a refund, `amount` and `currency` as strings.
    `log`, if given, is written anew as a plain provider log.
    """

    def __init__(self, log: Path | None = None) -> None:
        self.received: list[Received] = []
        self._log = log
        self._failures: dict[tuple[str, str], deque[Failure]] = defaultdict(deque)
        self._first_use: dict[str, tuple[str, _Body, str]] = {}
        self._records = 0
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._write_log("w", _COLUMNS)
        self._server = _Server(self)
        port = self._server.server_address[1]
        self.url = f"http://127.0.0.1:{port}"
        self.client = Client("127.0.0.1", port)
        # The argument is how often the server looks for a shutdown.
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def fail(self, subject: str, how: Failure, *, times: int = 1, kind: str = "refund") -> None:
        """Fail the next requests for a subject: refuse with 503, or apply and then hang up."""
        with self._lock:
            self._failures[kind, subject].extend([how] * times)

    def applied(self, kind: str, subject: str) -> int:
        """How many times an effect really happened."""
        return sum(
            (request.kind, request.subject, request.outcome) == (kind, subject, "applied")
            for request in self.received
        )

    def _receive(self, kind: str, body: _Body, key: str | None) -> Received:
        with self._lock:
            scripted = self._failures[kind, body.subject]
            failure = scripted.popleft() if scripted else None
            first = self._first_use.get(key) if key else None
            outcome: Literal["applied", "replayed", "refused"]
            if failure == "503":
                outcome, record, status = "refused", None, HTTPStatus.SERVICE_UNAVAILABLE
            elif first is None:
                outcome, record, status = "applied", self._apply(kind, body, key), HTTPStatus.OK
            elif first[:2] == (kind, body):
                outcome, record, status = "replayed", first[2], HTTPStatus.OK
            else:
                outcome, record, status = "refused", None, HTTPStatus.UNPROCESSABLE_ENTITY
            sent = None if failure == "lost-response" else status
            self.received.append(Received(kind, body.subject, key, outcome, record, sent))
            return self.received[-1]

    def _apply(self, kind: str, body: _Body, key: str | None) -> str:
        self._records += 1
        record = f"{kind[:2]}_{self._records:06}"
        if key:
            self._first_use[key] = (kind, body, record)
        now = datetime.now(UTC).isoformat()
        row = (record, now, kind, body.subject, body.amount, body.currency, key or "", "succeeded")
        self._write_log("a", row)
        return record

    def _write_log(self, mode: Literal["w", "a"], row: tuple[str, ...]) -> None:
        if self._log:
            with self._log.open(mode, encoding="utf-8", newline="") as file:
                csv.writer(file).writerow(row)


class _Server(ThreadingTCPServer):
    request_queue_size = 128

    def __init__(self, provider: Provider) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.provider = provider

    def handle_error(self, request: object, client_address: object) -> None:
        """A client that is killed in mid-request is part of the show."""
        if not isinstance(sys.exception(), ConnectionError):
            raise


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    # A client that connects and says nothing must not hold up the shutdown for ever.
    timeout = 5

    def do_POST(self) -> None:
        try:
            content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            kind, body = _KINDS[self.path], msgspec.json.decode(content, type=_Body)
        except KeyError:
            self._reply(HTTPStatus.NOT_FOUND)
        except (ValueError, msgspec.DecodeError):
            self._reply(HTTPStatus.BAD_REQUEST)
        else:
            received = self.server.provider._receive(kind, body, self.headers.get(KEY_HEADER))
            if received.status:
                self._reply(received.status, received.id, replayed=received.outcome == "replayed")

    def _reply(self, status: HTTPStatus, record: str | None = None, replayed: bool = False) -> None:
        content = json.dumps({"id": record} if record else {"error": status.phrase}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        if replayed:
            self.send_header(REPLAY_HEADER, "true")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: object) -> None:
        """Keep the terminal for Twice's own output."""
