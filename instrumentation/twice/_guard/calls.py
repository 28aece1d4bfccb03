"""What the app's own code shows of a write: whether it tries a failed one again, or is one of many.

Two equal requests look the same on the wire, whether the second is a retry or another payment.
Only the code between them knows, so this reads it. It never runs it.
"""

import ast
import asyncio
import os
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property
from hashlib import sha256
from itertools import pairwise
from types import FrameType
from typing import Literal

from twice._code import call_end, is_the_apps, syntax_of
from twice._guard.rounds import Loop, Round
from twice.formats import attributes as names
from twice.formats.otlp import Attributes

Relation = Literal["retry", "another", "unsure"]

_RETRYING = re.compile("attempt|retry|retrie[sd]|(?<![a-z])tries|backoff", re.IGNORECASE)
_INSTALLED = re.compile(r".*-packages[/\\][^/\\]+")
# The frames beyond these are those of the graph, or of whatever runs an async task.
_OUTERMOST = (
    os.path.join(os.path.dirname(os.path.dirname(__file__)), "_langgraph", "executions.py"),
    asyncio.events.__file__,
)
_TOOLS = os.path.join("langchain_core", "tools")
_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_MAPPING = frozenset({"map", "starmap", "apply", "batch", "abatch"})


class Call:
    """The frames that led to a write, each with the line that it was at. The innermost is first."""

    def __init__(self, node: Attributes, *, follows_a_failure: bool) -> None:
        """`node` are the attributes of the attempt's span."""
        self._lines: dict[FrameType, int] = {}
        outer: FrameType | None = sys._getframe(1)
        while outer and outer.f_code.co_filename not in _OUTERMOST:
            self._lines[outer], outer = outer.f_lineno, outer.f_back
        # One line may report a failure in one attempt, and success in the next.
        handled = sys.exc_info()[2]
        self._is_after_trouble = follows_a_failure or bool(
            handled and handled.tb_frame in self._lines
        )
        self._node = node.get(names.CODE_FILE), node.get(names.CODE_FUNCTION)
        installed = _INSTALLED.match(str(self._node[0]))
        self._own = [
            frame
            for frame in self._lines
            if is_the_apps(file := frame.f_code.co_filename)
            or (installed and file.startswith(installed[0]))
        ]
        self._offsets = {frame: frame.f_lasti for frame in self._own}
        self._rounds: dict[FrameType, Round] = {}
        # What a loop's later round was to it, if no retry. That holds for the round's retries too.
        self._left_for: Relation | None = None

    def note_rounds(self) -> None:
        """Call before the app goes on from it, unless it has succeeded."""
        self._rounds = self._rounds or {frame: Round(frame) for frame in self._own}

    def let_go(self) -> None:
        """Or else the app's local variables would live until the next garbage collection."""
        self._lines, self._own, self._offsets, self._rounds = {}, [], {}, {}

    @cached_property
    def site(self) -> str:
        """The same in every process that runs this code."""
        lines = [(frame.f_code.co_qualname, self._lines[frame]) for frame in self._own]
        return sha256(ascii((lines, self._is_after_trouble)).encode()).hexdigest()[:12]

    @cached_property
    def is_one_of_a_kind(self) -> bool:
        """Whether an attempt comes here for one write alone. Waits for the disk."""
        codes = (frame.f_code for frame in self._lines)
        if not any(
            (c.co_filename, c.co_qualname) == self._node or _TOOLS in c.co_filename for c in codes
        ):
            # A task or a thread, which has lost sight of what started it.
            return False
        paths = [_path(frame, self._lines[frame]) for frame in self._own]
        return all(path and not _is_in_a_batch(path) for path in paths)

    def relation_to(self, failed: "Call") -> Relation:
        """`failed` is an equal write of this attempt. Waits for the disk."""
        if not (frame := next((each for each in self._lines if each in failed._lines), None)):
            return "unsure"
        if frame in self._own:
            return self._relation_in(frame, failed)
        # Both are within one call of a library. These also run the app's functions in turn.
        module = str(frame.f_globals.get("__name__"))
        is_a_runner = module.partition(".")[0] in sys.stdlib_module_names or module[:4] == "lang"
        return "unsure" if is_a_runner and not _RETRYING.search(module) else "retry"

    def _relation_in(self, frame: FrameType, failed: "Call") -> Relation:
        first, again = _path(frame, failed._lines[frame]), _path(frame, self._lines[frame])
        if not (first and again):
            return "unsure"
        loops = [node for node in first if node in again and isinstance(node, _LOOPS)]
        if not (relation := _further_on(first, again)):
            self.note_rounds()
            end = call_end(frame.f_code, failed._offsets[frame])
            relation = _come_round(first, end, loops, failed._rounds[frame], self._rounds[frame])
            if relation != "retry" and failed._left_for != "another":
                failed._left_for = relation
        return (failed._left_for or relation) if loops and relation != "another" else relation


