"""Which of a write's fields are its references and its money."""

import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Literal, NamedTuple

from twice.formats.inference import vocabulary as v
from twice.formats.inference.fields import (
    FRESH,
    HIDDEN,
    MENTIONED,
    MICROS,
    TEXT,
    is_period,
    looks_random,
)
from twice.formats.inference.figures import DECIMALS, UNSTATED, Figure, currency_code, read_figure
from twice.formats.inference.names import COMMON_CODES, currency_in, read_name, words_of

Units = Literal["major", "minor"]
# How much a reference says: of a thing that is done once, of an unknown thing, or of a party.
Weight = Literal["one-off", "other", "standing"]
_WEIGHTS: tuple[Weight, ...] = ("one-off", "other", "standing")
TRANSACTION = frozenset({"transaction", "txn", "tx"})
_PLACE_OF = {noun: place for place, noun in enumerate(v.ONE_OFF)}


class Chosen(NamedTuple):
    """What settings or a profile say of a destination. None leaves it to inference."""

    references: tuple[str, ...] | None = None
    # "" if it has none.
    amount: str | None = None
    units: Units | None = None
    # A code, or the name of the field that holds one.
    currency: str | None = None


class Reference(NamedTuple):
    field: str
    # A digest if it is not safe to keep.
    value: str
    weight: Weight

    @property
    def is_shown(self) -> bool:
        return self.value[0] not in HIDDEN + TEXT + FRESH


class Amount(NamedTuple):
    field: str
    # As it was written.
    figure: Decimal
    # In major units. None if the units cannot be told.
    major: Decimal | None
    currency: str | None
    currency_field: str | None


class Inference(NamedTuple):
    # The most telling first.
    references: tuple[Reference, ...]
    amount: Amount | None
    # The other fields that stay the same between tries, and those of free text.
    details: tuple[str, ...]
    texts: tuple[str, ...]
    # Those of the details that are ids which the app may have made up for this one try.
    doubtful: tuple[str, ...] = ()

    @property
    def subject(self) -> str | None:
        return next((each.value for each in self.references if each.is_shown), None)


def infer(
    fields: Iterable[str],
    destination: str = "",
    chosen: Chosen | None = None,
    is_given: Callable[[str], bool] = lambda _: False,
) -> Inference:
    """`fields` are from `safe_fields`. `destination` is a path, or a table's or a tool's name.

    `is_given` says whether a value came with the graph's input.
    """
    chosen = chosen or Chosen()
    values = dict(field.partition("=")[::2] for field in fields)
    values = {name: value for name, value in values.items() if value}
    mentions = {name: values.pop(name) for name in list(values) if name.endswith(MENTIONED)}
    amount = _amount(values, chosen, destination)
    if amount:
        values = {n: x for n, x in values.items() if n not in (amount.field, amount.currency_field)}
    own = _own_words(destination)
    found = [each for name in values if (each := _reference(name, values[name], own))]
    # The app may have made these up for this one try.
    doubtful = {name for name, value in values.items() if _may_be_new(name, value, own)}
    references = sorted((each for each in found if each.field not in doubtful), key=_order)
    if all(each.weight == "standing" for each in references):
        # With nothing else to go by, a transaction's id is that of what is being paid back.
        references[:0] = (each for each in found if _is_of_another(each, own))
    if amount and all(each.weight == "standing" for each in references):
        references[:0] = (Reference(*each, "one-off") for each in sorted(mentions.items())[:1])
    if chosen.references is not None:
        known = values | mentions
        references = [Reference(n, known[n], "one-off") for n in chosen.references if n in known]
    is_a_bill = bool(amount) and any(map(is_period, values.values()))
    if references and (is_a_bill or references[0].weight in ("one-off", amount and "other")):
        left_out = doubtful if amount else {name for name in doubtful if "*" not in name}
    else:
        left_out = {name for name in values if read_name(name).meaning == "fresh"}
    if references and references[0].weight == "other":
        # That id may be a party's, and a code from the input what the party is paid for.
        left_out = {name for name in left_out if not (_is_a_code(name) and is_given(values[name]))}
    if chosen.references and references:
        # A person has said what tells one effect from another.
        left_out = {name for name, value in values.items() if value[0] != TEXT}
    left_out |= {each.field for each in references}
    rest = sorted((name, value) for name, value in values.items() if name not in left_out)
    return Inference(
        tuple(references),
        amount,
        tuple(f"{name}={value}" for name, value in rest if value[0] != TEXT),
        tuple(f"{name}={value}" for name, value in rest if value[0] == TEXT),
        tuple(f"{name}={value}" for name, value in rest if name in doubtful),
    )


