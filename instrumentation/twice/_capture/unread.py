"""Noticing what cannot be read: a subprocess, a socket, a file that is added to.

Its span says only that it happened. The audit makes a gap of it if it happened again.
"""

import functools
import io
import os
import socket
import stat
import sys
import weakref
from contextlib import suppress
from types import ModuleType
from typing import Any, Literal

from twice import _faults, _spans
from twice._capture.callers import callers, is_bookkeeping, is_called_by, module_of
from twice._capture.request import is_muted, unrecorded
from twice._code import app_location, is_the_apps
from twice._patches import Args, Keywords, Patches, Wrapper, shielded
from twice._spans import Span, never_raises
from twice.formats import attributes as names
from twice.formats.inference.fields import ids_in
from twice.formats.inference.verbs import only_asks

Way = Literal["process", "socket", "file", "thread", "redis"]

# Python's audit events. Unlike a wrapper, they leave `open` and `os.system` what they are.
_EVENTS: dict[str, Way] = {
    "subprocess.Popen": "process",
    "os.system": "process",
    "os.posix_spawn": "process",
    "os.spawn": "process",
    "os.exec": "process",
    "socket.sendto": "socket",
    "socket.sendmsg": "socket",
}
_NO_FILES = (os.devnull, "/dev/stdout", "/dev/stderr", "/dev/tty", "1", "2")
# These start a program only to ask it something, or to speak a protocol that a channel reads.
_HARMLESS_STARTERS = (
    *("platform.", "uuid.", "ctypes.util.", "multiprocessing.resource_tracker.", "mcp.client."),
    *("google.auth.", "botocore.credentials.", "azure.identity."),
)
_PLUMBING = ("socket.", "ssl.", "asyncio.", "anyio.", "trio.", "blockbuster.", "sentry_sdk.")
# The clients that a channel reads, and those that only look up a name.
_READ = (
    *("http.client.", "urllib3.", "httpcore.", "httpcore2.", "aiohttp.", "socks."),
    *("smtplib.", "aiosmtplib.", "redis.", "psycopg.", "psycopg2.", "asyncpg.", "dns."),
)
_UNREAD_PARTS = ("redis.cluster.", "redis.asyncio.cluster.", "aiohttp.client_ws.")
_MONGO_READS = frozenset(
    {"find_one", "next", "__next__", "__anext__", "to_list", "count_documents", "distinct"}
)
# Clients that send from C, or from a thread or a task of their own.
_SENDERS = {
    "kafka": ("KafkaProducer.send",),
    "aiokafka": ("AIOKafkaProducer.send", "AIOKafkaProducer.send_batch"),
}
# The same, where the class itself is written in C.
_NATIVE_SENDERS = {
    "pycurl": ("Curl", ("perform", "perform_rb", "perform_rs")),
    "confluent_kafka": ("Producer", ("produce",)),
}
_GRPC_CALLS = ("UnaryUnary", "UnaryStream", "StreamUnary", "StreamStream")

# Once for each way and client is enough.
_noticed: weakref.WeakKeyDictionary[Span, set[tuple[object, ...]]] = weakref.WeakKeyDictionary()
# By execution and file: whether it began by reading what was there.
_opened_by: weakref.WeakKeyDictionary[Span, dict[str, bool]] = weakref.WeakKeyDictionary()
_MAX_OPENED = 1000
# Each write to a file pays for these hooks, so they wait until the app appends or starts a program.
_unhooked: list[Patches] = []