def _further_on(first: list[ast.AST], again: list[ast.AST]) -> Relation | None:
    """None unless the second call is in later code."""
    shared = [node for node in first if node in again]
    apart = [node for node in again if node not in first]
    if isinstance(shared[-1], ast.Try) and apart and isinstance(apart[0], ast.ExceptHandler):
        return "retry"
    if apart and _statement(first).lineno < _statement(again).lineno:
        between = [
            each for each in _after(first, shared[0]) if _end(each) < _statement(again).lineno
        ]
        tests = [node.test for node in apart if isinstance(node, ast.If | ast.While)]
        if _leaves(first, between, ast.Return) or _names(tests) & _outcome(first):
            return "retry"
        return "unsure" if tests or _has(between, ast.Return) else "another"
    return None


def _come_round(
    first: list[ast.AST], end: tuple[int, int], loops: list[Loop], failed: Round, now: Round
) -> Relation:
    if loops and _retries(first, loops[-1]):
        counters = _names(loops[-1:], ast.Store)
        if _calls_for_each(first, end) and not failed.has_gone_on(now, loops[-1], counters):
            return "unsure"
        outer = [_retries(first, each) for each in loops[:-1]]
        if all(outer) or (is_same_item := failed.goes_on_in(now, first[0], loops)):
            return "retry"
        if is_same_item is None or any(outer):
            return "unsure"
        loops = loops[:-1]
    may_end = loops and (isinstance(loops[-1], ast.While) or _may_break(loops[-1]))
    is_repeated = loops or _has([_statement(first)], *_COMPREHENSIONS)
    return "another" if is_repeated and not may_end else "unsure"


def _calls_for_each(path: list[ast.AST], end: tuple[int, int]) -> bool:
    """Whether the call that ends there is a comprehension's, and is not just sent one."""
    return any(
        # Without columns, any comprehension may have made it.
        not end[1] or (each.lineno, each.col_offset) < end < (_end(each), each.end_col_offset)
        for each in ast.walk(_statement(path))
        if isinstance(each, _COMPREHENSIONS)
    )


def _may_break(node: ast.AST) -> bool:
    """Whether it has a way out. A `break` in a loop within it leaves that one alone."""
    return any(
        _has([each], ast.Return) or any(map(_may_break, each.orelse))
        if isinstance(each, _LOOPS)
        else isinstance(each, ast.Return | ast.Break) or _may_break(each)
        for each in ast.iter_child_nodes(node)
    )


def _is_in_a_batch(path: list[ast.AST]) -> bool:
    called = (node.func for node in path if isinstance(node, ast.Call))
    return (
        any(isinstance(node, _COMPREHENSIONS) for node in path)
        or any(ast.unparse(each).rpartition(".")[2] in _MAPPING for each in called)
        or any(isinstance(node, _LOOPS) and not _retries(path, node) for node in path)
    )


