"""The thread's messages, with each tool call beside its result."""

from markupsafe import Markup

from twice_audit.cases import ThreadState
from twice_audit.model.history import History
from twice_audit.model.state import Message, ToolCall
from twice_audit.model.wording import counted
from twice_dashboard.app.components import badge, block, empty, section
from twice_dashboard.app.markup import prose, put, tag
from twice_dashboard.pages.thread.address import Address
from twice_report import saved_state as words

_CONVERSATIONS_A_PAGE = 10
_MESSAGES_A_PAGE = 50
_GRADES = {"ok": "clean", "error": "warning", "hidden-error": "warning"}


def show(state: ThreadState, _: History, address: Address) -> None:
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
    outcome = badge(_GRADES.get(call.outcome, "inconclusive"), words.CALL_OUTCOMES[call.outcome])
    asked = tag("p", "Calls ", tag("code", call.tool)), block(words.in_full(call.arguments))
    result = tag("p", outcome), block(words.in_full(call.result)) if call.result else None
    return tag("div.halves.call", tag("div", asked), tag("div", result))
