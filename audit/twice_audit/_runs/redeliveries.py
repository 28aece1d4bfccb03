"""One input that led to work twice, where nothing shows whether that work was the same."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from twice.formats.inference import vocabulary
from twice.formats.inference.fields import HIDDEN, REST
from twice.formats.inference.purpose import field_words
from twice.formats.profiles import Profiles
from twice_audit._ids import stable_id
from twice_audit._runs.effect_names import DAY, HOUR
from twice_audit._runs.inferred import inference_of
from twice_audit._runs.span_tree import SpanTree
from twice_audit._runs.turns import Turn
from twice_audit._runs.unseen import DECLARE, deed_of
from twice_audit.model.base import Gap
from twice_audit.model.effects import Request
from twice_audit.model.run import Footprint
from twice_audit.model.spans import Span

_MAX_POINTERS = 20
# A field with one of these is known to tell two writes apart.
_TELLING = vocabulary.APPOINTED | vocabulary.CLOCK | {"status", "state", "stage"}


def footprints(
    thread: str,
    tree: SpanTree,
    requests: Iterable[Request],
    turns: Mapping[str, Turn],
    profiles: Profiles,
) -> Iterator[Footprint]:
    """`turns` has the turn of each execution."""
    for span in tree.of_type("unread"):
        execution = tree.enclosing(span, "execution")
        if execution and (turn := turns.get(execution.id)) and turn.is_specific:
            # A schedule may rightly send the same input in the next hour or day.
            length = DAY if turn.names == "subject" else HOUR
            period = None if turn.names == "event" else span.start // length
            name = stable_id(turn.input, execution.node, span.channel, span.client, period)
            yield Footprint(
                name, thread, turn.id, execution.node, deed_of(span), None, span.start, span.pointer
            )
    for request in requests:
        if turn := turns.get(request.execution or ""):
            yield from _of_write(thread, request, turn, tree, profiles)


def _of_write(
    thread: str, request: Request, turn: Turn, tree: SpanTree, profiles: Profiles
) -> Iterator[Footprint]:
    is_sent = request.outcome != "refused" and not (request.guard or request.is_stopped)
    if not (is_sent and request.inferred and (span := tree.by_id.get(request.id))):
        return
    pays = bool(request.inferred.figure)
    # By what would be the same in a repeat: what would not.
    occasions: dict[tuple[object, ...], str] = {}
    if turn.is_specific and (pays or turn.names != "hint"):
        is_once = turn.names == "event" or (turn.names == "subject" and pays)
        occasions[turn.input, None if is_once else request.start // HOUR] = turn.id
    tool = tree.inside_execution(span, "tool")
    if pays and tool and tool.tool_call and tool.content:
        occasions[thread, turn.id, tool.tool, tool.content] = tool.tool_call
    if occasions and (outline := _outline(span, profiles)):
        for given, occasion in occasions.items():
            name = stable_id(given, request.node, outline)
            deed = span.route, request.effect, request.start, request.pointer
            yield Footprint(name, thread, occasion, request.node, *deed)


def _outline(span: Span, profiles: Profiles) -> str | None:
    """A digest of a write without the values that say nothing of themselves, if it has any."""
    found = inference_of(span, profiles)
    if not found or not any(map(_is_opaque, found.details)):
        return None
    return stable_id(
        span.route,
        sorted(each[:2] for each in found.references),
        found.amount and (str(found.amount.figure.normalize()), found.amount.currency),
        [each.partition("=")[0] if _is_opaque(each) else each for each in found.details],
    )


def _is_opaque(field: str) -> bool:
    name, _, value = field.partition("=")
    return value[0] == HIDDEN and name != REST and field_words(field).isdisjoint(_TELLING)


def unmatched_redeliveries(alike: list[Footprint]) -> Iterator[tuple[Footprint, Gap]]:
    """`alike` have one name, oldest first. Gives a gap for each thread, with its last one."""
    first = alike[0]
    if first.effect is None:
        # Within one thread, that thread's own audit has said so.
        if len({each.thread for each in alike}) < 2:
            return
        what = (
            f"The same input reached `{first.node}` on more than one thread, and each time it "
            f"{first.deed}. Twice cannot read what that did, so it may have been done twice."
        )
        fix = DECLARE
    else:
        effects: dict[tuple[str, str], set[str | None]] = defaultdict(set)
        for each in alike:
            effects[each.thread, each.occasion].add(each.effect)
        if len({frozenset(each) for each in effects.values()}) < 2:
            return
        what = (
            f"`{first.node}` was asked for the same more than once, and each time it sent "
            f"{first.deed}. Only a value that Twice cannot read tells those writes apart. "
            "If the app makes that up at each try, this was done twice."
        )
        fix = "Name the route's `references` in twice.toml, or on the Destinations page."
    by_thread: dict[str, list[Footprint]] = defaultdict(list)
    for each in alike:
        by_thread[each.thread].append(each)
    for own in by_thread.values():
        pointers = tuple(each.pointer for each in own[:_MAX_POINTERS])
        yield own[-1], Gap(f"redelivered:{first.name}", what, fix, first.node, pointers)
