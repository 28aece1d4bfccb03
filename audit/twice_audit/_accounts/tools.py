"""What all the calls of a tool, and their records, show of what it pays and in which units."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

from msgspec import Struct

from twice.formats.inference.figures import DECIMALS, UNSTATED
from twice_audit.model.base import Money
from twice_audit.model.payments import SavedCall, Written


class Tool(Struct, frozen=True, kw_only=True):
    # Its place in the order in which tools pick their records.
    rank: int
    # By its name or its results; and by its records too. With none of the second, it pays nothing.
    said_kind: str
    kind: str | None
    has_records: bool
    # Whether a bare whole number is in minor units. None if nothing has shown it.
    is_minor: bool | None
    has_fractions: bool
    currencies: tuple[str, ...]

    def price(self, written: Written | None, currency: str | None) -> Money | None:
        """None if nothing tells its units."""
        if not written:
            return None
        currency, figure = written.currency or currency, written.figure
        is_in_doubt = figure == int(figure) and (written.major is None or written.field)
        minor = _in_minor_units(figure, currency)
        if is_in_doubt and self.is_minor is not None and written.major in (None, figure):
            amount: Decimal | None = minor if self.is_minor else figure
        elif written.major is None:
            amount = figure if self.has_fractions or minor == figure else None
        else:
            amount = figure if written.major == figure else minor if currency else written.major
        return Money(amount, currency or UNSTATED) if amount is not None else None


class Units(NamedTuple):
    """What an amount that was paid shows of the one that was asked for."""

    currency: str
    is_minor: bool | None


class Traits(NamedTuple):
    """What one call shows of its tool."""

    tool: str
    kind: str | None
    kind_of_result: str | None
    is_applied: bool
    has_id: bool
    has_fraction: bool
    units: Units | None


class Outcome(NamedTuple):
    """What a call's record shows of its tool. A charge's sum has no kind."""

    tool: str
    kind: str | None
    units: Units | None


def traits_of(call: SavedCall) -> Traits:
    asked, echoed, units = call.asked, call.echoed, None
    if asked and echoed and echoed.currency and echoed.major:
        units = units_of(call, Money(echoed.major, echoed.currency))
    return Traits(
        call.tool,
        call.kind,
        call.kind_of_result,
        call.outcome == "applied",
        bool(call.provider_id and call.kind_of_result),
        bool(asked and asked.figure != int(asked.figure)),
        units,
    )


def units_of(call: SavedCall, paid: Money | None) -> Units | None:
    if not paid:
        return None
    figure = call.asked.figure if call.asked else Decimal(0)
    minor = _in_minor_units(figure, paid.currency)
    is_telling = minor != figure and paid.amount in (minor, figure)
    return Units(paid.currency, paid.amount == minor if is_telling else None)


def tools_of(
    traits: Iterable[tuple[Traits, int]], outcomes: Iterable[tuple[Outcome, int]]
) -> dict[str, Tool]:
    """Each comes with how many are like it. Under no name is the tool that questions are about."""
    calls: dict[str, Counter[Traits]] = defaultdict(Counter)
    paid: dict[str, Counter[Outcome]] = defaultdict(Counter)
    for own, count in traits:
        calls[own.tool][own] += count
    for outcome, count in outcomes:
        paid[outcome.tool][outcome] += count
    calls.pop("", None)
    tools: dict[str, Tool] = {}
    # What surely pays has the first pick of the records.
    for rank, name in enumerate(sorted(calls, key=lambda name: _sureness(name, calls[name]))):
        others_have = any(tool.has_records for tool in tools.values())
        tools[name] = _tool(rank, calls[name], paid[name], others_have_records=others_have)
    if paying := [name for name, tool in tools.items() if tool.kind]:
        tools[""] = tools[max(paying, key=lambda name: calls[name].total())]
    return tools


def _tool(
    rank: int, calls: Counter[Traits], paid: Counter[Outcome], *, others_have_records: bool
) -> Tool:
    applied = [(each.kind_of_result, count) for each, count in calls.items() if each.is_applied]
    named = _commonest((each.kind, count) for each, count in calls.items() if each.kind)
    kind = said = named or _commonest(applied)
    records = [(each.kind, count) for each, count in paid.items() if each.kind]
    # A tool that only notes a refund which another made finds few records left.
    if records and (kind or 2 * sum(n for _, n in records) > sum(n for _, n in applied)):
        kind = _commonest(records)
    if others_have_records and not (records or named):
        kind = None
    shown = [(each.units, n) for each, n in calls.items() if each.units]
    shown += ((each.units, n) for each, n in paid.items() if each.units)
    votes = [n if units.is_minor else -n for units, n in shown if units.is_minor is not None]
    return Tool(
        rank=rank,
        said_kind=said or "",
        kind=kind,
        has_records=bool(kind and records),
        is_minor=sum(votes) > 0 if votes else None,
        has_fractions=any(each.has_fraction for each in calls),
        currencies=tuple(sorted({units.currency for units, _ in shown})),
    )


def _commonest(kinds: Iterable[tuple[str | None, int]]) -> str | None:
    counts: Counter[str | None] = Counter()
    for kind, count in kinds:
        counts[kind] += count
    return max(counts, key=lambda kind: (counts[kind], kind or ""), default=None)


def _sureness(tool: str, calls: Iterable[Traits]) -> tuple[bool, bool, bool, str]:
    has = ((each.kind, each.has_id, each.kind_of_result) for each in calls)
    named, has_ids, tells = (any(column) for column in zip(*has, strict=True))
    return not has_ids, not named, not tells, tool


def _in_minor_units(figure: Decimal, currency: str | None) -> Decimal:
    return figure.scaleb(-DECIMALS.get(currency or "", 2))
