"""Every HTTP client gives the same record, and is none the wiser."""

import asyncio
import gc
import gzip
import http.client
import inspect
import os
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import aiohttp
import httpx
import pytest
import requests
import urllib3

import twice
from tests.instrumentation.capture import clients
from tests.instrumentation.capture.wire import HANG_UP, Reply, graph_of, in_node, unheard_port
from tests.instrumentation.journals import ended
from twice.formats import attributes as names


@pytest.mark.parametrize("which", ["server", "tls_server"])
def test_a_write_is_on_disk_before_it_arrives_and_ended_when_it_returns(
    send, journal, which, request
):
    server = request.getfixturevalue(which)
    on_arrival = []
    server.on_request = lambda: on_arrival.extend(journal.records("request"))

    def node():
        send(f"{server.url}/v1/orders/4711/cancel?why=late", headers={"Idempotency-Key": '"k-1"'})
        return journal.ended()

    (span,) = in_node(node)
    (start,) = on_arrival
    assert names.OUTCOME not in start
    assert start.items() <= span.items()
    assert span.items() >= {
        "name": "POST /v1/orders/{id}/cancel",
        names.PARENT: journal.ended("execution")[0][names.ID],
        names.METHOD: "POST",
        names.HOST: "127.0.0.1",
        names.PORT: server.port,
        names.PATH: "/v1/orders/{id}/cancel",
        names.ROLE: "effect",
        names.KEY: "k-1",
        names.KEY_ORIGIN: "app",
        names.OUTCOME: "applied",
        names.STATUS: 200,
        names.PROVIDER_ID: "re_1",
        names.CODE_FILE: clients.__file__,
    }.items()  # fmt: skip


@pytest.mark.parametrize(
    "reply",
    [
        Reply(chunked=True),
        Reply(body=gzip.compress(b'{"id": "re_1"}'), headers={"Content-Encoding": "gzip"}),
        Reply(headers={"Connection": "close"}),
    ],
    ids=["chunked", "gzip", "closing"],
)
@pytest.mark.parametrize("body", [lambda: b"one two", lambda: iter([b"one ", b"two"])])
def test_both_ends_see_the_same_bytes_with_and_without_capture(send, server, journal, reply, body):
    server.replies.extend([reply, reply])
    captured = send(f"{server.url}/orders", body())
    twice.uninstrument()
    assert send(f"{server.url}/orders", body()) == captured
    assert server.received[0] == server.received[1]
    assert journal.column(names.PROVIDER_ID) == ["re_1"]


def test_a_streamed_body_gets_its_content_on_the_end_record(send, server, journal):
    send(f"{server.url}/orders", b'{"a": 1, "b": 2}')
    send(f"{server.url}/orders", iter([b'{"b": 2,', b' "a": 1}']))
    whole, streamed = journal.column(names.CONTENT)
    assert whole == streamed
    assert names.CONTENT not in journal.records("request")[2]


def test_a_lost_response_is_unknown(send, server, journal):
    server.replies.append(HANG_UP)
    with pytest.raises(Exception) as raised:  # noqa: PT011
        send(f"{server.url}/orders")
    (span,) = journal.ended()
    assert (span[names.OUTCOME], len(server.received)) == ("unknown", 1), raised
    assert span[names.ERROR_TYPE]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_refused_connection_is_refused_and_has_its_content(send, server, journal, scheme):
    with unheard_port() as held, pytest.raises(Exception, match=r"(?i)refused|connect"):
        send(f"{scheme}://127.0.0.1:{held.getsockname()[1]}/orders")
    send(f"{server.url}/orders")
    assert journal.column(names.OUTCOME) == ["refused", "applied"]
    assert len(set(journal.column(names.CONTENT))) == 1


def test_a_failed_handshake_is_refused(send, tls_server, journal):
    with pytest.raises(Exception, match="CERTIFICATE_VERIFY_FAILED"):
        send(f"{tls_server.url}/orders", authority=None)
    assert journal.column(names.OUTCOME) == ["refused"]


def test_reads_are_recorded_only_inside_a_span(send, server, journal):
    send(f"{server.url}/outside", None, method="GET")
    send(f"{server.url}/outside")
    in_node(lambda: send(f"{server.url}/inside", None, method="GET"))
    outside, inside = journal.ended()
    assert (outside[names.ROLE], names.PARENT in outside) == ("presumed", False)
    assert (inside[names.ROLE], names.PROVIDER_ID in inside) == ("read", False)


