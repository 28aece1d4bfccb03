"""A database that only a case's settings name gets no secret of whoever opens the case."""

import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from twice_audit._sources.checkpoints import Trusted, open_store
from twice_audit.model.errors import AuditError


def ask_for_the_password(listener):
    """As a PostgreSQL server does that checks it in the clear."""
    with listener.accept()[0] as client:
        client.recv(4096)
        client.sendall(b"R" + struct.pack("!II", 8, 3))
        return client.recv(4096)


@pytest.mark.parametrize(
    ("kind", "login", "sent"),
    [(str, "ann", b""), (Trusted, "ann", b"mine"), (str, "ann:theirs", b"theirs")],
)
def test_postgresql(monkeypatch, kind, login, sent):
    monkeypatch.setenv("PGPASSWORD", "mine")
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(30)
        heard = pool.submit(ask_for_the_password, listener)
        place = f"127.0.0.1:{listener.getsockname()[1]}/app?sslmode=disable&gssencmode=disable"
        with pytest.raises(AuditError) as caught:
            open_store(kind(f"postgresql://{login}@{place}"))
    assert heard.result()[5:-1] == sent
    assert ("TWICE_TRUSTED_SERVERS" in str(caught.value)) == (not sent)


@pytest.mark.parametrize("mechanism", ["MONGODB-AWS", "mongodb%2Doidc"])
def test_mongodb(monkeypatch, mechanism):
    monkeypatch.setattr("twice_audit._sources.checkpoints.mongodb.MongoClient", None)
    with pytest.raises(AuditError, match="this machine's own credentials"):
        open_store(f"mongodb://db.invalid/?authMechanism={mechanism}")
