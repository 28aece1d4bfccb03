"""A tool call as evidence: it stands for work that was not seen, and prices work that was."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from twice.formats.inference.choice import Inference
from twice.formats.inference.names import words_of
from twice.formats.inference.purpose import MESSAGES
from twice.formats.inference.verbs import acts, only_asks
from twice.formats.profiles import Profiles
from twice_audit._ids import stable_id
from twice_audit._runs.inferred import inference_of
from twice_audit._runs.requests import is_write, role_of
from twice_audit._runs.span_tree import SpanTree
from twice_audit.model.base import Gap
from twice_audit.model.spans import Span

_REPLIES = ("applied", "refused", "unknown")


def with_tool_calls(tree: SpanTree, profiles: Profiles) -> SpanTree:
    """With a request for each call that is judged, in place of the unread work beneath it."""
    # An older journal has nothing of a call but its name.
    tools = [span for span in tree.of_type("tool") if span.content]
    if not tools:
        return tree
    beneath: dict[str, list[Span]] = defaultdict(list)
    for span in tree.spans:
        if tool := tree.inside_execution(span, "tool"):
            beneath[tool.id].append(span)
    # Where a tool's work shows at all, a call with nothing beneath it did nothing.
    showing = {tool.tool for tool in tools if beneath[tool.id]}
    # One that computes has something to tell, and makes no new id.
    giving_receipts = {
        tool.tool
        for tool in tools
        if tool.fields
        and (tool.answer == "done" or (tool.answer != "facts" and tool.answer_digest))
    }
    spans = dict(tree.by_id)
    for tool in tools:
        call, inside = _as_request(tool, tree), beneath[tool.id]
        unread = [span for span in inside if span.type == "unread"]
        settled = profiles.settled_role(*call.destination)
        is_read = settled == "read" if settled else only_asks(tool.tool or "")
        found = inference_of(call, profiles)
        if not is_read and found:
            writes = [s for s in inside if s.type == "request" and is_write(s, profiles)]
            spans |= {span.id: span for span in _priced(writes, found, profiles)}
        if is_read:
            is_judged = bool(unread) or not inside
            call = replace(call, role="read")
        elif unread or tool.tool in showing:
            is_judged = bool(unread)
        else:
            is_judged = tool.outcome != "interrupted" and bool(
                settled or tool.tool in giving_receipts or _is_a_deed(tool, found)
            )
            if not (settled or call.role == "effect" or (found and found.amount)):
                # Its result is all that speaks for it.
                call = replace(call, receipt=True)
        if is_judged:
            spans[call.id] = call
            if is_read or role_of(call, profiles) != "read":
                for span in unread:
                    del spans[span.id]
        if not tool.tool_call:
            # No model asked for it, so its requests are told apart as the node's own are.
            spans[tool.id] = replace(tool, type="function")
    return tree.with_spans(spans.values())


def deeds_before_pauses(tree: SpanTree, profiles: Profiles) -> Iterator[Gap]:
    """Of tools whose work never shows, and whose code does something before its `interrupt()`."""
    tools = tree.of_type("tool")
    paused = {t.tool for t in tools if t.outcome == "interrupted" and t.reply == "unknown"}
    if not paused:
        return
    writes = (span for span in tree.of_type("request") if is_write(span, profiles))
    for span in (*writes, *tree.of_type("effect"), *tree.of_type("unread")):
        paused -= {holder.tool for holder in tree.above(span)}
    tries: dict[tuple[str | None, ...], list[Span]] = defaultdict(list)
    for tool in tools:
        if tool.tool in paused and (execution := tree.enclosing(tool, "execution")):
            tries[tool.tool, execution.node, execution.task, tool.tool_call].append(tool)
    for (name, node, *_), (first, *again) in tries.items():
        settled = profiles.settled_role(*_as_request(first, tree).destination)
        is_read = settled == "read" if settled else only_asks(name or "")
        if again and first.reply == "unknown" and not is_read:
            yield Gap(
                f"before-pause:{stable_id(name)}",
                f"The tool `{name}` paused and ran again from the top. Its code seems to change "
                "something before `interrupt()` that Twice cannot see, so that may have been "
                "done twice.",
                "Move that work below the pause, or wrap it in `twice.effect(...)`.",
                node,
                (first.pointer, again[0].pointer),
            )


def _as_request(tool: Span, tree: SpanTree) -> Span:
    execution = tree.enclosing(tool, "execution") or tool
    outcome = tool.reply if tool.reply in _REPLIES else "applied" if tool.reply else "unknown"
    return replace(
        tool,
        id=f"{tool.id}/call",
        type="request",
        parent=tool.id,
        channel="tool",
        verb="TOOL",
        path=f"/{tool.tool}",
        role="effect" if acts(tool.tool or "") else "presumed",
        outcome=outcome,
        reply=None,
        keyless=not tool.key,
        code_file=execution.code_file,
        code_line=execution.code_line,
    )


def _is_a_deed(tool: Span, found: Inference | None) -> bool:
    """Of a tool that touched nothing outside. Most such only compute, or change the state."""
    pays = bool(found and found.amount and found.references)
    if tool.reply == "command":
        return pays and acts(tool.tool or "")
    if not tool.fields:
        # With a `to`, it hands over to another agent.
        return acts(tool.tool or "") and "to" not in words_of(tool.tool or "")
    # As `apply_discount` does with a price.
    is_a_sum = tool.answer == "facts" and not (found and found.references)
    return pays or (acts(tool.tool or "") and not is_a_sum)


def _priced(writes: list[Span], given: Inference, profiles: Profiles) -> Iterator[Span]:
    """The tries at the one write that the tool's amount stands for, unless a write has its own."""
    if not given.amount or not given.amount.major:
        return
    said = [
        (span, inference_of(span, profiles))
        for span in writes
        if span.kind not in MESSAGES and not span.idempotent
    ]
    if not said or any(s.amount or (f and f.amount and f.amount.major) for s, f in said):
        return
    # One that has a figure in unknown units, or else the first.
    route = min(said, key=lambda pair: not (pair[1] and pair[1].amount))[0].route
    tries = [(span, found) for span, found in said if span.route == route]
    if len({found[:3] if found else span.content for span, found in tries}) > 1:
        return
    for span, found in tries:
        own = found.amount if found else None
        if own and abs(own.figure / given.amount.major) not in (1, 100, 1000):
            continue
        yield replace(
            span,
            amount=f"{given.amount.major:f}",
            currency=(own.currency if own else None) or given.amount.currency,
            subject=span.subject or (None if found and found.subject else given.subject),
        )
