"""Answers that reached a question which whoever gave them had not seen."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeGuard

import msgspec
from msgspec.structs import replace

from twice.formats.inference.choice import Inference, infer
from twice.formats.inference.fields import HIDDEN, TEXT, looks_random
from twice.formats.inference.questions import question_fields
from twice_audit._approvals.decisions import is_refusal
from twice_audit._history.readable import in_plain_words, line
from twice_audit._history.state import ThreadState
from twice_audit._sources.checkpoints.rows import StoredThread
from twice_audit.model.approvals import Misapplied
from twice_audit.model.effects import Request
from twice_audit.model.history import History
from twice_audit.model.run import Execution, Run, Work
from twice_audit.model.spans import Span
from twice_audit.model.state import Approval, Value

Fields = tuple[str, ...]
_decode = msgspec.json.Decoder(
    tuple[Literal["asked", "answered", "answered-bare"], int, Fields]
).decode


class _Question(NamedTuple):
    """One call of `interrupt()`."""

    fate: str
    # Of its answer, among its task's.
    place: int
    fields: Fields
    work: Work
    execution: Execution

    @property
    def slot(self) -> tuple[str, int]:
        return self.work.id, self.place


def with_misapplied_answers(
    run: Run,
    spans: Sequence[Span],
    requests: Sequence[Request],
    copies: Sequence[tuple[StoredThread, History]],
) -> Run:
    """`copies` are the thread's in each database."""
    told = {span.id: span.questions for span in spans if span.questions}
    if not told and not run.history.reused_answers:
        return run
    questions = sorted(_questions(run, told), key=lambda each: each.execution.start)
    own = {invocation.id for invocation in run.invocations}
    roots = sorted((span for span in spans if span.id in own), key=lambda span: span.start)
    watched = {question.execution.task for question in questions}
    found = [
        *_for_another_question(questions, roots),
        *_used_again(questions, roots),
        *(each for each in _by_rows_alone(run) if each.task not in watched),
    ]
    if not found:
        return run
    states = (ThreadState(*each) for each in copies)
    asked = [(approval, state) for state in states for approval in state.approvals()]
    first = {(each.kind, each.task, each.place): each for each in reversed(found)}
    return replace(
        run,
        misapplied=tuple(
            _explained(each, run, requests, asked) for each in reversed(first.values())
        ),
    )


def _questions(run: Run, told: dict[str, tuple[str, ...]]) -> Iterator[_Question]:
    for work in run.works:
        for execution in work.executions:
            for text in told.get(execution.id, ()):
                try:
                    yield _Question(*_decode(text), work, execution)
                except msgspec.DecodeError:
                    continue  # A later version may have more to say.


def _for_another_question(questions: list[_Question], roots: list[Span]) -> Iterator[Misapplied]:
    seen: dict[tuple[str, int], _Question] = {}
    places: defaultdict[tuple[str, Fields], set[int]] = defaultdict(set)
    for question in questions:
        places[question.execution.id, question.fields].add(question.place)
    for question in questions:
        shown, execution = seen.get(question.slot), question.execution
        if question.fate == "asked":
            seen[question.slot] = question
        elif not shown or shown.fields == question.fields:
            continue
        elif shown.execution.task != execution.task or _was_amended(shown, question, roots):
            # Whoever changed the state has seen the change.
            seen[question.slot] = question
        else:
            has_moved = bool(places[execution.id, shown.fields])
            if has_moved or _is_about_another(infer(shown.fields), infer(question.fields)):
                yield _misapplied("moved" if has_moved else "changed", question, shown)


def _was_amended(shown: _Question, answered: _Question, roots: list[Span]) -> bool:
    """An invocation that was killed does not say what came with its answer."""
    return any(
        "update" in root.input_parts or (root.end is None and root.input_kind != "continue")
        for root in roots
        if shown.execution.start < root.start <= answered.execution.start
    )


def _is_about_another(one: Inference, other: Inference) -> bool:
    """Its wording, its times and its own ids may be new at each run."""
    if one.amount and other.amount and one.amount[1:4] != other.amount[1:4]:
        return True
    before = {each.field: each for each in one.references if each.weight != "other"}
    return any(
        old.value != new.value and not (_is_its_own_id(old.field) and looks_random(old.value))
        for new in other.references
        if (old := before.get(new.field))
    )


