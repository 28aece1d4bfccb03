"""What cannot be read is a gap when it is repeated, and only then."""

import asyncio
import importlib
import logging
import os
import pickle
import socket
import ssl
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from socketserver import StreamRequestHandler

import aiohttp
import grpc
import httpx
import pycurl
import pytest
import requests

import twice
from tests.bench import chain
from tests.instrumentation.capture.repeats import gaps, gated
from tests.instrumentation.capture.wire import Server


class Echo(StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            self.wfile.write(line)


@pytest.fixture
def ways(bench, tmp_path, server):
    def append():
        with (tmp_path / "payouts.csv").open("a") as file:
            file.write("A-17,42.00\n")

    def rewrite():
        ledger.write_text(ledger.read_text() + "A-17,42.00\n")

    async def stream():
        reader, writer = await asyncio.open_connection("127.0.0.1", echo.port)
        writer.write(b"PAY\n")
        await reader.readline()
        writer.close()

    def curl():
        handle = pycurl.Curl()
        handle.setopt(pycurl.URL, server.url)
        handle.setopt(pycurl.POSTFIELDS, "order=7")
        assert isinstance(handle, pycurl.Curl)
        handle.perform_rb()

    (ledger := tmp_path / "ledger.csv").touch()
    with (
        Server(Echo) as echo,
        socket.create_connection(("127.0.0.1", echo.port)) as kept,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as program,
        ledger.open("a") as left_open,
    ):
        yield {
            "subprocess": lambda: subprocess.run(["true"], check=True),
            "system": lambda: os.system("true"),
            "append": append,
            "left-open": lambda: print("A-17,42.00", file=left_open),
            "rewrite": rewrite,
            "pipe": lambda: program.stdin.write(b"PAY\n"),
            "socket": lambda: kept.sendall(b"PAY\n"),
            "stream": stream,
            "pycurl": curl,
        }


@pytest.mark.parametrize(
    "way",
    [
        "subprocess",
        "system",
        "append",
        "left-open",
        "rewrite",
        "pipe",
        "socket",
        "stream",
        "pycurl",
    ],
)
def test_it_is_a_gap_above_a_gate_and_not_below(bench, ways, way):
    above = gated(bench, ways[way])
    assert (above.verdict, gaps(above)) == ("inconclusive", ["unread"])
    assert __file__ in above.report.run.gaps[0].what
    assert gated(bench, ways[way], "below", below=True).verdict == "clean"


def test_an_input_that_is_delivered_again_repeats_it(bench, ways):
    graph = chain(lambda state: ways["append"]())
    for thread, orders in (("same", (17, 17)), ("other", (18, 19))):
        for order in orders:
            bench.invoke(graph, {"item": "x", "order_id": f"A-{order}"}, thread)
    assert (gaps(bench.audit("same")), gaps(bench.audit("other"))) == (["unread"], [])


def test_a_grpc_call_is_noticed_unless_it_only_asks(bench):
    handler = grpc.unary_unary_rpc_method_handler(lambda request, context: b"")
    methods = grpc.method_handlers_generic_handler("Bank", {"Pay": handler, "GetOrder": handler})
    server = grpc.server(ThreadPoolExecutor(1), [methods])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
            paid = gated(bench, lambda: channel.unary_unary("/Bank/Pay")(b""))
            asked = gated(bench, lambda: channel.unary_unary("/Bank/GetOrder")(b""), "asks")
    finally:
        server.stop(0).wait()
    assert (gaps(paid), gaps(asked)) == (["unread"], [])


def test_the_machinery_around_a_gate_is_no_gap(
    bench, tmp_path, monkeypatch, tls_server, certificates
):
    (tmp_path / "noisy.py").write_text("import os\nos.system('true')\n")
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "payouts.csv").open("a").close()
    trust = ssl.create_default_context(cafile=certificates[0])

    async def busy():
        handler = logging.FileHandler(tmp_path / "app.log")
        handler.emit(logging.makeLogRecord({}))
        handler.close()
        importlib.import_module("noisy")
        del sys.modules["noisy"]
        (tmp_path / "draft.txt").write_text("Overwritten each time.")
        (tmp_path / "draft.txt").write_text((tmp_path / "draft.txt").read_text().upper())
        with tempfile.TemporaryFile() as scratch:
            scratch.write(b"Gone when it is closed.")
        await asyncio.get_running_loop().getaddrinfo("127.0.0.1", tls_server.port)
        await asyncio.to_thread(requests.get, tls_server.url, verify=certificates[0])
        async with httpx.AsyncClient(verify=trust) as client, aiohttp.ClientSession() as session:
            await client.get(tls_server.url)
            await (await session.get(tls_server.url, ssl=trust)).read()

    assert gated(bench, busy).verdict == "clean"


def test_a_declared_effect_says_what_it_did(bench, ways):
    def pay():
        with twice.effect("payout", "A-17"):
            ways["subprocess"]()

    result = gated(bench, pay)
    assert (gaps(result), result.delivered) == ([], {"A-17": (2, 2)})


def test_builtins_stay_what_they_are(bench):
    assert [pickle.loads(pickle.dumps(each)) for each in (open, os.system)] == [open, os.system]
