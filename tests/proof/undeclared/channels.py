"""Each way out of an app, with a real receiver that counts what arrives."""

import asyncio
import importlib
import inspect
import json
import smtplib
import sqlite3
from contextlib import ExitStack, closing, contextmanager
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from http.client import HTTPConnection
from urllib.parse import quote, urlencode

from sqlalchemy.util import await_only, greenlet_spawn

from tests.instrumentation.capture import wire
from tests.proof.undeclared.services import VERBS


def done(result):
    """An async app runs its plain code in a greenlet, from which this awaits."""
    return await_only(result) if inspect.isawaitable(result) else result


class Channel(ExitStack):
    """`write` may be given one of `faults`, and then raises OSError."""

    # refused: it did not happen, and the app was told. lost: it did, and the app was not.
    # killed: a forked process can write here, and die.
    faults = ("killed",)
    is_priced = True
    # Whether Twice can see that a write took effect.
    is_seen = True
    # A write that is harmless to repeat, if the channel has one.
    mark = None
    # The sync ones, and the async ones.
    clients = (None,), (None,)

    def __init__(self, services, dialect, folder):
        super().__init__()
        self.services, self.dialect, self.folder = services, dialect, folder
        self.tool = f"{dialect.dice.choice(VERBS)}_{dialect.action}"
        self.style = dialect.dice.choice(getattr(self, "styles", [None]))
        self.client = dialect.setting.choice(self.clients[dialect.is_async])
        self.runner, self._idle = self.enter_context(asyncio.Runner()), []
        self.callback(self._disconnect)
        # Before any fork.
        self._port = services.http.port

    def forked(self):
        """The parent's loop and connections are kept from the collector, and not used."""
        self._parents = self.runner, self._idle
        self.runner, self._idle = asyncio.Runner(), []

    @contextmanager
    def connection(self):
        """One that no other write is using."""
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = done(self.connect())
        try:
            yield connection
        finally:
            self._idle.append(connection)

    def _disconnect(self):
        for each in self._idle:
            close = getattr(each, "aclose", None) or each.close
            self.runner.run(greenlet_spawn(lambda close=close: done(close())))

    def read(self, payment):
        self._post(f"/{self.dialect.action}s/lookup", json.dumps(self.dialect.about(payment)))

    def _post(self, path, body, type="application/json", fault=None):
        headers = {"Content-Type": type} | ({"X-Fault": fault} if fault else {})
        if self._status(path, body.encode(), headers) >= 400:
            raise ConnectionError("refused")

    def _status(self, path, body, headers):
        with closing(HTTPConnection("127.0.0.1", self._port)) as connection:
            connection.request("POST", path, body, headers)
            response = connection.getresponse()
            response.read()
        return response.status


class Http(Channel):
    faults = ("refused", "lost", "killed")
    styles = ("json", "json", "form", "path")
    clients = ("http.client",), ("httpx", "aiohttp")

    def arrived(self):
        return len(self.services.http.received)

    def write(self, payment, fault):
        dialect = self.dialect
        path, values = f"/v1/{dialect.action}s", dialect.values(payment, flat=self.style != "json")
        if self.style == "form":
            return self._post(path, urlencode(values), "application/x-www-form-urlencoded", fault)
        if self.style == "path" and payment.reference is not None:
            id = quote(str(values.pop(*dialect.about(payment))), safe="")
            path = f"/v1/{dialect.noun.replace(' ', '-')}s/{id}/{dialect.action}s"
        return self._post(path, json.dumps(values), fault=fault)

    def connect(self):
        import aiohttp
        import httpx

        if self.client == "httpx":
            return httpx.AsyncClient(verify=False, trust_env=False)
        return aiohttp.ClientSession()

    def _status(self, path, body, headers):
        if not self.dialect.is_async:
            return super()._status(path, body, headers)
        import aiohttp
        import httpx

        url = self.services.http.url + path
        with self.connection() as client:
            try:
                if self.client == "httpx":
                    return done(client.post(url, content=body, headers=headers)).status_code
                response = done(client.post(url, data=body, headers=headers))
                done(response.read())
                return response.status
            except (httpx.TransportError, aiohttp.ClientError) as error:
                raise ConnectionError from error


