"""Redis, through redis-py. Each try at a command is one request, in a pipeline too."""

import functools
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, ClassVar

from twice import _spans
from twice._capture.callers import is_bookkeeping
from twice._capture.outside import notice_outside
from twice._capture.redis.commands import ADDS, Command, read_commands, remember_script
from twice._capture.request import Request, begun, current_sink
from twice._faults import Fault
from twice._off_loop import putting_off, waited_for
from twice._patches import Args, Keywords, Patches, argument, shielded
from twice._spans import never_raises
from twice.formats import attributes as names

_SINGLE = "_send_command_parse_response"
# With these, a transaction did not begin or a script was not run.
_NOT_RUN = ("WatchError", "ExecAbortError", "NoScriptError", "AuthenticationError")


class _WatchedWrite(Request):
    """Sent late, on another connection, it would have lost its WATCH."""

    channel = "redis"
    faults: ClassVar[tuple[Fault, ...]] = ("refused", "response-lost", "killed")


class _Write(_WatchedWrite):
    faults = (*_WatchedWrite.faults, "landed-late")


class _Batch:
    """The commands that leave together."""

    def __init__(
        self, client: Any, connection: Any, commands: Sequence[Args], *, is_single: bool
    ) -> None:
        self._kind = _WatchedWrite if getattr(client, "watching", False) else _Write
        self._connection = connection
        self._commands = commands
        self._is_single = is_single
        self._requests: list[tuple[int, Command, Request]] = []

    @never_raises
    def begin(self) -> None:
        host, port = (getattr(self._connection, name, None) for name in ("host", "port"))
        place = {names.HOST: host and str(host).lower(), names.PORT: port and int(port)}
        for number, command in read_commands(self._commands):
            attributes = {**place, **command.attributes}
            if request := self._kind.begin(attributes.copy):
                self._requests.append((number, command, request))

    def refuse_if_due(self) -> None:
        for _, _, request in self._requests:
            if request.fault == "refused":
                error = request.refused(_disconnected("Connection refused."))
                self.failed(error, sent=False)
                raise error

    def delay_if_due(self, send: Callable[[], Any], *, is_async: bool) -> None:
        for _, _, request in self._requests:
            if request.fault == "landed-late":
                land = self._land_async if is_async else self._land
                timeout = sys.modules["redis.exceptions"].TimeoutError(
                    "Timeout reading from socket"
                )
                error = request.timed_out(functools.partial(land, request, send), timeout)
                self.failed(error)
                raise error

    def _land(self, request: Request, send: Callable[[], Any]) -> tuple[str, None]:
        return request.among(self._outcomes(send())), None

    async def _land_async(self, request: Request, send: Callable[[], Any]) -> tuple[str, None]:
        return request.among(self._outcomes(await send())), None

    def failed(self, error: BaseException, *, sent: bool = True) -> None:
        is_answer = isinstance(error, sys.modules["redis.exceptions"].ResponseError)
        for _, command, request in self._requests:
            is_refusal = is_answer and self._is_single and not command.is_script
            was_run = sent and not is_refusal and type(error).__name__ not in _NOT_RUN
            request.failed(error, sent=was_run)

    def _outcomes(self, result: Any) -> dict[Request, str]:
        replies = [result] if self._is_single else result
        return {
            request: command.outcome(replies[number]) for number, command, request in self._requests
        }

    def answered(self, result: Any) -> None:
        outcomes = self._outcomes(result)
        if unlucky := next((request for request in outcomes if request.loses_answer), None):
            error = unlucky.lost(unlucky.among(outcomes), None, _disconnected("Connection closed."))
            self.failed(error)
            raise error
        for request, outcome in outcomes.items():
            request.end(outcome)


def install(patches: Patches) -> None:
    def wrap(wrapper: Any, module: ModuleType) -> None:
        patches.wrap(module.Redis, _SINGLE, shielded(functools.partial(wrapper, True)))
        for name in ("_execute_transaction", "_execute_pipeline"):
            patches.wrap(module.Pipeline, name, shielded(functools.partial(wrapper, False)))

    patches.when_imported("redis.client", functools.partial(wrap, _send))
    patches.when_imported("redis.asyncio.client", functools.partial(wrap, _send_async))
    patches.on_import(
        "redis.commands.core",
        {
            "Script.__call__": _call_script,
            "AsyncScript.__call__": _call_script,
            "ScriptCommands.script_load": _load_script,
        },
    )


def _send(is_single: bool, wrapped: Any, client: Any, args: Args, keywords: Keywords) -> Any:
    if not (batch := _batch(is_single, client, args)):
        return wrapped(*args, **keywords)
    # One wait for the disk serves the whole pipeline.
    with putting_off() as jobs:
        batch.begin()
    for job in jobs:
        waited_for(job)
    batch.refuse_if_due()
    batch.delay_if_due(lambda: wrapped(*args, **keywords), is_async=False)
    try:
        result = wrapped(*args, **keywords)
    except BaseException as error:
        batch.failed(error)
        raise
    batch.answered(result)
    return result


async def _send_async(
    is_single: bool, wrapped: Any, client: Any, args: Args, keywords: Keywords
) -> Any:
    if not (batch := _batch(is_single, client, args)):
        return await wrapped(*args, **keywords)
    sent = False
    try:
        await begun(batch.begin)
        batch.refuse_if_due()
        batch.delay_if_due(lambda: wrapped(*args, **keywords), is_async=True)
        sent = True
        result = await wrapped(*args, **keywords)
    except BaseException as error:
        batch.failed(error, sent=sent)
        raise
    batch.answered(result)
    return result


def _batch(is_single: bool, client: Any, args: Args) -> _Batch | None:
    if not _spans.innermost():
        if is_single and args[2] in ADDS:
            notice_outside("Redis")
        return None
    if not current_sink() or is_bookkeeping():
        return None
    commands = [args[2:]] if is_single else [command for command, _ in args[1]]
    return _Batch(client, args[0], commands, is_single=is_single)


def _call_script(wrapped: Any, script: Any, args: Args, keywords: Keywords) -> Any:
    remember_script(script.script)
    return wrapped(*args, **keywords)


def _load_script(wrapped: Any, _: Any, args: Args, keywords: Keywords) -> Any:
    remember_script(argument(args, keywords, 0, "script"))
    return wrapped(*args, **keywords)


def _disconnected(text: str) -> Exception:
    return sys.modules["redis.exceptions"].ConnectionError(text)  # type: ignore[no-any-return]