def install(patches: Patches) -> None:
    _unhooked[:] = [patches]
    patches.when_imported("langgraph.pregel", lambda _: _hear_audit_events())
    # With no shield, which it does not need: an event loop sends a byte to wake itself.
    for method in ("send", "sendall"):
        patches.wrap(socket.socket, method, _send)
    patches.on_import("ssl", {"SSLSocket.send": _send, "SSLSocket.write": _send})
    # Under uvloop, these reach no socket or subprocess of Python's.
    patches.on_import("asyncio", {"StreamWriter.write": _send, "StreamWriter.writelines": _send})
    patches.on_import("asyncio.subprocess", {"Process.__init__": _noticing("process")})
    patches.on_import("multiprocessing.process", {"BaseProcess.start": _noticing("process")})
    patches.on_import(
        "concurrent.futures.process", {"ProcessPoolExecutor.submit": _noticing("process")}
    )
    for module in (*_SENDERS, *_NATIVE_SENDERS):
        patches.when_imported(module, functools.partial(_wrap_sender, patches))
    for module in ("grpc._channel", "grpc.aio._channel"):
        patches.when_imported(module, functools.partial(_wrap_grpc, patches))


@never_raises
def notice(way: Way, client: str | None = None) -> None:
    """Call before the work. `client` is the library that does it."""
    holder = _holder()
    role = "read" if holder and way == "process" and _is_a_question() else None
    if not holder or (way, client, role) in _noticed.get(holder, ()) or is_bookkeeping():
        return
    if way != "process" or not is_called_by(*_HARMLESS_STARTERS):
        execution = _spans.enclosing("execution")
        node_file = execution.attributes.get(names.CODE_FILE) if execution else None
        location = app_location(sys._getframe(), node_file)
        record(holder, way, {names.CLIENT: client, names.ROLE: role, **location})


def _is_a_question() -> bool:
    """Whether the program that is being started is told of no order, and its output is read."""
    frame = next(callers(), None)
    while frame and module_of(frame) == "subprocess." and frame.f_code.co_name != "_execute_child":
        frame = frame.f_back
    if not frame or module_of(frame) != "subprocess.":
        return False
    given = frame.f_locals
    is_told = given["p2cread"] != -1 or given["env"] or ids_in(str(given["args"]))
    return given["c2pread"] != -1 and not is_told


def record(holder: Span, way: Way, attributes: dict[str, Any]) -> None:
    _noticed.setdefault(holder, set()).add((way, *map(attributes.get, (names.CLIENT, names.ROLE))))
    described = {names.CHANNEL: way, **attributes}
    with unrecorded():
        span = Span(holder.sink, "unread", f"unread {way}", described, parent=holder)
        span.end("finished")
    _faults.injector.noticed(span)


def _holder() -> Span | None:
    """A declared effect says what its block does."""
    holder = _spans.innermost()
    if not holder or holder.sink is not _spans.recorder or is_muted():
        return None
    return None if _spans.enclosing("effect") else holder


@functools.cache
def _hear_audit_events() -> None:
    """Python cannot take such a hook off again. With no recorder it does nothing."""

    def hear(event: str, args: Args) -> None:
        if event == "open":
            _opened(*args)
        elif event in _EVENTS:
            _heard(_EVENTS[event], args)

    sys.addaudithook(hear)


@never_raises
def _opened(path: object, _mode: object, flags: int) -> None:
    if flags & os.O_APPEND:
        if str(path) not in _NO_FILES:
            notice("file")
            _hook_writes()
    elif not isinstance(path, int) and (execution := _spans.enclosing("execution")):
        opened = _opened_by.setdefault(execution, {})
        writes = flags & (os.O_WRONLY | os.O_RDWR)
        is_blank = flags & (os.O_CREAT | os.O_EXCL | os.O_WRONLY)
        if len(opened) < _MAX_OPENED and str(path) not in _NO_FILES:
            opened.setdefault(str(path), not is_blank)
        if writes and opened.get(str(path)):
            # What it writes builds on what was there, as in a ledger that is kept as JSON.
            notice("file")


def _hook_writes() -> None:
    """A file or a pipe that stays open is written to by later runs too."""
    if _unhooked and _unhooked[0].active and not is_bookkeeping(*_HARMLESS_STARTERS):
        patches = _unhooked.pop()
        for kind in (io.TextIOWrapper, io.BufferedWriter):
            patches.replace(kind, "write", _noticed_write)


def _noticed_write(original: Any) -> Any:
    def write(file: Any, /, *args: Any) -> Any:
        if _spans.innermost():
            _notice_writing(file)
        return original(file, *args)

    return write


