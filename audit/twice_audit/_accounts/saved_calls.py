"""The calls in one thread's history that may have moved money, and that no journal saw."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

from twice.formats.profiles import Profiles
from twice_audit._accounts import arguments
from twice_audit._accounts.arguments import Subject, subject_of
from twice_audit._accounts.consents import Stop, has_stops, stops_in, tie
from twice_audit._accounts.results import Result, read_result, why_not_paid
from twice_audit._effects.kinds import is_result, kind_in, kind_of, kind_of_node, may_pay
from twice_audit._history.archive import Archive
from twice_audit._history.calls import Call, has_calls, read_calls
from twice_audit._history.channels import START, is_field
from twice_audit._history.messages import parsed, text
from twice_audit._history.readable import line, loaded
from twice_audit._history.state import ThreadState
from twice_audit._ids import stable_id
from twice_audit._runs.causes import RESUMED_AFTER
from twice_audit._settings import Policy
from twice_audit._sources.checkpoints.rows import StoredThread
from twice_audit._sources.checkpoints.snapshots import SENDS
from twice_audit.model.base import Pointer
from twice_audit.model.effects import Request
from twice_audit.model.history import Checkpoint, History, Task
from twice_audit.model.payments import SavedCall
from twice_audit.model.run import Run

_LONGEST_CONTEXT = 20_000
_WORD = re.compile(r"[\w-]+")
_NUMBER = re.compile(r"(?<![\w.-])\d{1,9}(?:\.\d{1,3})?(?![\w-])")


# A thread's run, its requests, and its rows in each database that has it.
Audited = tuple[Run, Sequence[Request], Sequence[tuple[StoredThread, History]]]


def saved_calls(
    audited: Iterable[Audited], policies: Sequence[Policy], profiles: Profiles
) -> list[SavedCall]:
    """Step by step over all the threads, which keeps a step's code in the processor's cache."""
    threads = []
    for run, requests, copies in audited:
        is_whole = not any(gap.name == "unsaved-steps" for gap in run.history.gaps)
        for stored, history in copies:
            is_agent = has_calls(stored, is_whole=is_whole)
            # What a recorded node sent, the journal has.
            nodes = [] if run.invocations else list(_paying_nodes(history))
            if is_agent or nodes or (policies and not run.invocations and has_stops(run)):
                thread = _Thread(
                    run, Archive(stored, history), is_whole, _seen_tasks(run, requests)
                )
                thread.read(nodes, is_agent=is_agent)
                threads += [thread] * thread.can_tell_its_own
    subjects = [[_subject(call, profiles) for call in thread.may_pay] for thread in threads]
    results = [list(map(_result, thread.may_pay)) for thread in threads]
    found: dict[str, SavedCall] = {}
    for thread, named, answered in zip(threads, subjects, results, strict=True):
        for call in thread.saved(named, answered, policies):
            found.setdefault(call.id, call)
    return list(found.values())


def is_paying_node(task: Task) -> bool:
    """One that raised wrote nothing, so only other threads can show that it pays."""
    has_raised = task.stops and not task.finished and task.stops[-1] == "failed"
    pays = kind_of_node(task.node, task.fields)[0] or (has_raised and may_pay(task.node))
    return bool(pays) and task.node != START


def _paying_nodes(history: History) -> Iterator[tuple[Checkpoint, Task]]:
    return ((c, task) for c in history.checkpoints for task in c.tasks if is_paying_node(task))


def _seen_tasks(run: Run, requests: Sequence[Request]) -> set[str]:
    """Those beneath which the journal has a write, even one that was judged to change nothing."""
    excused = (c for c in run.calls if c.type == "read" and not c.name.startswith(("GET", "HEAD")))
    if not (sent := [*(r.execution for r in requests), *(c.execution for c in excused)]):
        return set()
    executions = {each.id: each for work in run.works for each in work.executions}
    tasks = set()
    for id in sent:
        execution = executions.get(id or "")
        while execution and execution.task not in tasks:
            tasks.add(execution.task)
            execution = executions.get(execution.parent or "")
    return tasks


class _Thread:
    def __init__(self, run: Run, archive: Archive, is_whole: bool, seen: set[str]) -> None:
        self._run, self._archive, self._is_whole, self._seen = run, archive, is_whole, seen
        checkpoints = archive.history.checkpoints
        self._turns = [c.time for c in checkpoints if c.source == "input" and not c.namespace]
        self._calls: list[Call] = []
        self._said: list[tuple[int, str]] = []
        self.may_pay: list[Call] = []

    def read(self, nodes: list[tuple[Checkpoint, Task]], *, is_agent: bool) -> None:
        if is_agent:
            self._calls, self._said = read_calls(self._archive, is_whole=self._is_whole)
        tools = {call.task.id for call in self._calls if call.task}
        steps = {call.at.id for call in self._calls} | {c.at.parent for c in self._calls}
        self._calls += (
            _work_of(self._archive, checkpoint, task)
            for checkpoint, task in nodes
            if task.id not in tools and checkpoint.id not in steps
        )
        # An agent that was called as a tool only passes on what its own tools did.
        holders = "|".join({call.at.namespace for call in self._calls})
        calls = (call for call in self._calls if may_pay(call.tool))
        self.may_pay = [call for call in calls if not (call.task and call.task.id in holders)]

    @property
    def can_tell_its_own(self) -> bool:
        """From the calls that the journal saw, which only their tasks do."""
        return not self._seen or all(call.task for call in self.may_pay)

    def saved(
        self, subjects: list[Subject], results: list[Result], policies: Sequence[Policy]
    ) -> Iterator[SavedCall]:
        """Given those of each call that may pay."""
        calls, seen = self.may_pay, self._seen
        wanted = [e for e in zip(calls, subjects, results, strict=True) if _may_have_paid(*e)]
        told = [(call, subject, self._turn_began(call.end)) for call, subject, _ in wanted]
        stops = []
        if has_stops(self._run):
            state = ThreadState(self._archive.stored, self._archive.history)
            askers = {call.task.id: call.tool for call in self._calls if call.task}
            stops = [
                stop
                for stop in stops_in(self._run, [state], policies)
                if not stop.asks_the_customer(askers.get(stop.answer.approval.task or "", ""))
            ]
        tied = tie(told, stops) if stops else {}
        made = [
            self._saved(place, call, subject, result, tied.get(place))
            for place, (call, subject, result) in enumerate(wanted)
            if not (call.task and call.task.id in seen)
        ]
        nodes = {call.tool for call in calls if call.is_node}
        yield from (call for call in made if not _is_outdone(call, made, nodes))
        if not seen:
            used = set(tied.values())
            idle = enumerate((stop for stop in stops if stop not in used), len(told))
            yield from filter(None, (self._unsent(*each) for each in idle))

    def _saved(
        self, place: int, call: Call, subject: Subject, result: Result, stop: Stop | None
    ) -> SavedCall:
        consent, outcome, task = stop.consent if stop else None, result.outcome, call.task
        if consent and not result.provider_id:
            # A tool that asked for itself words a rejection as it likes.
            is_own = stop and stop.answer.approval.asked >= call.asked
            if consent.is_waiting:
                outcome = "waiting"
            elif consent.decision.is_accepted is False and is_own:
                outcome = "withheld"
        own_text = str(call.result and (call.result if call.is_node else text(call.result)))
        subject, context = self._in_context(subject, call.end, own_text)
        written = (subject.amount, result.amount)
        currency = next((each.currency for each in written if each and each.currency), None)
        kind = (
            kind_of_node(call.tool, task.fields)[1] if task and call.is_node else kind_of(call.tool)
        )
        return SavedCall(
            id=stable_id("saved", self._run.thread, call.step, call.id, call.at.id),
            thread=self._run.thread,
            tool=line(call.tool),
            node=task.node if task else None,
            kind=kind,
            kind_of_result=result.kind,
            start=call.at.time,
            end=call.end,
            pointer=Pointer("checkpoint", call.at.id, call.at.namespace),
            turn=bisect_right(self._turns, call.end),
            place=place,
            step=call.step,
            outcome=outcome,
            error=result.error,
            is_vague=result.is_vague,
            provider_id=result.provider_id,
            order=subject.order,
            charge=subject.charge,
            customer=subject.customer,
            items=subject.items,
            wording=subject.wording,
            asked=subject.amount,
            echoed=result.amount,
            currency=currency or arguments.currency_in(context),
            may_be_part=self._names_a_multiple(subject, call.asked),
            consent=consent,
            reran=RESUMED_AFTER.get(task.stops[-1])
            if task and task.stops and task.finished
            else None,
            has_ended=self._run.state in ("finished", "failed"),
            is_whole=self._is_whole or bool(consent),
        )

    def _unsent(self, place: int, stop: Stop) -> SavedCall | None:
        """A question about a payment that no call followed, as after a rejection."""
        approval, subject = stop.answer.approval, stop.subject
        if stop.tool and not may_pay(stop.tool):
            return None
        if not (subject.order or subject.charge):
            asker = next((c for c in self._calls if c.task and c.task.id == approval.task), None)
            at = self._archive.find(approval.checkpoint)
            around = subject_of(asker.arguments if asker else _state_at(self._archive, at))
            subject = around._replace(amount=subject.amount or around.amount)
        if not subject.amount:
            return None
        subject, context = self._in_context(subject, approval.asked, "")
        return SavedCall(
            id=stable_id("asked", self._run.thread, approval.checkpoint, approval.task, subject),
            thread=self._run.thread,
            tool="",
            node=approval.node,
            kind=None,
            kind_of_result=kind_in(f"{approval.node} {str(stop.question)[:500]}"),
            start=approval.asked,
            end=approval.answered or approval.asked,
            pointer=stop.consent.decision.pointer,
            turn=bisect_right(self._turns, approval.asked),
            place=place,
            step=approval.checkpoint,
            outcome="withheld" if stop.consent.decision.is_accepted is False else "waiting",
            order=subject.order,
            charge=subject.charge,
            customer=subject.customer,
            asked=subject.amount,
            currency=(subject.amount and subject.amount.currency) or arguments.currency_in(context),
            consent=stop.consent,
        )

    def _in_context(self, subject: Subject, time: int, own: str) -> tuple[Subject, str]:
        """With the charge and the customer that a look-up of the same order gave, and its text."""
        name = subject.order or subject.charge
        told = [words for end, words in self._told if end <= time]
        about = [each for each in told if name and _has_word(each, name)]
        context = " ".join((*about, own))
        everything = " ".join((*told, own, *(words for _, words in self._said)))
        order = subject.order
        if subject.charge and not order:
            order = None if (named := arguments.order_in(context)) == subject.charge else named
        return subject._replace(
            order=order,
            charge=subject.charge or arguments.charge_in(context),
            customer=subject.customer
            or arguments.customer_in(context)
            or arguments.customer_in(everything),
        ), context

    @cached_property
    def _told(self) -> list[tuple[int, str]]:
        """When each tool answered, with what it was asked and what it said."""
        return [
            (call.end, f"{call.arguments} {text(call.result)}"[:_LONGEST_CONTEXT])
            for call in self._calls
            if call.result and not call.is_node
        ]

    def _names_a_multiple(self, subject: Subject, time: int) -> bool:
        """By the customer's own words. An order's total would do for any refund of half of it."""
        if not (amount := subject.amount) or len(self._calls) < 2:
            return False
        said = " ".join(words for at, words in self._said if at <= time)[-_LONGEST_CONTEXT:]
        if not (numbers := set(map(Decimal, _NUMBER.findall(said.replace(",", ""))))):
            return False
        units = {amount.major} if amount.major else {amount.figure, amount.figure / 100}
        return any(unit * times in numbers for unit in units for times in range(2, 6))

    def _turn_began(self, time: int) -> int:
        turn = bisect_right(self._turns, time)
        return self._turns[turn - 1] if turn else 0


def _subject(call: Call, profiles: Profiles) -> Subject:
    given = call.arguments
    given = parsed(given) or given if isinstance(given, str) else given
    return subject_of(given, profiles.chosen_fields(("TOOL", "", f"/{call.tool}")))


def _result(call: Call) -> Result:
    if (result := call.result) is None:
        if call.task and call.task.stops[-1:] == ("failed",):
            return Result(why_not_paid(call.task.error or ""), call.task.error)
        return Result("waiting")
    given = str(call.arguments)
    if not call.is_node:
        is_error, artifact = result.get("status") == "error", result.get("artifact")
        return read_result(text(result), given, is_error=is_error, artifact=artifact)
    own = [value for field, value in result.items() if is_result(field)]
    if not result or (own and not any(own) and not any(result.values())):
        return Result("withheld" if own else "applied")
    said = own[0] if len(own) == len(result) == 1 and own[0] else _flat(result)
    return read_result(said, given, is_error=False)


def _has_word(words: str, word: str) -> bool:
    """Far quicker than to split a long text."""
    at = words.find(word) if _WORD.fullmatch(word) else -1
    while at >= 0 and _WORD.search(words[at - 1 : at] + words[at + len(word) : at + len(word) + 1]):
        at = words.find(word, at + 1)
    return at >= 0


def _may_have_paid(call: Call, subject: Subject, result: Result) -> bool:
    if subject.amount or (result.kind and result.provider_id):
        return True
    is_named = kind_of(call.tool) not in (None, "transfer") or result.kind
    return bool(is_named and (subject.order or subject.charge))


def _is_outdone(call: SavedCall, made: list[SavedCall], nodes: set[str]) -> bool:
    """Several nodes may write of one payment, and only one of them makes it."""

    def worth(each: SavedCall) -> tuple[bool, bool, int]:
        return bool(each.provider_id and each.kind_of_result), bool(each.kind), each.start

    return call.tool in nodes and any(
        (other.turn, other.order) == (call.turn, call.order) and worth(other) > worth(call)
        for other in made
        if other.tool != call.tool and len({other.kind, call.kind} - {None}) < 2
    )


def _work_of(archive: Archive, checkpoint: Checkpoint, task: Task) -> Call:
    state = _state_at(archive, checkpoint)
    if task.kind == "send":
        sends = archive.value(checkpoint, SENDS)
        sent = sends[task.index] if isinstance(sends, list) and task.index < len(sends) else None
        state = sent["arg"] if isinstance(sent, dict) and isinstance(sent.get("arg"), dict) else {}
    rows = (row for row in archive.rows_on(checkpoint) if row.task == task.id)
    wrote = {r.channel: loaded(r.value) for r in rows if is_field(r.channel)}
    children = archive.children(checkpoint)
    return Call(
        task.id,
        task.node,
        {field: value for field, value in state.items() if not _is_left_over(field, value)},
        checkpoint.id,
        checkpoint.time,
        checkpoint,
        children[0].time if children and task.finished else checkpoint.time,
        task,
        wrote if task.finished else None,
        is_node=True,
    )


def _is_left_over(field: str, value: Any) -> bool:
    """Of an earlier payment in the thread."""
    return is_result(field) and not isinstance(value, dict | int | float | Decimal)


def _state_at(archive: Archive, checkpoint: Checkpoint) -> dict[str, Any]:
    values = ((field, archive.value(checkpoint, field)) for field in archive.fields(checkpoint))
    return {field: value for field, value in values if not isinstance(value, list | Exception)}


def _flat(wrote: dict[str, Any]) -> dict[str, Any]:
    """What a node added to a list of results stands for that list. Its chat says nothing more."""
    return {
        field: value[-1] if isinstance(value, list) else value
        for field, value in wrote.items()
        if not isinstance(value, list) or (value and field != "messages")
    }
