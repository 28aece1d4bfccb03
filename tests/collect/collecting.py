"""Real collectors on loopback: one in a thread, and the command itself."""

import http.client
import json
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from types import SimpleNamespace

from twice_audit._case import find_case
from twice_audit._collect.server import Server
from twice_audit._opening import open_index

JSON = "application/json"
PROTOBUF = "application/x-protobuf"
TOKEN = "open-sesame-7f3a"


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


class Collector:
    """It keeps its port when it is started again."""

    def __init__(self, case):
        self.case = case
        self.received = case / "journal" / "received"
        self.port = 0

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def start(self):
        self._server = Server(self.case, "127.0.0.1", self.port)
        self.port = int(self._server.url.rpartition(":")[2])
        self._thread = threading.Thread(target=self._server.serve)
        self._thread.start()

    def stop(self):
        self._server.stop()
        self._thread.join()

    def post(self, body, path="/v1/traces", type=JSON, method="POST", **headers):
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request(method, path, body, {"Content-Type": type, **headers})
            response = connection.getresponse()
            return SimpleNamespace(
                status=response.status, headers=response.headers, body=response.read()
            )

    def files(self, pattern="*.jsonl"):
        return contents(self.received, pattern)

    def spans(self):
        """Those of every whole line, read with nothing of Twice's."""
        return [
            span
            for content in self.files().values()
            for line in content.split(b"\n")[:-1]
            for group in json.loads(line)["resourceSpans"]
            for scope in group["scopeSpans"]
            for span in scope["spans"]
        ]

    @contextmanager
    def index(self, checkpoints=None):
        with open_index(find_case(self.case, checkpoints=checkpoints)) as index:
            yield index


class Command(Collector):
    def start(self):
        self.process = twice("collect", self.case, "--port", self.port)
        self.greeting = self.process.stdout.readline()
        self.port = int(re.search(r"http://127.0.0.1:(\d+)", self.greeting)[1])

    def stop(self):
        self.process.kill()
        return self.process.communicate()


def twice(*arguments, cwd=None, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", "twice_cli", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=cwd,
        env=os.environ | environment,
    )


def contents(folder, pattern="*.jsonl"):
    return {file.name: file.read_bytes() for file in folder.glob(pattern)}


def span(number, **fields):
    times = {"startTimeUnixNano": "1700000000000000000", "endTimeUnixNano": 1700000001000000000}
    return {"traceId": "AB" * 16, "spanId": f"{number:016x}", "name": "work", **times, **fields}


def batch(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}
