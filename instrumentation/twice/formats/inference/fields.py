"""What the journal keeps of a write's values: a few fields, each safe to keep or else a digest."""

import dataclasses
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from hashlib import sha256
from itertools import islice
from uuid import UUID

from twice.formats import attributes
from twice.formats.inference import vocabulary as v
from twice.formats.inference.figures import Figure, currency_code, read_figure
from twice.formats.inference.names import COMMON_CODES, Name, read_name
from twice.formats.otlp import Attributes, name_prefix, printable

# A digest begins with one of these: of a value, of free text, or of what may be new at each try.
HIDDEN, TEXT, FRESH = "#", "~", "?"
# That of a value which looks as if a generator had made it.
RANDOM = HIDDEN + FRESH
MICROS = frozenset({"micro", "micros"})
# The name of the field that stands for all those beyond `MAX_FIELDS`.
REST = "..."
# Ends the name of an order or invoice that a payment's free text mentions.
MENTIONED = " (text)"
MAX_FIELDS = 32
_MAX_VALUES = 5000
_MAX_VISITS = 10 * _MAX_VALUES
_MAX_DEPTH = 12
_MAX_JSON = 2**18

_INDEX = re.compile(r"(?<![^.])(?<!args\.)(?<!params\.)[0-9]{1,4}(?![^.])")
_PART = re.compile(r"\*|[0-9]{1,2}|[$@_]{0,2}[^\W\d](?:[^\W\d]|[ -](?=[a-z])){0,47}[0-9]{0,2}")
_TOKEN = re.compile(r"[A-Za-z0-9][\w./:-]{0,63}", re.ASCII)
_CODE = re.compile(r"(?:[A-Z]{1,6}[-_]|[a-z]{1,4}[-_])[0-9][0-9-]{0,11}")
_SERIAL = re.compile(rf"{_CODE.pattern}|[A-Za-z][0-9]{{1,6}}|(cus|acct|sub)_[A-Za-z0-9]+")
_PREFIXED = re.compile(r"[A-Za-z]{1,8}[-_](?=[A-Za-z]*[0-9])[A-Za-z0-9-]+|[A-Z]{1,3}[0-9]{1,6}")
_RANDOM = re.compile(r"(?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{8}|1[5-9][0-9]{8}", re.IGNORECASE)
_JUMBLED = re.compile(r"(?=[\w-]{6,64}$).*?(?:[0-9][A-Za-z]+[0-9]+[A-Za-z]|[a-z][0-9]+[a-z]+[0-9])")
# A word with a digit, unless it is a count, a year, a price or a measure such as 5kg.
_ID = re.compile(
    r"(?<![\w@.,/-])(?=[\w/-]{0,63}[0-9])(?!(?:[0-9]{1,3}[A-Za-z]{0,4}|20[0-9]{2})(?![\w/-]))"
    r"[A-Za-z0-9][\w/-]{1,63}(?![\w@/-]|[.,][0-9])",
    re.ASCII,
)
_DATE = re.compile(r"20[0-9]{2}[-/][0-9QW][0-9]?[0-9]?(?:[-/][0-9]{1,2})?(?:[T ][0-9:.+Z-]+)?")
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
# A card, an IBAN, a social security number, or a provider's credential, whatever its name.
_NEVER_SHOWN = re.compile(
    r"[2-6][0-9]{3}(-?[0-9]){11,15}|[A-Z]{2}[0-9]{2}[A-Z0-9]{11,30}|[0-9]{3}-[0-9]{2}-[0-9]{4}"
    r"|(sk|rk|pk|whsec|tok|ghp|xox.)[-_].*|(?>.*?_secret_).*|eyJ.*|AKIA.*"
)
_NOUNS = "order|invoice|inv|booking|claim|return|rma|rechnung|facture|factura|pedido"
_MENTION = re.compile(
    rf"\b((?:{_NOUNS})[-_][0-9][0-9-]{{0,15}})(?![\w@])"
    rf"|\b(?:{_NOUNS}) (?:no\.? |#)?((?:[a-z]{{1,4}}-?)?[0-9][0-9-]{{0,11}})(?![\w@]|[.,][0-9])",
    re.IGNORECASE,
)
_MOMENT = re.compile(
    r"(?:\d{1,4}[-./]\d\d?[-./]\d{1,4},?[T ]|\w{3}, \d\d? \w{3} \d{4} )?"
    r"\d\d?:(\d\d)(?::(\d\d(?:[.,]\d+)?))?"
    r" ?(?:Z|UTC|GMT|[+-]\d\d:?\d\d)?"
)
_TERSE = v.CLOCK | {"status", "state", "stage", "type", "kind", "category", "action"}
_PERIOD = re.compile(r"20[0-9]{2}-(0[1-9]|1[0-2]|Q[1-4]|W[0-9]{2})")
_EPOCH = re.compile(r"[12][0-9]{9}([0-9]{3}){0,3}(\.[0-9]+)?")


