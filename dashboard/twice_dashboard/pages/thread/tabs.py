"""The tabs that list saved state: the trail, the conversation and the approvals."""

from markupsafe import Markup
from msgspec.structs import asdict

from twice_audit.cases import ThreadState
from twice_audit.model.history import History, IgnoredAnswer, TrailEntry
from twice_audit.model.state import Approval, Message, MessageChanges, ToolCall, TrailStep
from twice_audit.model.wording import counted, sentence
from twice_dashboard.app.components import badge, block, definitions, empty, notice, section, table
from twice_dashboard.app.markup import Content, joined, prose, put, tag
from twice_dashboard.pages.thread.address import Address
from twice_report import saved_state as words
from twice_report.formats import instant, when
from twice_report.text import shortened

_STEPS_A_PAGE = 50
_MOST_ENTRIES = 50
_CONVERSATIONS_A_PAGE = 10
_MESSAGES_A_PAGE = 50
_CALL_GRADES = {"ok": "clean", "error": "warning", "hidden-error": "warning"}
_APPROVALS_A_PAGE = 20
_LONGEST_VALUE = 4000
_APPROVAL_GRADES = {"waiting": "inconclusive", "abandoned": "warning"}


def show_trail(state: ThreadState, history: History, address: Address) -> None:
    """Beside `messages`, so that what was pruned from one shows against the other."""
    ends = {number: end.id for number, end in state.branches().items()}
    end = address.at if address.at in ends.values() else ends.get(0)
    part, pages = address.page(len(state.line(end)), _STEPS_A_PAGE)
    steps = state.trail_steps(part.start, _STEPS_A_PAGE, end)
    has_messages = any(step.messages_length is not None for step in steps)
    if not history.trail_field:
        way_out = "If it keeps one, name the field as `trail` under [state] in twice.toml."
        put(empty("This thread has no trail", "No list in its state only grows. ", prose(way_out)))
        return
    headers = ["Checkpoint", "Time", "Added to the trail", "Trail length"]
    headers += ["Change to messages", "Messages held"] * has_messages
    rows = (_row(step, address)[: len(headers)] for step in steps)
    name = words.trail_name(history)
    lead = f"The trail is {name}: what the graph noted as it went, in its own words."
    put(
        tag("div.bar", tag("p.quiet", prose(lead)), pages),
        _branches(ends, end, address) if len(ends) > 1 else None,
        tag("div.trail", table(headers, rows)),
    )


def _branches(ends: dict[int, str], chosen: str | None, address: Address) -> Content:
    def choice(number: int, end: str) -> Content:
        name = f"side branch {number}" if number else "the main branch"
        return tag("strong", name) if end == chosen else tag("a", name, href=address.url(at=end))

    choices = joined(" · ", (choice(*each) for each in ends.items()))
    return tag("p.quiet", "The thread forked, and each branch has its own trail: ", choices)


def _row(step: TrailStep, address: Address) -> list[Content]:
    checkpoint, changes = step.checkpoint, step.messages
    more = len(step.entries[_MOST_ENTRIES:])
    return [
        address.checkpoint_link(checkpoint.id, tag("span.nowrap", f"step {checkpoint.step}")),
        tag("span.nowrap.quiet", instant(checkpoint.time)),
        (map(_entry, step.entries[:_MOST_ENTRIES]), f"and {more:,} more" if more else None),
        step.trail_length,
        _message_changes(changes) if changes else None,
        step.messages_length,
    ]


def _entry(entry: TrailEntry) -> Content:
    return tag("p", entry.text, (" ", tag("code.quiet", entry.node)) if entry.node else None)


def _message_changes(changes: MessageChanges) -> Content:
    told = (
        tag("span.toned.warn" if verb == "removed" else "span", f"{len(ids):,} {verb}")
        for verb, ids in asdict(changes).items()
        if ids
    )
    return joined(", ", told)


def show_conversation(state: ThreadState, _: History, address: Address) -> None:
    """With each tool call beside its result."""
    conversations = state.conversations()
    if not conversations:
        put(empty("This thread has no conversation", "No field of its state holds chat messages."))
    some, others = address.page(len(conversations), _CONVERSATIONS_A_PAGE, "conversations")
    put(others)
    for number, conversation in enumerate(conversations[some], some.start):
        messages = conversation.messages
        removed = sum(message.is_removed for message in messages)
        pruned = f", with {counted(removed, 'message')} since removed" if removed else ""
        latest = "that subgraph's last" if conversation.within else "the latest"
        name = " > ".join((*conversation.within, conversation.field))
        section(name, f"As of {latest} checkpoint{pruned}.")
        part, steps = address.page(len(messages), _MESSAGES_A_PAGE, f"page{number or ''}")
        put(steps, (_message(message, address) for message in messages[part]), steps)


def _message(message: Message, address: Address) -> Markup:
    origin, fate = message.origin, words.fate(message)
    by = address.checkpoint_link(origin.checkpoint, prose(words.writer(origin))) if origin else None
    return tag(
        "article.message" + ".removed" * message.is_removed,
        tag("div", tag("strong", message.role), tag("p.quiet", "by ", by) if by else None),
        tag(
            "div.card",
            tag("span.badge.warn", fate) if fate else None,
            block(words.in_full(message.content)) if message.content.line else None,
            map(_call, message.calls),
        ),
    )


def _call(call: ToolCall) -> Markup:
    outcome = badge(
        _CALL_GRADES.get(call.outcome, "inconclusive"), words.CALL_OUTCOMES[call.outcome]
    )
    asked = tag("p", "Calls ", tag("code", call.tool)), block(words.in_full(call.arguments))
    result = tag("p", outcome), block(words.in_full(call.result)) if call.result else None
    return tag("div.halves.call", tag("div", asked), tag("div", result))


def show_approvals(state: ThreadState, history: History, address: Address) -> None:
    """Where the thread waited for someone, what it asked, and what came back."""
    approvals = state.approvals()
    if not approvals and not history.ignored_answers:
        put(empty("No approval is on record", "Its checkpoints show no pause for an answer."))
    part, steps = address.page(len(approvals), _APPROVALS_A_PAGE)
    put(
        map(_ignored, history.ignored_answers[:_APPROVALS_A_PAGE]),
        (_approval(approval, address) for approval in approvals[part]),
        steps,
    )


def _approval(approval: Approval, address: Address) -> Markup:
    title = prose(sentence(words.asked(approval)).removesuffix("."))
    outcome = badge(_APPROVAL_GRADES.get(approval.how, "info"), words.answered(approval))
    checkpoint = address.checkpoint_link(approval.checkpoint, when(approval.asked))
    said = {
        name: block(shortened(words.in_full(value), _LONGEST_VALUE))
        for name, value in words.exchange(approval).items()
    }
    head = tag("div.bar", tag("h3", title, " ", outcome), checkpoint)
    return tag("section.card.approval", head, definitions(said))


def _ignored(ignored: IgnoredAnswer) -> Markup:
    told = ("The answer ", tag("code", ignored.answer), " came when nothing was waiting for one.")
    return notice("info" if ignored.is_repeat else "warning", "Ignored", told)
