"""A real MongoDB server on loopback that asks for passwords, started once for the session."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from uuid import uuid4

import pytest

from tests.postgres import PASSWORD, Database


@pytest.fixture(scope="session")
def mongodb_server():
    """Yields the server's `host:port`."""
    if (mongod := shutil.which("mongod")) is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("MongoDB is not on the PATH (conda-forge's `mongodb`)")
    from pymongo import MongoClient

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="twice-mongodb-") as folder:
        command = [mongod, "--dbpath", folder, "--bind_ip", "127.0.0.1", "--port", str(port)]
        options = ["--auth", "--nounixsocket", "--wiredTigerCacheSizeGB", "0.25"]
        with subprocess.Popen([*command, *options], stdout=subprocess.DEVNULL) as server:
            try:
                with MongoClient("127.0.0.1", port, serverSelectionTimeoutMS=90_000) as client:
                    client.admin.command("createUser", "owner", pwd=PASSWORD, roles=["root"])
                yield f"127.0.0.1:{port}"
            finally:
                server.kill()


@pytest.fixture
def mongodb(mongodb_server):
    """An empty database of the test's own."""
    from pymongo import MongoClient

    name = f"test_{uuid4().hex}"
    owner = f"mongodb://owner:{PASSWORD}@{mongodb_server}/{name}?authSource=admin"
    with MongoClient(owner) as client:
        client[name].command("createUser", "auditor", pwd=PASSWORD, roles=["read"])
        yield Database(owner, f"mongodb://auditor:{PASSWORD}@{mongodb_server}/{name}")
        client.drop_database(name)


@contextmanager
def mongo_saver(url, **options):
    from langgraph.checkpoint.mongodb import MongoDBSaver
    from pymongo import MongoClient

    with MongoClient(url) as client:
        yield MongoDBSaver(client, **{"db_name": client.get_default_database().name} | options)
