"""Where in the app's source something is."""

import functools
import inspect
from types import CodeType, FrameType

from twice import _attributes as names
from twice._otlp import Attributes


def frame_location(frame: FrameType) -> Attributes:
    return _location(frame.f_code, frame.f_lineno)


def code_location(code: CodeType | None) -> Attributes:
    return _location(code, code.co_firstlineno) if code else {}


def code_of(function: object) -> CodeType | None:
    """The code behind a function, a method, a partial or a callable object."""
    while isinstance(function, functools.partial):
        function = function.func
    if not callable(function):
        return None
    for candidate in (inspect.unwrap(function), type(function).__call__):
        if isinstance(code := getattr(candidate, "__code__", None), CodeType):
            return code
    return None


def _location(code: CodeType, line: int) -> Attributes:
    return {
        names.CODE_FUNCTION: code.co_qualname,
        names.CODE_FILE: code.co_filename,
        names.CODE_LINE: line,
    }
