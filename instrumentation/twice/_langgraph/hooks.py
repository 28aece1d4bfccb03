"""Where Twice wraps LangGraph, and the check that those places are as expected."""

import dataclasses
import functools
import importlib
import inspect
import weakref
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from twice import _spans
from twice._guard import books
from twice._langgraph.executions import Attempts, has_work_left, is_waiting, record_cache_hits
from twice._langgraph.invocations import Invocation, langgraph_version
from twice._langgraph.positions import Position
from twice._langgraph.questions import note_command
from twice._off_loop import Job, awaited, waited_for
from twice._outcomes import ending
from twice._patches import Args, Keywords, Patches, UnsupportedLangGraph
from twice._spans import never_raises

_LOOP_FIELDS = {
    "channels",
    "checkpoint",
    "checkpoint_metadata",
    "checkpoint_pending_writes",
    "checkpointer",
    "config",
    "durability",
    "input",
    "is_nested",
    "nodes",
    "prev_checkpoint_config",
    "status",
}
_TASK_FIELDS = {"config", "id", "name", "path", "proc", "writers", "writes"}


def check() -> None:
    """Refuse a LangGraph that would be recorded only in part."""
    try:
        missing = [need for need, met in _needs() if not met]
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        missing = [str(error)]
    release = langgraph_version()
    if missing:
        raise UnsupportedLangGraph(
            f"Twice cannot record langgraph {release}: its internals differ ({missing[0]}). "
            "Install a langgraph from 1.0 to 1.3, or a newer Twice."
        )


def install(patches: Patches) -> Callable[[], None]:
    """Returns what installs the hook that only the guard needs."""
    loops, runner = _modules()
    hooks = _Hooks()
    patches.wrap_method(loops.SyncPregelLoop, "__enter__", hooks.enter)
    patches.wrap_method(loops.SyncPregelLoop, "__exit__", hooks.exit)
    patches.wrap(loops.AsyncPregelLoop, "__aenter__", hooks.aenter)
    patches.wrap(loops.AsyncPregelLoop, "__aexit__", hooks.aexit)
    patches.wrap_method(loops.PregelLoop, "_first", hooks.first)
    patches.wrap(loops.PregelLoop, "accept_push", hooks.accept_push)
    # These run for every node, and a plain function costs less than a wrapper.
    patches.replace(loops.SyncPregelLoop, "match_cached_writes", hooks.match_cached)
    patches.replace(loops.AsyncPregelLoop, "amatch_cached_writes", hooks.amatch_cached)
    patches.replace(runner, "run_with_retry", hooks.run)
    patches.replace(runner, "arun_with_retry", hooks.run)
    return lambda: patches.wrap(loops.PregelLoop, "_put_checkpoint", hooks.put_checkpoint)


class _Hooks:
    """One loop is one invocation, of a graph or of a subgraph."""

    def __init__(self) -> None:
        self._invocations: weakref.WeakKeyDictionary[Any, Invocation] = weakref.WeakKeyDictionary()

    def enter(self, wrapped: Any, loop: Any, args: Args, keywords: Keywords) -> Any:
        unprepared = self._begin(loop)
        try:
            if unprepared:
                waited_for(functools.partial(unprepared.prepare, loop))
            entered = wrapped(*args, **keywords)
            if position := self._position(loop):
                while position.earlier:
                    position.look_at(loop.checkpointer.get_tuple(position.earlier))
                if job := position.take_up():
                    waited_for(job)
            return entered
        except BaseException as error:
            self._end(loop, error)
            raise

    async def aenter(self, wrapped: Any, loop: Any, args: Args, keywords: Keywords) -> Any:
        unprepared = self._begin(loop)
        try:
            if unprepared:
                await awaited(functools.partial(unprepared.prepare, loop))
            entered = await wrapped(*args, **keywords)
            if position := self._position(loop):
                while position.earlier:
                    position.look_at(await loop.checkpointer.aget_tuple(position.earlier))
                if job := position.take_up():
                    await awaited(job)
            return entered
        except BaseException as error:
            self._end(loop, error)
            raise

    def exit(self, wrapped: Any, loop: Any, args: Args, keywords: Keywords) -> Any:
        error = args[1]
        try:
            return wrapped(*args, **keywords)
        except BaseException as raised:
            error = raised
            raise
        finally:
            job = self._leave(loop, error)
            self._end(loop, error)
            if job:
                waited_for(job)

    async def aexit(self, wrapped: Any, loop: Any, args: Args, keywords: Keywords) -> Any:
        error = args[1]
        try:
            return await wrapped(*args, **keywords)
        except BaseException as raised:
            error = raised
            raise
        finally:
            job = self._leave(loop, error)
            self._end(loop, error)
            if job:
                await awaited(job)

    def put_checkpoint(self, wrapped: Any, loop: Any, args: Args, keywords: Keywords) -> Any:
        if not (position := self._position(loop)):
            return wrapped(*args, **keywords)
        position.saving(loop, *args, **keywords)
        result = wrapped(*args, **keywords)
        position.saved(loop)
        return result

    def first(self, wrapped: Any, loop: Any, args: Args, keywords: Keywords) -> Any:
        """`_first` sits between loading a checkpoint and applying the input to it."""
        if not (invocation := self._invocations.get(loop)):
            return wrapped(*args, **keywords)
        invocation.loaded(loop)
        result = wrapped(*args, **keywords)
        invocation.start(loop)
        note_command(invocation.span, loop.input)
        return result

    def accept_push(self, wrapped: Any, loop: Any, args: Args, keywords: Keywords) -> Any:
        called = wrapped(*args, **keywords)
        if called and (invocation := self._invocations.get(loop)):
            invocation.note_call(called, *args, **keywords)
        return called

    def match_cached(self, original: Any) -> Any:
        def match_cached_writes(loop: Any, *args: Any, **keywords: Any) -> Any:
            if hits := original(loop, *args, **keywords):
                record_cache_hits(hits, self._invocations.get(loop))
            return hits

        return match_cached_writes

    def amatch_cached(self, original: Any) -> Any:
        async def amatch_cached_writes(loop: Any, *args: Any, **keywords: Any) -> Any:
            if hits := await original(loop, *args, **keywords):
                record_cache_hits(hits, self._invocations.get(loop))
            return hits

        return amatch_cached_writes

    def run(self, original: Any) -> Any:
        def run_with_retry(task: Any, *args: Any, **keywords: Any) -> Any:
            return original(self._recorded(task, keywords) or task, *args, **keywords)

        return run_with_retry

    @never_raises
    def _recorded(self, task: Any, keywords: Keywords) -> Any:
        # The runner hands over no loop, but it does hand over one of the loop's methods.
        loop = keywords["configurable"]["__pregel_call"].keywords["schedule_task"].__self__
        invocation = self._invocations.get(loop)
        if not invocation or not invocation.span:
            return None
        if task.name == "__start__" and not _has_a_router(task):
            return None
        thawed, fields_of = _thawed(task.__class__)
        copy = thawed(*fields_of(task))
        copy.proc = Attempts(task, invocation, loop.tasks)
        return copy

    @never_raises
    def _begin(self, loop: Any) -> Invocation | None:
        """The invocation, if it has yet to be prepared."""
        if not _spans.recorder:
            return None
        invocation = self._invocations[loop] = Invocation(_spans.recorder, loop)
        return None if invocation.is_prepared else invocation

    def _position(self, loop: Any) -> Position | None:
        invocation = books.current and self._invocations.get(loop)
        return invocation.position if invocation else None

    @never_raises
    def _leave(self, loop: Any, error: BaseException | None) -> Job | None:
        if not (position := self._position(loop)):
            return None
        outcome, _ = ending(error)
        # A caller may stop reading a stream at its question.
        is_parked = outcome == "interrupted" or (outcome == "closed" and is_waiting(loop))
        return position.leave(is_finished=not has_work_left(loop, outcome), is_parked=is_parked)

    def _end(self, loop: Any, error: BaseException | None) -> None:
        if invocation := self._invocations.pop(loop, None):
            invocation.end(loop, error)


