"""What SQL text does: which tables it writes, with what, and how it steers its transaction."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from hashlib import sha256
from itertools import pairwise
from typing import Literal, NamedTuple

from twice._capture.sql.cells import (
    Row,
    arguments,
    assignments,
    conditions,
    filled,
    listed_rows,
    rows_of,
    takes_the_next,
    undoes,
)
from twice._capture.sql.tokens import (
    MAX_TOKENS,
    Dialect,
    Token,
    Tokens,
    Unreadable,
    at,
    find,
    flat,
    names_in,
    split,
    tokenize,
)
from twice.formats.inference import vocabulary
from twice.formats.inference.names import words_of
from twice.formats.inference.verbs import acts, only_asks

MAX_LENGTH = 2**20
_MAX_CACHED = 2**13

Kind = Literal[
    "read", "write", "unread", "execute",
    "begin", "commit", "prepare-commit", "rollback", "savepoint", "release", "rollback-to",
    "table", "temporary", "drop", "prepare",
]  # fmt: skip


class Statement(NamedTuple):
    kind: Kind
    # Of its table, procedure, savepoint or prepared statement.
    name: str = ""
    verb: str = ""
    rows: tuple[Row, ...] = ((),)
    # What running it again does: leaves the same, or skips a row that is there. None: it adds up.
    repeat: Literal["same", "skipped"] | None = None
    # Whether it touches a row whenever it succeeds, or else what the driver's count says of it.
    touches: Literal["always", "as-counted", "uncounted"] = "as-counted"
    # A digest of its text without its values.
    shape: str = ""
    columns: tuple[str, ...] = ()
    prepared: tuple["Statement", ...] = ()
    # The columns by which an upsert knows its row again. Empty if it does not name them.
    key: tuple[str, ...] | None = None
    # Whether it sets what its own WHERE tests, as in `SET paid = true ... WHERE NOT paid`.
    bars_itself: bool = False


_WRITES = ("INSERT", "REPLACE", "UPDATE", "DELETE", "MERGE")
_QUERIES = ("SELECT", "VALUES", "TABLE")
_NO_EFFECT = frozenset(
    "ALTER ANALYZE ANALYSE ATTACH CHECKPOINT CLOSE CLUSTER COMMENT DEALLOCATE DECLARE "  # noqa: SIM905
    "DETACH DISCARD FETCH GRANT LISTEN LOAD LOCK MOVE PRAGMA REASSIGN REFRESH REINDEX RESET "
    "REVOKE SECURITY SET SHOW UNLISTEN VACUUM".split()
)
_CONSTRAINTS = ("CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN", "EXCLUDE")
# What may stand before a bracket in a query that calls nothing of the app's own.
_BUILT_IN = re.compile(
    r"(?!pg_notify)(pg|jsonb?|to|st|ts|array|string|regexp|date|current|txid|has|make|uuid|gen"
    r"|generate|inet|calc|match|websearch|plainto|row|clock|statement|transaction)(_.*)?"
    r"|select|from|where|and|or|not|in|as|on|any|all|exists|values|case|when|then|else|cast|union"
    r"|distinct|over|filter|join|lateral|using|by|coalesce|nullif|greatest|least|now|version|sum"
    r"|min|max|avg|abs|round|floor|ceil|trunc|mod|power|sqrt|random|length|lower|upper|trim|concat"
    r"|format|replace|substr|substring|position|left|right|md5|sha256|encode|decode|hashtext\w*"
    r"|extract|age|timezone|unnest|nextval|currval|lastval|setval|set_config|similarity|numeric"
    r"|decimal|varchar|char|timestamp|vector|format_type|split_part|quote_\w+|postgis_\w+"
)
_FIGURES = frozenset().union(*vocabulary.AMOUNT[:2], vocabulary.CLOCK)


def read(sql: str, dialect: Dialect) -> tuple[Statement, ...]:
    """Statements that are no effect and steer nothing, such as most DDL, are left out."""
    return (_cached if len(sql) <= _MAX_CACHED else _read)(sql, dialect)


def _read(sql: str, dialect: Dialect) -> tuple[Statement, ...]:
    try:
        if len(sql) > MAX_LENGTH:
            raise Unreadable
        parts = _parts(tokenize(sql, dialect))
        return tuple(found for part in parts for found in _statements(part, dialect))
    except (Unreadable, RecursionError):
        return (Statement("unread", verb="SQL", touches="always", shape=_digest(sql)),)


_cached = lru_cache(maxsize=512)(_read)


def _parts(tokens: Tokens) -> Iterator[Tokens]:
    """The statements in the body of a trigger or a function are not run."""
    in_body = False
    for part in split(tokens, ";"):
        if in_body:
            in_body = part[0].key != "END"
            continue
        in_body = part[0].key == "CREATE" and find(part, "BEGIN") < len(part)
        in_body &= find(part[:5], "TRIGGER", "FUNCTION", "PROCEDURE") < len(part[:5])
        yield part


def _statements(tokens: Tokens, dialect: Dialect) -> Iterator[Statement]:
    first, second = at(tokens, 0), at(tokens, 1)
    if first.kind == "group":
        yield from _statements(first.inner, dialect)
    elif first.key == "WITH":
        yield from _with(tokens, dialect)
    elif first.key in _QUERIES:
        yield _query(tokens, dialect)
    elif first.key in _WRITES:
        yield _write(tokens)
    elif control := _control(tokens):
        yield control
    elif first.key == "TRUNCATE":
        for part in split(tokens[1:], ","):
            yield Statement("write", _table(part)[0], "DELETE", repeat="same", touches="always")
    elif first.key == "COPY":
        yield from _copy(tokens, dialect)
    elif first.key in ("CALL", "EXECUTE"):
        kind: Kind = "unread" if first.key == "CALL" else "execute"
        yield Statement(kind, _name(second), first.key, (arguments(at(tokens, 2)),), None, "always")
    elif first.key == "PREPARE":
        body = tuple(_statements(tokens[find(tokens, "AS") + 1 :], dialect))
        yield Statement("prepare", _name(second), prepared=body)
    elif first.key == "EXPLAIN":
        start = find(tokens, "WITH", "EXECUTE", *_QUERIES, *_WRITES)
        if any(token.key in ("ANALYZE", "ANALYSE") for token in flat(tokens[:start])):
            yield from (_uncounted(each) for each in _statements(tokens[start:], dialect))
    elif first.key in ("CREATE", "DROP"):
        yield from _definition(tokens)
    elif first.key not in _NO_EFFECT:
        verb = first.key if first.key in ("DO", "NOTIFY") else "SQL"
        name = _name(second) if verb == "NOTIFY" else ""
        yield Statement("unread", name, verb, (conditions(tokens),), None, "always", _shape(tokens))


def _control(tokens: Tokens) -> Statement | None:
    first, second = at(tokens, 0).key, at(tokens, 1).key
    name = at(tokens, len(tokens) - 1).text.lower()
    if first in ("BEGIN", "START"):
        return Statement("begin")
    if (first, second) == ("PREPARE", "TRANSACTION"):
        return Statement("prepare-commit")
    if first in ("COMMIT", "END"):
        return Statement("commit")
    if first in ("ROLLBACK", "ABORT"):
        return Statement("rollback-to" if find(tokens, "TO") < len(tokens) else "rollback", name)
    if first in ("SAVEPOINT", "RELEASE"):
        return Statement("savepoint" if first == "SAVEPOINT" else "release", name)
    return None


def _definition(tokens: Tokens) -> Iterator[Statement]:
    if (start := find(tokens[:4], "TABLE")) == len(tokens[:4]):
        return
    name, rest = _table(tokens[start:])
    if tokens[0].key == "DROP":
        yield Statement("drop", name)
    elif find(tokens[:start], "TEMP", "TEMPORARY") < start or is_temporary(name):
        yield Statement("temporary", name.rpartition(".")[2])
    else:
        parts = split(at(rest, 0).inner, ",")
        columns = tuple(part[0].text for part in parts if part[0].key not in _CONSTRAINTS)
        if all(part[0].key != "LIKE" for part in parts):
            yield Statement("table", name, columns=columns)


def is_temporary(name: str) -> bool:
    return name.startswith(("temp.", "pg_temp."))


def _with(tokens: Tokens, dialect: Dialect) -> Iterator[Statement]:
    starts = (n for n in range(2, len(tokens)) if tokens[n - 1].kind == "group")
    main = next((n for n in starts if tokens[n].key in (*_QUERIES, *_WRITES)), None)
    if main is None:
        raise Unreadable
    given: list[Row] = []
    name = ""
    writes: dict[str, Statement] = {}
    for n, token in enumerate(tokens[:main]):
        if at(tokens, n - 1).key in ("WITH", "RECURSIVE", ","):
            name = _name(token)
        elif token.inner and tokens[n - 1].key in ("AS", "MATERIALIZED"):
            for each in _statements(token.inner, dialect):
                if each.kind != "read":
                    each = _uncounted(_following(writes, each, token.inner))
                    writes[name] = each
                    yield each
            if token.inner[0].key in _QUERIES:
                given += rows_of(token.inner, names_in(at(tokens, n - 2)))
    shared = tuple(
        each._replace(column=f"with.{n}.{each.column}") if len(given) > 1 else each
        for n, row in enumerate(given)
        for each in row
    )
    for each in _statements(tokens[main:], dialect):
        each = _following(writes, each, tokens[main:])
        yield each._replace(rows=tuple((*shared, *row) for row in each.rows[:1]) + each.rows[1:])


def _following(writes: Mapping[str, Statement], statement: Statement, tokens: Tokens) -> Statement:
    """A part of a WITH may be made of the rows that an earlier write returns, if it returns any."""
    source = writes.get(_name(at(tokens, find(tokens, "FROM") + 1)))
    if not source or len(source.rows + statement.rows) > 2 or find(tokens, "UNION") < len(tokens):
        return statement
    bars_itself = statement.bars_itself or source.bars_itself or source.repeat == "skipped"
    row = filled(statement.rows[0], source.rows[0])
    return statement._replace(rows=(row,), bars_itself=bars_itself)


def _uncounted(statement: Statement) -> Statement:
    if statement.touches == "always":
        return statement
    return without_a_count(statement)._replace(touches="uncounted")


def without_a_count(statement: Statement) -> Statement:
    """Where the driver does not say whether it touched a row, only its text can."""
    is_barred = statement.bars_itself and not statement.repeat
    return statement._replace(repeat="skipped") if is_barred else statement


def _query(tokens: Tokens, dialect: Dialect) -> Statement:
    start = find(tokens, "FROM")
    source = at(tokens, start + 1)
    if (into := find(tokens, "INTO")) < start and at(tokens, into + 1).key.startswith("TEMP"):
        return Statement("temporary", _table(tokens[into + 2 :])[0])
    from_table = source.kind == "name" and at(tokens, start + 2).kind != "group"
    if dialect == "postgresql":
        # A function that the app calls for its own sake may write. SQLite's cannot.
        alone = set() if from_table else set(map(id, tokens[: start + 2]))
        for (before, token), (_, given) in pairwise(pairwise(flat(tokens))):
            is_call = token.kind == "name" and given.kind == "group" and before.key != "AS"
            if is_call and _may_write(token.text, is_alone=id(token) in alone):
                row = (*arguments(given), *conditions(tokens[start:] if from_table else ()))
                return Statement("unread", _name(token), "CALL", (row,), touches="always")
    return Statement("read", _name(source) if from_table else "", "SELECT")


def _may_write(function: str, *, is_alone: bool) -> bool:
    """Within a larger query most functions only compute, as `refund_total` does."""
    if _BUILT_IN.fullmatch(function.lower()) or only_asks(function):
        return False
    words = words_of(function)
    is_a_figure = not _FIGURES.isdisjoint(words[-1:])
    return is_alone or (acts(function) and len(words) > 1 and not is_a_figure)


def _copy(tokens: Tokens, dialect: Dialect) -> Iterator[Statement]:
    name, rest = _table(tokens[1:])
    if at(tokens, 1).kind == "group":
        yield from map(_uncounted, _statements(tokens[1].inner, dialect))
    elif find(rest, "FROM") < find(rest, "TO"):
        columns = names_in(at(rest, 0))
        yield Statement("write", name, "COPY", (conditions(rest),), columns=columns)
    else:
        yield Statement("read", name, "SELECT")


def _write(tokens: Tokens) -> Statement:
    verb = tokens[0].key
    on_conflict = at(tokens, 2).key if at(tokens, 1).key == "OR" else ""
    name, rest = _table(tokens[3 if on_conflict else 1 :])
    if not name:
        raise Unreadable
    rest = rest[: find(rest, "RETURNING")]
    if verb in ("INSERT", "REPLACE"):
        return _insert(name, rest, on_conflict or verb)
    if verb == "MERGE":
        return _merge(name, rest)
    cells: Row = ()
    listed: list[Row] = []
    adds_up = bars_itself = False
    if verb == "UPDATE":
        rest = rest[find(rest, "SET") + 1 :]
        end = find(rest, "FROM", "WHERE")
        (cells, adds_up), rest = assignments(rest[:end]), rest[end:]
        listed = listed_rows(rest) if at(rest, 0).key == "FROM" else []
        rest = rest[find(rest, "WHERE") :] if listed else rest
        bars_itself = undoes(cells, rest)
    if takes_the_next(cells, rest):
        adds_up, bars_itself = True, False
    row, copied = (*cells, *conditions(rest)), {each.source for each in cells}
    if len(listed) * len(row) > MAX_TOKENS:
        raise Unreadable
    rows = tuple(
        (*filled(row, given), *(c for c in given if str(c.column).lower() not in copied))
        for given in listed or [()]
    )
    repeat: Literal["same"] | None = None if adds_up else "same"
    return Statement(
        "write", name, verb, rows, repeat, shape=_shape(tokens), bars_itself=bars_itself
    )


def _insert(name: str, rest: Tokens, on_conflict: str) -> Statement:
    rest = rest[2:] if at(rest, 0).key == "AS" else rest
    is_list = at(rest, 0).kind == "group" and at(rest[0].inner, 0).key not in (*_QUERIES, "WITH")
    columns, rest = (names_in(rest[0]), rest[1:]) if is_list else ((), rest)
    rest = rest[3:] if at(rest, 0).key == "OVERRIDING" else rest
    end = find(rest, "CONFLICT")
    source, conflict = (
        (rest[: end - 1], rest[end:]) if at(rest, end - 1).key == "ON" else (rest, ())
    )
    is_given = at(source, 0).key in ("VALUES", "DEFAULT")
    statement = Statement(
        "write",
        name,
        "INSERT",
        tuple(rows_of(source, columns) or [()]),
        shape=_shape(source) * (not is_given),
    )
    if conflict or on_conflict in ("REPLACE", "IGNORE"):
        statement = statement._replace(key=names_in(at(conflict, 1)))
    if updates := conflict[find(conflict, "SET") + 1 :]:
        cells, adds_up = assignments(updates[: find(updates, "WHERE")])
        if not adds_up:
            return statement._replace(repeat="same")
        changes = tuple(each for each in cells if str(each.column).endswith("_change"))
        if len(statement.rows) * len(changes) > MAX_TOKENS:
            raise Unreadable
        return statement._replace(rows=tuple(_changing(row, changes) for row in statement.rows))
    if on_conflict == "REPLACE":
        return statement._replace(repeat="same")
    if conflict or on_conflict == "IGNORE" or any(t.key == "EXISTS" for t in flat(source)):
        return statement._replace(repeat="skipped")
    return statement._replace(touches="always") if is_given else statement


def _changing(row: Row, changes: Row) -> Row:
    """An upsert that adds to a column writes a change, whether or not its row was there."""
    known = {each.column: each for each in filled(changes, row) if each.terms}
    return tuple(known.get(f"{each.column}_change", each) for each in row)


def _merge(name: str, rest: Tokens) -> Statement:
    using = rest[find(rest, "USING") + 1 :]
    on = find(using, "ON")
    aliases = names_in(at(using, on - 1)) if on > 1 else ()
    rows = rows_of(using[0].inner, aliases) if at(using, 0).inner else [()]
    clauses = using[on:]
    starts = [n for n, token in enumerate(clauses) if token.key == "MATCHED"]
    shared = list(conditions(clauses[: starts[0]] if starts else clauses))
    adds_up = False
    for start, end in zip(starts, [*starts[1:], len(clauses)], strict=False):
        clause = clauses[start:end]
        cells, changes = assignments(clause[find(clause, "SET") + 1 :])
        inserted = clause[find(clause, "INSERT") + 1 :]
        shared += (*cells, *(_insert(name, inserted, "").rows[0] if inserted else ()))
        adds_up |= changes
    if len(rows) * len(shared) > MAX_TOKENS:
        raise Unreadable
    given = tuple((*row, *shared) for row in rows or [()])
    return Statement("write", name, "MERGE", given, None if adds_up else "same")


def _table(tokens: Tokens) -> tuple[str, Tokens]:
    """The name that comes next, and what follows it."""
    before = ("INTO", "FROM", "ONLY", "TABLE", "IF", "NOT", "EXISTS")
    start = next((n for n, token in enumerate(tokens) if token.key not in before), len(tokens))
    return _name(at(tokens, start)), tokens[start + 1 :]


def _name(token: Token) -> str:
    if token.kind not in ("name", "literal"):
        return ""
    owner = "" if token.owner.lower() in ("", "main", "public") else f"{token.owner}."
    return f"{owner}{token.text}".lower()


def _shape(tokens: Tokens) -> str:
    words = (t.key or t.text for t in flat(tokens) if t.kind == "name" or t.key not in ",")
    return _digest(" ".join(words))


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:32]
