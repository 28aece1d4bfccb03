"""Whether a tool's code may have changed something on its way to `interrupt()`.

A mock or a C driver leaves no other sign. Only the source that led to the pause is read, not run.
"""

import ast
import re
import sys
from collections.abc import Iterator, Mapping
from functools import lru_cache
from inspect import getattr_static
from types import CodeType, FunctionType, TracebackType
from typing import Any

from twice._code import call_end, is_the_apps, syntax_of
from twice.formats.inference.names import words_of
from twice.formats.inference.verbs import acts, only_asks

_Scope = Mapping[str, object]
# A line and a column.
_Place = tuple[int, int]
# The parts of what is called, and whether its result is dropped. No parts: it adds to a store.
_Deed = tuple[tuple[str, ...], bool]
_MAX_DEPTH = 3
_NOT_THE_APP = sys.stdlib_module_names | {"langgraph", "langchain", "langchain_core", "twice"}
_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef
_GROWS = frozenset({"append", "extend", "insert", "write", "add"})
_CHANGES = ("extend", "write", "commit", "executemany", "callproc", "put", "produce", "save")
_WRITES = re.compile(r"\s*(insert|update|delete|merge|call)", re.IGNORECASE)
# Nobody minds a second of these.
_HARMLESS = frozenset(
    words_of(
        """
        log logs logger logging audit metric metrics stats trace span cache stdout stderr
        question prompt preview warning warnings
        """
    )
)


def may_have_acted(pause: BaseException) -> bool:
    steps = [s for s in _steps(pause) if _package(s.tb_frame.f_globals) not in _NOT_THE_APP]
    for step in steps:
        frame, app = step.tb_frame, _package(steps[-1].tb_frame.f_globals)
        if _is_of(app, frame.f_code, frame.f_globals):
            deeds = _deeds(frame.f_code, call_end(frame.f_code, step.tb_lasti))
            if _has_a_deed(deeds, {**frame.f_globals, **frame.f_locals}, app, _MAX_DEPTH):
                return True
    return False


def _steps(pause: BaseException) -> Iterator[TracebackType]:
    step = pause.__traceback__
    while step:
        yield step
        step = step.tb_next


def _package(module: _Scope) -> str:
    return str(module.get("__name__")).partition(".")[0]


def _is_of(app: str, code: CodeType, module: _Scope) -> bool:
    """An installed app is known by the package that pauses."""
    return is_the_apps(code.co_filename) or _package(module) == app


def _has_a_deed(deeds: frozenset[_Deed], scope: _Scope, app: str, depth: int) -> bool:
    for parts, is_dropped in deeds:
        if not parts:
            return True
        name, called = parts[-1], scope.get(parts[0])
        for part in parts[1:]:
            called = getattr_static(called, part, None)
        called = getattr_static(called, "__wrapped__", called)
        words = words_of(name)
        if type(called) is FunctionType and _is_of(app, called.__code__, called.__globals__):
            # `refund_fee` and `make_text` are called for their results, so their code decides.
            if is_dropped and words and words[0] not in _GROWS and acts(words[0]):
                return True
            inner = _deeds(called.__code__, None) if depth and not only_asks(name) else frozenset()
            if _has_a_deed(inner, called.__globals__, app, depth - 1):
                return True
        elif name in _CHANGES or (acts(name) and not (name[:1].isupper() and len(parts) == 1)):
            return True
    return False


@lru_cache(maxsize=256)
def _deeds(code: CodeType, pause: _Place | None) -> frozenset[_Deed]:
    """What may reach beyond the function's own values."""
    if not (function := _function(code)):
        return frozenset()
    nodes = list(_on_the_way(function, pause))
    dropped = {_awaited(node.value) for node in nodes if isinstance(node, ast.Expr)}
    own = {*code.co_varnames, *code.co_cellvars}
    found: set[_Deed] = set()
    for node in nodes:
        if pause and _end(node) >= pause:
            continue
        match node:
            case ast.AugAssign(target, ast.Add() | ast.Sub()) if not _is_harmless(target):
                is_a_name = isinstance(target, ast.Name)
                if _parts(target)[0] not in own if is_a_name else _is_shared(target, own, nodes):
                    found.add(((), True))
            case ast.Call(called) if not (_is_harmless(called) or _may_query(node)):
                if (
                    not isinstance(called, ast.Attribute)
                    or _GROWS.isdisjoint(words_of(called.attr)[:1])
                    or _is_shared(called.value, own, nodes)
                ):
                    found.add((_parts(called), node in dropped))
    return frozenset(found)


