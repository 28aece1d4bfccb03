"""`twice.toml`: where a case's evidence is, and how to read it. docs/settings.md has every key."""

import difflib
import json
import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from zoneinfo import available_timezones

import msgspec
from msgspec import Meta, Struct, inspect

from twice.formats.profiles.profile import Profile
from twice_audit.model.errors import AuditError
from twice_audit.model.wording import as_time

FILE_NAME = "twice.toml"

T = TypeVar("T")
Text = Annotated[str, Meta(min_length=1, description="some text in quotes")]
Currency = Annotated[str, Meta(pattern="^[A-Za-z]{3,5}$", description='a code such as "USD"')]
_PLACE = r"(question|answer|state)(\.[^.|]+)*"
Place = Annotated[
    str,
    Meta(
        pattern=rf"^{_PLACE}(\|{_PLACE})*$",
        description='a path from question, answer or state, such as "question.amount"',
    ),
]
_STEP = re.compile(r"\.(\w+)|\[(\d+|\.\.\.)\]")
_KEY = re.compile(r"Object (contains unknown|missing required) field `(.*)`", re.DOTALL)
_WRONG_VALUE = ("Expected ", "Invalid ")
_LONGEST_KEY = 60
_VALUES: dict[type[inspect.Type], str] = {
    inspect.StrType: "text in quotes",
    inspect.BoolType: "true or false",
    inspect.IntType: "a whole number",
    inspect.DecimalType: 'an amount such as "50.00"',
    inspect.DateTimeType: "a date or a time, such as 2026-03-01 or 2026-03-01T09:00:00Z",
    inspect.DictType: "a table",
    inspect.StructType: "a table",
}


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the file. A key that is not known is a mistake, not something to skip."""


class EvidenceSettings(Table, frozen=True):
    checkpoints: tuple[str, ...] = ()
    spans: tuple[str, ...] = ()


class ColumnSettings(Table, frozen=True):
    """The heading that each part of a record has in a table."""

    created: Text
    id: Text | None = None
    time: Text | None = None
    kind: Text | None = None
    subject: Text | None = None
    amount: Text | None = None
    currency: Text | None = None
    key: Text | None = None
    status: Text | None = None


class ProviderLogSettings(Table, frozen=True):
    path: str
    # The period for which the log holds everything that the provider did.
    complete_from: datetime | None = None
    complete_to: datetime | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    decimal_mark: Literal[".", ","] | None = None
    time_zone: Text | None = None
    kind: Text | None = None
    # More words for the status column.
    succeeded: tuple[str, ...] | None = None
    failed: tuple[str, ...] | None = None
    # The rest describe a table in no known format.
    columns: ColumnSettings | None = None
    currency: Currency | None = None
    units: Literal["major", "minor"] | None = None
    sign: Literal["positive", "negative"] | None = None
    only: dict[str, tuple[str, ...]] | None = None

    def __post_init__(self) -> None:
        if (self.complete_from is None) != (self.complete_to is None):
            raise ValueError("a period needs both `complete_from` and `complete_to`")
        if self.period and self.period[0] > self.period[1]:
            raise ValueError("`complete_from` is after `complete_to`; swap them")
        if self.time_zone and self.time_zone not in (zones := available_timezones()):
            # An abbreviation's near miss is another zone altogether, as EST is for CEST.
            like = nearest(self.time_zone, (z for z in zones if "/" in z)) or "Europe/Berlin"
            raise ValueError(f'`time_zone` must be the name of a zone, such as "{like}"')
        if self.columns:
            if not (self.kind or self.columns.kind):
                raise ValueError('add `kind = "refund"`, or name the `kind` column under `columns`')
            return
        for key in ("currency", "units", "sign", "only"):
            if getattr(self, key) is not None:
                raise ValueError(f"`{key}` is for a mapped table; add `columns`, or remove it")

    @property
    def period(self) -> tuple[int, int] | None:
        start, end = self.complete_from, self.complete_to
        return (as_time(start), as_time(end)) if start and end else None


class StateSettings(Table, frozen=True):
    trail: str | None = None
    subject: Text | None = None


class Policy(Table, frozen=True):
    """Which effects need an approval, and how the app records one."""

    kind: Text
    # None leaves it to Twice to find.
    gate: Text | None = None
    above: Decimal | None = None
    currency: Currency | None = None
    accept: Annotated[tuple[str | bool | int, ...], Meta(min_length=1)] | None = None
    answer_at: Place | None = None
    amount_at: Place | None = None
    currency_at: Place | None = None
    approver_at: Place | None = None
    split_hours: Annotated[float, Meta(ge=0, le=100_000, description="a number of hours")] = 24

    def __post_init__(self) -> None:
        if self.above is not None and not (self.above.is_finite() and self.above >= 0):
            raise ValueError('`above` must be an amount of zero or more, such as "50.00"')
        if self.above is not None and not self.currency:
            raise ValueError('`above` needs its currency; add one such as `currency = "USD"`')
        if self.currency_at and not self.amount_at:
            raise ValueError("`currency_at` needs `amount_at`; add it")


class Settings(Table, frozen=True):
    name: Text | None = None
    evidence: EvidenceSettings = EvidenceSettings()
    provider_log: tuple[ProviderLogSettings, ...] = ()
    state: StateSettings = StateSettings()
    approval: tuple[Policy, ...] = ()
    # Instrumentation reads these two as well, so `twice.formats.profiles` parses them.
    providers: dict[str, Any] = {}
    routes: dict[str, Any] = {}


def read_settings(path: Path) -> Settings:
    try:
        text = path.read_text("utf-8-sig")
        written = tomllib.loads(text)
    except OSError as error:
        raise AuditError(f"{path}: {error.strerror}. Make it a file that can be read.") from error
    except (UnicodeError, RecursionError) as error:
        raise AuditError(f"{path} is not plain TOML in UTF-8. Save it as that.") from error
    except ValueError as error:
        raise AuditError(f"{path}: {_bad_syntax(text, error)}") from error
    _widen_days(written)
    settings = _checked(path, written, Settings)
    for name, profile in settings.providers.items():
        _checked(path, profile, Profile, f"providers.{name}")
    return settings


def _checked(path: Path, written: object, shape: type[T], table: str = "") -> T:
    try:
        return msgspec.convert(written, shape, dec_hook=lambda kind, value: kind.parse(value))
    except msgspec.ValidationError as error:
        raise AuditError(f"{path}: {explain(error, shape, table)}") from error


def _bad_syntax(text: str, error: ValueError) -> str:
    """Only the line's key is repeated, since its value may be a password."""
    line = re.search(r"at line (\d+)", str(error))
    key = line and re.match(r"\s*([\w.-]{1,60})\s*[=:]", text.split("\n")[int(line[1]) - 1])
    return (
        f'{f"`{key[1]}`: " if key else ""}{error}. Write each key once, as key = "value"; '
        "a Windows path goes in single quotes."
    )


