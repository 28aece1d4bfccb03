"""Who is calling: the app, or the machinery around it."""

import sys
from collections.abc import Iterator
from functools import lru_cache
from types import FrameType
from typing import NamedTuple

# What these write is never an effect of the app's, even if it passes through the app's code.
_BOOKKEEPERS = tuple(
    f"{module}."
    for module in """
    langgraph.checkpoint langgraph.store langgraph.cache
    langgraph_runtime_inmem langgraph_runtime_postgres
    django.db.migrations alembic
    twice._journal twice._forward twice._ledger.store twice.formats.databases
    twice_audit._drill.plan
    logging loguru._handler structlog._output importlib._bootstrap _frozen_importlib
    opentelemetry.exporter opentelemetry.sdk langsmith.client langsmith.env
    sentry_sdk.transport ddtrace.internal.writer statsd.client datadog.dogstatsd
    kombu celery.backends celery.events celery.app.control
    langchain_community.cache langchain_redis.cache cachelib aiocache.backends
    django.core.cache django_redis limits.storage pyrate_limiter.buckets
    redis.lock redis.asyncio.lock redis_lock redlock filelock fasteners.process_lock
    """.split()  # noqa: SIM905
)
_KEEPERS = frozenset({"BaseCheckpointSaver", "BaseStore", "BaseCache"})
_KEEPING = frozenset(
    prefix + name
    for name in "put put_writes get_tuple list delete_thread batch set update".split()  # noqa: SIM905
    for prefix in ("", "a")
)


class _Module(NamedTuple):
    """What its name says of it. The stack is walked for each statement, so this is kept."""

    is_a_hook: bool
    is_capture: bool
    is_bookkeeper: bool


@lru_cache(maxsize=4096)
def _module(name: object, *bookkeepers: str) -> _Module:
    dotted = f"{name}."
    return _Module(
        dotted.startswith("twice._langgraph."),
        dotted.startswith(("twice._capture.", "twice._patches.", "twice._spans.", "wrapt.")),
        dotted.startswith(_BOOKKEEPERS + bookkeepers),
    )


def callers() -> Iterator[FrameType]:
    """Outwards, as far as the node or the tool. The frames of capture itself are left out."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not (module := _module(frame.f_globals.get("__name__"))).is_a_hook:
        if not module.is_capture:
            yield frame
        frame = frame.f_back


def module_of(frame: FrameType) -> str:
    """With a dot at its end, so that a package's name with a dot is a prefix of it."""
    return f"{frame.f_globals.get('__name__')}."


def is_called_by(*packages: str) -> bool:
    """Each name ends in a dot."""
    return any(module_of(frame).startswith(packages) for frame in callers())


def is_bookkeeping(*others: str) -> bool:
    """Whether the caller is a checkpointer, store, cache, lock, logger, exporter or import."""
    for frame in callers():
        if _module(frame.f_globals.get("__name__"), *others).is_bookkeeper or _is_keeper(frame):
            return True
    return False


def _is_keeper(frame: FrameType) -> bool:
    """The app may have written its own."""
    return frame.f_code.co_name in _KEEPING and any(
        base.__name__ in _KEEPERS and base.__module__.startswith(("langgraph", "langchain"))
        for base in type(frame.f_locals.get("self")).__mro__
    )
