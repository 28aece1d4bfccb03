"""What a call's arguments, or a question at a gate, say that a payment is for."""

import re
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from twice.formats.inference.choice import Chosen, Inference, infer
from twice.formats.inference.fields import FRESH, safe_fields
from twice.formats.inference.figures import CODES, read_figure
from twice.formats.inference.names import read_name, words_of
from twice.formats.inference.sentences import figure_in
from twice_audit._effects.kinds import REFUND, kind_in
from twice_audit._ids import stable_id
from twice_audit.model.effects import CUSTOMER
from twice_audit.model.payments import Written

T = TypeVar("T")

_DEEPEST = 6
_CHARGE_ID = re.compile(r"\b(?:ch|py|pi)_[A-Za-z0-9_]+")
_ID_FOLLOWS = r"""(?:[_ ]?(?:id|number))?["']?: ["']?((?=[\w-]*\d)[\w-]{1,40})(?![@\w-]|\.\w)"""
_CUSTOMER_ID = re.compile(rf"\b(cus_\w+)|customer{_ID_FOLLOWS}", re.IGNORECASE)
_ORDER_ID = re.compile(rf"order{_ID_FOLLOWS}", re.IGNORECASE)
# Apart, since a search is several times as quick for a pattern with a fixed beginning.
_NAMED_CURRENCY = re.compile(r"""currency["']?: ["']?([A-Za-z]{3})\b""")
_CURRENCY_OF_A_NUMBER = re.compile(r" (?<=\d )([A-Z]{3})\b")
_MENTION = re.compile(r"\b[A-Za-z]{1,8}[-_]\d[\w-]*|(?<=#)\d{3,}|(?<=order )[A-Z]?\d{3,}")
_CHARGES = frozenset(("charge", "payment", "intent", "transaction", "txn", "capture", "psp"))
_ORDERS = frozenset(("order", "ord", "invoice", "booking", "reservation", "purchase", "bestellung"))
# A conversation's own, which says nothing of what is paid for.
_CASES = frozenset(("ticket", "case", "incident", "issue"))
_PARTS = frozenset(("item", "sku", "product", "line", "variant", "return", "rma", "claim"))


class Subject(NamedTuple):
    order: str | None = None
    charge: str | None = None
    customer: str | None = None
    items: tuple[tuple[str, str], ...] = ()
    wording: str = ""
    amount: Written | None = None


def subject_of(data: Any, chosen: Chosen | None = None) -> Subject:
    if not isinstance(data, dict):
        said = str(data)
        order = only([name for name in _MENTION.findall(said) if not _is_providers(name)])
        return Subject(order, charge_in(said), customer_in(said), amount=amount_in(data))
    return _subject_of(safe_fields(data) or (), chosen)


@lru_cache(maxsize=64)
def _subject_of(fields: tuple[str, ...], chosen: Chosen | None) -> Subject:
    """A gate asks about the very arguments of its call."""
    found = _inferred(fields, chosen)
    orders: dict[bool, str] = {}
    charge = customer = None
    for each in found.references:
        words, value = read_name(each.field).words, each.value
        if not each.is_shown or words & _CASES:
            continue
        if words & CUSTOMER or value.startswith("cus_"):
            customer = customer or value
        elif _CHARGE_ID.fullmatch(value) or (words & _CHARGES and each.weight == "one-off"):
            charge = charge or value
        elif each.weight != "standing" and not (each.weight == "other" and words & _PARTS):
            orders.setdefault(bool(words & _ORDERS), value)
    order = orders.get(True) or (None if charge else orders.get(False))
    named = [field.partition("=")[::2] for field in fields]
    if not (order or charge):
        # One that looks made up for a single try, as a UUID does, is still all there is to go by.
        bare = (value for name, value in named if read_name(name).meaning == "bare-id")
        order = next((value for value in bare if value[0].isalnum()), None)
    parts = ((name, value) for name, value in named if _is_part(name) and value[0] != FRESH)
    wording = stable_id([d for d in found.details if d not in found.doubtful], found.texts)
    return Subject(order, charge, customer, tuple(sorted(parts)), wording, _written(found))


def amount_in(data: Any) -> Written | None:
    """Of data, or of a sentence that has just one."""
    if isinstance(data, dict):
        is_worth_reading = _has_figures(data, 0)
        return _written(_inferred(safe_fields(data) or (), None)) if is_worth_reading else None
    if isinstance(data, bool) or data is None:
        return None
    words = str(data)
    if bare := len(words) < 30 and read_figure(words):
        return Written(bare.number, bare.number if "." in words else None, bare.currency)
    figure = figure_in(words)
    return Written(figure.number, figure.number, figure.currency) if figure else None


def customer_in(words: str) -> str | None:
    # A pattern with no fixed beginning is tried at every letter, and most texts have none.
    found = _CUSTOMER_ID.findall(words) if "cus" in words.casefold() else []
    return only([first or second for first, second in found])


def order_in(words: str) -> str | None:
    return only(_ORDER_ID.findall(words))


def charge_in(words: str) -> str | None:
    ids = _CHARGE_ID.findall(words) if "ch_" in words or "py_" in words or "pi_" in words else []
    return only([id for id in ids if not id.startswith("pi_")] or ids)


def currency_in(words: str) -> str | None:
    codes = _NAMED_CURRENCY.findall(words) + _CURRENCY_OF_A_NUMBER.findall(words)
    return only([code for code in map(str.upper, codes) if code in CODES])


def only(found: list[T]) -> T | None:
    return found[0] if len(set(found)) == 1 else None


def _inferred(fields: tuple[str, ...], chosen: Chosen | None) -> Inference:
    """A state may hold the order's amount beside the refund's, and what was approved of that."""
    chosen = chosen or Chosen()
    amounts = sorted(
        (_remoteness(name), rank, name)
        for name, _, value in (field.partition("=") for field in fields)
        if (rank := read_name(name).amount_rank) in (0, 1, 2)
        if (figure := read_figure(value)) and figure.number
        # `charge=1042` is its number.
        if read_name(name).meaning != "one-off" or "." in value or len(read_name(name).words) > 1
    )
    if chosen.amount is None and amounts and amounts[0][0] != amounts[-1][0]:
        chosen = chosen._replace(amount=amounts[0][2])
    # With the tool's name, the order of `refund_order` could pass for an id made up for one try.
    return infer(fields, chosen=chosen)


@lru_cache(maxsize=4096)
def _remoteness(field: str) -> int:
    """How far an amount's name is from saying that it is the one to pay."""
    words = set(words_of(field))
    if "approved" in words:
        return 0
    if "refunded" in words:
        return 3
    if kind_in(field) == REFUND:
        return 1
    return 4 if words & (_ORDERS | {"charge", "paid"}) else 2


def _written(found: Inference) -> Written | None:
    if not (amount := found.amount) or not amount.figure:
        return None
    major = amount.major and abs(amount.major)
    return Written(abs(amount.figure), major, amount.currency, amount.field)


def _has_figures(data: Any, depth: int) -> bool:
    if isinstance(data, dict | list):
        values = data.values() if isinstance(data, dict) else data
        return depth > _DEEPEST or any(_has_figures(value, depth + 1) for value in values)
    return not isinstance(data, bool) and read_figure(str(data)[:41]) is not None


@lru_cache(maxsize=4096)
def _is_part(field: str) -> bool:
    name = read_name(field)
    return bool(name.words & _PARTS) and name.meaning != "text" and name.amount_rank is None


def _is_providers(name: str) -> bool:
    return name.startswith(("ch_", "py_", "pi_", "cus_", "re_"))
