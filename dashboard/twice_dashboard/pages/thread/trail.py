"""The trail beside `messages`, so that what was pruned from one shows against the other."""

from msgspec.structs import asdict

from twice_audit.cases import ThreadState
from twice_audit.model.history import History, TrailEntry
from twice_audit.model.state import MessageChanges, TrailStep
from twice_dashboard.app.components import empty, table
from twice_dashboard.app.markup import Content, joined, prose, put, tag
from twice_dashboard.pages.thread.address import Address
from twice_report.formats import instant
from twice_report.saved_state import trail_name

_STEPS_A_PAGE = 50
_MOST_ENTRIES = 50


def show(state: ThreadState, history: History, address: Address) -> None:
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
    lead = f"The trail is {trail_name(history)}: what the graph noted as it went, in its own words."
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