@lru_cache(maxsize=4096)
def _own_words(destination: str) -> tuple[str, ...]:
    """Those of its last part that has any."""
    parts = reversed(destination.replace("{id}", "").split("/"))
    own = next(filter(None, map(words_of, parts)), ())
    # `words_of` makes a singular only of the nouns that it knows.
    return *own[:-1], *(re.sub("(?<!s)s$", "", re.sub("ies$", "y", word)) for word in own[-1:])


def _is_a_code(field: str) -> bool:
    name = read_name(field)
    return name.meaning == "detail" and not name.words.isdisjoint(v.IDENTIFIER - {"key"})


def _is_of_another(reference: Reference, own: tuple[str, ...]) -> bool:
    words = read_name(reference.field).words
    return reference.is_shown and bool(words & TRANSACTION) and words.isdisjoint(own)


def _reference(field: str, value: str, own: tuple[str, ...]) -> Reference | None:
    name = read_name(field)
    if value in v.MINOR or value[0] == TEXT:
        return None
    if name.meaning == "one-off" and (name.amount_rank is None or "." not in value):
        return Reference(field, value, "one-off")
    if name.meaning == "bare-id":
        is_of_party = "id" in name.words and v.STANDING.intersection(own[-1:])
        is_of_one_off = "id" not in name.words or _PLACE_OF.keys() & own
        weight: Weight = "standing" if is_of_party else "one-off" if is_of_one_off else "other"
        return Reference(field, value, weight)
    if name.meaning in ("standing", "personal") and name.amount_rank is None:
        return Reference(field, value, "standing")
    is_code = name.meaning == "detail" and value[0].isalpha() and not value.isalpha()
    return Reference(field, value, "other") if is_code or name.meaning == "other-id" else None


def _may_be_new(field: str, value: str, own: tuple[str, ...]) -> bool:
    name = read_name(field)
    if value[0] == FRESH or name.meaning == "run-id":
        return True
    if field.startswith(("path.", "where.")):
        return False
    # A payout's own id, as against that of the order which it pays.
    is_own = name.meaning == "bare-id" or (
        (name.meaning in ("one-off", "other-id") or "code" in name.words)
        and name.words - v.IDENTIFIER <= {*own[-1:], *TRANSACTION, "client"}
        and bool(name.words & v.IDENTIFIER)
    )
    return is_own and (value[0] == HIDDEN or looks_random(value))


def _order(reference: Reference) -> tuple[object, ...]:
    name = read_name(reference.field)
    noun = min(
        (_PLACE_OF[word] for word in name.words if word in _PLACE_OF), default=len(_PLACE_OF)
    )
    is_thing = bool(name.words & (v.GOODS | {"plan", "method", "source"}))
    return _WEIGHTS.index(reference.weight), noun, is_thing, reference.field.count("."), reference


