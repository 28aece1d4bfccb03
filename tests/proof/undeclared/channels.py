"""Each way out of an app, with a real receiver that counts what arrives."""

import asyncio
import json
import smtplib
import sqlite3
import sys
import tempfile
from contextlib import ExitStack, closing
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from functools import cached_property
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote, urlencode

from tests.instrumentation.capture import wire
from tests.proof.undeclared.dialects import ACTIONS

VERBS = ("issue", "create", "send")


class Services(ExitStack):
    """Each starts when a seed first needs it, and serves those that follow."""

    @cached_property
    def http(self):
        return self.enter_context(wire.Server(wire.Http))

    @cached_property
    def smtp(self):
        return self.enter_context(wire.Server(wire.Smtp))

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
        """Calls a tool, from any thread and in that thread's context."""
        from anyio.from_thread import start_blocking_portal
        from mcp import Client, StdioServerParameters

        tools = ["get_status", *(f"{verb}_{action}" for verb in VERBS for action in ACTIONS)]
        script = [str(Path(__file__).with_name("mcp_server.py")), str(self.mcp_arrivals), *tools]
        portal = self.enter_context(start_blocking_portal())
        client = Client(StdioServerParameters(command=sys.executable, args=script))
        self.enter_context(portal.wrap_async_context_manager(client))
        loop = portal.call(asyncio.get_running_loop)
        return lambda *call: asyncio.run_coroutine_threadsafe(
            client.call_tool(*call), loop
        ).result()


class Channel(ExitStack):
    """`write` may be given one of `faults`, and then raises OSError."""

    # refused: it did not happen, and the app was told. lost: it did, and the app was not.
    faults = ()
    is_priced = True
    # Whether Twice can see that a write took effect.
    is_seen = True
    # A write that is harmless to repeat, if the channel has one.
    mark = None

    def __init__(self, services, dialect):
        super().__init__()
        self.services, self.dialect = services, dialect
        self.tool = f"{dialect.dice.choice(VERBS)}_{dialect.action}"
        self.style = dialect.dice.choice(getattr(self, "styles", [None]))

    def read(self, payment):
        self._post(f"/{self.dialect.action}s/lookup", json.dumps(self.dialect.about(payment)))

    def _post(self, path, body, type="application/json"):
        with closing(HTTPConnection("127.0.0.1", self.services.http.port)) as connection:
            connection.request("POST", path, body.encode(), {"Content-Type": type})
            response = connection.getresponse()
            response.read()
        if response.status >= 400:
            raise ConnectionError(response.status)


class Http(Channel):
    faults = ("refused", "lost")
    styles = ("json", "json", "form", "path")
    refused = 0

    def arrived(self):
        received = self.services.http.received
        return sum(each.line.startswith("POST /v1/") for each in received) - self.refused

    def write(self, payment, fault):
        dialect, server = self.dialect, self.services.http
        made = wire.Reply(201, {"id": f"p_{len(server.received)}"})
        server.replies.append({"refused": wire.Reply(429), "lost": wire.HANG_UP}.get(fault, made))
        self.refused += fault == "refused"
        path, values = f"/v1/{dialect.action}s", dialect.values(payment, flat=self.style != "json")
        if self.style == "form":
            return self._post(path, urlencode(values), "application/x-www-form-urlencoded")
        if self.style == "path" and payment.reference is not None:
            id = quote(str(values.pop(*dialect.about(payment))), safe="")
            path = f"/v1/{dialect.noun.replace(' ', '-')}s/{id}/{dialect.action}s"
        return self._post(path, json.dumps(values))