def _is_its_own_id(field: str) -> bool:
    return any(word in field.lower() for word in ("approval", "review", "ticket", "ref"))


def _used_again(questions: list[_Question], roots: list[Span]) -> Iterator[Misapplied]:
    """A bare answer is for the question that was waiting when it was sent."""
    bare = {r.id: r for r in roots if r.input_kind == "resume" and "ids" not in r.input_parts}
    takers: defaultdict[str, list[_Question]] = defaultdict(list)
    asked: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
    for question in questions:
        execution = question.execution
        if question.fate == "asked":
            asked[question.slot].append(execution.start)
        elif question.fate == "answered-bare":
            earlier = (id for id, root in reversed(bare.items()) if root.start <= execution.start)
            if giver := execution.invocation if execution.invocation in bare else next(earlier, ""):
                takers[giver].append(question)
    for giver, taken in takers.items():
        start = bare[giver].start
        meant = next((q for q in taken if any(t < start for t in asked[q.slot])), taken[0])
        yield from (_misapplied("reused", q, meant) for q in taken if q.slot != meant.slot)


def _misapplied(
    kind: Literal["moved", "changed", "reused"], question: _Question, meant: _Question
) -> Misapplied:
    seen, reached = infer(meant.fields), infer(question.fields)
    subjects = {each.value for each in seen.references} - {e.value for e in reached.references}
    return Misapplied(
        kind=kind,
        node=question.work.node,
        task=question.execution.task,
        place=question.place,
        seen=_in_words(meant.fields),
        seen_subjects=tuple(sorted(subjects)),
        reached=_in_words(question.fields),
        has_money=bool(seen.amount or reached.amount),
        time=question.execution.start,
        evidence=tuple(dict.fromkeys((question.execution.pointer, meant.execution.pointer))),
    )


def _in_words(fields: Fields) -> str | None:
    pairs = (field.partition("=")[::2] for field in fields)
    return line(", ".join(f"{n} {v}" for n, v in pairs if v[:1] not in HIDDEN + TEXT)) or None


def _by_rows_alone(run: Run) -> Iterator[Misapplied]:
    kinds = {invocation.id: invocation.input_kind for invocation in run.invocations}
    last = {e.task: (work, e) for work in run.works for e in work.executions}
    for reused in run.history.reused_answers:
        if reused.task not in last:
            continue
        work, execution = last[reused.task]
        brought = kinds.get(execution.invocation or "")
        # An answer by interrupt id leaves no row.
        if not (reused.was_asked and brought == "resume"):
            yield Misapplied(
                kind="reused",
                node=work.node,
                task=reused.task,
                place=None,
                is_certain=not reused.was_asked or brought is not None,
                time=execution.start,
                evidence=(reused.at,),
            )


def _explained(
    found: Misapplied,
    run: Run,
    requests: Sequence[Request],
    asked: list[tuple[Approval, ThreadState]],
) -> Misapplied:
    """With what the checkpoints and the requests add: the answer, and whether money hung on it."""
    own = [each for each in asked if each[0].task == found.task]
    nearby = own or [each for each in asked if each[0].answer and each[0].asked <= found.time]
    place = found.place if own and found.place is not None else -1
    approval, state = nearby[min(place, len(nearby) - 1)] if nearby else (None, None)
    answers = (each.answer for each, _ in reversed(nearby) if each.answer)
    answer = (approval and approval.answer) or next(answers, None)
    question = approval.question if own and approval and found.kind == "reused" else None
    until = next((i.start for i in run.invocations if i.start > found.time), None)
    has_money = (
        found.has_money
        or any(r.money and found.time <= r.start <= (until or r.start) for r in requests)
        or bool(approval and approval.question and _has_money(approval.question.exact))
    )
    if approval and state and not has_money:
        fields = state.step(approval.checkpoint).fields
        has_money = _has_money({f.field: f.after.exact for f in fields if _is_plain(f.after)})
    return replace(
        found,
        answer=in_plain_words(answer) if answer else None,
        is_refusal=answer is not None and is_refusal(answer.exact),
        reached=in_plain_words(question) if question else found.reached,
        has_money=has_money,
    )


def _is_plain(value: Value | None) -> TypeGuard[Value]:
    return value is not None and value.length is None


def _has_money(value: object) -> bool:
    return infer(question_fields(value)).amount is not None