@functools.cache
def _thawed(task_class: Any) -> tuple[Any, Callable[[Any], Args]]:
    """A subclass that is not frozen, and so far quicker to make, and what reads a task's fields."""
    fields = [field.name for field in dataclasses.fields(task_class)]
    members = {
        "__slots__": (),
        "__init__": vars(dataclasses.make_dataclass("Task", fields))["__init__"],
        "__setattr__": object.__setattr__,
        "__delattr__": object.__delattr__,
    }
    return type(task_class.__name__, (task_class,), members), attrgetter(*fields)


def _has_a_router(task: Any) -> bool:
    """Without one, `__start__` runs none of the app's code."""
    return any(type(writer).__name__ != "ChannelWrite" for writer in task.writers)


def _modules() -> tuple[Any, Any]:
    return (
        importlib.import_module("langgraph.pregel._loop"),
        importlib.import_module("langgraph.pregel._runner"),
    )


def _needs() -> list[tuple[str, bool]]:
    loops, runner = _modules()
    task = importlib.import_module("langgraph.types").PregelExecutableTask
    ticks = {
        "run_with_retry": runner.PregelRunner.tick,
        "arun_with_retry": runner.PregelRunner.atick,
    }
    return [
        ("the loop's fields", set(inspect.get_annotations(loops.PregelLoop)) >= _LOOP_FIELDS),
        ("a task's fields", {field.name for field in dataclasses.fields(task)} >= _TASK_FIELDS),
        ("a task's constructor", _parameters(task) == [f.name for f in dataclasses.fields(task)]),
        ("PregelLoop._first", callable(loops.PregelLoop._first)),
        ("_put_checkpoint", _parameters(loops.PregelLoop._put_checkpoint)[1:] == ["metadata"]),
        ("match_cached_writes", callable(loops.SyncPregelLoop.match_cached_writes)),
        ("amatch_cached_writes", callable(loops.AsyncPregelLoop.amatch_cached_writes)),
        ("accept_push", _parameters(loops.PregelLoop.accept_push)[1:3] == ["task", "write_idx"]),
        ("the key of calls", runner.CONFIG_KEY_CALL == "__pregel_call"),
        ("schedule_task", "schedule_task" in _parameters(runner._call)),
        ("SyncPregelLoop.__enter__", _uses(loops.SyncPregelLoop.__enter__, "_first")),
        ("AsyncPregelLoop.__aenter__", _uses(loops.AsyncPregelLoop.__aenter__, "_first")),
        *((f"the runner's use of {name}", _uses(tick, name)) for name, tick in ticks.items()),
        *((name, _takes_a_task(getattr(runner, name))) for name in ticks),
    ]


def _parameters(function: Callable[..., object]) -> list[str]:
    return list(inspect.signature(function).parameters)


def _takes_a_task(function: Callable[..., object]) -> bool:
    parameters = _parameters(function)
    return parameters[:1] == ["task"] and "configurable" in parameters and _uses(function, "proc")


def _uses(function: Callable[..., object], name: str) -> bool:
    return name in inspect.unwrap(function).__code__.co_names
