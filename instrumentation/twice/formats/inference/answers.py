"""What kind of answer a request got. A question gets facts back, and a deed a receipt."""

import re
from collections.abc import Iterable
from hashlib import sha256
from itertools import islice
from typing import Literal, NamedTuple

from twice.formats.inference import vocabulary as v
from twice.formats.inference.fields import ids_in, without_times
from twice.formats.inference.figures import read_figure
from twice.formats.inference.names import read_name

# done: it says no more than that, and perhaps gives an id. status: the same, with a word of its own
# for how things stand. facts: it tells what the request did not say. mixed: it may be either.
Kind = Literal["done", "status", "mixed", "facts"]

_YES = frozenset({"ok", "success", "succeeded", "successful", "done"})
_STANDS = frozenset({"status", "state", "result", "outcome", "code"})
_IDS = ("one-off", "other-id", "bare-id", "run-id")
_NUMBER = re.compile(r"(?<![\w-])[0-9]+(?:\.[0-9]+)?(?![\w-])")
_WORD = re.compile("[a-z]+")
_MAX_FIELDS = 24
_LONGEST_RECEIPT = 200


class Told(NamedTuple):
    kind: Kind
    # Of its facts. Of any other kind, of the ids that it is the first to name, if it has any.
    digest: str | None


def read_answer(
    pairs: Iterable[tuple[str, object]], sent: Iterable[object], name: tuple[str, ...]
) -> Told:
    """`sent` are the request's values, and `name` the words of what it called."""
    known = set(map(str, sent))
    ids, facts, kinds = [], [], set()
    # Whether one fact is enough: it is all that the answer has, or it is a sum.
    is_telling = False
    for field, value in islice(pairs, _MAX_FIELDS):
        text, read = str(value), read_name(field)
        if value is None or text in known or read.meaning in ("fresh", "secret"):
            continue
        if len(text) > _LONGEST_RECEIPT:
            facts.append(f"{field}={text}")
            is_telling |= not field
            continue
        if not (text := without_times(text)):
            continue
        if not field and isinstance(value, str):
            return _of_text(text, known, name)
        if _says_done(text, name) or (value is True and _says_done(field, name)):
            kinds.add("done")
        elif isinstance(value, bool) or value == []:
            kinds.add("mixed")
        elif read.words & _STANDS and read.meaning == "detail" and text.isalpha():
            # "valid" answers /validate.
            kinds.add("mixed" if any(w[:4] == text[:4].lower() for w in name) else "status")
        elif field.count(".") < 2 and (read.meaning in _IDS or ids_in(text) == [text]):
            ids.append(text)
        elif read.meaning == "text" and "." not in field:
            kinds.add("done" if _says_done(text, name) else "mixed")
            ids += (id for id in ids_in(text) if id not in known)
        else:
            # Each rate or hit in a list may have an id of its own.
            facts.append(field if read.meaning in _IDS else f"{field}={text}")
            is_telling |= not field or ("." in text and bool(read_figure(text)))
    if len(facts) > (3 if kinds & {"done", "status"} else 0 if is_telling and not ids else 1):
        return Told("facts", _digest([*facts, *ids]))
    kind: Kind = "status" if "status" in kinds else "done"
    return Told("mixed" if facts or "mixed" in kinds else kind, _digest(ids))


def _of_text(text: str, known: set[str], name: tuple[str, ...]) -> Told:
    if read_figure(text):
        return Told("facts", _digest([text]))
    numbers = {float(each) for each in _NUMBER.findall(text)}
    sent = {float(each) for each in known if _NUMBER.fullmatch(each)}
    # A receipt says again what was paid, where a sum would give another figure.
    is_done = _says_done(text, name) or (bool(numbers) and numbers <= sent)
    ids = [id for id in ids_in(text) if id not in known]
    return Told("done" if is_done else "mixed", _digest(ids))


def _says_done(text: str, name: tuple[str, ...]) -> bool:
    """As "ok" does, or "escalated" from `escalate_ticket`."""
    words = _WORD.findall(text.lower())
    verbs = tuple(word[: max(len(word) - 1, 3)] for word in name[:1] if word not in v.ASKING)
    is_past = any(word.endswith("ed") and word.startswith(verbs) for word in words)
    return is_past or (bool(words) and words[0] in _YES)


def _digest(texts: list[str]) -> str | None:
    return sha256(ascii(sorted(texts)).encode()).hexdigest()[:8] if texts else None
