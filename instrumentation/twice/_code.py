"""Where in the app's source something is."""

import ast
import functools
import inspect
import linecache
import os
from itertools import islice
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Literal

from twice.formats import attributes as names
from twice.formats.otlp import Attributes

_TWICE = os.path.dirname(__file__) + os.sep
_HOOKS = f"{_TWICE}_langgraph{os.sep}"
_NOT_THE_APP = (_TWICE, os.path.dirname(inspect.__file__) + os.sep, "<frozen ")


def app_location(frame: FrameType | None, node_file: object) -> Attributes:
    """The app's own line that led to `frame`. An installed app is known by its node's file."""
    while frame and (owner := _owner(file := frame.f_code.co_filename)) != "hooks":
        if owner == "app" or file == node_file:
            return frame_location(frame)
        frame = frame.f_back
    return {}


def is_the_apps(file: str) -> bool:
    return not ("site-packages" in file or "dist-packages" in file or file.startswith(_NOT_THE_APP))


@functools.lru_cache(maxsize=4096)
def _owner(file: str) -> Literal["hooks", "app", "library"]:
    return "hooks" if file.startswith(_HOOKS) else "app" if is_the_apps(file) else "library"


def frame_location(frame: FrameType) -> Attributes:
    return _location(frame.f_code, frame.f_lineno)


def code_location(code: CodeType | None) -> Attributes:
    return _location(code, code.co_firstlineno) if code else {}


def code_of(function: object) -> CodeType | None:
    """The code behind a function, a method, a partial or a callable object."""
    plain = function.__func__ if type(function) is MethodType else function
    if type(plain) is FunctionType and not hasattr(plain, "__wrapped__"):
        return plain.__code__
    while isinstance(function, functools.partial):
        function = function.func
    if not callable(function):
        return None
    for candidate in (inspect.unwrap(function), type(function).__call__):
        if isinstance(code := getattr(candidate, "__code__", None), CodeType):
            return code
    return None


def call_end(code: CodeType, offset: int) -> tuple[int, int]:
    """The line and the column at which the call that is under way ends."""
    _, line, _, column = next(islice(code.co_positions(), offset // 2, None))
    return line or 0, column or 0


def syntax_of(file: str) -> ast.AST | None:
    return _parsed("".join(linecache.getlines(file)))


@functools.lru_cache(maxsize=8)
def _parsed(source: str) -> ast.AST | None:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _location(code: CodeType, line: int) -> Attributes:
    return {
        names.CODE_FUNCTION: code.co_qualname,
        names.CODE_FILE: code.co_filename,
        names.CODE_LINE: line,
    }
