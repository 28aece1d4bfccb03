"""Whether a tool's code may have changed something on its way to `interrupt()`.

A mock or a C driver leaves no other sign. Only the code that led to the pause is read, not run.
"""

import dis
import sys
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType

from twice.formats.inference.verbs import acts

_NOT_THE_APP = sys.stdlib_module_names | {"langgraph", "langchain", "langchain_core", "twice"}
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
_ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD")
_STORES = ("STORE_SUBSCR", "STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF")
_METHODS = ("LOAD_ATTR", "LOAD_METHOD")
_GROWS = ("append", "extend", "insert")
_CHANGES = (*_GROWS, "commit", "executemany", "callproc", "write", "put", "produce", "save")


def may_have_acted(pause: BaseException) -> bool:
    step = pause.__traceback__
    while step:
        frame = step.tb_frame
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in _NOT_THE_APP and _acts_before(frame.f_code, step.tb_lasti):
            return True
        step = step.tb_next
    return False


@lru_cache(maxsize=256)
def _acts_before(code: CodeType, offset: int) -> bool:
    steps = [step for step in dis.get_instructions(code) if step.offset <= offset]
    return any(_calls_a_deed(steps, at) or _adds_up(steps, at) for at in _on_the_way(steps))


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


def _calls_a_deed(steps: list[dis.Instruction], call: int) -> bool:
    if steps[call].opname not in _CALLS:
        return False
    # Back over its arguments, to what is called.
    at, depth = call, 0
    while at > 1 and (at == call or depth < -1 or not steps[at].opname.startswith("LOAD_")):
        step = steps[at]
        if isinstance(step.argval, str) and step.argval.lstrip()[:7].lower() == "select ":
            return False
        depth += dis.stack_effect(step.opcode, step.arg, jump=False)
        at -= 1
    name, is_a_method = str(steps[at].argval), steps[at].opname in _METHODS
    if name in _GROWS and steps[at - 1].opname.startswith("LOAD_FAST"):
        # A list of its own, such as the lines of its question.
        return False
    is_a_class = name[:1].isupper() and not is_a_method
    return name in _CHANGES or (acts(name) and not is_a_class)