def _amount(values: Mapping[str, str], chosen: Chosen, destination: str) -> Amount | None:
    figures = {name: figure for name, value in values.items() if (figure := read_figure(value))}
    currencies = [name for name in values if read_name(name).meaning == "currency"]
    if not currencies and len(coded := [n for n in values if values[n] in COMMON_CODES]) == 1:
        currencies = coded
    field = _amount_field(figures, currencies) if chosen.amount is None else chosen.amount
    if field is None and not v.PAYING.isdisjoint(words_of(destination)):
        field = _only_fraction(figures)
    elif field is None:
        # As of `SET prepaid = prepaid - 6.80`.
        changes = {n: x for n, x in figures.items() if read_name(n).words & v.CHANGE}
        field = _only_fraction(
            {n: x for n, x in changes.items() if not read_name(n).words & v.STOCK}
        )
    if not field or not (figure := figures.get(field)):
        return None
    words = read_name(field).words
    # The nearest: that of `refund.amount` is `refund.currency` before `order.currency`.
    holder = min(currencies, key=lambda name: _distance(name, field), default=None)
    if chosen.currency in values:
        holder = chosen.currency
    stated = currency_code(values[holder]) if holder else None
    written = currency_in(words) or figure.currency
    # A dollar sign gives way to a field that says which dollar.
    currency = stated if stated and figure.currency in ("USD", UNSTATED) else written or stated
    if chosen.currency and chosen.currency not in values:
        currency = currency_code(chosen.currency) or currency
    currency = None if currency == UNSTATED else currency
    # As in `"unit": "cents"`.
    told = (x for name, x in values.items() if x in v.MINOR and not _distance(name, field))
    places = _places(figure, words.union(told), currency, chosen.units)
    if holder and not stated and values[holder][0] == HIDDEN and "*" in holder and not currency:
        # The items are in several currencies, so their sum is no amount.
        places = None
    major = None if places is None else figure.number.scaleb(-places)
    return Amount(
        field, figure.number, major, currency, holder if stated and stated == currency else None
    )


def _amount_field(figures: Mapping[str, Figure], currencies: list[str]) -> str | None:
    ranked = []
    loose = []
    parts = []
    for field, figure in figures.items():
        name = read_name(field)
        rank = name.amount_rank
        is_whole = not figure.currency and figure.number.as_tuple().exponent == 0
        is_named_money = name.words & (v.MINOR | v.AMOUNT[0] | v.AMOUNT[1])
        if name.meaning == "one-off" and is_whole and not is_named_money:
            # `charge=1042` is its number.
            continue
        if rank is not None:
            # An order's own total comes before the sum of its lines.
            ranked.append((rank + 1.5 * ("*" in field), field.count("."), field))
        elif name.meaning == "detail" and _is_a_part(field):
            parts.append(field)
        elif name.meaning == "detail" and not name.words & (v.BESIDE_THE_AMOUNT | v.QUANTITY):
            has_currency = any(_distance(other, field) == 0 for other in currencies)
            if figure.currency or (has_currency and name.words & v.FIGURE):
                ranked.append((2, field.count("."), field))
            elif has_currency and not name.words & v.APPOINTED:
                loose.append(field)
    if len(loose) > 1:
        loose = [field for field in loose if _is_written_as_money(field, figures[field])]
    loose = loose or parts
    return min(ranked)[2] if ranked else loose[0] if len(loose) == 1 else None


def _only_fraction(figures: Mapping[str, Figure]) -> str | None:
    """What is sent to `pay_fee(?, ?)` has no names, and only one of them looks like money."""
    found = [
        field
        for field, figure in figures.items()
        if figure.number.as_tuple().exponent in (-1, -2)
        if read_name(field).meaning == "detail" and not read_name(field).words & v.BESIDE_THE_AMOUNT
    ]
    return found[0] if len(found) == 1 else None


def _is_written_as_money(field: str, figure: Figure) -> bool:
    return figure.number.as_tuple().exponent == -2 or bool(read_name(field).words & MICROS)


def _is_a_part(field: str) -> bool:
    """As `shipping_cost` is of an order. Where it is the only money, it is what is paid."""
    *before, head = words_of(field.rpartition(".")[2]) or ("",)
    beside = (v.BESIDE_THE_AMOUNT | v.CLOCK).intersection(words_of(field))
    is_money = any(head in words for words in v.AMOUNT)
    return is_money and not v.PART.isdisjoint(before) and beside <= v.PART


def _distance(one: str, other: str) -> int:
    """How many steps part the objects that hold two fields."""
    first, second = one.split(".")[:-1], other.split(".")[:-1]
    while first and second and first[0] == second[0]:
        del first[0], second[0]
    return 2 * len(first) + len(second)


def _places(
    figure: Figure, words: frozenset[str], currency: str | None, units: Units | None
) -> int | None:
    """How far the point must move to give major units."""
    minor = DECIMALS.get(currency or "", 2)
    if units:
        return minor if units == "minor" else 0
    if words & MICROS:
        return 6
    if words & v.MINOR:
        return minor
    has_point = figure.number.as_tuple().exponent != 0
    is_major = has_point or figure.currency or words & v.MAJOR or currency_in(words) or not minor
    return 0 if is_major else None
