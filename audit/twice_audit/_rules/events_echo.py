"""A task appended the trail that it was given, so old entries look like new events."""

from collections.abc import Iterator

from twice_audit._rules.conditions import ON_A_TRAIL
from twice_audit._rules.findings import about_thread
from twice_audit._rules.rule import Rule
from twice_audit.model.findings import Finding
from twice_audit.model.history import History
from twice_audit.model.wording import counted, times

_MOST_POINTERS = 5


def events_echo(history: History) -> Iterator[Finding]:
    """One finding for each node, however many laps it echoed on."""
    for node in dict.fromkeys(echo.node for echo in history.echoes):
        echoes = [echo for echo in history.echoes if echo.node == node]
        first = echoes[0]
        who = f"`{node}`" if node else "The input"
        repeated = counted(sum(echo.entries for echo in echoes), "entry", "entries")
        if first.by_subgraph:
            cause = f"It runs a subgraph that shares `{first.field}` and hands all of it back"
            fix = f"Leave `{first.field}` out of the subgraph's input, or return only new entries."
        else:
            cause = "It held the whole list, not only what was new"
            fix = f"Write only the new entries to `{first.field}`."
        yield about_thread(
            RULE,
            history.thread,
            node or "",
            severity="warning",
            certainty="confirmed" if any(echo.is_certain for echo in echoes) else "possible",
            what=f"{who} copied the trail `{first.field}` onto its own end {times(len(echoes))},"
            f" repeating {repeated}.",
            why=f"{cause}, and the reducer appended it. The copies do not mean that any work was"
            " done again.",
            fix=fix,
            node=node,
            time=first.time,
            evidence=tuple(echo.at for echo in echoes[:_MOST_POINTERS]),
        )


RULE = Rule(
    "events-echo",
    "The trail repeats itself",
    events_echo,
    looks_at=History,
    nature="weakness",
    exercised_by=ON_A_TRAIL,
)