@never_raises
def _notice_writing(file: Any) -> None:
    with suppress(OSError, ValueError):
        if str(name := getattr(file, "name", "")) in _NO_FILES:
            return
        if "a" in str(getattr(file, "mode", "")):
            notice("file")
        elif isinstance(name, int) and stat.S_ISFIFO(os.fstat(name).st_mode):
            notice("process")


def _heard(way: Way, args: Args) -> None:
    if way == "socket":
        _notice_sending(*args)
    else:
        notice(way)
        never_raises(_hook_writes)()


def _send(wrapped: Any, line: Any, args: Args, keywords: Keywords) -> Any:
    if not args or type(args[0]) is not bytes or args[0] != b"\0":
        _notice_sending(line)
    return wrapped(*args, **keywords)


@never_raises
def _notice_sending(line: Any, peer: object = None) -> None:
    if not _spans.innermost():
        return
    for frame in callers():
        module, function = module_of(frame), frame.f_code.co_name
        # A loop wakes itself, or flushes what it was given earlier.
        if function in ("_write_to_self", "_run") and module.startswith("asyncio."):
            return
        if not module.startswith(_PLUMBING):
            break
    else:
        return
    if module.startswith(_READ):
        if not module.startswith(("redis.", "aiohttp.")) or not is_called_by(*_UNREAD_PARTS):
            return
    elif module.startswith("pymongo.") and _is_mongo_read():
        return
    if (host := _host(line, peer)) and not is_muted() and not is_bookkeeping():
        _faults.injector.writing("a socket's data", host)
    notice("socket", None if is_the_apps(frame.f_code.co_filename) else module.partition(".")[0])


def _host(line: Any, peer: object) -> str | None:
    """`line` is a socket or a stream's writer. None for one that stays on this machine."""
    with suppress(OSError):
        is_socket = isinstance(line, socket.socket)
        peer = peer or (line.getpeername() if is_socket else line.get_extra_info("peername"))
    return peer[0] if isinstance(peer, tuple) and isinstance(peer[0], str) else None


def _is_mongo_read() -> bool:
    *_, called = (frame for frame in callers() if module_of(frame).startswith("pymongo."))
    return called.f_code.co_name in _MONGO_READS


def _noticing(way: Way, client: str | None = None) -> Wrapper:
    def wrapper(wrapped: Any, _: Any, args: Args, keywords: Keywords) -> Any:
        notice(way, client)
        return wrapped(*args, **keywords)

    return wrapper


def _wrap_sender(patches: Patches, module: ModuleType) -> None:
    """The app may have a module of its own under such a name."""
    client = module.__name__
    for place in _SENDERS.get(client, ()):
        name, _, method = place.partition(".")
        if hasattr(found := getattr(module, name, None), method):
            patches.wrap(found, method, _noticing("socket", client))
    name, methods = _NATIVE_SENDERS.get(client, ("", ()))
    for method in methods:
        owners = getattr(getattr(module, name, None), "__mro__", ())
        if owner := next((each for each in owners if method in vars(each)), None):
            patches.replace(owner, method, functools.partial(_noticed_first, client))


def _noticed_first(client: str, original: Any) -> Any:
    def send(*args: Any, **keywords: Any) -> Any:
        notice("socket", client)
        return original(*args, **keywords)

    return send


def _wrap_grpc(patches: Patches, module: ModuleType) -> None:
    for kind in _GRPC_CALLS:
        for name in (f"_{kind}MultiCallable", f"{kind}MultiCallable"):
            owner = getattr(module, name, None)
            for method in ("__call__", "with_call", "future"):
                if owner and method in vars(owner):
                    patches.wrap(owner, method, shielded(_call_grpc))


def _call_grpc(wrapped: Any, call: Any, args: Args, keywords: Keywords) -> Any:
    method = getattr(call, "_method", b"")
    if not only_asks(os.fsdecode(method).rpartition("/")[2]):
        notice("socket", "grpc")
    return wrapped(*args, **keywords)
