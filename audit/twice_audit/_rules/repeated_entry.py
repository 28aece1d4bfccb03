"""A list in the state gained an entry twice, though the work behind it was done once."""

from collections.abc import Iterator

from twice_audit._rules.conditions import Occasion
from twice_audit._rules.findings import about_thread
from twice_audit._rules.rule import Rule
from twice_audit.model.findings import Finding
from twice_audit.model.history import History, Repeat, RepeatCause
from twice_audit.model.report import ThreadReport
from twice_audit.model.wording import counted, listed

_MOST_POINTERS = 5
# Why, and the fix.
_CAUSES: dict[RepeatCause, tuple[str, str]] = {
    "reducer": (
        "The list holds more copies than {who} wrote. A reducer or a node changed it in place,"
        " and LangGraph applies a write once more for each conditional edge that reads the state.",
        "Have the reducer of `{field}` return a new list, as `old + new` does, and never change a"
        " list from the state inside a node.",
    ),
    "input": (
        "The input brought again what the thread already held, and the reducer appended it.",
        "Send only what is new: the checkpointer keeps the rest. A client that has to send every"
        " message must send each with its id.",
    ),
    "node": (
        "{who} returned the whole list, and the reducer appended it.",
        "Return only the new entries of `{field}`.",
    ),
    "subgraph": (
        "{who} runs a subgraph that shares the list and hands all of it back, and the reducer"
        " appended it.",
        "Leave `{field}` out of the subgraph's input, or give it a reducer that merges by id.",
    ),
}


def repeated_entry(history: History) -> Iterator[Finding]:
    """One finding for each list and cause."""
    groups: dict[tuple[str, RepeatCause], list[Repeat]] = {}
    for repeat in history.repeats:
        groups.setdefault((repeat.field, repeat.cause), []).append(repeat)
    for (field, cause), repeats in groups.items():
        first = repeats[0]
        who = listed(f"`{each.node}`" if each.node else "the input" for each in repeats)
        why, fix = (part.format(who=who, field=field) for part in _CAUSES[cause])
        count = counted(sum(each.entries for each in repeats), "entry", "entries")
        yield about_thread(
            RULE,
            history.thread,
            f"{field}:{cause}",
            severity="warning",
            what=f'`{field}` gained {count} a second time, starting with "{first.first}".',
            why=why,
            fix=fix,
            node=first.node,
            time=first.time,
            evidence=tuple(dict.fromkeys(each.at for each in repeats))[:_MOST_POINTERS],
        )


def _wrote(report: ThreadReport) -> Iterator[str]:
    for checkpoint in report.run.history.checkpoints:
        if checkpoint.source != "input":
            yield from (task.node for task in checkpoint.tasks if task.fields)
        elif checkpoint.parent and not checkpoint.namespace:
            yield ""


RULE = Rule(
    "repeated-entry",
    "The state holds something twice",
    repeated_entry,
    looks_at=History,
    nature="harm",
    exercised_by=Occasion("`{}` wrote to a state that was not empty", _wrote),
)
