"""Writes whose tries show that a repeat does more, or less, than their text says."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from twice.formats.attributes import NEW_ROW, NO_ROW, UNKNOWN_KEY
from twice.formats.inference.figures import read_figure
from twice.formats.inference.names import read_name
from twice_audit._runs.effect_names import Write
from twice_audit.model.effects import Request
from twice_audit.model.spans import Span

_RUNNING_TOTALS = frozenset(
    {"balance", "saldo", "solde", "stock", "quantity", "qty", "inventory", "credit", "point"}
    | {"points", "remaining", "available", "refunded", "spent"}
)
_ALREADY_THERE = ("IntegrityError", "UniqueViolation", "UniqueViolationError")


def with_proven_guards(writes: list[Write]) -> list[Write]:
    tries: dict[object, list[Request]] = defaultdict(list)
    statements = [write for write in writes if write.request.channel == "sql"]
    for write in statements:
        if gist := write.gist:
            tries[gist.lasting, gist.wording].append(write.request)
    guarded = {r.id: True for alike in tries.values() if _was_stopped(alike) for r in alike}
    for alike in tries.values():
        # As by INSERT OR IGNORE, where no constraint knows the row again.
        if len(new := [request.id for request in alike if request.reply == NEW_ROW]) > 1:
            guarded |= dict.fromkeys(new, False)
    guarded |= dict.fromkeys(_moved_again([w for w in statements if w.request.guard]), False)
    unsure = set()
    for write in _under_new_keys([w for w in writes if w.request.id not in guarded]):
        guarded[write.request.id] = False
        if write.span.row_key == UNKNOWN_KEY:
            # Another of the table's constraints may have known it again.
            unsure.add(write.request.id)

    def judged(request: Request) -> Request:
        receipt = request.receipt or request.id in unsure
        return replace(request, guard="method" if guarded[request.id] else None, receipt=receipt)

    return [w._replace(request=judged(w.request)) if w.request.id in guarded else w for w in writes]


def _under_new_keys(writes: list[Write]) -> Iterator[Write]:
    """Upserts and PUTs that say the same, each to a row of its own, as with `id = uuid4()`."""
    alike: dict[object, list[Write]] = defaultdict(list)
    for write in writes:
        if write.row and write.gist and write.request.outcome != "refused":
            alike[write.gist.lasting, write.gist.wording].append(write)
    for tries in alike.values():
        runs = {(write.request.execution, write.tool and write.tool.id) for write in tries}
        if len(runs) > 1 and len({write.row for write in tries}) == len(tries):
            yield from tries


def _was_stopped(tries: list[Request]) -> bool:
    """Whether one took effect, and a constraint or a condition then kept the next from it."""
    done = [number for number, request in enumerate(tries) if request.outcome != "refused"]
    return len(done) == 1 and any(
        later.reply == NO_ROW or (later.reply is None and later.error in _ALREADY_THERE)
        for later in tries[done[0] + 1 :]
    )


def _moved_again(writes: list[Write]) -> set[str]:
    """As by an ORM that reads a balance, takes from it and sets it: a re-run sets another."""
    by_row: dict[object, dict[object, list[Write]]] = defaultdict(lambda: defaultdict(list))
    for write in writes:
        request, span, tool = write.request, write.span, write.tool
        if span.verb == "UPDATE" and request.outcome == "applied":
            row = request.work, tool and tool.tool_call, row_set(span)
            by_row[row][request.execution, tool and tool.id].append(write)
    harmful: set[str] = set()
    for tries in by_row.values():
        if len({totals_set(made[-1].span) for made in tries.values()} - {()}) > 1:
            harmful.update(made[-1].request.id for made in tries.values())
    return harmful


def row_set(span: Span) -> tuple[str, ...]:
    return span.route, *(field for field in span.fields or () if field.startswith("where."))


def totals_set(span: Span) -> tuple[object, ...]:
    """The balances and stocks that a statement sets."""
    fields = (field.partition("=")[::2] for field in span.fields or ())
    return tuple(
        (name, figure.number)
        for name, value in fields
        if read_name(name).words & _RUNNING_TOTALS and (figure := read_figure(value))
    )
