"""The trail lost or changed an entry that its parent checkpoint had."""

from collections.abc import Iterator

from twice_audit._rules.conditions import ON_A_TRAIL
from twice_audit._rules.findings import about_thread
from twice_audit._rules.rule import Rule
from twice_audit.model.findings import Finding
from twice_audit.model.history import History, Rewrite
from twice_audit.model.wording import counted, listed

_MOST_POINTERS = 5
_SOURCES = {"update": "A state edit", "input": "The input", "fork": "A replay"}


def events_rewritten(history: History) -> Iterator[Finding]:
    """One finding for each culprit: a reducer that keeps a window drops entries at every step."""
    groups: dict[str, list[Rewrite]] = {}
    for rewrite in history.rewrites:
        groups.setdefault(_culprit(rewrite), []).append(rewrite)
    for who, rewrites in groups.items():
        first = rewrites[0]
        lost = counted(sum(rewrite.lost for rewrite in rewrites), "entry", "entries")
        yield about_thread(
            RULE,
            history.thread,
            who,
            severity="critical",
            certainty="confirmed" if first.is_certain else "possible",
            what=f"{who} removed or changed {lost} of the trail `{first.field}`, starting with"
            f' "{first.first_lost}".',
            why="The list was replaced or trimmed instead of appended to, so the thread's state"
            " no longer tells all that happened. Earlier checkpoints still hold what was lost.",
            fix=f"Give `{first.field}` the reducer `operator.add`, never `Overwrite` it, and"
            " record a correction as a new entry. If it is not the trail, name the field that is"
            " as `trail` under [state] in twice.toml.",
            node=first.nodes[0] if first.nodes else None,
            time=first.time,
            evidence=tuple(rewrite.at for rewrite in rewrites[:_MOST_POINTERS]),
        )


def _culprit(rewrite: Rewrite) -> str:
    nodes = listed(f"`{node}`" for node in rewrite.nodes)
    return nodes or _SOURCES.get(rewrite.source, "The input or an unsaved step")


RULE = Rule(
    "events-rewritten",
    "The trail was altered",
    events_rewritten,
    looks_at=History,
    nature="harm",
    exercised_by=ON_A_TRAIL,
)