def test_no_secret_reaches_the_journal(send, server, journal):
    server.replies.extend([Reply(body={"id": "hush hush", "token": "hush"}), HANG_UP])
    url = f"{server.url}/api/webhooks/123/hush?token=hush"
    headers = {"Authorization": "Bearer hush", "Cookie": "session=hush"}
    send(url, b'{"password": "hush", "to": "hush@example.com"}', headers)
    with pytest.raises(Exception):  # noqa: B017, PT011
        send(url, b"hush", headers)
    assert journal.column(names.PATH) == ["/api/webhooks/{id}/{id}"] * 2
    assert "hush" not in journal.text


def test_each_retry_and_redirect_is_a_request(server, journal):
    server.replies.extend([Reply(503), HANG_UP, Reply(307, headers={"Location": "/moved"})])
    retries = urllib3.Retry(status_forcelist=[503], allowed_methods=None)
    urllib3.PoolManager(retries=retries).request("POST", f"{server.url}/orders", body=b"x")
    assert journal.column(names.PATH, names.OUTCOME) == [
        ("/orders", "unknown"),
        ("/orders", "unknown"),
        ("/orders", "refused"),
        ("/moved", "applied"),
    ]


def test_a_request_written_by_hand_is_seen(server, journal):
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.request("POST", "/orders", b"hello")
    connection.getresponse().read()
    connection.putrequest("POST", "/orders")
    connection.putheader("Content-Length", 5)
    connection.endheaders()
    connection.send(b"hel")
    connection.send(b"lo")
    connection.getresponse().read()
    first, second = journal.column(names.CONTENT, names.OUTCOME)
    assert first == second


def test_a_request_whose_response_is_never_asked_for_is_unknown(server, journal):
    http.client.HTTPConnection("127.0.0.1", server.port).request("POST", "/orders", b"x")
    assert journal.column(names.OUTCOME) == ["unknown"]


def test_a_proxy_is_seen_through(server, journal):
    """The server stands in for the proxy. Nothing is sent to the port in the URL."""
    url = "http://user:hush@localhost:81/orders"
    urllib3.ProxyManager(server.url).request("POST", url, body=b"x")
    httpx.post(url, content=b"x", proxy=server.url)
    assert len(server.received) == 2
    assert journal.column(names.HOST, names.PORT, names.PATH) == [("localhost", 81, "/orders")] * 2
    assert "hush" not in journal.text


def test_a_tunnel_is_no_request_and_no_part_of_one(server, tls_server, certificates, journal):
    url, trust = f"{tls_server.url}/orders", clients.trusting(certificates[0])

    async def with_aiohttp():
        async with aiohttp.ClientSession() as session:
            await (await session.post(url, data=b"x", proxy=server.url, ssl=trust)).read()

    connection = http.client.HTTPSConnection("127.0.0.1", server.port, context=trust)
    connection.set_tunnel("127.0.0.1", tls_server.port)
    connection.request("POST", "/orders", iter([b"x"]))
    connection.getresponse().read()
    urllib3.ProxyManager(server.url, ssl_context=trust).request("POST", url, body=b"x")
    httpx.post(url, content=b"x", proxy=server.url, verify=trust)
    asyncio.run(with_aiohttp())
    rows = journal.column(names.PORT, names.OUTCOME, names.CONTENT)
    assert rows == [(tls_server.port, "applied", rows[0][2])] * 4


@pytest.mark.parametrize("step", ["attributes", "outcome"])
def test_a_failure_of_capture_leaves_a_gap_and_the_app_alone(
    send, server, journal, monkeypatch, expects_twice_errors, step
):
    monkeypatch.setattr(f"twice.formats.http.reading.Reading.{step}", lambda *_: 1 / 0)
    assert in_node(lambda: send(f"{server.url}/orders")) == (200, b'{"id": "re_1"}')
    monkeypatch.undo()
    # On an event loop the mark is written in the background.
    twice.uninstrument()
    assert list(journal.folder.glob("*.lost"))


def _stream_with_requests(url, go_on):
    pieces = requests.post(url, stream=True).iter_content(None)
    return next(pieces), go_on(), b"".join(pieces)


def _stream_with_httpx(url, go_on):
    with httpx.stream("POST", url) as response:
        pieces = response.iter_bytes()
        return next(pieces), go_on(), b"".join(pieces)


def _stream_with_aiohttp(url, go_on):
    async def stream():
        async with aiohttp.ClientSession() as session, session.post(url) as response:
            return await response.content.readany(), go_on(), await response.content.read()

    return asyncio.run(stream())