def _retries(path: list[ast.AST], loop: Loop) -> bool:
    """Whether the loop comes round only because the call at the end of `path` has failed."""
    if isinstance(loop, ast.While):
        if _names([loop.test]) & _outcome(path):
            return True
    elif _RETRYING.search(ast.unparse(loop.target)):
        return True
    is_innermost = not any(isinstance(node, _LOOPS) for node in path[path.index(loop) + 1 :])
    exits = (ast.Return, ast.Break) if is_innermost else (ast.Return,)
    after = list(_after(path, loop))
    if not isinstance(loop, ast.While) and _sends_its_item(path, loop):
        # A batch may stop at an answer that leaves no hope for the rest.
        after = [each for each in after if not isinstance(each, ast.If)]
    return _leaves(path, after, *exits)


def _sends_its_item(path: list[ast.AST], loop: ast.For | ast.AsyncFor) -> bool:
    own, made = _statement(path), _names([loop.target], ast.Store)
    for each in ast.walk(loop):
        if isinstance(each, ast.Assign) and _end(each) < own.lineno and _names([each]) & made:
            made |= _names([each], ast.Store)
    # A retry may wait longer than the try before.
    limits = (e for e in ast.walk(own) if isinstance(e, ast.keyword) and e.arg == "timeout")
    return bool(_names([own]) & made - _names(limits))


def _leaves(path: list[ast.AST], after: list[ast.stmt], *exits: type[ast.AST]) -> bool:
    """Whether one of `exits` follows when the call succeeds, or goes by what it gave."""
    own = _statement(path)
    tested = [
        each for each in after if isinstance(each, ast.If) and _names([each.test]) & _outcome(path)
    ]
    return any(isinstance(each, exits) for each in after) or _has([own, *tested], *exits)


def _after(path: list[ast.AST], within: ast.AST) -> Iterator[ast.stmt]:
    """The statements that follow the call when it succeeds, as far as `within` goes."""
    for parent, child in pairwise(path[path.index(within) :]):
        for name in ("body", "orelse", "finalbody"):
            if isinstance(block := getattr(parent, name, None), list) and child in block:
                yield from block[block.index(child) + 1 :]
                if isinstance(parent, ast.Try) and name == "body":
                    yield from parent.orelse


def _outcome(path: list[ast.AST]) -> set[str]:
    """The variables that say how the call went: its own, and those that its `try` then sets."""
    tries = [node for node in path if isinstance(node, ast.Try)][-1:]
    after = [each for node in tries for each in (*_after(path, node), *node.handlers)]
    return _names([_statement(path), *after], ast.Store)


def _names(nodes: Iterable[ast.AST], use: type[ast.AST] = ast.Load) -> set[str]:
    inner = (each for node in nodes for each in ast.walk(node))
    return {each.id for each in inner if isinstance(each, ast.Name) and isinstance(each.ctx, use)}


def _has(nodes: Iterable[ast.AST], *kinds: type[ast.AST]) -> bool:
    return any(isinstance(each, kinds) for node in nodes for each in ast.walk(node))


def _statement(path: list[ast.AST]) -> ast.stmt:
    statements = [node for node in path if isinstance(node, ast.stmt)]
    # A lambda has none.
    return statements[-1] if statements else ast.copy_location(ast.Expr(path[0]), path[0])  # type: ignore[arg-type]


def _end(node: ast.AST) -> int:
    return getattr(node, "end_lineno", 0)


def _path(frame: FrameType, line: int) -> list[ast.AST]:
    """From the frame's function down to what is on that line. Empty if it has no source."""
    path: list[ast.AST] = []
    kinds = (
        ast.Lambda if frame.f_code.co_name == "<lambda>" else ast.FunctionDef | ast.AsyncFunctionDef
    )
    node: ast.AST | None = syntax_of(frame.f_code.co_filename)
    while node:
        path = [node] if isinstance(node, kinds) else [*path, node]
        node = next((each for each in _parts(node) if _spans(each, line)), None)
    return path if path and isinstance(path[0], kinds) else []


def _parts(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        # Such as a `with`'s item or a `match`'s case, which have no lines of their own.
        yield from [child] if hasattr(child, "lineno") else _parts(child)


def _spans(node: ast.AST, line: int) -> bool:
    is_a_leaf = isinstance(node, ast.Name | ast.Constant | ast.arg)
    return not is_a_leaf and getattr(node, "lineno", 0) <= line <= _end(node)
