"""Times Phoenix on a journal's spans: `phoenix_ingest.py JOURNAL SCRATCH`, in its own network.

The clock runs from the first request until the last span can be queried. Starting the server
and turning JSON into protobuf are left out.
"""

import base64
import json
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection
from importlib.metadata import version
from pathlib import Path

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

PORT = 6006
# As many as OpenTelemetry's batch processor sends at once.
BATCH = 512


def finished_spans(journal: Path) -> list[dict]:
    spans = [
        json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"][0]
        for file in sorted(journal.iterdir())
        for line in file.read_bytes().splitlines()
    ]
    for span in spans:
        # OTLP's JSON has ids in hex, and protobuf's in base64.
        for name in ("traceId", "spanId", "parentSpanId"):
            span[name] = base64.b64encode(bytes.fromhex(span[name])).decode()
    return [span for span in spans if "endTimeUnixNano" in span]


def export_request(spans: list[dict]) -> bytes:
    request = {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}
    return ParseDict(request, ExportTraceServiceRequest()).SerializeToString()


def post(path: str, body: bytes, content_type: str) -> bytes:
    with closing(HTTPConnection("127.0.0.1", PORT)) as connection:
        connection.request("POST", path, body, {"Content-Type": content_type})
        response = connection.getresponse()
        assert response.status == 200, response.read()
        return response.read()


def queryable() -> int | None:
    query = json.dumps({"query": "{ projects { edges { node { recordCount } } } }"}).encode()
    try:
        answer = json.loads(post("/graphql", query, "application/json"))
    except ConnectionRefusedError:
        return None
    return sum(edge["node"]["recordCount"] for edge in answer["data"]["projects"]["edges"])


def stored(database: Path) -> int:
    """Cheaper for Phoenix than being asked over and over."""
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        return connection.execute("SELECT count(*) FROM spans").fetchone()[0]


def main(journal: Path, scratch: Path) -> None:
    if subprocess.check_output(["ip", "link", "show", "up"]):
        raise SystemExit("Run this in a network namespace of its own.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    spans = finished_spans(journal)
    requests = [export_request(spans[at : at + BATCH]) for at in range(0, len(spans), BATCH)]
    settings = {
        "HOME": str(scratch),
        "PHOENIX_WORKING_DIR": str(scratch),
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": str(PORT),
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    }
    log = scratch / "phoenix.log"
    command = [Path(sys.executable).with_name("phoenix"), "serve"]
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=settings, stdout=output, stderr=output) as server,
    ):

        def wait_until(done: Callable[[], bool]) -> None:
            deadline = time.monotonic() + 600
            while not done():
                if server.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"Phoenix did not finish:\n{log.read_text()[-3000:]}")
                time.sleep(0.1)

        try:
            wait_until(lambda: queryable() == 0)
            began = time.perf_counter()
            for request in requests:
                post("/v1/traces", request, "application/x-protobuf")
            wait_until(lambda: stored(scratch / "phoenix.db") == len(spans))
            wait_until(lambda: queryable() == len(spans))
            took = time.perf_counter() - began
        finally:
            server.kill()
    print(json.dumps({"spans": len(spans), "seconds": took, "version": version("arize-phoenix")}))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
