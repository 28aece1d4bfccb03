"""One input that led to work twice, where nothing shows whether that work was the same."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from twice.formats.inference.fields import looks_random
from twice_audit._ids import stable_id
from twice_audit._runs.effect_names import Write
from twice_audit._runs.repeats import row_set, totals_set
from twice_audit._runs.schedules import DAY, HOUR, date_in, on_schedule
from twice_audit._runs.span_tree import SpanTree
from twice_audit._runs.turns import Turn
from twice_audit._runs.unseen import DECLARE, could_be_its_work, deed_of, patience_of
from twice_audit.model.base import Gap
from twice_audit.model.effects import Request
from twice_audit.model.run import REDELIVERED, Footprint

_MAX_POINTERS = 20
_MIDNIGHT = "midnight-"


def footprints(
    thread: str,
    tree: SpanTree,
    writes: Sequence[Write],
    requests: Sequence[Request],
    turns: Mapping[str, Turn],
) -> Iterator[Footprint]:
    """`requests` are those of `writes`, with their effects. `turns` has each execution's turn."""
    for span in tree.of_type("unread"):
        execution = tree.enclosing(span, "execution")
        if span.channel == "outside":
            # It is known only by its invocation.
            execution = next(
                (e for e in tree.of_type("execution") if e.parent == span.parent), None
            )
        if execution and (turn := turns.get(execution.id)) and could_be_its_work(span, turn):
            patience = patience_of(turn)
            way = span.channel, span.client, span.content, date_in(thread) if patience else None
            name = stable_id(turn.input, execution.node, way)
            deed = deed_of(span), None, span.start, span.pointer, patience
            yield Footprint(name, thread, turn.id, execution.node, *deed)
    judged = {request.id: request for request in requests}
    for write in writes:
        request = judged[write.request.id]
        if request.outcome != "refused" and not (request.question or request.is_stopped):
            yield from _of_write(thread, write, request)


def _of_write(thread: str, write: Write, request: Request) -> Iterator[Footprint]:
    gist, turn, tool, span = write.gist, write.delivery, write.tool, write.span
    if not gist or not write.turn:
        return
    outline, effect, is_a_deed = gist.outline, request.effect, gist.has_amount
    if request.guard:
        # An ORM reads a balance and sets another, so only what it sets tells a repeat.
        if not (totals := span.verb == "UPDATE" and totals_set(span)):
            return
        outline, effect, is_a_deed = stable_id(row_set(span)), stable_id(str(totals)), True
    elif write.has_lasting_key and not gist.is_one_off and looks_random(request.key or ""):
        # It may be a digest of the order, or new at each try.
        outline = outline or gist.lasting

    def left(name: str, occasion: str, patience: int | None) -> Footprint:
        deed = span.route, effect, request.start, request.pointer, patience
        return Footprint(name, thread, occasion, request.node, *deed)

    if turn and request.recurs and not (gist.is_one_off or request.guard or write.has_lasting_key):
        # Each day has an effect of its own.
        day, since = divmod(request.start + HOUR, DAY)
        if since < 2 * HOUR and not date_in(thread):
            yield left(_MIDNIGHT + stable_id(request.arrival, day), turn.id, HOUR)
    if outline and turn and (is_a_deed or turn.names != "hint"):
        date = date_in(thread) if request.recurs else None
        patience = HOUR if request.recurs else patience_of(turn)
        yield left(stable_id(turn.input, date, request.node, outline), turn.id, patience)
    is_a_deed = is_a_deed or request.nature == "captured" or bool(request.provider_id)
    if outline and is_a_deed and tool and tool.tool_call and tool.content:
        call = thread, write.turn.id, tool.tool, tool.content
        yield left(stable_id(call, request.node, outline), tool.tool_call, None)


def unmatched_redeliveries(alike: list[Footprint]) -> Iterator[tuple[Footprint, Gap]]:
    """`alike` have one name, oldest first. Gives a gap for each thread, with its last one."""
    occasions: dict[tuple[str, str], list[Footprint]] = defaultdict(list)
    for each in alike:
        occasions[each.thread, each.occasion].append(each)
    if not (repeated := _repeated(list(occasions.values()))):
        return
    first = repeated[0]
    if first.name.startswith(_MIDNIGHT):
        what = (
            f"The same input reached `{first.node}` twice within an hour, and each time it sent "
            f"{first.deed}. Unless a schedule sends that input, this was done twice."
        )
        fix = "Put the id of the event, or the time that the job is for, in its input."
    elif first.effect is None:
        what = (
            f"The same input reached `{first.node}` on more than one thread, and each time it "
            f"{first.deed}. Twice cannot read what that did, so it may have been done twice."
        )
        fix = DECLARE
    else:
        what = (
            f"`{first.node}` was asked for the same more than once, and each time it sent "
            f"{first.deed}. Only a value that did not come with the request tells those writes "
            "apart. If the app works that out anew at each try, this was done twice."
        )
        fix = "Name the route's `references` in twice.toml, or on the Destinations page."
    by_thread: dict[str, list[Footprint]] = defaultdict(list)
    for each in repeated:
        by_thread[each.thread].append(each)
    for own in by_thread.values():
        pointers = tuple(each.pointer for each in own[:_MAX_POINTERS])
        yield own[-1], Gap(f"{REDELIVERED}:{first.name}", what, fix, first.node, pointers)


def _repeated(occasions: list[list[Footprint]]) -> list[Footprint]:
    """Those of each two occasions in a row that no schedule and no finding accounts for."""
    found: dict[Footprint, None] = {}
    beats = on_schedule([each[0].time for each in occasions])
    for before, again, is_a_beat in zip(occasions, occasions[1:], beats[1:], strict=False):
        patience = again[0].patience
        if patience and (is_a_beat or again[0].time - before[0].time > patience):
            continue
        if again[0].effect:
            is_told = {each.effect for each in before} == {each.effect for each in again}
        else:
            # That thread's own audit has said so.
            is_told = before[0].thread == again[0].thread
        found |= dict.fromkeys(() if is_told else (*before, *again))
    return list(found)
