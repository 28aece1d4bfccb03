"""How a server is asked, and what becomes of odd answers. The live tests have a real one."""

import json
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import UUID
from zipfile import ZipFile

import pytest

import twice_audit
from tests.audit.sources.checkpoints.stores import twice_says
from tests.bench import chain
from tests.postgres import PASSWORD
from twice._langgraph import graphs
from twice.formats import attributes
from twice_audit._case import find_case
from twice_audit._engine import pipeline
from twice_audit._sources.checkpoints import Trusted, agent_server, open_store
from twice_audit.model.errors import AuditError

IDS = [str(UUID(int=number)) for number in range(1, 8)]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        self.server.requests.append((self.path, self.headers.get("x-api-key")))
        status, answer = self.server.answer(self.path, asked)
        body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.send_header("location", "/elsewhere")
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *_):
        pass


def listing(ids, asked):
    page = ids[asked["offset"] :][: asked["limit"]]
    return 200, [{"thread_id": id, "metadata": {"graph_id": "g"}} for id in page]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("LANGGRAPH_API_KEY", PASSWORD)
    monkeypatch.setattr(agent_server, "_PAUSES", (0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as made:
        made.requests, made.url = [], f"http://127.0.0.1:{made.server_port}"
        made.answer = lambda _, asked: listing(IDS, asked)
        threading.Thread(target=made.serve_forever, args=(0.01,)).start()
        yield made
        made.shutdown()


def test_the_key_is_sent_and_a_password_is_not_shown(server):
    with open_store(Trusted(server.url.replace("//", f"//ann:{PASSWORD}@") + "/agents/")) as store:
        assert store.location == f"{server.url}/agents"
    assert server.requests == [("/agents/threads/search", PASSWORD)]


@pytest.mark.parametrize(
    ("status", "answer", "message"),
    [
        (403, {"detail": f"bad key {PASSWORD}"}, "LANGGRAPH_API_KEY"),
        (404, {}, "base URL"),
        (307, b"", "base URL"),
        (200, f"<html>{PASSWORD}".encode(), "base URL"),
        (200, {"threads": PASSWORD}, "base URL"),
        (503, {}, "Try again later"),
    ],
)
def test_a_refusal_names_the_way_out_and_not_the_key(server, status, answer, message):
    server.answer = lambda *_: (status, answer)
    with pytest.raises(AuditError, match=message) as caught:
        open_store(Trusted(server.url))
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))
    assert {path for path, _ in server.requests} == {"/threads/search"}


def test_a_key_in_the_query_is_refused_unseen(server):
    with pytest.raises(AuditError, match="with no query") as caught:
        open_store(f"{server.url}?key={PASSWORD}")
    assert (PASSWORD in str(caught.value), server.requests) == (False, [])


def test_a_refresh_reads_only_the_threads_whose_record_changed(server, tmp_path):
    stamps = dict.fromkeys(IDS, "monday")

    def answer(path, asked):
        found = listing(IDS, asked)[1] if path == "/threads/search" else []
        return 200, [each | {"updated_at": stamps[each["thread_id"]]} for each in found]

    def read():
        server.requests.clear()
        pipeline.refresh(find_case(tmp_path), tmp_path / "index")
        return [path.split("/")[2] for path, _ in server.requests if path.endswith("/history")]

    server.answer = answer
    (tmp_path / "twice.toml").write_text(f'[evidence]\ncheckpoints = ["{server.url}"]\n')
    assert (sorted(read()), read()) == (IDS, [])
    stamps[IDS[2]] = "tuesday"
    assert read() == [IDS[2]]


@pytest.mark.parametrize("deleted", [0, 1, 3])
def test_no_thread_is_skipped_when_others_are_deleted_between_pages(server, monkeypatch, deleted):
    monkeypatch.setattr(agent_server, "PAGE", 3)
    with open_store(server.url) as store:
        threads = store.threads()
        first = next(threads)
        server.answer = lambda _, asked: listing(IDS[deleted:], asked)
        assert [first, *threads] == IDS


def test_a_thread_whose_graph_is_gone_is_a_gap_and_another_stores_id_is_not_asked_for(server):
    with open_store(server.url) as store:
        gone, there = (404, {}), (200, {"thread_id": IDS[0]})
        server.answer = lambda path, _: gone if path.endswith("history") else there
        lost, foreign = store.read_many([IDS[0], "order-7"])
    assert ([gap.name for gap in lost.gaps], foreign.gaps) == (["unserved-history"], ())
    assert not any("order-7" in path for path, _ in server.requests)


@pytest.mark.parametrize("named_by", ["settings", "flag", "list", "list of others"])
def test_the_key_goes_only_where_the_user_sends_it(server, tmp_path, monkeypatch, named_by):
    server.answer = lambda *_: (401, {})
    (tmp_path / "twice.toml").write_text(f'[evidence]\ncheckpoints = ["{server.url}"]')
    listed = {"list": f"other {server.url}/", "list of others": f"{server.url}0 {server.url}/a"}
    monkeypatch.setenv("TWICE_TRUSTED_SERVERS", listed.get(named_by, ""))
    with pytest.raises(AuditError, match="answered 401") as caught:
        twice_audit.audit(tmp_path, checkpoints=server.url if named_by == "flag" else None)
    is_trusted = named_by in ("flag", "list")
    assert server.requests == [("/threads/search", PASSWORD if is_trusted else None)]
    assert ("TWICE_TRUSTED_SERVERS" in str(caught.value)) != is_trusted


def test_a_server_that_only_an_archive_names_is_never_called(server, tmp_path):
    with ZipFile(tmp_path / "case.zip", "w") as archive:
        archive.writestr("twice.toml", f'[evidence]\ncheckpoints = ["{server.url}"]')
    with pytest.raises(AuditError, match="not a pack"):
        twice_says("audit", tmp_path / "case.zip")
    assert server.requests == []


def test_a_server_that_only_the_journal_names_is_never_called(server, bench, monkeypatch):
    def done(state):
        pass

    monkeypatch.setattr(graphs, "_database", lambda *_: {attributes.DATABASE: server.url})
    bench.invoke(chain(done), {})
    assert (bench.audit().verdict, server.requests) == ("inconclusive", [])
