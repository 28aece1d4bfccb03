"""Statements that read as harmless to repeat, and whose tries show that they were not."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from twice.formats.attributes import NEW_ROW
from twice.formats.inference.figures import read_figure
from twice.formats.inference.names import read_name
from twice_audit._runs.effect_names import Write
from twice_audit.model.spans import Span

_RUNNING_TOTALS = frozenset(
    {"balance", "saldo", "solde", "stock", "quantity", "qty", "inventory", "credit", "point"}
    | {"points", "remaining", "available", "refunded", "spent"}
)


def with_harmful_repeats(writes: list[Write], spans: Mapping[str, Span]) -> list[Write]:
    """Takes the guard from those. `spans` has each write's, by its id."""
    guarded = [w for w in writes if w.request.channel == "sql" and w.request.guard and w.gist]
    if len(guarded) < 2:
        return writes
    harmful = _inserted_again(guarded) | _moved_again(guarded, spans)
    return [
        write._replace(request=replace(write.request, guard=None))
        if write.request.id in harmful
        else write
        for write in writes
    ]


def _inserted_again(writes: list[Write]) -> set[str]:
    """As by INSERT OR IGNORE, where no constraint knows the row again."""
    new = {
        w.request.id: (w.gist.lasting, w.gist.wording)
        for w in writes
        if w.gist and w.request.reply == NEW_ROW
    }
    times = Counter(new.values())
    return {id for id, gist in new.items() if times[gist] > 1}


def _moved_again(writes: list[Write], spans: Mapping[str, Span]) -> set[str]:
    """As by an ORM that reads a balance, takes from it and sets it: a re-run sets another."""
    by_row: dict[object, dict[object, list[Write]]] = defaultdict(lambda: defaultdict(list))
    for write in writes:
        request, tool = write.request, write.tool
        span = spans[request.id]
        if span.verb == "UPDATE" and request.outcome == "applied":
            where = tuple(field for field in span.fields or () if field.startswith("where."))
            row = request.work, tool and tool.tool_call, request.route, where
            by_row[row][request.execution, tool and tool.id].append(write)
    harmful: set[str] = set()
    for tries in by_row.values():
        if len({_totals(spans[made[-1].request.id]) for made in tries.values()} - {()}) > 1:
            harmful.update(made[-1].request.id for made in tries.values())
    return harmful


def _totals(span: Span) -> tuple[object, ...]:
    fields = (field.partition("=")[::2] for field in span.fields or ())
    return tuple(
        (name, figure.number)
        for name, value in fields
        if read_name(name).words & _RUNNING_TOTALS and (figure := read_figure(value))
    )
