"""What a field's name says of its value."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal, NamedTuple

from twice.formats.inference import vocabulary as v
from twice.formats.inference.figures import CODES

# one-off: an order or an invoice. standing: a customer or a plan. other-id: of some other thing.
# bare-id: `id` or `reference`, of nothing that is named. run-id: of a session or a message.
Meaning = Literal[
    "secret", "fresh", "personal", "text", "currency",
    "one-off", "standing", "other-id", "bare-id", "run-id", "detail",
]  # fmt: skip

_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|[^\W\dA-Za-z_]+")
_ONE_OFF = frozenset(v.ONE_OFF)
_NOUNS = _ONE_OFF | v.STANDING
_AMOUNTS = frozenset().union(*v.AMOUNT)
_KNOWN = frozenset().union(*(w for w in vars(v).values() if isinstance(w, frozenset)))
_KNOWN |= _ONE_OFF | _AMOUNTS
_ENDINGS = sorted(v.IDENTIFIER | v.AMOUNT[0] | {"total", "cent", "name", "token", "preis"})
_UNSPACED = sorted(word for word in _KNOWN if word[0] > "\u2e7f")
# What only wraps the fields of a write.
_WRAPPERS = frozenset(
    "data input variable param parameter argument arg kwarg body payload attribute field "  # noqa: SIM905
    "property metadata meta where set value path query json request".split()
)


class Name(NamedTuple):
    meaning: Meaning
    # Of its last part, and of the part around that too if the last says little by itself.
    words: frozenset[str]
    # How sure a name it is for what a write pays: 0 is the surest, None is no such name.
    amount_rank: int | None
    # Whether it is within something about a person.
    is_of_a_person: bool


@lru_cache(maxsize=4096)
def read_name(name: str) -> Name:
    parts = [found for part in name.split(".") if (found := words_of(part))] or [()]
    last = frozenset(parts[-1])
    outer = [part for part in parts[:-1] if not _WRAPPERS.issuperset(part)]
    around = frozenset(word for part in outer for word in part)
    says_little = last <= v.IDENTIFIER | v.FIGURE | v.MINOR | v.MAJOR
    words = last.union(*outer[-1:]) if says_little else last
    meaning = _meaning(words, parts[-1][-1:], around)
    is_number = meaning not in ("secret", "fresh", "currency") and not last & v.IDENTIFIER
    rank = _amount_rank(words) if is_number else None
    if rank is not None and outer and v.BESIDE_THE_AMOUNT.intersection(outer[-1]) - {"item"}:
        rank = None
    if rank == 0 and outer and v.AMOUNT[-1].issuperset(outer[-1]):
        # `fee.amount` is a fee.
        rank = len(v.AMOUNT) - 1
    return Name(meaning, words, rank, bool(around & (v.PERSONAL | v.STANDING) - {"item"}))


@lru_cache(maxsize=4096)
def words_of(text: str) -> tuple[str, ...]:
    """Those of `orderID`, `order_ids`, `ORDERID` and `Rechnungsnummer` alike."""
    if not text.isascii():
        letters = unicodedata.normalize("NFD", text)
        text = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", letters))
    return tuple(part for word in _WORD.findall(text) for part in _parts(word.lower()))


def _parts(word: str) -> tuple[str, ...]:
    if (word := _singular(word)) in _KNOWN:
        return (word,)
    if word[0] > "\u2e7f":
        return tuple(known for known in _UNSPACED if known in word) or (word,)
    for ending in _ENDINGS:
        if word.endswith(ending):
            start = _singular(word.removesuffix(ending))
            if start in _KNOWN or len(ending) > 5:
                return start, ending
    return (word,)


def _singular(word: str) -> str:
    if word in _KNOWN:
        return word
    stems = (*map(word.removesuffix, ("s", "es", "en")), re.sub("ies$", "y", word))
    return next((s for s in stems if s in _KNOWN or s in _WRAPPERS), word)


def _meaning(words: frozenset[str], head: tuple[str, ...], around: frozenset[str]) -> Meaning:
    """`head` is the last word, which says what `order_status` or `status_order` is."""
    is_id = not v.IDENTIFIER.isdisjoint(head) or bool(words & v.IDENTIFIER and words & _NOUNS)
    if (words | around) & v.SECRET or ("key" in words and words & v.SECRET_WITH_KEY):
        return "secret"
    if words & v.FRESH or (is_id and words & v.FRESH_WITH_ID and not words & _ONE_OFF):
        return "fresh"
    if words & v.CURRENCY:
        return "currency"
    is_numbered = is_id and words & v.PERSONAL_WITH_NUMBER and len(words) > 1
    if is_numbered and (head != ("id",) or words & {"tax", "vat"}) and not words & _ONE_OFF:
        return "personal"
    is_about_it = v.FREE_TEXT.intersection(head) or _AMOUNTS.intersection(head) - _ONE_OFF
    if words & v.PERSONAL and not is_about_it and not _ONE_OFF.intersection(head):
        return "personal"
    if words == {"thread", "ts"}:
        # Slack's name for a message.
        return "other-id"
    if is_id or _NOUNS.intersection(head):
        return _kind_of_id(words, around)
    if v.FREE_TEXT.intersection(head) or (around & {"block", "attachment"}):
        return "text"
    return "personal" if around & v.PERSONAL else "detail"


def _kind_of_id(words: frozenset[str], around: frozenset[str]) -> Meaning:
    if words & _ONE_OFF and not words & {"method", "account", "plan"}:
        return "one-off"
    if around & v.PERSONAL:
        return "personal"
    # `client_reference` is the caller's own, and `end_to_end_id` has no recipient in it.
    is_the_callers = "client" in words and words & {"ref", "reference"}
    if words & v.STANDING and not is_the_callers and "end" not in words:
        return "standing"
    if words & v.OF_THE_RUN or is_the_callers:
        return "run-id"
    if words & {"code", "key"} or (words & {"number", "no", "num"} and words & v.BESIDE_THE_AMOUNT):
        return "detail"
    return "bare-id" if words <= v.IDENTIFIER else "other-id"


def _amount_rank(words: frozenset[str]) -> int | None:
    if words & v.CHANGE and words & (_AMOUNTS | {"balance", "saldo", "solde", "fund"}):
        return 1
    if words & (v.BESIDE_THE_AMOUNT | v.CLOCK):
        return None
    if "net" in words and words & v.AMOUNT[2]:
        # Of wages, that is what leaves. The gross is only stated.
        return 0
    ranks = [rank for rank, names in enumerate(v.AMOUNT) if words & names]
    if ranks:
        # `fee_amount` is a fee.
        return max(ranks) if words & v.AMOUNT[-1] and not words & v.AMOUNT[1] else min(ranks)
    return 2 if currency_in(words) else None


@lru_cache(maxsize=4096)
def currency_in(words: frozenset[str]) -> str | None:
    """That of `amount_usd`. Codes that are also words, such as ALL and TOP, are not looked for."""
    named = (v.CURRENCY_WORDS.get(word, word.upper()) for word in sorted(words))
    return next((code for code in named if code in COMMON_CODES), None)


COMMON_CODES = CODES - frozenset(
    "ALL TOP TRY CUP MAD PEN BOB GEL MOP SOS AMD BAM RON PHP COP DOP SAR".split()  # noqa: SIM905
)
