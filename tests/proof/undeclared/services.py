"""The real receivers, which serve seed after seed."""

import asyncio
import sys
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from uuid import uuid4

from tests import postgres
from tests.instrumentation.capture import wire
from tests.proof.undeclared.dialects import ACTIONS

VERBS = ("issue", "create", "send")


class Payments(wire.Http):
    """Each request says what befalls it, as it may come from another process."""

    def do_POST(self):
        self._body()
        fault = self.headers.get("X-Fault")
        if self.path.startswith("/v1/") and fault != "refused":
            self.server.received.append(self.path)
        if fault == "lost":
            self.close_connection = True
            return
        body = b'{"id": "p_%s"}' % uuid4().hex.encode()
        self.send_response(429 if fault else 201 if self.path.startswith("/v1/") else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Services(ExitStack):
    """Each starts when a seed first needs it, and serves those that follow."""

    @cached_property
    def http(self):
        return self.enter_context(wire.Server(Payments))

    @cached_property
    def smtp(self):
        return self.enter_context(wire.Server(wire.Smtp))

    @cached_property
    def postgres_url(self):
        server = self.enter_context(postgres.running_server())
        return f"postgresql://owner:{postgres.PASSWORD}@{server}/postgres?sslmode=disable"

    @cached_property
    def postgres(self):
        import psycopg

        return self.enter_context(psycopg.connect(self.postgres_url, autocommit=True))

    @cached_property
    def redis_url(self):
        port = wire.free_port()
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        self.enter_context(wire.serving(command, port))
        return f"redis://127.0.0.1:{port}/0"

    @cached_property
    def redis(self):
        import redis

        return self.enter_context(redis.Redis.from_url(self.redis_url))

    @cached_property
    def celery(self):
        from celery import Celery

        return self.enter_context(Celery(broker=self.redis_url, set_as_current=False))

    @cached_property
    def mcp_arrivals(self):
        return Path(self.enter_context(tempfile.NamedTemporaryFile()).name)

    @cached_property
    def mcp(self):
        """Begins a call of a tool, from any thread and in that thread's context."""
        from anyio.from_thread import start_blocking_portal
        from mcp import Client, StdioServerParameters

        tools = ["get_status", *(f"{verb}_{action}" for verb in VERBS for action in ACTIONS)]
        script = [str(Path(__file__).with_name("mcp_server.py")), str(self.mcp_arrivals), *tools]
        portal = self.enter_context(start_blocking_portal())
        client = Client(StdioServerParameters(command=sys.executable, args=script))
        self.enter_context(portal.wrap_async_context_manager(client))
        loop = portal.call(asyncio.get_running_loop)
        return lambda *call: asyncio.run_coroutine_threadsafe(client.call_tool(*call), loop)
