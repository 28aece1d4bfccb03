"""What LangGraph's own channels and task ids mean."""

from functools import lru_cache
from typing import Any

START = "__start__"
INTERRUPT = "__interrupt__"
RESUME = "__resume__"
ERROR = "__error__"
HANDLED = "__error_source_node__"
RETURN = "__return__"
# Rows on these say what happened to a task. Any other row is output.
CONTROL = frozenset((INTERRUPT, RESUME, ERROR, HANDLED, "__scheduled__"))

# Holds what a `Command` brought from outside: its answer, update and goto.
NULL_TASK = "00000000-0000-0000-0000-000000000000"

_TRIGGERS = ("branch:", "join:", "start:")
# A graph whose state is one bare value keeps it here; an entrypoint keeps its results.
_SPECIAL_FIELDS = ("__root__", "__end__", "__previous__")


@lru_cache(maxsize=4096)
def target(channel: str) -> str | None:
    """The node that a channel triggers, where its name says so."""
    return channel.rpartition(":")[2] if channel.startswith(_TRIGGERS) else None


@lru_cache(maxsize=1024)
def triggers_among(channels: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in channels if name == START or target(name))


@lru_cache(maxsize=4096)
def is_field(channel: str) -> bool:
    return channel in _SPECIAL_FIELDS or not channel.startswith(("__", *_TRIGGERS))


@lru_cache(maxsize=4096)
def graph_of(namespace: str) -> str:
    """A namespace without its task ids: the same for every call of one subgraph."""
    return "|".join(part.partition(":")[0] for part in namespace.split("|"))


def holders_of(namespace: str) -> tuple[str, ...]:
    """The nodes that hold a subgraph, outermost first."""
    parts = graph_of(namespace).split("|") if namespace else []
    return (*parts[:1], *(part for part in parts[1:] if not part.isdigit()))


def owner_of(namespace: str) -> tuple[str, str] | None:
    """The node and id of the task that a subgraph ran in. `checkpointer=True` leaves no id."""
    parts = namespace.split("|")
    # A task's second and later subgraph calls are numbered.
    last = parts[-2] if len(parts) > 1 and parts[-1].isdigit() else parts[-1]
    node, _, task = last.partition(":")
    return (node, task) if task else None


def numbered(namespace: str, tasks: dict[str, int]) -> str:
    """With its tasks' numbers for their ids. A task that has none yet is given the next."""
    parts = []
    for part in namespace.split("|"):
        node, _, task = part.partition(":")
        parts.append(f"{node}:{tasks.setdefault(task, len(tasks))}" if task else part)
    return "|".join(parts)


def overwrite(value: Any) -> tuple[bool, Any]:
    """Whether a write is an `Overwrite`, which bypasses the reducer, and the value it carries."""
    if isinstance(value, dict):
        if value.keys() == {"__overwrite__"}:
            return True, value["__overwrite__"]
        if value.get("type") == "__overwrite__" or getattr(value, "kind", "") == "Overwrite":
            return True, value.get("value")
    return False, value
