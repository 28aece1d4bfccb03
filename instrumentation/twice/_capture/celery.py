"""Celery's tasks, on any broker. Each try at handing one to the broker is one request."""

import inspect
import re
import sys
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from twice import _spans
from twice._capture import unread
from twice._capture.callers import is_called_by
from twice._capture.outside import notice_outside
from twice._capture.request import Request, unrecorded
from twice._patches import Args, Keywords, Patches, argument
from twice.formats import attributes as names
from twice.formats.inference.fields import describe
from twice.formats.otlp import Attributes
from twice.formats.tools import digest_of

_TASK_NAME = re.compile(r"[A-Za-z_][\w.:-]{0,127}")
# These find their server through the cloud's own settings, whatever host the URL has.
_IN_A_CLOUD = ("sqs", "gcpubsub", "azureservicebus", "azurestoragequeues")

# The name and the arguments of the task that is being sent.
_task: ContextVar[tuple[str, dict[str, object]] | None] = ContextVar("twice_task", default=None)


class _Task(Request):
    channel = "celery"
    faults = ("refused", "response-lost", "killed", "landed-late")


def install(patches: Patches) -> None:
    patches.on_import("celery.app.base", {"Celery.send_task": _send_task})
    patches.on_import(
        "kombu.messaging", {"Producer.publish": _publish, "Producer._publish": _try_to_publish}
    )


def _send_task(wrapped: Any, app: Any, args: Args, keywords: Keywords) -> Any:
    if not _spans.innermost():
        notice_outside("Celery")
        return wrapped(*args, **keywords)
    name = argument(args, keywords, 0, "name")
    task = keywords.get("task_type") or app._tasks.get(name)
    given = argument(args, keywords, 1, "args") or (), argument(args, keywords, 2, "kwargs") or {}
    token = _task.set((str(name), _by_name(task, *given)))
    try:
        return wrapped(*args, **keywords)
    finally:
        _task.reset(token)


def _by_name(task: Any, args: Args, keywords: Keywords) -> dict[str, object]:
    with suppress(AttributeError, TypeError, ValueError):
        return dict(inspect.signature(task.run).bind_partial(*args, **keywords).arguments)
    return {"args": args, **keywords}


def _publish(wrapped: Any, _: Any, args: Args, keywords: Keywords) -> Any:
    if not _task.get():
        unread.notice("socket", "kombu")
    return wrapped(*args, **keywords)


def _try_to_publish(wrapped: Any, producer: Any, args: Args, keywords: Keywords) -> Any:
    # An event that tells of the task is sent the same way.
    if not (task := _task.get()) or is_called_by("celery.events."):
        return wrapped(*args, **keywords)
    if not (request := _Task.begin(lambda: _described(producer.connection, *task))):
        return wrapped(*args, **keywords)
    failure = sys.modules["kombu.exceptions"].OperationalError
    if request.fault == "refused":
        raise request.refused(failure("Connection refused"))
    if request.fault == "landed-late":
        landing = partial(_land, producer.connection.info(), args, keywords)
        raise request.timed_out(landing, failure("Timeout reading from socket"))
    try:
        with unrecorded():
            result = wrapped(*args, **keywords)
    except BaseException as error:
        request.failed(error, sent=not _could_not_connect(error))
        raise
    if request.loses_answer:
        raise request.lost("applied", None, failure("Connection closed by the broker"))
    request.end("applied")
    return result


def _land(settings: dict[str, Any], args: Args, keywords: Keywords) -> tuple[str, None]:
    """On a connection of its own, since the app may have closed."""
    with unrecorded(), sys.modules["kombu"].Connection(**settings) as broker:
        broker.Producer()._publish(*args, **keywords)
    return "applied", None


def _could_not_connect(error: BaseException | None) -> bool:
    for _ in range(5):
        if error is None or isinstance(error, ConnectionRefusedError):
            break
        error = error.__cause__ or error.__context__
    return isinstance(error, ConnectionRefusedError)


def _host(broker: Any) -> str | None:
    transport = str(broker.transport_cls).lower()
    return transport if transport in _IN_A_CLOUD else (broker.hostname or "").lower() or None


def _described(broker: Any, name: str, arguments: dict[str, object]) -> Attributes:
    path = f"/{name}" if _TASK_NAME.fullmatch(name) else "/{id}"
    return {
        names.VERB: "TASK",
        names.HOST: _host(broker),
        names.PORT: broker.port,
        names.PATH: path,
        names.ROLE: "effect",
        # A broker takes a task's id again without a word.
        names.KEYLESS: True,
        names.CONTENT: digest_of([name, arguments]),
        **describe(arguments),
    }
