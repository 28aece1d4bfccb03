"""One input that led to work twice, where nothing shows whether that work was the same."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from twice.formats.inference.fields import looks_random, short_digest
from twice_audit._ids import stable_id
from twice_audit._runs.effect_names import Write
from twice_audit._runs.repeats import row_set, totals_set
from twice_audit._runs.schedules import DAY, HOUR, date_in, lone_beats, on_schedule
from twice_audit._runs.span_tree import SpanTree
from twice_audit._runs.turns import Turn
from twice_audit._runs.unseen import DECLARE, could_be_its_work, deed_of, patience_of
from twice_audit.model.base import Gap
from twice_audit.model.effects import Request
from twice_audit.model.run import REDELIVERED, Footprint

_MAX_POINTERS = 20
_MIDNIGHT = "midnight-"
_HOURS = "hours-"
_SPELLED = "spelled-"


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
    # A PUT that found its address taken shows that the app's names last.
    lasting = {(r.execution, r.route) for r in requests if r.guard and r.status in (200, 204)}
    effects: dict[object, str] = {}
    for write in writes:
        request = judged[write.request.id]
        if request.outcome == "refused" or request.question or request.is_stopped:
            continue
        if write.span.method != "PUT" or (request.execution, request.route) not in lasting:
            alike = request.route, write.content or request.id, request.key
            yield from _of_write(thread, write, request, effects.setdefault(alike, request.effect))


def _of_write(thread: str, write: Write, request: Request, first: str) -> Iterator[Footprint]:
    """`first` is the effect of the thread's first write that no value tells from this one."""
    gist, turn, tool, span = write.gist, write.delivery, write.tool, write.span
    if not gist or not write.turn:
        return
    outline, effect, is_a_deed = gist.outline, request.effect, gist.has_amount or gist.has_own_name
    if request.guard and not (span.method == "PUT" and gist.has_own_name):
        # An ORM reads a balance and sets another, so only what it sets tells a repeat.
        if not (totals := span.verb == "UPDATE" and totals_set(span)):
            return
        outline, is_a_deed = stable_id(row_set(span)), True
        effect = first = stable_id(str(totals))
    elif write.has_lasting_key and not gist.is_one_off and looks_random(request.key or ""):
        # It may be a digest of the order, or new at each try.
        outline = outline or gist.lasting

    def left(name: str, occasion: str, patience: int | None, effect: str = effect) -> Footprint:
        deed = span.route, effect, request.start, request.pointer, patience
        return Footprint(name, thread, occasion, request.node, *deed)

    if turn and request.recurs and not (gist.is_one_off or request.guard or write.has_lasting_key):
        # Each day has an effect of its own.
        day, since = divmod(request.start + HOUR, DAY)
        if since < 2 * HOUR and not date_in(thread):
            yield left(_MIDNIGHT + stable_id(request.arrival, day), turn.id, HOUR)
    if turn and request.recurs and gist.has_amount and not (request.guard or write.has_lasting_key):
        yield left(_HOURS + stable_id(request.arrival, date_in(thread)), turn.id, DAY)
    is_typed = bool(tool and tool.tool_call) or write.turn.names == "hint"
    if is_typed and gist.has_references and not request.guard and request.outcome != "replayed":
        spelling, when = gist.references, _spelled_in(write, write.turn, request)
        if write.is_priced_one_off and gist.occasion is None:
            yield left(_SPELLED + gist.respelled, when, None, spelling)
        elif turn:
            yield left(_SPELLED + stable_id(turn.input, gist.respelled), when, HOUR, spelling)
    if outline and gist.has_own_name and request.execution and not tool:
        yield left(stable_id(request.work, outline), request.execution, None, first)
    if outline and turn and (is_a_deed or turn.names != "hint"):
        date = date_in(thread) if request.recurs else None
        patience = HOUR if request.recurs else patience_of(turn)
        yield left(stable_id(turn.input, date, request.node, outline), turn.id, patience)
    is_a_deed = is_a_deed or request.nature == "captured" or bool(request.provider_id)
    if outline and is_a_deed and tool and tool.tool_call and tool.content:
        call = thread, write.turn.id, tool.tool, tool.content
        # Equal calls in one message ask for several things, each with its own name.
        when = (gist.has_own_name and write.step) or tool.tool_call
        yield left(stable_id(call, request.node, outline), when, None, first)


def _spelled_in(write: Write, turn: Turn, request: Request) -> str:
    """Two spellings in one input, one message of a model or one run of a node are two ids."""
    given = {marked[1:] for marked in turn.ids}
    shown = [value for _, value in request.inferred.references if value] if request.inferred else []
    if shown and given.issuperset(map(short_digest, shown)):
        return turn.id
    return (write.tool and write.step) or request.execution or request.id


def unmatched_redeliveries(alike: list[Footprint]) -> Iterator[tuple[Footprint, Gap]]:
    """`alike` have one name, oldest first. Gives a gap for each thread, with its last one."""
    occasions: dict[tuple[str, str], list[Footprint]] = defaultdict(list)
    for each in alike:
        occasions[each.thread, each.occasion].append(each)
    find = _hours_apart if alike[0].name.startswith(_HOURS) else _repeated
    if not (repeated := find(list(occasions.values()))):
        return
    first = repeated[0]
    if first.name.startswith((_MIDNIGHT, _HOURS)):
        when = "within an hour" if first.name.startswith(_MIDNIGHT) else "whole hours apart"
        what = (
            f"The same input reached `{first.node}` twice {when}, and each time it sent "
            f"{first.deed}. Unless a schedule sends that input, this was done twice."
        )
        fix = "Put the id of the event, or the time that the job is for, in its input."
    elif first.name.startswith(_SPELLED):
        what = (
            f"`{first.node}` sent {first.deed} more than once, with ids that differ only in case, "
            "separators or a prefix. If the provider takes them for one, this was done twice."
        )
        fix = "Look that id up at the provider. Have the app send an id as it is stored."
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


def _hours_apart(occasions: list[list[Footprint]]) -> list[Footprint]:
    pairs = lone_beats([each[0].time for each in occasions])
    return list({each: None for pair in pairs for place in pair for each in occasions[place]})


def _repeated(occasions: list[list[Footprint]]) -> list[Footprint]:
    """Those of each two occasions in a row that no schedule and no finding accounts for."""
    found: dict[Footprint, None] = {}
    beats = on_schedule([each[0].time for each in occasions])
    for before, again, is_a_beat in zip(occasions, occasions[1:], beats[1:], strict=False):
        patience = again[0].patience
        if patience and (is_a_beat or again[0].time - before[0].time > patience):
            continue
        if again[0].effect:
            # One of the two may have been cut short.
            one, other = ({each.effect for each in made} for made in (before, again))
            is_told = one <= other or other <= one
        else:
            # That thread's own audit has said so.
            is_told = before[0].thread == again[0].thread
        found |= dict.fromkeys(() if is_told else (*before, *again))
    return list(found)
