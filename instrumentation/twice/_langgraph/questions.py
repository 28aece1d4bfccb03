"""Which question each answer reached. LangGraph saves only a task's last, and matches by place."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from twice._spans import Span, never_raises
from twice.formats import attributes as names
from twice.formats.inference.questions import question_fields

_INTERRUPT_ID = re.compile("[0-9a-f]{32}")
_MOST_QUESTIONS = 200


class Questions:
    """Stands in for a task's counter, which `interrupt()` calls first of all.

    Apps import `interrupt` by name, so the function itself cannot be wrapped.
    """

    def __init__(self, counter: Callable[[], int], answers: list[object]) -> None:
        self._counter = counter
        self._answers = answers
        # An answer beyond these can only be a bare `Command(resume=...)`'s.
        self._brought = len(answers)
        self.calls: list[tuple[int, object, tuple[str, ...]]] = []

    def __call__(self) -> int:
        place = self._counter()
        self._note(place, sys._getframe(1))
        return place

    @never_raises
    def _note(self, place: int, caller: Any) -> None:
        if caller.f_code.co_name == "interrupt" and len(self.calls) < _MOST_QUESTIONS:
            question = caller.f_locals["value"]
            self.calls.append((place, question, question_fields(question)))

    @never_raises
    def record(self, span: Span, error: BaseException | None) -> None:
        calls, self.calls = self.calls, []
        told = (json.dumps(each) for each in self._fates(calls, error))
        span.set({names.QUESTIONS: tuple(told) or None})

    def _fates(
        self, calls: list[tuple[int, object, tuple[str, ...]]], error: BaseException | None
    ) -> Iterator[tuple[str, int, tuple[str, ...]]]:
        given = len(self._answers)
        raised = error.args[0] if type(error).__name__ == "GraphInterrupt" and error else ()
        shown = [each.value for each in raised]
        for place, question, fields in calls:
            if place < given:
                yield "answered" if place < self._brought else "answered-bare", place, fields
            elif any(question is value for value in shown):
                # Of several that stop one task, only one reaches the caller.
                shown.clear()
                yield "asked", given, fields


@never_raises
def watch_questions(task: Any) -> Questions:
    scratchpad = task.config["configurable"]["__pregel_scratchpad"]
    questions = Questions(scratchpad.interrupt_counter, scratchpad.resume)
    object.__setattr__(scratchpad, "interrupt_counter", questions)
    return questions


@never_raises
def note_command(span: Span | None, given: Any) -> None:
    if span and type(given).__name__ == "Command":
        answer = given.resume
        if isinstance(answer, dict) and all(_INTERRUPT_ID.fullmatch(str(key)) for key in answer):
            span.add_to(names.INPUT_PARTS, "ids")
        if given.update:
            span.add_to(names.INPUT_PARTS, "update")
