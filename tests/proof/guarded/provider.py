"""A provider that speaks as Stripe does, fails at random, and counts what it has applied."""

import json
import random
import select
import threading
import time
from collections import Counter, defaultdict

from tests.instrumentation.capture.wire import Http, Server

# Says which piece of work a request is. The guard reads no such header.
LABEL = "X-Label"


class Provider(Server):
    def __init__(self, seed):
        super().__init__(_Handler)
        self.seed = seed
        # By label, the ids of its refunds.
        self.refunds = defaultdict(list)
        self._tries = Counter()
        self._by_key = {}
        self._connections = 0
        self._lock = threading.Lock()

    def refund(self, label, key, body):
        """A status, a body and whether it is a replay; or None, to hang up."""
        with self._lock:
            self._tries[label] += 1
            dice = random.Random(f"provider {self.seed} {label} {self._tries[label]}")
            fault = dice.choice([429, 503, "lost", "lost"]) if dice.random() < 0.15 else None
            if fault in (429, 503):
                return fault, {"error": {"type": "api_error", "message": "Later."}}, False
            first = self._by_key.get(key)
            if first and first[0] != body:
                return 400, {"error": {"type": "idempotency_error", "message": "Other."}}, False
            id = first[1] if first else f"re_{sum(map(len, self.refunds.values())) + 1:06}"
            if not first:
                self.refunds[label].append(id)
            if key:
                self._by_key[key] = body, id
            return None if fault else (200, answer(id), bool(first))

    def wait_until_idle(self):
        """What a killed worker had sent may still be on its way."""
        deadline = time.monotonic() + 2
        while select.select([self], [], [], 0)[0] or self._connections:
            if time.monotonic() > deadline:
                return
            time.sleep(0.002)

    def get_request(self):
        with self._lock:
            self._connections += 1
        return super().get_request()

    def shutdown_request(self, request):
        super().shutdown_request(request)
        with self._lock:
            self._connections -= 1


def answer(id):
    return {"id": id, "object": "refund", "status": "succeeded"}


class _Handler(Http):
    protocol_version = "HTTP/1.0"

    def do_POST(self):
        body, headers = self._body(), self.headers
        if len(body) < int(headers["Content-Length"]):
            return
        if not (reply := self.server.refund(headers[LABEL], headers["Idempotency-Key"], body)):
            return
        status, fields, is_replay = reply
        content = json.dumps(fields).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(content))
        if is_replay:
            self.send_header("Idempotent-Replayed", "true")
        self.end_headers()
        self.wfile.write(content)
