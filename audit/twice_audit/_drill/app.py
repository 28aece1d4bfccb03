"""The app under drill: loading its file, building its graph, and calling it, sync or async."""

import ast
import asyncio
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from twice import hooks
from twice_audit._drill.plan import Build, Plan
from twice_audit._drill.saver import DrillSaver, Overlap
from twice_audit.model.drill import DURABILITIES, Durability
from twice_audit.model.errors import AuditError

_LIBRARIES = (str(Path(inspect.__file__).parent), "<frozen ")
_LONGEST_ERROR = 300
# Where a graph's own config has it.
_DURABILITY = "__pregel_durability"


def load_functions(plan: Plan) -> tuple[Build, Callable[[], object] | None]:
    """BUILD, and the reset if there is one."""
    target, reset = plan.build, plan.reset
    if not isinstance(target, str):
        if isinstance(reset, str):
            raise AuditError("Where `build` is a function, `reset` must be one too.")
        return target, reset
    file, _, name = target.rpartition(":")
    if not (file.endswith(".py") and name.isidentifier()):
        raise AuditError(f"{target!r} is not FILE.py:BUILD, such as desk.py:build.")
    if not Path(file).is_file():
        raise AuditError(f"{file} is not a file that exists. Check the path.")
    try:
        module = _imported(Path(file).resolve())
    except (Exception, SystemExit) as error:
        raise AuditError(f"{file} cannot be imported: {described(error)}.") from error
    if not callable(build := getattr(module, name, None)):
        raise AuditError(
            f"{file} has no function {name}. Write one that takes a checkpointer and returns "
            "the graph, compiled with it."
        )
    if isinstance(reset, str) and not callable(reset := getattr(module, reset, "")):
        raise AuditError(f"{file} has no function {plan.reset}. Write one that takes no argument.")
    return build, reset


def durability_in(plan: Plan) -> Durability | None:
    """The weakest that the app's file passes to any call."""
    if not isinstance(plan.build, str):
        return None
    tree = ast.parse(Path(plan.build.rpartition(":")[0]).read_bytes())
    given = (
        n.value for n in ast.walk(tree) if isinstance(n, ast.keyword) and n.arg == "durability"
    )
    passed = [each.value for each in given if isinstance(each, ast.Constant)]
    return next((mode for mode in reversed(DURABILITIES) if mode in passed), None)


def _imported(path: Path) -> Any:
    """As a member of its package if it has one, and with its neighbours importable."""
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    sys.path[:0] = [str(root), str(Path.cwd())]
    sys.argv = [str(path)]
    name = ".".join(path.relative_to(root).with_suffix("").parts)
    if root != path.parent:
        sys.path.append(str(path.parent))
        return importlib.import_module(name)
    # A file called email.py must not take the place of the module.
    name = f"drilled_{name}" if name in sys.modules else name
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def described(error: BaseException) -> str:
    """Its type, its text, and the last of the app's own lines that it passed through."""
    ours = (
        *_LIBRARIES,
        *(f"{path}/" for name in ("twice", "twice_audit") for path in sys.modules[name].__path__),
    )
    lines = [
        f" at {frame.filename}:{frame.lineno}"
        for frame in traceback.extract_tb(error.__traceback__)
        if "site-packages" not in frame.filename and not frame.filename.startswith(ours)
    ]
    text = str(error).strip().partition("\n")[0][:_LONGEST_ERROR].rstrip(".")
    plain = text.encode(errors="backslashreplace").decode()
    return f"{type(error).__name__}{f' ({plain})' if plain else ''}{''.join(lines[-1:])}"


class App:
    """One thread of the app's graph. All async work shares one loop, as its clients expect."""

    def __init__(
        self,
        build: Build,
        saver: DrillSaver,
        thread: str,
        loop: asyncio.Runner,
        durability: Durability | None,
    ) -> None:
        try:
            with hooks.watching():
                built = build(saver)
            graph = loop.run(_watched(built)) if inspect.iscoroutine(built) else built
        except (Exception, SystemExit) as error:
            raise AuditError(f"BUILD(checkpointer) raised {described(error)}.") from error
        if not isinstance(graph, Pregel) or graph.checkpointer is not saver:
            raise AuditError(
                "BUILD must return a graph that is compiled with the checkpointer that it is "
                "given: `return builder.compile(checkpointer=checkpointer)`."
            )
        self._graph = graph
        self._saver = saver
        self._loop = loop if graph is not built or any(map(_is_async, self.parts())) else None
        configured = (graph.config or {}).get("configurable", {}).get(_DURABILITY, "async")
        self.durability = cast(Durability, durability or configured)
        self._options: dict[str, Any] = {"stream_mode": "updates", "durability": self.durability}
        self._config: RunnableConfig = {"configurable": {"thread_id": thread}}

    def parts(self) -> Iterator[Any]:
        return _parts(self._graph)

    def state(self) -> StateSnapshot:
        return self._graph.get_state(self._config)

    def invoke(self, given: object) -> set[str]:
        """The ids of the interrupts that it stopped at."""
        try:
            if self._loop:
                return self._loop.run(self._ainvoke(given))
            return _interrupts(list(self._graph.stream(given, self._config, **self._options)))
        finally:
            self._saver.catch_up()

    def invoke_twice(self, given: object, overlap: Overlap) -> set[str]:
        """As two workers at once. Either may fail: the thread's state tells what is left to do."""

        def work() -> set[str]:
            try:
                return self.invoke(given)
            finally:
                overlap.end()

        async def awork() -> set[str]:
            try:
                return await self._ainvoke(given)
            finally:
                overlap.end()

        async def both() -> list[object]:
            return list(await asyncio.gather(awork(), awork(), return_exceptions=True))

        overlap.begin()
        if self._loop:
            results = self._loop.run(both())
        else:
            with ThreadPoolExecutor(2) as pool:
                workers = [pool.submit(work), pool.submit(work)]
            results = [worker.exception() or worker.result() for worker in workers]
        return {id for result in results if isinstance(result, set) for id in result}

    async def _ainvoke(self, given: object) -> set[str]:
        updates = self._graph.astream(given, self._config, **self._options)
        return _interrupts([update async for update in updates])


def _interrupts(updates: list[Any]) -> set[str]:
    return {raised.id for update in updates for raised in update.get("__interrupt__", ())}


async def _watched(building: Any) -> Any:
    with hooks.watching():
        return await building


def _is_async(part: object) -> bool:
    """Whether it has no sync form."""
    has_async_form = getattr(part, "afunc", None) or getattr(part, "coroutine", None)
    return bool(has_async_form and not getattr(part, "func", None))


def _parts(runnable: Any) -> Iterator[Any]:
    """It, and the nodes, routers and tools in it."""
    yield runnable
    inner = [*getattr(runnable, "tools_by_name", {}).values()]
    if isinstance(runnable, Pregel):
        for node in runnable.nodes.values():
            inner += (node.bound, *(graph for graph in node.subgraphs if graph is not node.bound))
        branches = getattr(getattr(runnable, "builder", None), "branches", {})
        inner += (branch.path for named in branches.values() for branch in named.values())
    for part in inner:
        yield from _parts(part)