class Sql(Channel):
    faults = ("refused",)
    styles = ("positional", "named", "literals")

    def __init__(self, services, dialect):
        super().__init__(services, dialect)
        self.db = self.enter_context(closing(sqlite3.connect(":memory:", check_same_thread=False)))
        self.table = f"{dialect.action}s"
        samples = dialect.payment(), dialect.payment(reference=None, period="2026-01")
        columns = {name for each in samples for name in dialect.values(each, flat=True)}
        self.db.execute(f"CREATE TABLE {self.table} ({', '.join(sorted(columns))})")
        self.db.execute("CREATE TABLE progress (subject PRIMARY KEY, status)")

    def arrived(self):
        return self.db.execute(f"SELECT count(*) FROM {self.table}").fetchone()[0]

    def write(self, payment, fault):
        values = self.dialect.values(payment, flat=True)
        places, parameters = {
            "positional": ("?" * len(values), [*values.values()]),
            "named": ([f":{name}" for name in values], values),
            "literals": (map(repr, values.values()), ()),
        }[self.style]
        into = f"{self.table} ({', '.join(values)})"
        with self.db:
            self.db.execute(f"INSERT INTO {into} VALUES ({', '.join(places)})", parameters)
            if fault:
                raise ConnectionError("rolled back")

    def read(self, payment):
        self.db.execute("SELECT * FROM progress WHERE subject = ?", [payment.reference]).fetchall()

    def mark(self, payment):
        upsert = "INSERT INTO progress VALUES (?, 'waiting') ON CONFLICT DO UPDATE SET status = ?"
        with self.db:
            self.db.execute(upsert, (payment.reference, "waiting"))


class Redis(Channel):
    styles = ("list", "stream")

    def __init__(self, services, dialect):
        super().__init__(services, dialect)
        self.redis, self.key = services.redis, f"queue:{dialect.action}s"
        self.redis.flushdb()

    def arrived(self):
        return (self.redis.llen if self.style == "list" else self.redis.xlen)(self.key)

    def write(self, payment, fault):
        if self.style == "list":
            self.redis.rpush(self.key, json.dumps(self.dialect.values(payment)))
        else:
            self.redis.xadd(self.key, self.dialect.values(payment, flat=True))

    def read(self, payment):
        self.redis.get(f"status:{payment.reference}")

    def mark(self, payment):
        self.redis.set(f"status:{payment.reference}", "waiting")


class Celery(Channel):
    """What arrives is a message in the broker. No worker takes it."""

    styles = ("keywords", "one argument")

    def arrived(self):
        return self.services.redis.llen("celery")

    def write(self, payment, fault):
        values = self.dialect.values(payment)
        call = {"kwargs": values} if self.style == "keywords" else {"args": [values]}
        self.services.celery.send_task(f"billing.{self.tool}", **call)


class Mcp(Channel):
    def __init__(self, services, dialect):
        super().__init__(services, dialect)
        self.call = services.mcp

    def arrived(self):
        return self.services.mcp_arrivals.stat().st_size

    def write(self, payment, fault):
        self.call(self.tool, self.dialect.values(payment))

    def read(self, payment):
        self.call("get_status", self.dialect.about(payment))


class Mail(Channel):
    faults = ("lost",)
    is_priced = False

    def arrived(self):
        return len(self.services.smtp.received)

    def write(self, payment, fault):
        dialect, server, mail = self.dialect, self.services.smtp, EmailMessage()
        about = f"{dialect.noun} {payment.reference}" if payment.reference else "your subscription"
        mail["From"], mail["To"] = "billing@example.com", f"{payment.party}@example.com"
        mail["Subject"] = f"Your {dialect.action} for {about}"
        mail["Date"], mail["Message-ID"] = formatdate(), make_msgid(domain="example.com")
        mail.set_content(
            f"{payment.amount} {dialect.currency} is on its way. {payment.period or ''}"
        )
        server.replies.extend([wire.HANG_UP] * bool(fault))
        with smtplib.SMTP("127.0.0.1", server.port, local_hostname="localhost") as client:
            client.send_message(mail)


class Tool(Channel):
    """An agent's tool that pays in a way that leaves no trace but the call."""

    is_seen = False
    paid = 0

    def arrived(self):
        return self.paid

    def write(self, payment, fault):
        self.paid += 1

    def read(self, payment):
        pass


CHANNELS = {each.__name__.lower(): each for each in (Http, Sql, Redis, Celery, Mcp, Mail, Tool)}