def _function(code: CodeType) -> ast.AST | None:
    for node in ast.walk(syntax_of(code.co_filename) or ast.Pass()):
        if isinstance(node, _FUNCTIONS) and node.name == code.co_name:
            lines = [node.lineno, *(each.lineno for each in node.decorator_list)]
            if code.co_firstlineno in lines:
                return node
    return None


def _on_the_way(node: ast.AST, pause: _Place | None) -> Iterator[ast.AST]:
    """Its parts, without a branch from which the pause is not reached, or that is taken once."""
    for name, value in ast.iter_fields(node):
        listed = value if isinstance(value, list) else [value]
        parts: list[Any] = [each for each in listed if isinstance(each, ast.AST)]
        if name in ("decorator_list", "returns") or not parts:
            continue
        if isinstance(parts[0], ast.stmt) and not (pause and _holds(parts, pause)):
            is_beside = isinstance(node, ast.match_case) or (
                pause and isinstance(node, ast.If) and _holds([node], pause)
            )
            leaves = isinstance(parts[-1], ast.Return | ast.Raise)
            if (pause and (is_beside or leaves)) or (name == "body" and _is_done_once(node)):
                continue
        for part in parts:
            if not isinstance(part, _FUNCTIONS | ast.Lambda | ast.ClassDef | ast.arguments):
                yield part
                yield from _on_the_way(part, pause)


def _is_done_once(node: ast.AST) -> bool:
    """As `if order not in done: done.append(order)` is."""
    match node:
        case ast.If(ast.Compare(_, [ast.NotIn()], [known]), body):
            inner = (each for statement in body for each in ast.walk(statement))
            return any(isinstance(e, ast.expr) and _parts(e) == _parts(known) for e in inner)
    return False


def _is_shared(holder: ast.expr, own: set[str], nodes: list[ast.AST]) -> bool:
    """Whether it outlives the call, as the lines of a question do not."""
    if (root := _parts(holder)[0]) not in own:
        return True
    values = [
        node.value
        for node in nodes
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        if isinstance(target, ast.Name) and target.id == root
    ]
    if any(isinstance(each, ast.Name | ast.Subscript | ast.Attribute) for each in values):
        return True
    makers = (_parts(each.func)[-1] for each in map(_awaited, values) if isinstance(each, ast.Call))
    is_new = values and all(name[:1].isupper() or name in ("dict", "list") for name in makers)
    return not (is_new or isinstance(holder, ast.Name))


def _parts(node: ast.expr) -> tuple[str, ...]:
    """The names in `bank.accounts[id].pay`. What is no name is empty."""
    match node:
        case ast.Name(name):
            return (name,)
        case ast.Attribute(holder, name):
            return *_parts(holder), name
        case ast.Subscript(holder) | ast.Call(holder):
            return *_parts(holder), ""
    return ("",)


def _is_harmless(node: ast.expr) -> bool:
    return any(not _HARMLESS.isdisjoint(words_of(part)) for part in _parts(node))


def _may_query(call: ast.Call) -> bool:
    """`execute` reads as often as it writes, so its statement must say which."""
    parts = (each for argument in call.args[:1] for each in ast.walk(argument))
    texts = (str(getattr(each, "id", getattr(each, "value", ""))) for each in parts)
    return _parts(call.func)[-1] == "execute" and not any(map(_WRITES.match, texts))


def _awaited(node: ast.expr) -> ast.expr:
    return node.value if isinstance(node, ast.Await) else node


def _holds(block: list[ast.stmt], place: _Place) -> bool:
    return (block[0].lineno, block[0].col_offset) <= place <= _end(block[-1])


def _end(node: ast.AST) -> _Place:
    return getattr(node, "end_lineno", 0), getattr(node, "end_col_offset", 0)
