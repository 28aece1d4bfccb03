"""The values that a statement writes or looks for, each under its column's name."""

import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal, InvalidOperation
from hashlib import sha256
from typing import Literal, NamedTuple

from twice._capture.sql.tokens import (
    MAX_TOKENS,
    NOTHING,
    Token,
    Tokens,
    Unreadable,
    at,
    find,
    flat,
    names_in,
    split,
)
from twice.formats.inference.names import read_name
from twice.formats.otlp import printable

_ARITHMETIC = frozenset({"+", "-", "*", "/", "%", "%%", "||", "^", "#", "~"})
# To apply one of these to a column a second time changes nothing.
_STEADY = frozenset(
    {"COALESCE", "IFNULL", "NULLIF", "MAX", "MIN", "GREATEST", "LEAST", "LOWER", "UPPER", "TRIM"}
    | {"ABS", "ROUND", "CAST", "JSON_SET", "JSONB_SET", "JSON_PATCH", "JSON_REMOVE", "TO_JSONB"}
    | {"IN", "AND", "OR", "WHEN", "THEN", "ELSE", "IIF", "ARRAY_REMOVE", "JSON", "ANY"}
)
# Counters of versions or of tries, which say no more than an `updated_at`.
_BOOKKEEPING = re.compile(
    r"(lock_|row_)?version(_id)?|rev(ision)?|(n_|num_)?(attempts?|retry|retries|tries)(_count)?",
    re.IGNORECASE,
)
_COMPARISONS = frozenset({"=", "==", "<", ">", "<=", ">=", "<>", "!=", "IN", "IS", "LIKE", "ILIKE"})


class Cell(NamedTuple):
    # The column's place, if the statement does not name it.
    column: str | int
    terms: Tokens
    form: Literal["value", "negated", "formula"] = "value"
    # Where it has no terms, the column that it is copied from.
    source: str = ""


Row = tuple[Cell, ...]


def cell(column: str | int, expression: Tokens, sign: str = "+") -> Cell:
    tokens = tuple(flat(expression))
    terms = tuple(token for token in tokens if token.kind in ("parameter", "literal"))
    signs = [token.key for token in tokens if token.key in _ARITHMETIC or token.key == "SELECT"]
    first = next((token for token in tokens if token.kind != "group"), None)
    if signs == ["-"] and first and first.key == "-":
        sign, signs = "+" if sign == "-" else "-", []
    if signs or any(token.key in ("CASE", "ARRAY") for token in tokens):
        return Cell(column, terms, "formula")
    # The rest are as the 2 of round(?, 2), or of ?::numeric(12, 2).
    parameters = tuple(term for term in terms if term.kind == "parameter")
    plain = (t for n, t in enumerate(tokens) if t.kind == "name" and not at(tokens, n + 1).inner)
    source = "" if terms else next(plain, NOTHING).text.lower()
    return Cell(column, parameters or terms[:1], "negated" if sign == "-" else "value", source)


def filled(row: Row, given: Row) -> Row:
    """With the values of `given` in the cells that copy its columns."""
    known = {str(each.column).lower().removeprefix("where."): each for each in given if each.terms}

    def fill(each: Cell) -> Cell:
        if not (found := known.get(each.source)):
            return each
        if each.form == "value" or found.form == "formula":
            return Cell(each.column, found.terms, found.form)
        return Cell(each.column, found.terms, "negated" if found.form == "value" else "value")

    return tuple(map(fill, row))


def listed_rows(clause: Tokens) -> list[Row]:
    """Those that a FROM clause lists, as `(VALUES ...) AS v(a, b)` or `unnest(?, ?) v(a, b)`."""
    is_arrays = at(clause, 1).key == "UNNEST"
    listed, *rest = clause[1 + is_arrays :] or (NOTHING,)
    aliases = next((names_in(token) for token in rest[:3] if token.kind == "group"), ())
    if is_arrays:
        return [_row(split(listed.inner, ","), aliases)]
    return rows_of(listed.inner, aliases) if at(listed.inner, 0).key == "VALUES" else []


