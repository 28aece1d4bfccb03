"""The span of one try at a tool call: in a ToolNode, in an agent, or by the node's own code."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from twice import _faults, _spans
from twice._langgraph.before_pause import may_have_acted
from twice._outcomes import ending
from twice._patches import Args, Keywords, Patches, argument, for_the_app, shielded
from twice._spans import Span, never_raises
from twice.formats import attributes as names
from twice.formats.tools import ToolCall

# How a ToolNode says that it could not call the tool at all.
_NEVER_CALLED = ("Error invoking tool", "is not a valid tool")
_BAD_ARGUMENTS = ("ValidationError", "ToolInvocationError")


class _Try:
    def __init__(self, sink: _spans.Recorder, parent: Span, call: dict[str, Any]) -> None:
        name = call["name"]
        self._call = ToolCall(name, call.get("args"), sink.profiles)
        attributes = {
            names.OPERATION: "execute_tool",
            names.TOOL: name,
            names.TOOL_CALL: call.get("id"),
            **(never_raises(self._call.said)() or {}),
        }
        self._span = Span(sink, "tool", f"execute_tool {name}", attributes, parent=parent)
        self._span.activate()

    @never_raises
    def returned(self, result: Any) -> None:
        content = getattr(result, "content", result)
        if getattr(result, "status", None) == "error":
            # A ToolNode that handles errors hands back a message in place of the exception.
            was_called = not any(sign in str(content)[:200] for sign in _NEVER_CALLED)
            reply = "unknown" if was_called else "refused"
            self._span.set({names.OUTCOME: "failed", names.REPLY: reply})
        elif type(result).__name__ == "Command":
            self._span.set({names.REPLY: "command"})
        else:
            reply, told = self._call.returned(content)
            self._span.set({**told, names.REPLY: reply})

    @never_raises
    def end(self, error: BaseException | None) -> None:
        if type(error).__name__ in _BAD_ARGUMENTS:
            self._span.set({names.REPLY: "refused"})
        outcome, failure = ending(error)
        if error and outcome == "interrupted" and never_raises(may_have_acted)(error):
            self._span.set({names.REPLY: "unknown"})
        self._span.deactivate()
        self._span.end(outcome, failure)


def install(patches: Patches) -> None:
    def wrap(module: Any) -> None:
        node = module.ToolNode
        # Middleware calls the first pair once for each try. Before it existed, there was one try.
        tries = hasattr(node, "_execute_tool_sync")
        patches.wrap(node, "_execute_tool_sync" if tries else "_run_one", shielded(_execute))
        patches.wrap(
            node, "_execute_tool_async" if tries else "_arun_one", shielded(_execute_async)
        )

    patches.when_imported("langgraph.prebuilt.tool_node", wrap)
    patches.on_import(
        "langchain_core.tools.base", {"BaseTool.run": _execute, "BaseTool.arun": _execute_async}
    )


def _execute(wrapped: Any, runner: Any, args: Args, keywords: Keywords) -> Any:
    with _trying(runner, args, keywords) as attempt:
        with _open_to_faults(runner):
            result = wrapped(*args, **keywords)
        if attempt:
            attempt.returned(result)
        return result


async def _execute_async(wrapped: Any, runner: Any, args: Args, keywords: Keywords) -> Any:
    if _spans.recorder and _spans.innermost():
        await _spans.recorder.read_settings()
    with _trying(runner, args, keywords) as attempt:
        with _open_to_faults(runner):
            result = await wrapped(*args, **keywords)
        if attempt:
            attempt.returned(result)
        return result


@contextmanager
def _open_to_faults(runner: Any) -> Iterator[None]:
    """At the tool itself, so that a ToolNode handles the drill's error as it would the tool's."""
    span = _spans.innermost()
    if not span or span.type != "tool" or hasattr(runner, "tools_by_name"):
        yield
        return
    _strike(_faults.injector.entering, span)
    yield
    _strike(_faults.injector.leaving, span, "applied", None)


def _strike(point: Callable[..., None], *args: object) -> None:
    try:
        point(*args)
    except ConnectionError as fault:
        for_the_app(fault)
        raise


@contextmanager
def _trying(runner: Any, args: Args, keywords: Keywords) -> Iterator[_Try | None]:
    attempt = _start(runner, args, keywords)
    try:
        yield attempt
    except BaseException as error:
        if attempt:
            attempt.end(error)
        raise
    if attempt:
        attempt.end(None)


@never_raises
def _start(runner: Any, args: Args, keywords: Keywords) -> _Try | None:
    """`runner` is a ToolNode, or the tool itself."""
    if not (sink := _spans.recorder) or not (parent := _spans.innermost()):
        return None
    if hasattr(runner, "tools_by_name"):
        request = argument(args, keywords, 0, "request")
        return _Try(sink, parent, getattr(request, "tool_call", request))
    if parent.type == "tool" and parent.attributes[names.TOOL] == runner.name:
        return None
    given = argument(args, keywords, 0, "tool_input")
    return _Try(
        sink, parent, {"name": runner.name, "args": given, "id": keywords.get("tool_call_id")}
    )