def describe(values: Mapping[str, object] | Iterable[tuple[str, object]]) -> Attributes:
    """The attributes from which the audit infers a write's references and money.

    `values` are all that the write says, by name, nested in any way. A name may be dotted.
    """
    return {attributes.FIELDS: safe_fields(values)}


def safe_fields(
    values: Mapping[str, object] | Iterable[tuple[str, object]],
) -> tuple[str, ...] | None:
    """Each as "name=value". None if there are too many values to read."""
    pairs = values.items() if isinstance(values, Mapping) else values
    visited = (each for name, value in pairs for each in _leaves(str(name), value, 0))
    found = list(islice(filter(None, islice(visited, _MAX_VISITS)), _MAX_VALUES + 1))
    if len(found) > _MAX_VALUES or any(True for _ in visited):
        return None
    columns: dict[str, list[tuple[str, str]]] = defaultdict(list)
    strays = []
    mentions = {}
    for place, text in _with_nanos(found):
        name, has_data = _safe_name(place)
        if (kept := _kept(read_name(name), text)) is not None:
            columns[name].append((place, kept))
            strays += [place] * has_data
            if kept[0] == TEXT and (mention := _MENTION.search(text, 0, 200)):
                mentions[f"{name}{MENTIONED}"] = mention[1] or mention[2]
    quantities = {
        place.rpartition(".")[0]: kept
        for name, column in columns.items()
        if "*" in name and read_name(name).words & v.QUANTITY
        for place, kept in column
    }
    fields = [(name, _folded(name, column, quantities)) for name, column in columns.items()]
    fields = _with_people_as_one(fields)
    if any(read_name(name).amount_rank is not None for name in columns):
        fields += (each for each in mentions.items() if not _NEVER_SHOWN.fullmatch(each[1]))
    if len(fields) > MAX_FIELDS:
        fields.sort(key=_worth)
        strays += (f"{n}={kept}" for n, kept in fields[MAX_FIELDS:] if kept[0] not in TEXT + FRESH)
        del fields[MAX_FIELDS:]
    if strays:
        fields.append((REST, _digest(HIDDEN, *strays)))
    return tuple(f"{name}={kept}" for name, kept in fields)


def is_period(text: str) -> bool:
    return bool(_PERIOD.fullmatch(text))


def looks_random(text: str) -> bool:
    return bool(_RANDOM.search(text))


def is_random(kept: str) -> bool:
    """Of a value as the journal has it."""
    return kept.startswith((RANDOM, FRESH)) or (kept[0] not in HIDDEN + TEXT and looks_random(kept))


def is_date(text: str) -> bool:
    return bool(_DATE.fullmatch(text))


def ids_in(text: str) -> list[str]:
    """Its words that may be ids, by their shape alone."""
    return [id for id in _ID.findall(text) if not (is_date(id) or _NEVER_SHOWN.fullmatch(id))]


def without_times(text: str) -> str:
    return "" if _EPOCH.fullmatch(text) else _MOMENT.sub("", text).strip() if ":" in text else text


def short_digest(kept: str) -> str:
    """The same for a value and for the journal's digest of it, and too short to give it away."""
    digest = kept if kept[0] in HIDDEN + TEXT + FRESH else _digest("", kept)
    return digest[-12:-7]