def rows_of(source: Tokens, columns: Sequence[str]) -> list[Row]:
    """Those of a VALUES list, or of a SELECT that gives its values."""
    if at(source, 0).kind == "group":
        return rows_of(source[0].inner, columns)
    if at(source, 0).key == "VALUES":
        groups = (part[0] for part in split(source[1:], ","))
        return [_row(split(group.inner, ","), columns) for group in groups]
    end = find(source, "FROM", "WHERE")
    items, rest = split(source[1:end], ","), source[end:]
    if not columns and all(at(item, len(item) - 2).key == "AS" for item in items):
        columns = [item[-1].text for item in items]
    selected = _row(items, columns)
    # How SQLAlchemy inserts many rows: SELECT p0, p1 FROM (VALUES ...) AS sent(p0, p1, n).
    if not (listed := listed_rows(rest)):
        return [(*selected, *conditions(rest))]
    if len(listed) * len(selected) > MAX_TOKENS:
        raise Unreadable
    if any(each.source for each in selected):
        return [filled(selected, row) for row in listed]
    named = dict(enumerate(columns))
    return [
        tuple(each._replace(column=named.get(n, each.column)) for n, each in enumerate(row))
        for row in listed
    ]


def _row(expressions: list[Tokens], columns: Sequence[str]) -> Row:
    return tuple(cell(columns[n] if n < len(columns) else n, x) for n, x in enumerate(expressions))


def arguments(group: Token) -> Row:
    return tuple(
        cell(part[0].text, part[2:]) if at(part, 1).key in ("=>", ":=") else cell(n, part)
        for n, part in enumerate(split(group.inner, ","))
    )


def conditions(tokens: Tokens) -> Row:
    """Each value under the column that it is compared with."""
    found: dict[str, list[Token]] = {}
    every = tuple(token for token in flat(tokens) if token.kind != "group" and token.key != "NOT")
    column = "value"
    for n, token in enumerate(every):
        after = every[n + 1 : n + 3]
        compares = bool(after) and (after[0].key in _COMPARISONS or after[0].key == "BETWEEN")
        if token.kind == "name" and compares:
            column = token.text
        elif token.kind in ("parameter", "literal") and at(every, n - 1).key != "LIMIT":
            is_reversed = compares and after[-1].kind == "name"
            found.setdefault(after[-1].text if is_reversed else column, []).append(token)
    return tuple(Cell(f"where.{name}", tuple(terms)) for name, terms in found.items())


def takes_the_next(cells: Row, where: Tokens) -> bool:
    """Whether a LIMIT finds other rows each time, as in a queue. `cells` are what it sets."""
    tokens = tuple(flat(where))
    if not any(token.key == "LIMIT" for token in tokens):
        return False
    names = {token.text.lower() for token in tokens if token.kind == "name"}
    is_by_id = any(
        read_name(name.text).meaning in ("one-off", "bare-id")
        for name, sign, value in zip(tokens, tokens[1:], tokens[2:], strict=False)
        if sign.key == "=" and value.kind in ("parameter", "literal")
    )
    moving = {*(str(each.column).lower() for each in cells), "random", "rand", "locked"}
    return not (cells and is_by_id and names.isdisjoint(moving))


def assignments(tokens: Tokens) -> tuple[Row, bool]:
    """The cells of a SET list, and whether running it again would change the row again."""
    cells: list[Cell] = []
    adds_up = False
    for part in split(tokens, ","):
        target, expression = part[0], part[find(part, "=") + 1 :]
        pairs = [(target.text, expression)]
        if target.kind == "group":
            values = split(at(expression, len(expression) - 1).inner, ",")
            pairs = list(zip(names_in(target), values, strict=False))
        for column, value in pairs:
            if not _BOOKKEEPING.fullmatch(column) or not _builds_on(column, value):
                change = _change(column, value)
                adds_up |= change is not None
                cells.append(change or cell(column, value))
    return tuple(cells), adds_up


