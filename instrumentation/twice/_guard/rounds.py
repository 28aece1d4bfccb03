"""Whether a retry loop within a batch is still at the same item, by its function's variables.

The source cannot tell one more try from the first try of an equal item that follows.
"""

import ast
from contextlib import suppress
from inspect import getattr_static
from types import FrameType

Loop = ast.For | ast.AsyncFor | ast.While


class Round:
    """A frame's variables as they were at one write. None of the app's code is run for them."""

    def __init__(self, frame: FrameType) -> None:
        self._values = dict(frame.f_locals)
        self._globals = frame.f_globals
        # tenacity counts in an object that all of a loop's tries share.
        self._tries = {
            name: each.retry_state.attempt_number
            for name, each in self._values.items()
            if (type(each).__module__, type(each).__name__) == ("tenacity", "AttemptManager")
        }

    def goes_on_in(self, later: "Round", function: ast.AST, loops: list[Loop]) -> bool | None:
        """None if it cannot tell. The last of `loops` is the retry loop."""
        *batches, loop = loops
        around = _assigned(batches[0], but_for=loop)
        shared = (each.names for each in ast.walk(function) if isinstance(each, ast.Nonlocal))
        steady = (around - _assigned(loop)).difference(*shared)
        if any(self._values.get(name) is not later._values.get(name) for name in steady):
            return False
        if (has_gone_on := self.has_gone_on(later, loop, around)) is not None:
            return has_gone_on
        # A batch may have the very same object twice.
        return all(later._has_its_item_once(each) for each in batches) or None

    def has_gone_on(self, later: "Round", loop: Loop, counters: set[str]) -> bool | None:
        """Whether the loop is at a later round. A `while` can show that only by a counter."""
        if isinstance(loop, ast.While):
            return any(self._has_counted(later, step, counters) for step in ast.walk(loop)) or None
        first, now = self._place(loop), later._place(loop)
        return None if first is None or now is None else now > first

    def _has_counted(self, later: "Round", step: ast.AST, names: set[str]) -> bool:
        match step:
            case ast.Assign([ast.Name(name)], ast.BinOp(ast.Name(same), sign)) if name == same:
                return self._has_counted(
                    later, ast.AugAssign(ast.Name(name), sign, step.value), names
                )
            case ast.AugAssign(ast.Name(name), ast.Add() | ast.Mult() | ast.Sub()) if name in names:
                first, now = self._values.get(name), later._values.get(name)
                if isinstance(first, int | float) and isinstance(now, int | float):
                    return now < first if isinstance(step.op, ast.Sub) else now > first
        return False

    def _has_its_item_once(self, batch: Loop) -> bool:
        match batch:
            case ast.For(ast.Tuple(), ast.Call(ast.Attribute(holder, "items"), [])):
                return isinstance(self._value_of(holder), dict)
            case ast.For(
                ast.Name(name), ast.Call(ast.Name("sorted" | "list" | "reversed"), [over])
            ):
                return _only_place(self._values.get(name), self._value_of(over)) is not None
        return self._place(batch) is not None

    def _place(self, loop: Loop) -> int | None:
        """A number that rises with each round, if the loop's variable shows one."""
        match loop:
            case ast.For(ast.Tuple([ast.Name(name), _]), ast.Call(ast.Name("enumerate"))) | ast.For(
                ast.Name(name), ast.Call(ast.Name("range"), [_] | [_, _])
            ):
                return value if type(value := self._values.get(name)) is int else None
            case ast.For(ast.Name(name)) | ast.AsyncFor(ast.Name(name)) if name in self._tries:
                return int(self._tries[name])
            case ast.For(ast.Name(name), over) if name in self._values:
                return _only_place(self._values[name], self._value_of(over))
        return None

    def _value_of(self, node: ast.expr) -> object:
        match node:
            case ast.Name(name):
                return self._values.get(name, self._globals.get(name))
            case ast.Subscript(holder, ast.Constant(key)) | ast.Call(
                ast.Attribute(holder, "get"), [ast.Constant(key), *_]
            ):
                fields = self._value_of(holder)
                return dict.get(fields, key) if isinstance(fields, dict) else None
            case ast.Attribute(holder, name):
                return getattr_static(self._value_of(holder), name, None)
        with suppress(ValueError, TypeError):
            return ast.literal_eval(node)
        return None


def _only_place(item: object, items: object) -> int | None:
    if not isinstance(items, list | tuple) or type(items) not in (list, tuple):
        return None
    # A literal that is read again has other objects.
    is_plain = type(item) in (int, float, str)
    places = [
        place
        for place, each in enumerate(items)
        if each is item or (is_plain and type(each) is type(item) and each == item)
    ]
    return places[0] if len(places) == 1 else None


def _assigned(node: ast.AST, but_for: ast.AST | None = None) -> set[str]:
    if isinstance(node, ast.Name):
        return set() if isinstance(node.ctx, ast.Load) else {node.id}
    parts = (each for each in ast.iter_child_nodes(node) if each is not but_for)
    # As of an `except`, a `def` or a `case`.
    own = {name} if isinstance(name := getattr(node, "name", None), str) else set()
    return own.union(*(_assigned(each, but_for) for each in parts))
