"""A mistake in a settings file, told as the key and the fix."""

import difflib
import json
import re
from collections.abc import Iterable

import msgspec
from msgspec import inspect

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