def undoes(cells: Row, where: Tokens) -> bool:
    """Whether they set a column that `where` tests to a constant that it does not ask for."""
    constants = {
        each.column: [term.text for term in each.terms]
        for each in cells
        if each.form == "value" and all(term.kind == "literal" for term in each.terms)
    }
    tokens = tuple(flat(where))
    return any(
        (at(tokens, n + 1).key, [at(tokens, n + 2).text]) != ("=", constants[token.text])
        for n, token in enumerate(tokens)
        if token.kind == "name" and token.text in constants
    )


def _is_own(column: str, token: Token) -> bool:
    is_named = token.kind == "name" and token.text.lower() == column.lower()
    return is_named and token.owner.lower() != "excluded"


def _builds_on(column: str, expression: Tokens) -> bool:
    tokens = tuple(flat(expression))
    if not (own := [n for n, token in enumerate(tokens) if _is_own(column, token)]):
        return False
    calls = (t for n, t in enumerate(tokens) if t.kind == "name" and at(tokens, n + 1).inner)
    return (
        any(token.key in _ARITHMETIC for token in tokens)
        or any(at(tokens, n - 1).key == "NOT" for n in own)
        or any(call.key not in _STEADY for call in calls)
    )


def _change(column: str, expression: Tokens) -> Cell | None:
    if not _builds_on(column, expression):
        return None
    tokens = tuple(token for token in flat(expression) if token.kind != "group")
    sign = find(tokens, "+", "-")
    before, after = tokens[:sign], tokens[sign + 1 :]
    name = f"{column}_change"
    if after and not any(token.key in _ARITHMETIC or token.key == "CASE" for token in before):
        if any(_is_own(column, token) for token in before):
            return cell(name, after, tokens[sign].key)
        if tokens[sign].key == "+":
            return cell(name, before)
    return cell(name, expression)._replace(form="formula")


def bound(row: Row, parameters: object, columns: Sequence[str] = ()) -> dict[str, object]:
    """`columns` are the table's, for cells that have only a place."""
    values: dict[str, object] = {}
    for column, terms, form, _ in row:
        found = [_value(term, parameters) for term in terms]
        if isinstance(column, int):
            is_named = len(terms) == 1 and terms[0].kind == "parameter"
            own = terms[0].text if is_named and not terms[0].text.isdecimal() else ""
            column = columns[column] if column < len(columns) else own or f"args.{column}"
        if form == "formula" and found:
            # Its result is not known, and none of its parts may pass for an amount.
            values[column] = f"formula-{sha256(ascii(found).encode()).hexdigest()}"
        elif len(found) == 1:
            values[column] = _negated(found[0]) if form == "negated" else found[0]
        elif found:
            values[column] = found
    return values


def all_of(parameters: object) -> Iterator[tuple[str, object]]:
    if isinstance(parameters, Mapping):
        yield from ((str(name), _plain(value)) for name, value in parameters.items())
    elif isinstance(parameters, list | tuple):
        yield from ((f"args.{n}", _plain(value)) for n, value in enumerate(parameters))


def _value(term: Token, parameters: object) -> object:
    if term.kind == "literal":
        return term.text
    try:
        key = term.text if isinstance(parameters, Mapping) else term.place
        return _plain(parameters[key])  # type: ignore[index]
    except (LookupError, TypeError):
        # The driver will refuse the statement.
        return None


def _plain(value: object) -> object:
    """What psycopg's Json and its like hold."""
    if type(value).__module__.startswith("psycopg"):
        return getattr(value, "obj", None) or getattr(value, "adapted", value)
    return printable(value)


def _negated(value: object) -> object:
    try:
        return -value if isinstance(value, int | float) else Decimal(str(value)).copy_negate()
    except InvalidOperation:
        return value
