"""Servers on loopback that keep what they were sent, and the journal as the tests read it."""

import json
import select
import socket
import subprocess
import threading
import time
from collections import deque
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from socketserver import StreamRequestHandler, ThreadingTCPServer
from typing import TypedDict

from langgraph.graph import START, StateGraph

from twice.formats import attributes as names


@dataclass
class Reply:
    status: int = 200
    body: bytes | dict = field(default_factory=lambda: {"id": "re_1"})
    headers: dict = field(default_factory=dict)
    chunked: bool = False
    # The second half of the body waits for this event.
    pause: threading.Event | None = None


HANG_UP = Reply(status=0)


@dataclass
class Received:
    line: str
    headers: list
    body: bytes


class Server(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, handler, tls=None):
        super().__init__(("127.0.0.1", 0), handler)
        self.port = self.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.replies = deque()
        self.received = []
        self.on_request = lambda: None
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Clients hang up on purpose."""


class Http(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.server.received.append(Received(self.requestline, self.headers.items(), self._body()))
        self.server.on_request()
        reply = self.server.replies.popleft() if self.server.replies else Reply()
        if reply is HANG_UP:
            self.close_connection = True
            return
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        framing = (
            {"Transfer-Encoding": "chunked"} if reply.chunked else {"Content-Length": len(body)}
        )
        self.send_response(reply.status)
        for name, value in {"Content-Type": "application/json", **framing, **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        first, second = body[: len(body) // 2], body[len(body) // 2 :]
        self._write(first, reply)
        if reply.pause and not reply.pause.wait(5):
            self.close_connection = True
            return
        self._write(second, reply)
        self._write(b"", reply)

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST

    def do_CONNECT(self):
        """As a proxy, to a port on loopback."""
        with socket.create_connection(("127.0.0.1", self.path.rpartition(":")[2])) as onward:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {self.connection: onward, onward: self.connection}
            while data := (end := select.select(list(other), [], [])[0][0]).recv(65536):
                other[end].sendall(data)
        self.close_connection = True

    def _write(self, piece, reply):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece) if reply.chunked else piece)

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def log_message(self, *args):
        pass


class Smtp(StreamRequestHandler):
    """Knows nobody called `nobody`. A reply is its answer to a whole message."""

    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            answer = b"550 no such user" if b"nobody" in line else b"250 ok"
            if line.lower().startswith(b"data"):
                self.wfile.write(b"354 go on\r\n")
                self.server.received.append(b"".join(iter(self.rfile.readline, b".\r\n")))
                queued = b"250 queued as Q%d" % len(self.server.received)
                answer = self.server.replies.popleft() if self.server.replies else queued
            elif line.lower().startswith(b"quit"):
                answer = b"221 bye"
            if answer is HANG_UP:
                return
            self.wfile.write(answer + b"\r\n")


def unheard_port():
    """A socket that holds a port and does not listen, so that connections are refused."""
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    return held


class Journal:
    def __init__(self, folder):
        self.folder = folder

    @property
    def text(self):
        return "".join(file.read_text() for file in sorted(self.folder.glob("*.jsonl")))

    def records(self, type):
        spans = (
            json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"][0]
            for line in self.text.splitlines()
        )
        records = (
            {"name": span["name"]} | {a["key"]: _value(a["value"]) for a in span["attributes"]}
            for span in spans
        )
        return [record for record in records if record[names.TYPE] == type]

    def ended(self, type="request"):
        """The end records, once it is checked that each span has just a start and an end."""
        records = self.records(type)
        ends = [record for record in records if names.OUTCOME in record]
        assert sorted(r[names.ID] for r in records) == sorted([r[names.ID] for r in ends] * 2)
        return ends

    def column(self, *attributes, type="request"):
        rows = [tuple(record.get(name) for name in attributes) for record in self.ended(type)]
        return rows if len(attributes) > 1 else [row[0] for row in rows]


def _value(value):
    ((kind, content),) = value.items()
    return int(content) if kind == "intValue" else content


class State(TypedDict, total=False):
    result: object


def graph_of(node, **options):
    builder = StateGraph(State).add_node("act", node, **options)
    return builder.add_edge(START, "act")


def in_node(action):
    return graph_of(lambda state: {"result": action()}).compile().invoke({})["result"]


def free_port():
    with unheard_port() as held:
        return held.getsockname()[1]


@contextmanager
def serving(command, port, **options):
    """Runs a server's process, from when it listens."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        try:
            while True:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                assert process.poll() is None
                time.sleep(0.05)
            yield
        finally:
            process.kill()
