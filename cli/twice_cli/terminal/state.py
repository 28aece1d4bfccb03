"""A thread's saved state, for reading in a terminal."""

from rich.console import Console
from rich.text import Text

from twice_audit.cases import ThreadState
from twice_audit.model.history import History
from twice_audit.model.state import Approval, FieldChange, Message, StepDetail, TreeRow
from twice_audit.model.wording import listed, sentence
from twice_cli.terminal.screen import console, plain
from twice_cli.terminal.sections import abridged, print_heading, print_indented
from twice_report import saved_state as words

_MOST_ITEMS = 60
_MOST_LINES = 9
_SIGNS = {"+": "green", "-": "red", "was": "dim", "now": ""}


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
        _print_step(out, row, state.step(row.checkpoint.id))
    for conversation in state.conversations():
        print_heading(out, "Conversation", f"in `{conversation.field}`")
        for message in abridged(out, conversation.messages, _MOST_ITEMS):
            _print_message(out, message)


def _print_approval(out: Console, approval: Approval) -> None:
    out.print(plain(sentence(f"{words.asked(approval)}; {words.answered(approval)}")))
    for name, value in words.exchange(approval).items():
        print_indented(out, plain(value.line), f"  {name:<10}")


def _print_step(out: Console, row: TreeRow, step: StepDetail) -> None:
    rails = "| " * min(row.indent, 10)
    title = ", ".join(filter(None, (words.made_by(row), words.place_of(row))))
    head = Text.assemble(plain(f"step {row.checkpoint.step}: {title}", "bold"), "  ")
    print_indented(out, head + plain(row.checkpoint.id, "dim"), rails)
    changed = [change for change in step.fields if change.merge != "unchanged"]
    for change in changed:
        print_indented(out, _change_line(change), f"{rails}  ")
        lines = words.difference(change)
        for sign, text in lines[:_MOST_LINES]:
            print_indented(out, plain(text, _SIGNS[sign]), f"{rails}    {sign} ")
        if more := len(lines[_MOST_LINES:]):
            print_indented(out, plain(f"... and {more:,} more", "dim"), f"{rails}      ")
    kept = [change.field for change in step.fields if change.merge == "unchanged"]
    notes = (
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
