"""Whether a tool's code may have changed something on its way to `interrupt()`.

A mock or a C driver leaves no other sign. Only the code that led to the pause is read, not run.
"""

import dis
import sys
from collections.abc import Iterator, Mapping
from functools import lru_cache
from types import CodeType, FunctionType

from twice.formats.inference.verbs import acts, only_asks

_Scope = Mapping[str, object]
_MAX_DEPTH = 2
_NOT_THE_APP = sys.stdlib_module_names | {"langgraph", "langchain", "langchain_core", "twice"}
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
_ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD")
_AWAITING = ("GET_AWAITABLE", "LOAD_CONST", "SEND", "YIELD_VALUE", "RESUME")
_STORES = ("STORE_SUBSCR", "STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF")
_METHODS = ("LOAD_ATTR", "LOAD_METHOD")
_GROWS = ("append", "extend", "insert")
_CHANGES = (*_GROWS, "commit", "executemany", "callproc", "write", "put", "produce", "save")


def may_have_acted(pause: BaseException) -> bool:
    step = pause.__traceback__
    while step:
        frame = step.tb_frame
        if _acts(frame.f_code, step.tb_lasti, frame.f_globals, frame.f_locals, _MAX_DEPTH):
            return True
        step = step.tb_next
    return False


def _acts(code: CodeType, until: int | None, module: _Scope, own: _Scope, depth: int) -> bool:
    """By itself, or through the app's functions that it calls."""
    if str(module.get("__name__")).partition(".")[0] in _NOT_THE_APP:
        return False
    is_a_deed, called = _read(code, until)
    helpers = (own.get(name, module.get(name)) for name in (called if depth else ()))
    return is_a_deed or any(
        type(helper) is FunctionType
        and _acts(helper.__code__, None, helper.__globals__, {}, depth - 1)
        for helper in helpers
    )


@lru_cache(maxsize=256)
def _read(code: CodeType, until: int | None) -> tuple[bool, frozenset[str]]:
    """Whether it has a deed before that offset, and the other functions that it calls."""
    steps = [s for s in dis.get_instructions(code) if until is None or s.offset <= until]
    # A call that is being awaited has not been made yet: the pause is inside it.
    while until is not None and len(steps) > 1 and steps[-1].opname in _AWAITING:
        steps.pop()
    called = set()
    for at in range(len(steps)) if until is None else _on_the_way(steps):
        callee = _callee(steps, at)
        if _adds_up(steps, at) or (callee and _is_a_deed(steps, callee)):
            return True, frozenset()
        if callee and steps[callee].opname not in _METHODS:
            called.add(str(steps[callee].argval))
    return False, frozenset(name for name in called if not only_asks(name))


def _on_the_way(steps: list[dis.Instruction]) -> Iterator[int]:
    """The places from which the last is reached. A branch that pays and returns is not one."""
    reaching = {steps[-1].offset}
    for at in reversed(range(len(steps) - 1)):
        step = steps[at]
        goes_on = step.opname not in _ENDS and steps[at + 1].offset in reaching
        if goes_on or (step.opcode in dis.hasjrel and step.argval in reaching):
            reaching.add(step.offset)
            yield at


def _adds_up(steps: list[dis.Instruction], at: int) -> bool:
    """As `balances[account] -= amount` does. Setting a value again changes nothing."""
    if steps[at].opname != "BINARY_OP" or steps[at].argrepr not in ("+=", "-="):
        return False
    return next((s.opname for s in steps[at + 1 :] if s.opname != "SWAP"), "") in _STORES


def _callee(steps: list[dis.Instruction], call: int) -> int | None:
    """The place of what is called there, found by going back over its arguments."""
    if steps[call].opname not in _CALLS:
        return None
    at, depth = call, 0
    while at > 1 and (at == call or depth < -1 or not steps[at].opname.startswith("LOAD_")):
        step = steps[at]
        if isinstance(step.argval, str) and step.argval.lstrip()[:7].lower() == "select ":
            return None
        depth += dis.stack_effect(step.opcode, step.arg, jump=False)
        at -= 1
    return at


def _is_a_deed(steps: list[dis.Instruction], at: int) -> bool:
    name, is_a_method = str(steps[at].argval), steps[at].opname in _METHODS
    if name in _GROWS and steps[at - 1].opname.startswith("LOAD_FAST"):
        # A list of its own, such as the lines of its question.
        return False
    is_a_class = name[:1].isupper() and not is_a_method
    return name in _CHANGES or (acts(name) and not is_a_class)
