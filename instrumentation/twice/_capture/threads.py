"""Keeping with a node the work that it hands to a thread, a pool or a queue's worker.

Only Twice's own span goes along. To copy the whole context would change what the app's code sees.
"""

import dis
import functools
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable
from contextvars import Context
from itertools import takewhile
from types import BuiltinMethodType, CodeType, FrameType, ModuleType
from typing import Any

from twice import _spans
from twice._capture import unread
from twice._capture.callers import callers, module_of
from twice._capture.request import is_muted
from twice._code import code_location, code_of, is_the_apps
from twice._patches import Args, Keywords, Patches, Wrapper, argument, shielded
from twice._spans import Loan, Span
from twice.formats import attributes as names

_POOLS = "concurrent.futures.thread"

# By queue, and by the id of an item that waits in it: who put it there, each time.
_queued: weakref.WeakKeyDictionary[Any, dict[int, deque[Span | None]]] = weakref.WeakKeyDictionary()


def install(patches: Patches) -> None:
    patches.on_import(_POOLS, {"ThreadPoolExecutor.submit": _submit})
    patches.on_import("threading", {"Thread.start": _start})
    patches.on_import("queue", {"Queue.put": _put, "Queue.get": _get})
    patches.when_imported("queue", functools.partial(_wrap_simple_queue, patches))
    takers = ("apply_async", "_map_async", "imap", "imap_unordered")
    patches.on_import("multiprocessing.pool", {f"ThreadPool.{name}": _map for name in takers})


def _wrap_simple_queue(patches: Patches, module: ModuleType) -> None:
    """It is written in C, so its `_nowait` methods do not call the others."""
    for name, wrapper in (("put", _put), ("get", _get)):
        for method in (name, f"{name}_nowait"):
            patches.replace(module.SimpleQueue, method, functools.partial(_as_method, wrapper))


def _as_method(wrapper: Wrapper, original: Any) -> Callable[..., Any]:
    shield = shielded(wrapper)

    def method(queue: Any, /, *args: Any, **keywords: Any) -> Any:
        if args and args[0] is None:
            # A pool wakes its workers so, even while Python shuts down.
            return original(queue, *args, **keywords)
        return shield(original.__get__(queue, type(queue)), queue, args, keywords)

    return method


def _submit(wrapped: Any, pool: Any, args: Args, keywords: Keywords) -> Any:
    if not _is_plain(pool.__class__) or (args and _has_its_context(args[0])):
        return wrapped(*args, **keywords)
    return _map(wrapped, pool, args, keywords)


@functools.lru_cache(maxsize=64)
def _is_plain(pool: type) -> bool:
    """A library's subclass may carry the context, as LangChain's does, or pickle its work."""
    subclasses = takewhile(lambda base: base.__module__ != _POOLS, pool.__mro__)
    modules = (sys.modules.get(base.__module__) for base in subclasses)
    return all(is_the_apps(getattr(module, "__file__", None) or "") for module in modules)


def _has_its_context(work: object) -> bool:
    """As `asyncio.to_thread` and LangGraph hand it over."""
    called = work.func if type(work) is functools.partial else work
    return type(called) is BuiltinMethodType and type(called.__self__) is Context


def _map(wrapped: Any, _: Any, args: Args, keywords: Keywords) -> Any:
    if not args or not (span := _lender()):
        return wrapped(*args, **keywords)
    work = functools.partial(_on_loan, _loan(span, code_of(args[0])), args[0])
    return wrapped(work, *args[1:], **keywords)


def _start(wrapped: Any, thread: Any, args: Args, keywords: Keywords) -> Any:
    # A library's own thread, such as a pool's or an exporter's, will serve every caller.
    if (span := _lender()) and not thread.ident and _is_the_nodes(_caller("threading.")):
        code = code_of(getattr(thread, "_target", None) or thread.run)
        loan, run, own = _loan(span, code), thread.run, vars(thread).get("run")

        def lent() -> None:
            del thread.run
            if own:
                thread.run = own
            _on_loan(loan, run)

        thread.run = lent
    return wrapped(*args, **keywords)


