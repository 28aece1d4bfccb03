"""The span of one try at a tool call, in a ToolNode or an agent."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from twice import _spans
from twice._outcomes import ending
from twice._patches import Args, Keywords, Patches, argument, shielded
from twice._spans import Span, never_raises
from twice.formats import attributes as names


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


def _execute(wrapped: Any, _: Any, args: Args, keywords: Keywords) -> Any:
    with _tool_call(argument(args, keywords, 0, "request")) as span:
        return _noted(span, wrapped(*args, **keywords))


async def _execute_async(wrapped: Any, _: Any, args: Args, keywords: Keywords) -> Any:
    with _tool_call(argument(args, keywords, 0, "request")) as span:
        return _noted(span, await wrapped(*args, **keywords))


@contextmanager
def _tool_call(request: Any) -> Iterator[Span | None]:
    span = _start(request)
    try:
        yield span
    except BaseException as error:
        _end(span, error)
        raise
    _end(span, None)


def _noted(span: Span | None, result: Any) -> Any:
    """A ToolNode that handles errors hands back a message in place of the exception."""
    if span and getattr(result, "status", None) == "error":
        span.set({names.OUTCOME: "failed"})
    return result


@never_raises
def _start(request: Any) -> Span | None:
    if not (sink := _spans.recorder) or not (parent := _spans.innermost()):
        return None
    call = getattr(request, "tool_call", request)
    attributes = {
        names.OPERATION: "execute_tool",
        names.TOOL: call["name"],
        names.TOOL_CALL: call.get("id"),
    }
    span = Span(sink, "tool", f"execute_tool {call['name']}", attributes, parent=parent)
    span.activate()
    return span


@never_raises
def _end(span: Span | None, error: BaseException | None) -> None:
    if span:
        span.deactivate()
        span.end(*ending(error))
