"""Which of the writes in a `twice.effect` block are tries at the effect that it declares."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from twice_audit.model.spans import Span

# What reaches a person is never a mere step on the way to something else.
_MESSAGES = ("mail", "message", "call")
_DONE = ("applied", "replayed")
# An effect's kind and subject.
_Name = tuple[str | None, str | None]


class Parts(NamedTuple):
    tries: list[Span]
    # What only leads up to the effect, once, and is not known to change anything.
    steps: list[Span]
    # Effects of their own, which the block does not declare.
    others: list[Span]


def part_writes(
    blocks: Sequence[Span], writes: Mapping[str, list[Span]], is_effect: Callable[[Span], bool]
) -> dict[str, Parts]:
    """By the id of each block that has writes."""
    blocks = [block for block in blocks if writes.get(block.id)]
    parted = {block.id: _parted(block, writes[block.id]) for block in blocks}
    side_routes: dict[_Name, set[str]] = defaultdict(set)
    not_messages: set[_Name] = set()
    for block in blocks:
        tries, steps, others = parted[block.id]
        # A route that failed may be the effect's own, which the block then sent another way.
        passed = (span for span in (*steps, *others) if span.outcome in _DONE)
        side_routes[block.kind, block.subject].update(span.route for span in passed)
        if tries[0].kind not in _MESSAGES:
            not_messages.add((block.kind, block.subject))
    for block in blocks:
        # Only a run that got further can tell that this one stopped short of the effect.
        name = block.kind, block.subject
        if block.outcome not in _DONE and all(
            span.route in side_routes[name] or (span.kind in _MESSAGES and name in not_messages)
            for span in writes[block.id]
        ):
            parted[block.id] = _around(None, writes[block.id])
    runs = Counter(
        (block.kind, block.subject, route)
        for block in blocks
        for route in {span.route for span in parted[block.id].steps}
    )
    for block in blocks:
        tries, steps, others = parted[block.id]
        sent = Counter((span.route, span.content) for span in steps)
        parted[block.id] = parts = Parts(tries, [], others)
        for span in steps:
            repeats = max(
                runs[block.kind, block.subject, span.route], sent[span.route, span.content]
            )
            (parts.others if repeats > 1 or is_effect(span) else parts.steps).append(span)
    return parted


def _parted(block: Span, writes: list[Span]) -> Parts:
    """The effect's route is the last one, unless another is plainly it."""
    if len(writes) == 1:
        return Parts(writes, [], [])

    def likeness(span: Span) -> tuple[bool, ...]:
        could_pay = not (block.amount and span.kind in _MESSAGES)
        return bool(block.key) and span.key == block.key, could_pay, span.role == "effect"

    return _around(max(reversed(writes), key=likeness).route, writes)


def _around(route: str | None, writes: list[Span]) -> Parts:
    parts = Parts([], [], [])
    earlier: set[str] = set()
    for span in writes:
        if span.route == route:
            parts.tries.append(span)
        elif span.kind in _MESSAGES or (parts.tries and span.route not in earlier):
            parts.others.append(span)
        else:
            earlier.add(span.route)
            parts.steps.append(span)
    return parts
