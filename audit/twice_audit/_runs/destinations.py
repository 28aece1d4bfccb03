"""Where one thread wrote to, and how each write was read."""

from collections import Counter
from collections.abc import Iterable, Iterator

from twice.formats.inference.fields import FRESH, HIDDEN, REST, TEXT
from twice.formats.profiles import Profiles
from twice_audit._runs.requests import role_of
from twice_audit._runs.span_tree import SpanTree
from twice_audit._runs.tool_calls import with_tool_calls
from twice_audit.model.destinations import Example, Reading, Role
from twice_audit.model.effects import Request
from twice_audit.model.spans import Span

_PLAIN_READS = ("GET", "HEAD", "OPTIONS")
_ROLES: dict[str, Role] = {"declared": "declared", "captured": "effect", "read": "read"}


def destinations_of(
    thread: str, tree: SpanTree, requests: Iterable[Request], profiles: Profiles
) -> Iterator[tuple[str, Example, int]]:
    """For each route and reading: the latest request, and how many there were.

    What looks like a write and is taken for a read is among them, so that a person can overrule it.
    """
    tree = with_tool_calls(tree, profiles)
    by_id = {request.id: request for request in requests}
    counts: Counter[tuple[str, Reading]] = Counter()
    latest: dict[tuple[str, Reading], Span] = {}
    for span in tree.of_type("request"):
        if request := by_id.get(span.id):
            reading = _reading(request)
        elif (role := role_of(span, profiles)) == "read" and (
            span.method not in _PLAIN_READS or profiles.settled_role(*span.destination)
        ):
            reading = Reading(role="read")
        elif role in ("effect", "presumed") and tree.enclosing(span, "effect"):
            # It only leads up to a declared effect.
            reading = Reading(role="declared")
        else:
            continue
        counts[span.route, reading] += 1
        latest[span.route, reading] = span
    for (route, reading), span in latest.items():
        request = by_id.get(span.id)
        money = request.money if request else None
        fields = () if reading.role == "declared" else span.fields or ()
        example = Example(
            place=span.destination,
            channel=span.channel,
            reading=reading,
            thread=thread,
            time=span.start,
            fields={
                name: "" if value[:1] in HIDDEN + TEXT + FRESH else value
                for name, _, value in (field.partition("=") for field in fields)
                if name != REST
            },
            amount=f"{money.amount:f}" if money else None,
            currency=money.currency if money else None,
            code=span.code,
        )
        yield route, example, counts[route, reading]


def _reading(request: Request) -> Reading:
    role, is_idempotent = _ROLES.get(request.nature, "presumed"), request.guard == "method"
    if not (found := request.inferred):
        return Reading(role=role, is_idempotent=is_idempotent)
    is_major = request.money and request.money.amount == found.figure
    return Reading(
        role=role,
        is_idempotent=is_idempotent,
        references=tuple(field for field, _ in found.references),
        amount=found.amount_field,
        currency=found.currency_field,
        units=("major" if is_major else "minor" if request.money else "unknown")
        if found.amount_field
        else None,
    )
