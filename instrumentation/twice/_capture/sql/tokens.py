"""SQL text as tokens, nested by brackets. It takes time in proportion to the text."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

Dialect = Literal["sqlite", "postgresql"]
MAX_TOKENS = 50_000
_MAX_DEPTH = 60


class Unreadable(ValueError):
    pass


class Token(NamedTuple):
    kind: Literal["name", "literal", "parameter", "sign", "group"]
    # A keyword in capitals, or a sign. Empty for anything in quotes.
    key: str = ""
    # A name without its quotes, a literal's value, or a parameter's name.
    text: str = ""
    # What stands before the dot of a name.
    owner: str = ""
    # A parameter's place.
    place: int = 0
    inner: tuple["Token", ...] = ()


Tokens = tuple[Token, ...]
NOTHING = Token("sign")

_SHARED = r"""
    | '(?P<string>(?:[^']++|'')*+)'
    | "(?P<quoted>(?:[^"]++|"")*+)"
    | (?P<number>0[xX][0-9a-fA-F]++|(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?)
    | (?P<word>[^\W\d][\w$]*+)
    | (?P<unclosed>['"])
    | (?P<sign>::|:=|=>|<=|>=|<>|!=|==|\|\||->>?|%%|.)
"""
_OWN = {
    "sqlite": r"""(?P<blank>[\s\ufeff]++|--[^\n]*+|/\*.*?(?:\*/|\Z))
    | \?(?P<numbered>[0-9]{1,9}) | (?P<next>\?) | [:@$](?P<named>\w++)
    | (?P<bracketed>`[^`]*+`?|\[[^\]]*+\]?)""",
    "postgresql": r"""(?P<blank>\s++|--[^\n]*+) | (?P<comment>/\*)
    | \$(?P<numbered>[0-9]{1,9}) | (?P<next>%[sbt]) | %\((?P<named>[^()]{1,200}+)\)[sbt]
    | (?P<dollars>\$(?:[^\W\d]\w{0,63}+)?\$)
    | [eE]'(?P<escaped>(?:[^'\\]++|''|\\.)*+)'""",
}
_PATTERNS = {name: re.compile(own + _SHARED, re.VERBOSE | re.DOTALL) for name, own in _OWN.items()}
_COMMENT_MARK = re.compile(r"/\*|\*/")
_CONSTANTS = {"TRUE": "True", "FALSE": "False", "NULL": ""}


def tokenize(sql: str, dialect: Dialect) -> Tokens:
    levels: list[list[Token]] = [[]]
    for number, token in enumerate(_scanned(sql, dialect)):
        if number == MAX_TOKENS:
            raise Unreadable
        level = levels[-1]
        if token.key in ("(", "["):
            if len(levels) > _MAX_DEPTH:
                raise Unreadable
            levels.append([])
        elif token.key in (")", "]"):
            if len(levels) == 1:
                raise Unreadable
            inner = tuple(levels.pop())
            levels[-1].append(Token("group", inner=inner))
        elif (
            token.kind == "name"
            and len(level) > 1
            and (level[-2].kind, level[-1].key) == ("name", ".")
        ):
            level[-2:] = [Token("name", "", token.text, level[-2].text)]
        else:
            level.append(token)
    if len(levels) > 1:
        raise Unreadable
    return tuple(levels[0])


def _scanned(sql: str, dialect: Dialect) -> Iterator[Token]:
    match = _PATTERNS[dialect].match
    places: dict[str, int] = {}
    at = count = 0
    while found := match(sql, at):
        at, kind = found.end(), found.lastgroup or ""
        text = found[kind]
        if kind == "word":
            if (key := text.upper()) in _CONSTANTS:
                yield Token("literal", key, _CONSTANTS[key])
            else:
                yield Token("name", key, text)
        elif kind == "sign":
            yield Token("sign", text)
        elif kind in ("string", "escaped", "number"):
            if dialect == "postgresql":
                # psycopg2 fills a placeholder inside quotes too.
                count += text.replace("%%", "").count("%s")
            yield Token("literal", "", text.replace("''", "'"))
        elif kind in ("quoted", "bracketed"):
            yield Token("name", "", text[1:-1] if kind == "bracketed" else text)
        elif kind in ("next", "named", "numbered"):
            name = "" if kind == "next" else text
            place = int(text) - 1 if kind == "numbered" else places.get(name, count)
            if kind == "named":
                places[name] = place
            count = max(count, place + 1)
            yield Token("parameter", "", name, place=place)
        elif kind == "dollars":
            if (end := sql.find(text, at)) < 0:
                raise Unreadable
            yield Token("literal", "", sql[at:end])
            at = end + len(text)
        elif kind == "comment":
            at = _after_comment(sql, at)
        elif kind == "unclosed":
            raise Unreadable


def _after_comment(sql: str, at: int) -> int:
    """PostgreSQL's comments nest."""
    depth = 1
    for mark in _COMMENT_MARK.finditer(sql, at):
        if not (depth := depth + (1 if mark[0] == "/*" else -1)):
            return mark.end()
    raise Unreadable


def at(tokens: Tokens, place: int) -> Token:
    return tokens[place] if 0 <= place < len(tokens) else NOTHING


def find(tokens: Tokens, *keys: str) -> int:
    """The place of the first of these outside any bracket, or else the end."""
    places = (n for n, token in enumerate(tokens) if token.key in keys)
    # The FROM of IS DISTINCT FROM begins no clause.
    clauses = (n for n in places if (at(tokens, n - 1).key, tokens[n].key) != ("DISTINCT", "FROM"))
    return next(clauses, len(tokens))


def split(tokens: Tokens, key: str) -> list[Tokens]:
    cuts = [n for n, token in enumerate(tokens) if token.key == key]
    parts = zip([-1, *cuts], [*cuts, len(tokens)], strict=True)
    return [tokens[start + 1 : end] for start, end in parts if end > start + 1]


def flat(tokens: Tokens) -> Iterator[Token]:
    """At every depth. A group comes before what it holds."""
    for token in tokens:
        yield token
        if token.inner:
            yield from flat(token.inner)


def names_in(group: Token) -> tuple[str, ...]:
    return tuple(part[0].text for part in split(group.inner, ","))
