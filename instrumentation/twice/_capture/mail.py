"""Mail, through `smtplib` or `aiosmtplib`. One mail is one request."""

import copy
import re
import sys
import weakref
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from twice import _spans
from twice._capture.request import Request, admitted, admitted_async, begun, unrecorded
from twice._faults import FAULTS, connection_refused
from twice._off_loop import Job, awaited, waited_for
from twice._patches import Args, Keywords, Patches, argument, for_the_app
from twice._spans import never_raises
from twice.formats import attributes as names
from twice.formats.claims import Answer
from twice.formats.http.content import digest, mime_fields
from twice.formats.inference.fields import describe
from twice.formats.otlp import Attributes

_ACCEPTED = 250
_SMTP_PORT = 25
_QUEUE_ID = re.compile(rb"queued as ([\w.-]{1,80})(?:\s|$)")


class _Mail(Request):
    channel = "mail"
    faults = (*FAULTS, "landed-late")


@dataclass
class _Session:
    host: str
    port: int | None = None
    recipients: list[object] = field(default_factory=list)
    # Whether the mail under way has its span.
    recorded: bool = False


_sessions: weakref.WeakKeyDictionary[Any, _Session] = weakref.WeakKeyDictionary()


def install(patches: Patches) -> None:
    patches.on_import(
        "smtplib",
        {
            "SMTP.connect": _connect,
            "SMTP.starttls": _prepare,
            "SMTP.login": _prepare,
            "SMTP.sendmail": _sendmail,
            "SMTP.mail": _mail,
            "SMTP.rcpt": _rcpt,
            "SMTP.data": _data,
        },
    )
    patches.on_import(
        "aiosmtplib",
        {
            "SMTP.connect": _prepare_async,
            "SMTP.login": _prepare_async,
            "SMTP.mail": _mail,
            "SMTP.rcpt": _rcpt,
            "SMTP.data": _data_async,
        },
    )


def _connect(wrapped: Any, client: Any, args: Args, keywords: Keywords) -> Any:
    _note_server(client, *args, **keywords)
    return _prepare(wrapped, client, args, keywords)


@never_raises
def _note_server(
    client: Any, /, host: str = "localhost", port: int = 0, *_: Any, **__: Any
) -> None:
    name, _colon, written = host.partition(":")
    if not port and written.isdecimal():
        host, port = name, int(written)
    _sessions[client] = _Session(host, int(port) if str(port).isdecimal() and port else None)


def _prepare(wrapped: Any, client: Any, args: Args, keywords: Keywords) -> Any:
    try:
        return wrapped(*args, **keywords)
    except BaseException as error:
        # There is no mail yet. Only a declared effect tells that one was meant.
        if _spans.enclosing("effect"):
            _record_refusal(client, error, None)
        raise


def _sendmail(wrapped: Any, client: Any, args: Args, keywords: Keywords) -> Any:
    session = _session(client)
    session.recorded = False
    try:
        return wrapped(*args, **keywords)
    except BaseException as error:
        if not session.recorded:
            given = argument(args, keywords, 1, "to_addrs")
            session.recipients = list(given) if isinstance(given, list | tuple | set) else [given]
            _record_refusal(client, error, argument(args, keywords, 2, "msg"))
        raise


def _mail(wrapped: Any, client: Any, args: Args, keywords: Keywords) -> Any:
    _session(client).recipients = []
    return wrapped(*args, **keywords)


def _rcpt(wrapped: Any, client: Any, args: Args, keywords: Keywords) -> Any:
    _session(client).recipients.append(argument(args, keywords, 0, "recip"))
    return wrapped(*args, **keywords)


def _data(wrapped: Any, client: Any, args: Args, keywords: Keywords) -> Any:
    _session(client).recorded = True
    describe = partial(_described, client, argument(args, keywords, 0, "msg"))
    if not (request := _Mail.begin(describe, admitted(_Mail.ask_guard(describe)))):
        return wrapped(*args, **keywords)
    if request.fault == "landed-late":
        # The copy keeps the connection, and the app's client is left as a timeout leaves it.
        late, client.sock, client.file = copy.copy(client), None, None
        timeout = sys.modules["smtplib"].SMTPServerDisconnected("Connection timed out")
        raise request.timed_out(partial(_land, late, args, keywords), timeout)
    try:
        reply = _unsent(client, request) or wrapped(*args, **keywords)
        if request.loses_answer:
            client.close()
            hang_up = sys.modules["smtplib"].SMTPServerDisconnected(
                "Connection unexpectedly closed"
            )
            raise request.lost(_outcome(reply[0]), None, hang_up)
    except BaseException as error:
        # With this error, the server has declined to hear the message at all.
        request.failed(error, sent=not isinstance(error, sys.modules["smtplib"].SMTPDataError))
        raise
    if job := _answered(request, *reply):
        waited_for(job)
    return reply


