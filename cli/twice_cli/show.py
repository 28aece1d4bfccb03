"""`twice show`."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text

from twice_audit.cases import ThreadState, follow, follow_amount
from twice_audit.model.effects import Effect, Request
from twice_audit.model.errors import AuditError
from twice_audit.model.history import History, TrailEntry
from twice_audit.model.report import ThreadReport
from twice_audit.model.state import Approval, FieldChange, Message, TreeRow
from twice_audit.model.values import Trace
from twice_audit.model.wording import counted, duration, listed, moment, sentence
from twice_cli import evidence
from twice_cli.terminal import (
    abridged,
    console,
    graded,
    plain,
    print_finding,
    print_heading,
    print_indented,
    print_trace,
    table,
)
from twice_report import saved_state as words
from twice_report.effects import EffectView, how_often, outcome_of
from twice_report.findings import FindingView, advised_once
from twice_report.formats import key_of
from twice_report.story import ThreadView, thread_view
from twice_report.timeline.layout import Scale
from twice_report.timeline.marks import Mark
from twice_report.traces import priced_requests

_MOST_FINDINGS = 20
_MOST_MARKS = 150
_MOST_EFFECTS = 30
_MOST_REQUESTS = 20
_QUIET_KINDS = ("checkpoint", "trail entry")
_MOST_ITEMS = 60
_MOST_LINES = 9
_SIGNS = {"+": "green", "-": "red", "was": "dim", "now": ""}


def show(
    thread: Annotated[str, typer.Argument(help="The thread's id.")],
    case: evidence.CaseOption = None,
    path: Annotated[
        str | None,
        typer.Option("--follow", metavar="PATH", help="Only who wrote a value, as order.total."),
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(metavar="CHECKPOINT", help="Where --follow begins.  [default: the latest]"),
    ] = None,
    checkpoints: evidence.Checkpoints = None,
    spans: evidence.Spans = None,
    provider_logs: evidence.ProviderLogs = None,
) -> None:
    found = evidence.named_case(case, checkpoints, spans, provider_logs)
    with evidence.audited(found) as index:
        report = index.thread(thread)
        history = report.run.history
        if path is None and at is not None:
            raise AuditError("--at says where --follow begins. Name a value with --follow too.")
        if path is None:
            print_thread(thread_view(report, index.reviews))
        if history.checkpoints:
            with index.saved_state(history) as state:
                if path is None:
                    _print_amounts(state, report)
                    print_state(state, history)
                else:
                    _print_value(follow(state, report.run, path, at))
        elif path is not None:
            raise AuditError(f"No saved state of {thread} is on record. Give --checkpoints.")


def _print_amounts(state: ThreadState, report: ThreadReport) -> None:
    out, requests = console(), priced_requests(report)
    if requests:
        print_heading(out, "Behind the amounts")
    for request in abridged(out, requests, _MOST_EFFECTS):
        if trace := follow_amount(state, report.run, request):
            print_trace(out, trace.path, trace)


def _print_value(trace: Trace) -> None:
    out = console()
    print_trace(out, trace.path, trace)
    if trace.parts:
        print_heading(out, "Within it", "each part may have another writer")
    for part in trace.parts:
        print_indented(out, plain(f"{part.path} = {part.value}"), "  ")


def print_thread(view: ThreadView) -> None:
    out, report = console(), view.report
    title = plain(report.summary.thread, "bold")
    out.print(Text.assemble(title, ": ", graded(report.verdict), ", ", view.grounds))
    out.print()
    out.print(plain(view.story))
    if report.findings:
        _print_findings(out, view.findings)
    if marks := view.marks:
        print_heading(out, "Timeline", f"from {moment(marks[0].start)}")
        _print_timeline(out, marks)
    if report.effects:
        print_heading(out, "Effects")
    for effect in abridged(out, view.effects, _MOST_EFFECTS, lambda e: e.effect.delivered.max > 1):
        _print_effect(out, effect, report.summary.thread)


def _print_findings(out: Console, findings: list[FindingView]) -> None:
    print_heading(out, "Findings")
    for number, view in enumerate(advised_once(findings[:_MOST_FINDINGS])):
        if number:
            out.print()
        print_finding(out, view, with_threads=len(view.finding.threads) > 1)
    if more := len(findings[_MOST_FINDINGS:]):
        out.print(f"\n... and {more:,} more, none worse. `twice audit --format csv` lists all.")


def _print_timeline(out: Console, marks: list[Mark]) -> None:
    scale = Scale(time for mark in marks for time in (mark.start, mark.end))
    waits = list(scale.folds)
    depths: dict[str | None, int] = {}
    for mark in marks:
        depths[mark.id] = depths.get(mark.parent, -1) + 1 if mark.parent else 0
    # Times count afresh after each long wait, in which milliseconds would be lost.
    origin = marks[0].start
    for mark in abridged(out, marks, _MOST_MARKS, lambda mark: bool(mark.flag or mark.is_open)):
        while waits and waits[0].end <= mark.start:
            start, origin = waits.pop(0)
            out.print(f"{'...':>10}  {duration(origin - start)} later, {moment(origin)}", style="b")
        since = f"+{duration(mark.start - origin)}" if mark.is_timed else ""
        margin = f"{since:>10}  {mark.kind:<13}{'  ' * min(depths[mark.id], 10)}"
        print_indented(out, _mark_line(mark), margin)


def _mark_line(mark: Mark) -> Text:
    by = mark.source.node if isinstance(mark.source, TrailEntry) else None
    details = (mark.course, by and f"by {by}")
    flag = ": ".join(filter(None, (mark.flag, mark.cause)))
    parts = (
        plain(mark.title, "dim" if mark.kind in _QUIET_KINDS else "bold"),
        plain(", ".join(filter(None, details)), "dim"),
        plain(flag and f"<< {flag}", "yellow" if mark.cause else "bold red"),
    )
    return Text("  ").join(part for part in parts if part)


def _print_effect(out: Console, view: EffectView, thread: str) -> None:
    effect = view.effect
    told = f"{view.title} {how_often(effect)}."
    out.print(plain(told, "bold red" if effect.delivered.max > 1 else "bold"))
    rows = table("  ", "sent by", "outcome", "key", "provider's id")
    for row in _effect_rows(effect, thread):
        rows.add_row(*map(plain, row))
    out.print(rows)
    if more := len(effect.requests[_MOST_REQUESTS:]):
        out.print(f"  ... and {counted(more, 'more request')}.")


def _effect_rows(effect: Effect, thread: str) -> Iterator[Sequence[str]]:
    for request in effect.requests[:_MOST_REQUESTS]:
        sender = _sender(request, thread)
        yield "  request", sender, outcome_of(request), key_of(request), request.provider_id or ""
    for match in effect.matches[:_MOST_REQUESTS]:
        record = match.record
        yield "  record", "", f"logged at {record.pointer.at}", record.key or "", record.id


def _sender(request: Request, thread: str) -> str:
    elsewhere = f" in thread {request.thread}" if request.thread not in (thread, None) else ""
    return f"{request.node or 'outside any node'}{elsewhere}"


def print_state(state: ThreadState, history: History) -> None:
    out = console()
    if approvals := state.approvals():
        print_heading(out, "Approvals")
    for approval in abridged(out, approvals, _MOST_ITEMS):
        _print_approval(out, approval)
    print_heading(out, "Checkpoints", "the state that was saved after each step, and what changed")
    if history.trail_field:
        out.print(plain(f"The trail is {words.trail_name(history)}."))
    for row in abridged(out, state.tree(), _MOST_ITEMS, lambda row: row.starts_branch):
        _print_step(out, state, row)
    for conversation in state.conversations():
        print_heading(out, "Conversation", f"in {words.conversation_name(conversation)}")
        for message in abridged(out, conversation.messages, _MOST_ITEMS):
            _print_message(out, message)


def _print_approval(out: Console, approval: Approval) -> None:
    out.print(plain(sentence(f"{words.asked(approval)}; {words.answered(approval)}")))
    for name, value in words.exchange(approval).items():
        print_indented(out, plain(value.line), f"  {name:<10}")


def _print_step(out: Console, state: ThreadState, row: TreeRow) -> None:
    step = state.step(row.checkpoint.id)
    rails = "| " * min(row.indent, 10)
    title = ", ".join(filter(None, (words.made_by(row), words.place_of(row))))
    head = Text.assemble(plain(f"step {row.checkpoint.step}: {title}", "bold"), "  ")
    print_indented(out, head + plain(row.checkpoint.id, "dim"), rails)
    changed = [change for change in step.fields if change.merge != "unchanged"]
    for change in changed:
        print_indented(out, _change_line(change), f"{rails}  ")
        lines = words.difference(state, row.checkpoint, change)
        for sign, text, path in lines[:_MOST_LINES]:
            print_indented(
                out, plain(f"{path}: {text}" if path else text, _SIGNS[sign]), f"{rails}    {sign} "
            )
        if more := len(lines[_MOST_LINES:]):
            print_indented(out, plain(f"... and {more:,} more", "dim"), f"{rails}      ")
    kept = [change.field for change in step.fields if change.merge == "unchanged"]
    notes = (
        words.missing_steps(row),
        step.unreadable and f"unreadable: {step.unreadable}",
        step.input and f"input: {step.input.line}",
        changed and kept and f"unchanged: {listed(kept)}",
        *(
            f"then `{task.node}` {words.task_course(task)}"
            for task in row.checkpoint.tasks
            if task.stops or task.error
        ),
        *(
            f"not applied: {words.writer(write.origin)} wrote {write.field} = {write.value.line}"
            for write in step.pending[:_MOST_LINES]
        ),
    )
    for note in filter(None, notes):
        print_indented(out, plain(note, "dim"), f"{rails}  ")


def _change_line(change: FieldChange) -> Text:
    by = listed(words.writer(write.origin) for write in change.writes)
    later = listed(words.writer(w.overwritten_by) for w in change.writes if w.overwritten_by)
    told = change.summary + f", written by {by}" * bool(by)
    told += f"; later overwritten by {later}" * bool(later)
    return Text.assemble(plain(change.field, "cyan"), plain(f": {told}"))


def _print_message(out: Console, message: Message) -> None:
    margin = f"{message.role[:10]:<11}"
    fate = words.fate(message)
    said = Text.assemble(plain(message.content.line), plain(fate and f"  ({fate})", "yellow"))
    if said:
        print_indented(out, said, margin)
    for call in message.calls:
        print_indented(out, plain(f"calls {call.tool}({call.arguments.line})"), margin)
        result = words.CALL_OUTCOMES[call.outcome] + (
            f": {call.result.line}" if call.result else ""
        )
        print_indented(out, plain(result, "" if call.outcome == "ok" else "red"), " " * 13)