def _with_nanos(found: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Google's APIs write money as whole `units` and `nanos`."""
    nanos = {place[:-5]: text for place, text in found if place.endswith(".nanos")}
    if not nanos or not all(text.isdecimal() for text in nanos.values()):
        return found
    joined = []
    for place, text in found:
        if place.endswith(".units") and (fraction := nanos.get(place[:-5])):
            joined.append((f"{place[:-5]}value", f"{text}.{fraction.zfill(9).rstrip('0'):0<2}"))
        elif not place.endswith(".nanos"):
            joined.append((place, text))
    return joined


def _with_people_as_one(fields: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """One digest stands for all that it says of people, so that a guess needs all of it at once."""
    theirs = {
        name: f"{name}={kept}"
        for name, kept in fields
        if kept[0] == HIDDEN and read_name(name).meaning == "personal"
    }
    if len(theirs) < 2:
        return fields
    joint = _digest(HIDDEN, *theirs.values())
    return [(name, joint if name in theirs else kept) for name, kept in fields]


def _leaves(name: str, value: object, depth: int) -> Iterator[tuple[str, str] | None]:
    """And None for all else that it meets: objects that hold each other may have no leaf."""
    value = printable(value.value if isinstance(value, Enum) else value)
    if isinstance(value, str) and value[:2] in ('{"', "[{", '["', "{\n", "[\n", "{ "):
        with suppress(ValueError, RecursionError):
            value = json.loads(value, parse_float=str) if len(value) <= _MAX_JSON else value
    if (
        isinstance(value, Decimal)
        and value.as_tuple().exponent == 0
        and read_name(name).amount_rank == 0
    ):
        # Minor units would be an int.
        yield name, f"{value:f}.0"
    elif isinstance(value, str | int | Decimal | UUID | date | time):
        yield name, f"{value:f}" if isinstance(value, Decimal) else str(value).strip()
    elif isinstance(value, float):
        # 0.1 + 0.2 is meant as 0.3.
        yield name, repr(round(float(value), 9))
    elif isinstance(value, bytes | bytearray | memoryview):
        yield name, f"bytes {sha256(value).hexdigest()}"
    else:
        yield None
        prefix = name_prefix(name)
        for key, item in _members(value) if depth < _MAX_DEPTH else ():
            yield from _leaves(f"{prefix}{key}", item, depth + 1)


def _members(value: object) -> Iterable[tuple[object, object]]:
    """Nothing is iterated that the app could not iterate again."""
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, list | tuple | set | frozenset):
        return enumerate(value)
    if dataclasses.is_dataclass(value):
        return ((f.name, getattr(value, f.name, None)) for f in dataclasses.fields(value))
    return ((k, item) for k, item in getattr(value, "__dict__", {}).items() if k[:1] != "_")


@lru_cache(maxsize=4096)
def _safe_name(place: str) -> tuple[str, bool]:
    """With `*` for a place in a list, and for a key that is data, and whether it had such a key."""
    parts = _INDEX.sub("*", place.replace("[", ".").replace("]", "")).split(".")[-_MAX_DEPTH:]
    if any("@" in part[1:] for part in parts):
        # The dots of a mail address part it too.
        return f"{parts[0]}.*" if _PART.fullmatch(parts[0]) and parts[2:] else "*", True
    safe = [part if _PART.fullmatch(part) else "*" for part in parts]
    return ".".join(safe), safe != parts


def _kept(name: Name, text: str) -> str | None:
    meaning = name.meaning
    if not text or meaning == "secret" or is_stamp(name, text):
        return None
    if meaning == "fresh" or text.startswith(("call_", "toolu_")):
        return _digest(FRESH, text)
    if meaning == "currency" and (code := currency_code(text)):
        return code
    if _NEVER_SHOWN.fullmatch(text):
        return _digest(HIDDEN, text)
    figure = read_figure(text) if len(text) < 40 else None
    if figure and name.amount_rank is not None and meaning != "personal" and text[:2] != "00":
        return str(figure)
    if meaning == "text" or (meaning == "personal" and _is_prose(name, text)):
        return _digest(TEXT, text)
    if "unit" in name.words and (unit := text.lower().removesuffix("s")) in v.MINOR:
        return unit
    if meaning == "detail":
        if figure and (figure.currency or _is_plain_number(name, figure, text)):
            return str(figure)
        is_plain = _CODE.fullmatch(text) or is_period(text) or text in COMMON_CODES
        if is_plain and not name.is_of_a_person:
            return text
        if _UUID.fullmatch(text):
            return _digest(FRESH, text)
        # Two words may be a date or a status.
        is_wordy = text.count(" ") > 1 or (" " in text and not name.words & _TERSE)
        is_text = is_wordy and not text.startswith("bytes ") and not name.words & v.APPOINTED
        return _digest(TEXT if is_text else _mark(text), text)
    token = text.removeprefix("#")
    return token if _is_shown(name, token) else _digest(_mark(text), text)


def _is_prose(name: Name, text: str) -> bool:
    """`email_blurb` may hold a model's words. A list of addresses or a postal one has none."""
    is_only_personal = name.words <= v.PERSONAL | v.STANDING or name.words & {"address", "name"}
    return not is_only_personal and text.count(" ") > 4 and "@" not in text


def _mark(text: str) -> str:
    is_made = _TOKEN.fullmatch(text) and (looks_random(text) or _JUMBLED.match(text))
    return RANDOM if is_made and not is_date(text) else HIDDEN


def _is_plain_number(name: Name, figure: Figure, text: str) -> bool:
    """One that a person may yet choose as the amount, and that is no phone number or position."""
    whole, _, fraction = f"{abs(figure.number):f}".partition(".")
    is_padded = text[0] == "0" and text[1:2].isdecimal()
    is_short = len(whole) < 8 or bool(name.words & MICROS)
    is_private = name.is_of_a_person and not name.words & v.QUANTITY
    return is_short and len(fraction) < 4 and not is_padded and not is_private


def _is_shown(name: Name, token: str) -> bool:
    if name.meaning in ("personal", "currency") or not _TOKEN.fullmatch(token):
        return False
    if name.meaning == "one-off":
        return True
    if token.isdecimal():
        # A longer one may be a phone's or a bank's.
        return len(token) < 7
    if name.meaning == "bare-id":
        return any(map(str.isdecimal, token)) and not name.is_of_a_person
    # `customer` may hold a name, and a path a credential.
    has_an_id = name.meaning == "standing" and "id" in name.words
    return bool(_SERIAL.fullmatch(token) or (has_an_id and _PREFIXED.fullmatch(token)))


def is_stamp(name: Name, text: str) -> bool:
    """Whether it says when the write was made, and not what time the write is for."""
    if not text[0].isdecimal() and text[3:4] != ",":
        return False
    if name.words & v.APPOINTED or name.meaning not in ("detail", "fresh"):
        return False
    if found := _MOMENT.fullmatch(text):
        is_round = int(found[1]) % 5 == 0 and not (found[2] or "").strip("0.,")
        return not is_round or bool(name.words & (v.STAMP | {"timestamp", "ts"}))
    if _EPOCH.fullmatch(text):
        return bool(name.words & v.CLOCK) or ("." in text and name.amount_rank is None)
    return bool(name.words & v.STAMP) and name.amount_rank is None


def _folded(name: str, column: list[tuple[str, str]], quantities: Mapping[str, str]) -> str:
    """One value for a field that each item of a list has: amounts add up."""
    kept = [value for _, value in column]
    read = read_name(name)
    if "*" in name and read.amount_rank is not None and read.meaning != "one-off":
        counts = quantities if read.words & v.PRICE_OF_ONE else {}
        total = _total(
            (value, counts.get(place.rpartition(".")[0], "1")) for place, value in column
        )
        if total:
            return str(total)
    if len(kept) == 1 or (read.meaning == "currency" and len(set(kept)) == 1):
        return kept[0]
    marks = {value[0] for value in kept}
    if marks.isdisjoint(HIDDEN + TEXT + FRESH) and read.meaning == "one-off" and len(kept) < 5:
        return ",".join(sorted(set(kept)))
    return _digest(marks.pop() if marks in ({TEXT}, {FRESH}) else HIDDEN, *kept)


def _total(items: Iterable[tuple[str, str]]) -> Figure | None:
    total, currencies = Decimal(0), set()
    for value, quantity in items:
        if not (figure := read_figure(value)) or not (count := read_figure(quantity)):
            return None
        # A count of 2.0 must not make a whole number look like major units.
        times = count.number
        total += figure.number * (int(times) if times == int(times) else times)
        currencies.add(figure.currency)
    return Figure(total, currencies.pop()) if len(currencies) == 1 else None


def _worth(field: tuple[str, str]) -> tuple[int, int, str]:
    name, kept = read_name(field[0]), field[1]
    if name.amount_rank is not None or name.meaning in ("one-off", "currency"):
        rank = 0
    elif kept[0] in TEXT + FRESH:
        rank = 2 if kept[0] == TEXT else 4
    else:
        rank = 3 if name.meaning in ("detail", "personal") else 1
    return rank, field[0].count("."), field[0]


def _digest(mark: str, *texts: str) -> str:
    return mark + sha256("\n".join(sorted(texts)).encode(errors="replace")).hexdigest()[:12]
