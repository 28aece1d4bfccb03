"""`twice.Ledger`: at most one run of an action for each key, for receivers that take no keys."""

import asyncio
import functools
import inspect
import json
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from twice import _faults
from twice._ledger import recording
from twice._ledger.store import Row, Store
from twice._off_loop import awaited, putting_off, waited_for
from twice.formats.databases import checked_location

# PostgreSQL indexes no more than about 2,700 bytes.
_MAX_KEY_BYTES = 1024


@dataclass(frozen=True)
class Claim:
    """A key that was claimed and has no result."""

    key: str
    claimed_at: datetime
    # "host:pid"
    claimed_by: str
    # The type of what the action raised. None if it is still at work, or its process died.
    error: str | None


class OutcomeUnknown(Exception):
    """An action or a request may or may not have happened, so it was not done again."""

    def __init__(self, claim: Claim, message: str = "") -> None:
        super().__init__(claim, message)
        self.claim = claim
        self._message = message

    def __str__(self) -> str:
        claim = self.claim
        why = f"raised {claim.error}" if claim.error else "is still at work, or its process died"
        return self._message or (
            f"{claim.key!r} was claimed by {claim.claimed_by} at "
            f"{claim.claimed_at:%Y-%m-%d %H:%M:%S} UTC, and the action {why}. Find out whether it "
            "happened: if so, call Ledger.settle(key, result); if not, Ledger.release(key)."
        )


class Ledger:
    """Claims and results, in a SQLite file or at a `postgresql://` URL.

    Any number of threads and processes may share one. Nothing is opened until it is used.
    """

    def __init__(self, path_or_url: str | os.PathLike[str]) -> None:
        self._location = waited_for(lambda: checked_location(path_or_url))

    def once(self, key: str, action: Callable[[], Any]) -> Any:
        """Claim `key`, run `action`, store its JSON result, and return that result ever after.

        Raises OutcomeUnknown, and runs nothing, if the key is claimed and has no result.
        """
        store = self._store()
        if earlier := store.claim(_checked(key, action)):
            return _stored_result(earlier)
        run = recording.FirstRun(key, functools.partial(store.note_effects, key))
        try:
            with run.running():
                returned = action()
                if inspect.iscoroutine(returned):
                    # None of it has run.
                    returned.close()
                    store.release(key)
                    raise TypeError("The action is async. Use `await ledger.aonce(key, action)`.")
                result = _as_json(key, returned)
        except BaseException as error:
            _note_error(store, key, error)
            raise
        _finish(store, key, run, result)
        return json.loads(result)

    async def aonce(self, key: str, action: Callable[[], Awaitable[Any]]) -> Any:
        """`once` for an async action."""
        store = self._store()
        if earlier := await asyncio.to_thread(store.claim, _checked(key, action)):
            return _stored_result(earlier)
        with putting_off() as jobs:
            run = recording.FirstRun(key, functools.partial(store.note_effects, key))
        try:
            await awaited(*jobs)
        except asyncio.CancelledError as cancelled:
            # None of the action has run.
            run.abandon(cancelled)
            await asyncio.shield(asyncio.to_thread(store.release, key))
            raise
        try:
            with run.running():
                returned = action()
                result = _as_json(
                    key, await returned if inspect.isawaitable(returned) else returned
                )
        except GeneratorExit:
            raise
        except BaseException as error:
            await asyncio.shield(asyncio.to_thread(_note_error, store, key, error))
            raise
        await asyncio.shield(asyncio.to_thread(_finish, store, key, run, result))
        return json.loads(result)

    def open_claims(self) -> list[Claim]:
        """The claims that have no result, oldest first."""
        return [_claim(row) for row in self._store().open_rows()]

    def settle(self, key: str, result: object = None) -> None:
        """It did happen: later calls return `result`. Raises KeyError unless the claim is open."""
        if not self._store().settle(key, _as_json(key, result)):
            raise KeyError(f"{key!r} has no open claim to settle.")

    def release(self, key: str) -> None:
        """It did not happen: the next call runs it. Raises KeyError unless the claim is open."""
        if not self._store().release(key):
            raise KeyError(f"{key!r} has no open claim to release.")

    def _store(self) -> Store:
        return Store(_faults.injector.ledger_at(self._location))


def _finish(store: Store, key: str, run: recording.FirstRun, result: str) -> None:
    run.store()
    store.finish(key, result)


def _note_error(store: Store, key: str, error: BaseException) -> None:
    # The claim is open with or without this note, and the app must get the action's error.
    with suppress(Exception):
        store.note_error(key, type(error).__qualname__)


def _stored_result(row: Row) -> Any:
    if row.result is None:
        unknown = OutcomeUnknown(_claim(row))
        recording.record_refusal(row.key, unknown)
        raise unknown
    recording.record_hit(row.key, row.effects)
    return json.loads(row.result)


def _claim(row: Row) -> Claim:
    return Claim(row.key, datetime.fromisoformat(row.claimed_at), row.claimed_by, row.error)


def _checked(key: object, action: object) -> str:
    """A call that is plainly wrong must leave no claim behind."""
    if not isinstance(key, str):
        raise TypeError(f"A ledger's key is text that names the effect, not {type(key).__name__}.")
    if not key.strip() or "\0" in key or len(key.encode()) > _MAX_KEY_BYTES:
        raise ValueError(f"A ledger's key is 1 to {_MAX_KEY_BYTES} bytes of text, with no NUL.")
    if not callable(action):
        raise TypeError("Pass the action itself, such as `lambda: send(mail)`, not its result.")
    return key


def _as_json(key: str, result: object) -> str:
    try:
        return json.dumps(result, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise TypeError(
            f"The result for {key!r} is not JSON, so its claim stays open: {error}. "
            "Settle it with plain data, such as an id."
        ) from error
