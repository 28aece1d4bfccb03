"""The name that a write gives to what it makes. An app may think of a new one at each try."""

from collections.abc import Mapping

from twice.formats.inference import vocabulary
from twice.formats.inference.fields import HIDDEN
from twice.formats.inference.names import read_name, words_of
from twice.formats.inference.purpose import MESSAGES, last_words
from twice_audit.model.spans import Span

_NAMES = frozenset({"name", "slug", "alias", "topic"})
_OF_A_PERSON = vocabulary.PERSONAL - {"name"} | {"first", "last", "full", "given", "family"}
# What is dealt with again and again, and yet is no person or firm.
_THINGS = frozenset(
    words_of("project workspace repo repository channel room queue topic hook template calendar")
)
_PARTIES = vocabulary.STANDING - _THINGS
_NEVER_MADE_UP = _PARTIES.union(vocabulary.ONE_OFF)


def own_names(values: Mapping[str, str], span: Span) -> set[str]:
    """The fields that hold it, however their values look."""
    if span.kind in MESSAGES:
        return set()
    made = last_words(span.path)[-1:]
    if span.method == "PUT":
        address = [name for name in values if name.startswith("path.")][-1:]
        is_new = span.status == 201 and span.path.endswith("{id}")
        return set(address) if is_new and _NEVER_MADE_UP.isdisjoint(made) else set()
    if not _PARTIES.isdisjoint(made):
        return set()
    found = set()
    for name, value in values.items():
        read = read_name(name)
        if name.startswith(("path.", "where.")) or read.meaning == "one-off":
            continue
        if _is_a_name(name) or (span.status in (201, 202) and _is_the_id_of(name, made)):
            # The journal has one digest for all the fields that may be personal.
            joint = {n for n in values if values[n] == value} if value[0] == HIDDEN else {name}
            if not any(read_name(each).words <= _OF_A_PERSON for each in joint):
                found |= joint
    return found


def _is_a_name(field: str) -> bool:
    """As `bucket_name` and `metadata.name` are, and `last_name` and `payee.name` are not."""
    words = words_of(field)
    return not _NAMES.isdisjoint(words[-1:]) and all(
        word not in _PARTIES and word not in _OF_A_PERSON for word in words
    )


def _is_the_id_of(field: str, made: tuple[str, ...]) -> bool:
    """As `id`, `bucket_id` and `bucket` are at `/buckets`."""
    words = read_name(field).words
    return bool(words) and all(
        word in made or f"{word}s" in made for word in words - vocabulary.IDENTIFIER
    )
