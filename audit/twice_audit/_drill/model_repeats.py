"""A model that has had its tools' results, and asks for the same calls again under new ids.

The model is a LangChain chat model, or else whichever node returned the calls.
"""

import copy
import dataclasses
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import wrapt
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.prompt_values import PromptValue
from langgraph.types import Command
from pydantic import BaseModel

from twice import hooks
from twice_audit._drill.plan import Asked, Reached, Repeated, Trial, note, noted

_AGAIN = "again"
_DEEPEST = 5


class _Answer(NamedTuple):
    nth: int
    # The seam, and the node that it was given in.
    source: tuple[str, object]
    result: Any
    calls: frozenset[str]
    # How many points the trial had reached by then.
    reached: int


class ModelRepeats:
    """In a trial with no fault it notes which answers could be repeated."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._waiting: list[_Answer] = []
        self._known: set[str] = set()
        self._answers = 0
        self._lock = threading.Lock()

    def watch(self, parts: Iterator[Any]) -> None:
        """For the rest of this process. `parts` are the graph's runnables."""
        wrapt.wrap_function_wrapper(BaseChatModel, "invoke", self._wrapper("model"))
        wrapt.wrap_function_wrapper(BaseChatModel, "ainvoke", self._async_wrapper("model"))
        for part in {id(part): part for part in parts}.values():
            # A node that is a plain function.
            if type(part).__name__ == "RunnableCallable":
                part.invoke = wrapt.FunctionWrapper(part.invoke, self._wrapper("node"))
                part.ainvoke = wrapt.FunctionWrapper(part.ainvoke, self._async_wrapper("node"))

    def _wrapper(self, seam: str) -> Callable[..., Any]:
        def ask(wrapped: Any, _: Any, args: Any, keywords: Any) -> Any:
            given = args[0] if args else keywords.get("input")
            return self._repeat(seam, given) or self._heard(seam, given, wrapped(*args, **keywords))

        return ask

    def _async_wrapper(self, seam: str) -> Callable[..., Any]:
        async def ask(wrapped: Any, _: Any, args: Any, keywords: Any) -> Any:
            given = args[0] if args else keywords.get("input")
            again = self._repeat(seam, given)
            return again or self._heard(seam, given, await wrapped(*args, **keywords))

        return ask

    def _heard(self, seam: str, given: object, result: Any) -> Any:
        with self._lock:
            calls = _calls(result) - self._known
            if calls and (calls := calls - _calls(given)):
                self._known |= calls
                again = _renamed(result, frozenset(calls))
                reached = len(noted(self._trial, Reached))
                source = seam, hooks.running_node()
                self._waiting.append(
                    _Answer(self._answers, source, again, frozenset(calls), reached)
                )
                self._answers += 1
        return result

    def _repeat(self, seam: str, given: object) -> Any:
        with self._lock:
            due = [each for each in self._waiting if each.source == (seam, hooks.running_node())]
            answered = {each.get("tool_call_id") for each in _messages(given)} if due else set()
            for answer in (each for each in due if each.calls & answered):
                self._waiting.remove(answer)
                self._known -= answer.calls
                since = noted(self._trial, Reached)[answer.reached :]
                note(self._trial, Asked(answer.nth, tuple(point.span for point in since)))
                if self._trial.aim == answer.nth:
                    self._known |= {f"{call}{_AGAIN}" for call in answer.calls}
                    note(self._trial, Repeated())
                    return answer.result
        return None


def _calls(value: object) -> set[str]:
    calls = (call for each in _messages(value) for call in each.get("tool_calls") or ())
    return {call["id"] for call in calls if isinstance(call, dict) and call.get("id")}


def _messages(value: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
    """The fields of each message in a state, an update or a prompt."""
    if isinstance(value, BaseMessage):
        yield vars(value)
    elif isinstance(value, dict) and "role" in value:
        yield value
    elif depth < _DEEPEST:
        for part in _parts(value):
            yield from _messages(part, depth + 1)


def _parts(value: Any) -> Any:
    if isinstance(value, PromptValue):
        return value.to_messages()
    if isinstance(value, Command):
        return [value.update]
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        return getattr(value, "__dict__", {}).values()
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list | tuple) else ()


def _renamed(value: Any, calls: frozenset[str]) -> Any:
    """A copy in which these calls, and the message that makes them, have new ids."""
    if isinstance(value, str):
        return f"{value}{_AGAIN}" if value in calls else value
    if type(value) in (list, tuple):
        return type(value)(_renamed(each, calls) for each in value)
    if isinstance(value, Command):
        return dataclasses.replace(value, update=_renamed(value.update, calls))
    if not isinstance(value, BaseMessage | dict):
        return value
    renamed = copy.copy(value)
    fields = vars(renamed) if isinstance(renamed, BaseMessage) else renamed
    makes_them = "tool_calls" in fields and calls & _calls({**fields, "role": ""})
    fields.update({name: _renamed(each, calls) for name, each in fields.items()})
    if makes_them and fields.get("id"):
        fields["id"] += _AGAIN
    return renamed