@pytest.mark.parametrize("read", [_stream_with_requests, _stream_with_httpx, _stream_with_aiohttp])
def test_streams_stay_lazy(read, server, journal):
    """The server holds back the rest until the app has had the first piece."""
    pause = threading.Event()
    server.replies.append(Reply(chunked=True, pause=pause))
    assert read(f"{server.url}/orders", pause.set) == (b'{"id": ', None, b'"re_1"}')
    assert journal.column(names.PROVIDER_ID) == ["re_1"]


def test_an_unread_response_ends_when_it_is_dropped_or_its_node_ends(server, journal):
    def node():
        urllib.request.urlopen(f"{server.url}/dropped", b"x")
        assert journal.column(names.OUTCOME) == ["applied"]
        return urllib.request.urlopen(f"{server.url}/kept", b"x")

    kept = in_node(node)
    assert journal.column(names.OUTCOME) == ["applied", "applied"]
    assert kept.read() == b'{"id": "re_1"}'
    assert len(journal.ended()) == 2


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_leaves_its_parents_requests_alone(server, journal):
    response = urllib.request.urlopen(f"{server.url}/orders", b"x")
    if not (child := os.fork()):
        response.close()
        os._exit(0)
    os.waitpid(child, 0)
    response.read()
    assert journal.column(names.PROVIDER_ID) == ["re_1"]


@pytest.mark.parametrize("session", [httpx.AsyncClient, aiohttp.ClientSession])
def test_a_cancelled_request_is_unknown(session, server, journal):
    async def node(state):
        loop, answer = asyncio.get_running_loop(), threading.Event()
        async with session() as client:
            call = asyncio.ensure_future(client.post(f"{server.url}/orders"))
            server.on_request = lambda: (loop.call_soon_threadsafe(call.cancel), answer.wait(5))
            await asyncio.wait([call])
            answer.set()

    asyncio.run(graph_of(node).compile().ainvoke({}))
    assert journal.column(names.OUTCOME, names.ERROR_TYPE) == [("unknown", "CancelledError")]


def test_the_apps_own_pool_gets_the_nodes_span_and_nothing_else(server, journal):
    tenant = ContextVar("tenant", default="none")

    def node(state):
        tenant.set("acme")
        with ThreadPoolExecutor() as pool:
            pool.submit(requests.post, f"{server.url}/orders").result()
            assert pool.submit(tenant.get).result() == "none"
            assert pool.submit(dict, span=1, work=2).result() == {"span": 1, "work": 2}

    graph_of(node).compile().invoke({})
    assert journal.column(names.PARENT) == journal.column(names.ID, type="execution")


def test_multipart_boundaries_are_no_part_of_the_content(server, journal):
    async def with_aiohttp(text):
        form = aiohttp.FormData({"to": "ann"})
        form.add_field("file", text, filename="a.txt", content_type="text/plain")
        async with aiohttp.ClientSession() as session:
            await (await session.post(server.url, data=form)).read()

    for text in (b"one", b"two"):
        for library in (requests, httpx):
            files = {"file": ("a.txt", text, "text/plain")}
            library.post(server.url, data={"to": "ann"}, files=files)
        asyncio.run(with_aiohttp(text))
    contents = journal.column(names.CONTENT)
    assert contents == [contents[0]] * 3 + [contents[3]] * 3
    assert contents[0] != contents[3]


def test_finished_requests_are_not_kept(send, server, journal):
    def node():
        send(f"{server.url}/orders")
        gc.collect()
        return [item for item in gc.get_objects() if type(item).__name__ == "HttpRequest"]

    assert in_node(node) == []


def test_uninstrument_puts_everything_back(tmp_path):
    owners = [http.client.HTTPConnection, urllib3.HTTPConnectionPool, aiohttp.ClientResponse]

    def methods():
        return [id(inspect.getattr_static(owner, name)) for owner in owners for name in vars(owner)]

    before = methods()
    twice.instrument(tmp_path)
    assert methods() != before
    twice.uninstrument()
    assert methods() == before


@pytest.mark.parametrize(("status", "error"), [(200, None), (404, "404"), (500, "500")])
def test_an_answer_from_400_up_is_an_error_of_the_span(journal, server, tmp_path, status, error):
    server.replies.append(Reply(status))
    requests.post(server.url)
    (span,) = ended(tmp_path / "journal")
    assert span["attributes"].get(names.ERROR_TYPE) == error
    assert span.get("status") == (error and {"code": 2})