def _put(wrapped: Any, queue: Any, args: Args, keywords: Keywords) -> Any:
    item = argument(args, keywords, 0, "item")
    span = _lender() if item is not None else None
    if span and not _is_the_nodes(_caller("queue.")):
        span = None
    if not span and id(item) not in _queued.get(queue, ()):
        return wrapped(*args, **keywords)
    _queued.setdefault(queue, {}).setdefault(id(item), deque()).append(span)
    try:
        return wrapped(*args, **keywords)
    except BaseException:
        _taken(queue, item, deque.pop)
        raise


def _get(wrapped: Any, queue: Any, args: Args, keywords: Keywords) -> Any:
    """A worker that comes for its next job is done with the last, and with whoever started it."""
    loan = _spans.loan.get()
    if loan and not loan.is_done and _is_serving(_caller("queue.")):
        # While its node runs, a helper may be emptying a queue that was filled for it.
        loan.is_done = loan.is_queued or bool(loan.span.ended)
        loan.takes_jobs = True
    item = wrapped(*args, **keywords)
    span = _taken(queue, item, deque.popleft)
    is_worker = span and threading.current_thread() is not threading.main_thread()
    if span and is_worker and _is_serving(_caller("queue.")):
        lapse = functools.partial(_note_left_running, span, None)
        _spans.loan.set(Loan(span, is_queued=True, on_lapse=lapse))
    return item


def _taken(queue: Any, item: object, take: Callable[[Any], Span | None]) -> Span | None:
    waiting = _queued.get(queue, {})
    if not (senders := waiting.get(id(item))):
        return None
    span = take(senders)
    if not senders:
        waiting.pop(id(item), None)
    return span


def _lender() -> Span | None:
    span = _spans.innermost()
    return span if span and not is_muted() else None


def _loan(span: Span, code: CodeType | None) -> Loan:
    note = functools.partial(_note_left_running, span, code)
    loan = Loan(span, serves=bool(code and may_run_for_ever(code)), on_lapse=note)
    if loan.serves:

        def note_if_at_work() -> None:
            if not (loan.takes_jobs or loan.has_returned):
                note()

        span.before_end.append(note_if_at_work)
    return loan


@_spans.never_raises
def _note_left_running(span: Span, code: CodeType | None) -> None:
    if span.sink is _spans.recorder:
        unread.record(span, "thread", dict(code_location(code)))


def _on_loan(loan: Loan, work: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
    token = _spans.loan.set(loan)
    try:
        return work(*args, **named)
    finally:
        loan.has_returned = True
        _spans.loan.reset(token)


def _caller(beyond: str) -> FrameType | None:
    return next((frame for frame in callers() if not module_of(frame).startswith(beyond)), None)


def _is_the_nodes(frame: FrameType | None) -> bool:
    """An installed app is known by the folder of its node's file."""
    if not frame or is_the_apps(file := frame.f_code.co_filename):
        return frame is not None
    execution = _spans.enclosing("execution")
    node_file = str(execution.attributes.get(names.CODE_FILE)) if execution else ""
    return os.path.dirname(file) == os.path.dirname(node_file) and "langgraph" not in node_file


def _is_serving(frame: FrameType | None) -> bool:
    """A library's worker, such as a web server's, gets its callers' context in its own way."""
    if not frame or not may_run_for_ever(frame.f_code):
        return False
    return not module_of(frame).startswith(("anyio.", "langgraph.", "logging.", "opentelemetry."))


@functools.lru_cache(maxsize=1024)
def may_run_for_ever(code: CodeType) -> bool:
    """Whether it has a `while` loop, or one over `iter(jobs.get, None)`."""
    steps = list(dis.get_instructions(code))
    # A jump to a long instruction lands on its prefix.
    lands_on, name = {}, ""
    for step in reversed(steps):
        name = lands_on[step.offset] = name if step.opname == "EXTENDED_ARG" else step.opname
    loops = {
        lands_on.get(step.argval)
        for step in steps
        if "JUMP_BACKWARD" in step.opname and "NO_INTERRUPT" not in step.opname
    }
    return bool(loops - {"FOR_ITER", "GET_ANEXT"} or (loops and "iter" in code.co_names))
