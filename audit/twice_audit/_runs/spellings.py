"""One id in several spellings, as a model writes `ORD-1042`, `ord 1042` and `#1042`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import product

from msgspec.structs import replace

from twice.formats.inference.fields import HIDDEN, safe_fields, short_digest
from twice.formats.inference.names import read_name
from twice_audit._runs.span_tree import SpanTree
from twice_audit.model.spans import Span

_RUNS = re.compile("[A-Z]+|[0-9]+")
_TYPED = re.compile("[A-Za-z0-9]+(?:[-_/][A-Za-z0-9]+)*")
_IDS = ("one-off", "standing", "other-id", "bare-id")
# Longer ones are copied, not typed.
_MAX_RUNS = 4


@lru_cache(maxsize=4096)
def plain_id(field: str, value: str) -> str:
    """The same for each spelling of one id."""
    if not (runs := _runs(value)):
        return value
    # `INV-17` under `invoice` is invoice 17. `CN-17` is not.
    words = read_name(field).words
    if runs[1:] and len(runs[0]) > 2 and any(w.upper().startswith(runs[0]) for w in words):
        del runs[0]
    return "-".join(run.lstrip("0") or "0" for run in runs)


def with_one_spelling(tree: SpanTree) -> SpanTree:
    """Within one conversation, a model's calls also show an id that only a digest is kept of."""
    if len(calls := [span for span in tree.of_type("tool") if span.tool_call]) < 2:
        return tree
    # A provider that refuses one spelling does not take it for the other.
    taken = (span for span in tree.of_type("request") if span.outcome != "refused")
    sent = [span for span in taken if span.fields and tree.inside_execution(span, "tool")]
    by_place: dict[object, list[Span]] = defaultdict(list)
    for span in (*calls, *sent):
        by_place[span.tool, span.route].append(span)
    changed, seen_in = {}, _occasions(tree, [*calls, *sent])
    for spans in by_place.values():
        fields = {field: None for span in spans for field in span.fields or ()}
        same = dict(_respelled(fields, seen_in))
        for span in spans:
            if span.fields and not same.keys().isdisjoint(span.fields):
                changed[span.id] = replace(span, fields=tuple(same.get(f, f) for f in span.fields))
    return tree.with_spans((tree.by_id | changed).values()) if changed else tree


def _occasions(tree: SpanTree, spans: list[Span]) -> dict[str, set[str]]:
    """For each value's short digest, the inputs and the steps that have it."""
    found: dict[str, set[str]] = defaultdict(set)
    for invocation in tree.root_invocations():
        for marked in invocation.input_ids:
            found[marked[1:]].add(invocation.id)
    for span in spans:
        step = (tree.enclosing(span, "execution") or span).checkpoint
        for value in filter(None, (field.partition("=")[2] for field in span.fields or ())):
            found[short_digest(value)].add(step)
    return found


def _respelled(fields: dict[str, None], seen_in: dict[str, set[str]]) -> Iterator[tuple[str, str]]:
    """Each field that spells an id otherwise, with the one that stands for it."""
    values: dict[str, list[str]] = defaultdict(list)
    for name, _, value in (field.partition("=") for field in fields):
        values[name].append(value)
    for name, written in values.items():
        if len(written) < 2 or (meaning := read_name(name).meaning) not in (*_IDS, "detail"):
            continue
        # Under an unknown name, a number is no id.
        shown = [v for v in written if _runs(v) and (meaning in _IDS or v[0].isalpha())]
        has_digests = any(value[:1] == HIDDEN for value in written)
        meant: dict[str, dict[str, str]] = defaultdict(dict)
        for value in shown:
            for other in _other_spellings(name, value, digests=has_digests):
                meant[other].setdefault(plain_id(name, value), value)
        for value in written:
            found = meant[value] or meant[plain_id(name, value)]
            # Beside `A-17` and `B-17`, a bare 17 is neither.
            others = [each for plain, each in found.items() if plain != plain_id(name, value)]
            if len(stands_for := others or list(found.values())) != 1 or value in stands_for:
                continue
            # Whoever names `A-1` and `A-01` at once means two.
            here, there = (seen_in[short_digest(each)] for each in (value, stands_for[0]))
            if _runs(value) in ([], _runs(stands_for[0])) or here.isdisjoint(there):
                yield f"{name}={value}", f"{name}={stands_for[0]}"


def _other_spellings(field: str, value: str, *, digests: bool) -> Iterator[str]:
    """Its plain one, its bare number, and as the journal would keep others."""
    runs = _runs(value)
    yield plain_id(field, value)
    # Seat B12 is not seat 12, and a lone digit is as likely a count.
    is_numbered = runs[0].isalpha() and "".join(runs[1:2]).isdecimal()
    if is_numbered and len("".join(runs[1:])) > 1 and read_name(field).meaning == "one-off":
        yield plain_id(field, "-".join(runs[1:]))
    if not digests or len(runs) > _MAX_RUNS:
        return
    typed = {value, *(separator.join(runs) for separator in ("", "-", "_", " "))}
    for mark, text, case in product(("", "#"), typed, (str.upper, str.lower, str.title)):
        for kept in safe_fields({field: mark + case(text)}) or ():
            yield kept.partition("=")[2]


def _runs(value: str) -> list[str]:
    """Its letters and its numbers. None of a digest, a sum, or a token in which case counts."""
    if not _TYPED.fullmatch(value):
        return []
    is_one_case = value in (value.upper(), value.lower(), value.capitalize())
    return _RUNS.findall(value.upper()) if is_one_case else []
