"""A real PostgreSQL server on loopback, started once for the session."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import pytest

PASSWORD = "correct-horse-battery"


@dataclass
class Database:
    # The URLs of its owner, and of a role that may only read.
    owner: str
    reader: str


@pytest.fixture(scope="session")
def postgres_server():
    with running_server() as server:
        yield server


@contextmanager
def running_server(kept=None, *, has_tls=False):
    """Yields the server's `host:port`. In the folder `kept`, its data and its port last."""
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if initdb is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("PostgreSQL is not installed (apt-get install postgresql)")
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    with nullcontext(kept) if kept else TemporaryDirectory(prefix="twice-postgres-") as folder:

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        if not (noted := Path(folder, "port")).exists():
            if user:
                shutil.chown(folder, user)
            Path(folder, "password").write_text(PASSWORD)
            run("initdb", "-Uowner", "--pwfile=password", "-Ascram-sha-256", "-EUTF8", "--no-sync")
            noted.write_text(str(port))
        options = f"-h 127.0.0.1 -p {noted.read_text()} -k '' -F"
        if has_tls:
            _certify(Path(folder, "data"), user)
            options += " -l"
        run("pg_ctl", "start", "--wait", "-l", "log", "-o", options)
        try:
            yield f"127.0.0.1:{noted.read_text()}"
        finally:
            # Unlogged tables outlast only an orderly stop.
            run("pg_ctl", "stop", "-m", "fast" if kept else "immediate")


def _certify(data, user):
    import trustme

    signed = trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    for file in (data / "server.crt", data / "server.key"):
        signed.write_to_path(file)
        file.chmod(0o600)
        if user:
            shutil.chown(file, user)


@pytest.fixture
def postgres(postgres_server):
    """An empty database of the test's own."""
    import psycopg

    name = f"test_{uuid4().hex}"
    owner = f"postgresql://owner:{PASSWORD}@{postgres_server}"
    with psycopg.connect(f"{owner}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        connection.execute(
            f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data"
        )
    return Database(f"{owner}/{name}", f"postgresql://{name}:{PASSWORD}@{postgres_server}/{name}")