async def _prepare_async(wrapped: Any, client: Any, args: Args, keywords: Keywords) -> Any:
    try:
        return await wrapped(*args, **keywords)
    except Exception as error:
        if _spans.enclosing("effect") and (request := await _begun(client, None)):
            request.failed(error, sent=False)
        raise


async def _data_async(wrapped: Any, client: Any, args: Args, keywords: Keywords) -> Any:
    library = sys.modules["aiosmtplib"]
    if not client.is_connected or not (
        request := await _begun(client, argument(args, keywords, 0, "message"), leaves=True)
    ):
        return await wrapped(*args, **keywords)
    if request.fault == "landed-late":
        late, client.protocol, client.transport = copy.copy(client), None, None
        timeout = library.SMTPReadTimeoutError("Timed out waiting for server response")
        raise request.timed_out(partial(_land_async, late, args, keywords), timeout)
    try:
        if request.ticket and not request.ticket.goes:
            await client.rset()
        if stored := request.stored_answer():
            _answered(request, stored.status, stored.body)
            return library.SMTPResponse(stored.status, stored.body.decode(errors="replace"))
        if request.fault == "refused":
            await client.rset()
            raise request.refused(connection_refused())
        if request.fault == "503":
            request.withheld()
            raise for_the_app(library.SMTPDataError(451, "4.3.0 Try again later"))
        reply = await wrapped(*args, **keywords)
        if request.loses_answer:
            client.close()
            raise request.lost("applied", None, library.SMTPServerDisconnected("Connection lost"))
    except library.SMTPDataError as error:
        await awaited(*filter(None, [_answered(request, error.code, b"")]))
        raise
    except BaseException as error:
        request.failed(error, sent=True)
        raise
    if job := _answered(request, int(reply.code), reply.message.encode(errors="replace")):
        await awaited(job)
    return reply


def _land(client: Any, args: Args, keywords: Keywords) -> tuple[str, None]:
    with closing(client), unrecorded():
        return _outcome(client.data(*args, **keywords)[0]), None


async def _land_async(client: Any, args: Args, keywords: Keywords) -> tuple[str, None]:
    with closing(client), unrecorded():
        return _outcome((await client.data(*args, **keywords)).code), None


async def _begun(client: Any, message: object, *, leaves: bool = False) -> Request | None:
    session = _session(client)
    session.host, session.port = client.hostname or "", client.port or _SMTP_PORT
    describe = partial(_described, client, message)
    ticket = await admitted_async(lambda: _Mail.ask_guard(describe)) if leaves else None
    return await begun(lambda: _Mail.begin(describe, ticket))


def _unsent(client: Any, request: Request) -> tuple[int, bytes] | None:
    """The reply to a mail that must not leave, or None."""
    if request.ticket and not request.ticket.goes:
        client.rset()
    if stored := request.stored_answer():
        return stored.status, stored.body
    if request.fault == "refused":
        client.rset()
        raise request.refused(connection_refused())
    if request.fault == "503":
        request.withheld()
        return 451, b"4.3.0 Try again later"
    return None


@never_raises
def _answered(request: Request, code: int, text: bytes) -> Job | None:
    """Returns what the guard must do before the app has the reply."""
    queued = _QUEUE_ID.search(text)
    request.span.set(
        {names.REPLY: f"SMTP {code}", names.PROVIDER_ID: queued[1].decode() if queued else None}
    )
    ticket = request.ticket
    is_news = ticket and ticket.close(_outcome(code), Answer(code, [], text), error=f"SMTP {code}")
    request.end(_outcome(code))
    return ticket.keep if ticket and is_news else None


def _outcome(code: int) -> str:
    return "applied" if code == _ACCEPTED else "refused" if code >= 400 else "unknown"


def _record_refusal(client: Any, error: BaseException, message: object) -> None:
    if request := _Mail.begin(lambda: _described(client, message)):
        request.failed(error, sent=False)


def _session(client: Any) -> _Session:
    """A client may have connected before Twice was there to see it."""
    return _sessions.setdefault(client, _Session(getattr(client, "_host", "")))


def _described(client: Any, message: object) -> Attributes:
    session = _session(client)
    host = session.host.lower()
    settled = _spans.recorder and _spans.recorder.profiles.settled_role("SMTP", host, "")
    content = _content(session.recipients, message)
    recipients = [str(address) for address in session.recipients]
    return {
        names.VERB: "SMTP",
        names.HOST: host,
        names.PORT: session.port or client.default_port,
        names.PATH: "",
        names.ROLE: settled or "effect",
        names.PROVIDER: "smtp",
        names.KIND: "mail",
        names.KEYLESS: True,
        names.CONTENT: content,
        **(describe({"to": recipients, "text": content}) if content else {}),
    }


def _content(recipients: list[object], message: object) -> str | None:
    if isinstance(message, str):
        message = message.encode(errors="replace")
    if not isinstance(message, bytes | bytearray):
        return None
    parts = mime_fields(b"\n".join(message.splitlines()))
    return digest([*parts, *(("recipient", str(address)) for address in recipients)])
