"""The time from evidence on disk until `twice watch` has told a target of it."""

import subprocess
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from queue import SimpleQueue

from benchmarks.cases import Cases
from benchmarks.results import Row
from benchmarks.seed import THREADS, paid_twice
from benchmarks.workload import TWICE, Workload

_TURNS = 5
_PATIENCE_SECONDS = 300


def alerts(cases: Cases) -> Iterator[Row]:
    for share in (0.1, 1):
        workload = cases.audited(share).workload
        threads, delays = workload.threads, sorted(_delays(workload))
        yield Row(
            f"From a duplicate to its alert, at {threads:,} threads",
            f"{delays[0]:.1f} to {delays[-1]:.1f} s",
            figure=delays[-1],
            form=f"{{:.1f}} s, the slowest of {_TURNS}",
            required=10,
        )


def _delays(workload: Workload) -> Iterator[float]:
    arrived: SimpleQueue[tuple[float, str]] = SimpleQueue()

    class Target(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            arrived.put((time.monotonic(), body))
            self.send_response_only(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Target) as server:
        threading.Thread(target=server.serve_forever).start()
        command = [TWICE, "watch", workload.path, f"--notify=json://127.0.0.1:{server.server_port}"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as watcher:
            try:
                arrived.get(timeout=_PATIENCE_SECONDS)
                for turn in range(_TURNS):
                    # Apart from the burst before it, and at another point of the watcher's round.
                    time.sleep(10 + turn / _TURNS)
                    thread = paid_twice(workload.copies).thread
                    workload.grow(THREADS)
                    written, told, body = time.monotonic(), 0.0, ""
                    while thread not in body:
                        told, body = arrived.get(timeout=_PATIENCE_SECONDS)
                    yield told - written
            finally:
                watcher.terminate()
                server.shutdown()
