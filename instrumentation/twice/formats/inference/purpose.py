"""What the words of a write's path and fields say that it is for."""

import re
from collections.abc import Sequence
from functools import lru_cache

from twice.formats.inference import vocabulary
from twice.formats.inference.choice import infer
from twice.formats.inference.fields import safe_fields
from twice.formats.inference.names import read_name, words_of

# What reaches a person may speak of money, and moves none.
MESSAGES = ("mail", "message", "call")
_VERSION_OR_ID = re.compile(r"\{id\}|\bv\d+\b|\.json$")
_PAGING = {"page", "cursor", "offset", "pagination"}
_DRY_RUNS = {
    field
    for name in ("dry_run", "dryRun", "DryRun")
    for yes in (True, "true")
    for field in safe_fields({name: yes}) or ()
}
_PLURALS = ("checks", "lists", "estimates", "filters", "quotes", "quotations")


def asks(path: str) -> bool:
    last = last_words(path)
    return bool(vocabulary.ASKING.intersection((*last[:1], *last[-1:]))) or (
        len(last) == 1 and last[0] in vocabulary.PRICING
    )


def sounds_like_a_read(path: str, fields: Sequence[str] | None, status: int | None = None) -> bool:
    """Whether a write that nothing vouches for is, by its words, a question or a log line."""
    if fields is None:
        return False
    if is_a_dry_run(fields):
        return True
    last = last_words(path)
    names = [field_words(field) for field in fields]
    if last and vocabulary.MONITORING.issuperset(last):
        return True
    if any(name & {"level", "metric"} for name in names) and vocabulary.MONITORED.intersection(
        last
    ):
        return True
    if status == 201 or vocabulary.DOING.intersection(last):
        return False
    if asks(path):
        # POST /checks writes one.
        return not path.rstrip("/").endswith(_PLURALS)
    if vocabulary.ASKED_FOR.intersection(last[-1:]):
        # With nothing but ids, it has nothing to set.
        found = infer(fields, path)
        return not (found.details != found.doubtful or found.texts or found.amount)
    has_money = any(read_name(f.partition("=")[0]).amount_rank == 0 for f in fields)
    is_search = any(name in ({"q"}, {"query"}, {"search"}) for name in names)
    return not has_money and (is_paged(fields) or (is_search and "#" not in path))


def is_a_dry_run(fields: Sequence[str] | None) -> bool:
    return not _DRY_RUNS.isdisjoint(fields or ())


def is_paged(fields: Sequence[str] | None) -> bool:
    """A `page` that is no number is a page of something, or a call for someone."""
    named = ((field_words(field), field.partition("=")[2]) for field in fields or ())
    return any(
        words & _PAGING and "id" not in words and (words != {"page"} or value.isdecimal())
        for words, value in named
    )


def field_words(field: str) -> frozenset[str]:
    return read_name(field.partition("=")[0]).words


@lru_cache(maxsize=1024)
def last_words(path: str) -> tuple[str, ...]:
    segments = re.split("[/#:]", _VERSION_OR_ID.sub("", path).removesuffix("#mutation"))
    return next(filter(None, map(words_of, reversed(segments))), ())


def tells_someone(path: str) -> bool:
    return not vocabulary.TELLING.isdisjoint(last_words(path))
