"""A provider by HTTP, mail and MCP, which fails at random and counts what it has applied."""

import json
import random
import select
import socket
import threading
import time
from collections import Counter, defaultdict
from socketserver import StreamRequestHandler

from tests.instrumentation.capture.wire import Http, Server

# Says which call of which piece of work a request is. The guard reads no such header.
LABEL = "X-Label"


class _Counting(Server):
    """Knows whether it is at work."""

    request_queue_size = 64

    def __init__(self, handler):
        super().__init__(handler)
        self._connections = set()

    def serve_forever(self, poll_interval):
        super().serve_forever(60)

    def shutdown(self):
        """Wakes it, so that it need not poll."""
        self.socket.shutdown(socket.SHUT_RDWR)
        super().shutdown()

    def is_busy(self):
        return select.select([self], [], [], 0)[0] or self._connections

    def get_request(self):
        self._connections.add(None)
        request, address = super().get_request()
        self._connections.add(request)
        self._connections.discard(None)
        return request, address

    def shutdown_request(self, request):
        super().shutdown_request(request)
        self._connections.discard(request)


class Provider(_Counting):
    def __init__(self, seed):
        super().__init__(_Handler)
        self.mail = _Counting(_Mail)
        self.mail.refund = self.refund
        self.seed = seed
        # By label, the ids of its refunds.
        self.refunds = defaultdict(list)
        # By call, the id that it made or was told.
        self.by_call = {}
        self._tries = Counter()
        self._by_key = {}
        self._lock = threading.Lock()

    def __enter__(self):
        self.mail.__enter__()
        return super().__enter__()

    def __exit__(self, *exception):
        self.mail.__exit__()
        super().__exit__()

    def refund(self, call, key, body):
        """A status, a body and whether it is a replay; or None, to hang up."""
        label = call.rpartition("|")[0]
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
            self.by_call[call] = id
            if key:
                self._by_key[key] = body, id
            return None if fault else (200, answer(id), bool(first))

    def wait_until_idle(self):
        """What a killed worker had sent may still be on its way."""
        deadline = time.monotonic() + 2
        while (self.is_busy() or self.mail.is_busy()) and time.monotonic() < deadline:
            time.sleep(0.002)


def answer(id):
    return {"id": id, "object": "refund", "status": "succeeded"}


class _Handler(Http):
    protocol_version = "HTTP/1.0"

    def do_POST(self):
        body, headers = self._body(), self.headers
        if len(body) < int(headers["Content-Length"]):
            return
        if self.path == "/mcp":
            reply = self._as_mcp(json.loads(body))
        else:
            reply = self.server.refund(headers[LABEL], headers["Idempotency-Key"], body)
        if not reply:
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

    def _as_mcp(self, message):
        if "id" not in message:
            return 202, {}, False
        if message["method"] == "initialize":
            version, server = message["params"]["protocolVersion"], {"name": "pay", "version": "1"}
            result = {"protocolVersion": version, "capabilities": {}, "serverInfo": server}
        elif message["method"] == "tools/list":
            result = {"tools": [{"name": "refund", "inputSchema": {"type": "object"}}]}
        elif reply := self.server.refund(self.headers[LABEL], None, b""):
            content = [{"type": "text", "text": json.dumps(reply[1])}]
            result = {"content": content, "isError": reply[0] != 200}
        else:
            return None
        return 200, {"jsonrpc": "2.0", "id": message["id"], "result": result}, False


class _Mail(StreamRequestHandler):
    """A client gives its label as its own name."""

    disable_nagle_algorithm = True

    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            word, said = line[:4].lower(), "250 ok"
            if word == b"ehlo":
                call = bytes.fromhex(line[5:].decode().strip()).decode()
            elif word == b"data":
                self.wfile.write(b"354 go on\r\n")
                if b".\r\n" not in self.rfile or not (reply := self.server.refund(call, None, b"")):
                    return
                said = f"250 {json.dumps(reply[1])}" if reply[0] == 200 else "451 later"
            self.wfile.write(f"{said}\r\n".encode())