class Sql(Channel):
    faults = ("refused", "killed")
    styles = ("positional", "named", "literals")
    clients = (
        ("sqlite3", "sqlite3", "psycopg", "psycopg2"),
        ("aiosqlite", "psycopg", "asyncpg"),
    )

    def __init__(self, services, dialect, folder):
        super().__init__(services, dialect, folder)
        self.table, self.is_sqlite = f"{dialect.action}s", "sqlite" in self.client
        if self.is_sqlite:
            self.file = folder / "app.sqlite"
            self.db = sqlite3.connect(self.file, check_same_thread=False)
            self.callback(self.db.close)
        else:
            self.db = services.postgres
        samples = dialect.payment(), dialect.payment(reference=None, period="2026-01")
        columns = {n: x for each in samples for n, x in dialect.values(each, flat=True).items()}
        columns |= dialect.party_of(samples[0])
        types = {int: "bigint", float: "float8", str: "text"}
        listed = ", ".join(f'"{name}" {types[type(x)]}' for name, x in sorted(columns.items()))
        for table, has in ((self.table, listed), ("progress", "subject text UNIQUE, status text")):
            self.db.execute(f"DROP TABLE IF EXISTS {table}")
            self.db.execute(f"CREATE TABLE {table} ({has})")

    def arrived(self):
        return self.db.execute(f"SELECT count(*) FROM {self.table}").fetchone()[0]

    def connect(self):
        driver = importlib.import_module(self.client)
        if self.is_sqlite:
            return driver.connect(self.file, check_same_thread=False, timeout=30)
        is_async = self.client == "psycopg" and self.dialect.is_async
        return (driver.AsyncConnection if is_async else driver).connect(self.services.postgres_url)

    def write(self, payment, fault):
        values = self.dialect.values(payment, flat=True)
        places, parameters = ["?"] * len(values), [*values.values()]
        if self.style == "literals":
            places, parameters = map(repr, values.values()), []
        elif self.style == "named" and self.client != "asyncpg":
            places = [f":{name}" if self.is_sqlite else f"%({name})s" for name in values]
            parameters = values
        into = f"""{self.table} ("{'", "'.join(values)}")"""
        self._run(f"INSERT INTO {into} VALUES ({', '.join(places)})", parameters, fault)

    def read(self, payment):
        self._run("SELECT * FROM progress WHERE subject = ?", [str(payment.reference)])

    def mark(self, payment):
        upsert = (
            "INSERT INTO progress VALUES (?, 'new') ON CONFLICT (subject) DO UPDATE SET status = ?"
        )
        self._run(upsert, [str(payment.reference), "new"])

    def _run(self, sql, parameters, fault=None):
        with self.connection() as db:
            if self.client == "asyncpg":
                sql = sql.replace("?", "${}").format(*range(1, len(parameters) + 1))
                done((ending := db.transaction()).start())
                done(db.execute(sql, *parameters))
            else:
                sql, ending = sql if self.is_sqlite else sql.replace("?", "%s"), db
                done(done(db.cursor()).execute(sql, parameters))
            done(ending.rollback() if fault else ending.commit())
        if fault:
            raise ConnectionError("rolled back")


class Redis(Channel):
    styles = ("list", "stream")

    clients = ("redis",), ("redis.asyncio",)

    def __init__(self, services, dialect, folder):
        super().__init__(services, dialect, folder)
        self.redis, self.key = services.redis, f"queue:{dialect.action}s"
        self.redis.flushdb()

    def arrived(self):
        return (self.redis.llen if self.style == "list" else self.redis.xlen)(self.key)

    def connect(self):
        return importlib.import_module(self.client).Redis.from_url(self.services.redis_url)

    def write(self, payment, fault):
        if self.style == "list":
            self._send("rpush", self.key, json.dumps(self.dialect.values(payment)))
        else:
            self._send("xadd", self.key, self.dialect.values(payment, flat=True))

    def read(self, payment):
        self._send("get", f"status:{payment.reference}")

    def mark(self, payment):
        self._send("set", f"status:{payment.reference}", "waiting")

    def _send(self, command, *arguments):
        with self.connection() as client:
            done(getattr(client, command)(*arguments))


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
    # A forked process has no session.
    faults = ()

    def __init__(self, services, dialect, folder):
        super().__init__(services, dialect, folder)
        self._begin = services.mcp

    def call(self, *call):
        begun = self._begin(*call)
        return done(asyncio.wrap_future(begun)) if self.dialect.is_async else begun.result()

    def arrived(self):
        return self.services.mcp_arrivals.stat().st_size

    def write(self, payment, fault):
        self.call(self.tool, self.dialect.values(payment))

    def read(self, payment):
        self.call("get_status", self.dialect.about(payment))


class Mail(Channel):
    faults = ("lost", "killed")
    clients = ("smtplib",), ("aiosmtplib",)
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
        place = {"port": server.port, "local_hostname": "localhost"}
        if self.dialect.is_async:
            done(importlib.import_module(self.client).send(mail, hostname="127.0.0.1", **place))
        else:
            with smtplib.SMTP("127.0.0.1", **place) as client:
                client.send_message(mail)


class Tool(Channel):
    """An agent's tool that pays in a way that leaves no trace but the call."""

    is_seen = False
    faults = ()
    paid = 0

    def arrived(self):
        return self.paid

    def write(self, payment, fault):
        self.paid += 1

    def read(self, payment):
        pass


CHANNELS = {each.__name__.lower(): each for each in (Http, Sql, Redis, Celery, Mcp, Mail, Tool)}
