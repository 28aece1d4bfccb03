"""How an exception that passes through a span is to be read."""

import asyncio
import sys


def is_control_flow(error: BaseException | None) -> bool:
    """Whether this is one of LangGraph's ways to pause or to jump, rather than a failure."""
    errors = sys.modules.get("langgraph.errors")
    return errors is not None and isinstance(error, errors.GraphBubbleUp)


def ending(error: BaseException | None) -> tuple[str, BaseException | None]:
    """The outcome of a piece of work that ended with `error`, and the error if it is one."""
    if error is None:
        return "finished", None
    if is_control_flow(error):
        jumped = isinstance(error, sys.modules["langgraph.errors"].ParentCommand)
        return ("finished" if jumped else "interrupted"), None
    if isinstance(error, GeneratorExit):
        return "closed", None
    return ("cancelled" if isinstance(error, asyncio.CancelledError) else "failed"), error