def _widen_days(written: dict[str, Any]) -> None:
    """A period that is given in days takes in the whole of both."""
    logs = written.get("provider_log")
    for log in logs if isinstance(logs, list) else ():
        for key, clock in (("complete_from", time.min), ("complete_to", time.max)):
            with suppress(TypeError, LookupError, ValueError):
                log[key] = datetime.combine(date.fromisoformat(str(log[key])), clock)


def nearest(written: str, known: Iterable[str]) -> str | None:
    by_folded = {name.lower(): name for name in known}
    close = difflib.get_close_matches(written[:_LONGEST_KEY].lower(), by_folded, n=1)
    return by_folded[close[0]] if close else None


def explain(error: msgspec.ValidationError, shape: type, table: str = "") -> str:
    """`table` is the name of the file's table that was to have this shape, if not the whole."""
    problem, _, path = str(error).partition(" - at `$")
    expected, key = inspect.type_info(shape), table
    for name, position in _STEP.findall(path):
        expected = _inside(_bare(expected), name)
        key += f".{name}" if name else f"[{int(position) + 1}]" if position.isdigit() else ".*"
    key = key.lstrip(".")
    place = f"`{key}`" if key else "the file"
    if not (about := _KEY.fullmatch(problem)):
        if problem.startswith(_WRONG_VALUE) and (values := _values(expected, key)):
            return f"{place} must be {values}."
        return f"{place}: {problem}."
    fields = _fields(_bare(expected))
    if about[1] == "missing required":
        return f"{place} needs `{about[2]}`: {_values(fields[about[2]], about[2]) or 'add it'}."
    unknown = json.dumps(about[2][:_LONGEST_KEY], ensure_ascii=False)[1:-1]
    return f"{place} has no key `{unknown}`. {_instead(about[2], fields, shape)}"


def _instead(unknown: str, fields: dict[str, inspect.Type], shape: type) -> str:
    if close := nearest(unknown, fields):
        return f"Did you mean `{close}`?"
    for name, table in _fields(inspect.type_info(shape)).items():
        if unknown in _fields(table):
            return f"It belongs under [{name}]."
    return f"Its keys are {', '.join(fields)}."


def _options(expected: inspect.Type) -> list[inspect.Type]:
    every = expected.types if isinstance(expected, inspect.UnionType) else (expected,)
    return [option for option in every if not isinstance(option, inspect.NoneType)]


def _bare(expected: inspect.Type) -> inspect.Type:
    first = _options(expected)[0]
    return first.type if isinstance(first, inspect.Metadata) else first


def _fields(expected: inspect.Type) -> dict[str, inspect.Type]:
    fields = expected.fields if isinstance(expected, inspect.StructType) else ()
    return {field.name: field.type for field in fields}


def _inside(outer: inspect.Type, name: str) -> inspect.Type:
    if isinstance(outer, inspect.VarTupleType):
        return outer.item_type
    if isinstance(outer, inspect.DictType):
        return outer.value_type
    return _fields(outer).get(name, inspect.AnyType())


def _values(expected: inspect.Type, key: str) -> str:
    return " or ".join(filter(None, (_value(option, key) for option in _options(expected))))


def _value(expected: inspect.Type, key: str) -> str | None:
    if isinstance(expected, inspect.Metadata):
        return (expected.extra_json_schema or {}).get("description")
    if isinstance(expected, inspect.LiteralType):
        return " or ".join(map(json.dumps, expected.values))
    if isinstance(expected, inspect.VarTupleType):
        if isinstance(expected.item_type, inspect.StructType):
            return f"a list of tables, each headed [[{key}]]"
        return f"a list in square brackets{', not empty' * bool(expected.min_length)}"
    return _VALUES.get(type(expected))
