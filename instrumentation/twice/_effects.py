"""`twice.effect`: the app's own word that a block of code changes the outside world."""

import logging
import sys
from decimal import Decimal, InvalidOperation
from enum import Enum
from types import FrameType, TracebackType
from typing import Self

from twice import _faults, _spans
from twice._code import frame_location
from twice._ledger.recording import note_in_ledger
from twice._off_loop import awaited, in_the_background, putting_off, waited_for
from twice._outcomes import is_control_flow
from twice._spans import Span, never_raises
from twice.formats import attributes as names
from twice.formats.otlp import is_spellable

log = logging.getLogger("twice")

# ISO 4217's code for "no currency".
NO_CURRENCY = "XXX"


class Call:
    """One try at an effect. Each mark speaks of the last request made in the block."""

    def __init__(self, declared: dict[str, object]) -> None:
        self._declared = declared
        self._span: Span | None = None
        self._mark: str | None = None
        self._provider_id: object = None

    def applied(self, id: object = None) -> None:
        """The provider did it now. `id` is the provider's name for what it did."""
        self._mark, self._provider_id = "applied", id

    def replayed(self, id: object = None) -> None:
        """The provider had done it before, and only repeated its answer."""
        self._mark, self._provider_id = "replayed", id

    def refused(self) -> None:
        """This request certainly changed nothing."""
        self._mark, self._provider_id = "refused", None

    def unknown(self) -> None:
        """This request may or may not have been applied."""
        self._mark, self._provider_id = "unknown", None

    def __enter__(self) -> Self:
        # A loop hands the record to the system, and a request in the block awaits its own sync.
        with in_the_background():
            self._start(sys._getframe(1))
        if self._span and not self._span.sink.journal.is_open:
            waited_for(never_raises(self._span.sink.journal.open))
        self._enter()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._exit(error)

    async def __aenter__(self) -> Self:
        with putting_off() as jobs:
            self._start(sys._getframe(1))
        try:
            await awaited(*jobs)
        except BaseException as cancelled:
            self.refused()
            self._end(cancelled)
            raise
        self._enter()
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._exit(error)

    def _enter(self) -> None:
        try:
            if self._span:
                _faults.injector.entering(self._span)
        except ConnectionError as fault:
            self.refused()
            self._end(fault)
            raise

    def _exit(self, error: BaseException | None) -> None:
        try:
            if self._span and error is None:
                provider_id = never_raises(_text)(self._provider_id)
                _faults.injector.leaving(self._span, self._mark or "applied", provider_id)
        except ConnectionError as fault:
            self.unknown()
            error = fault
            raise
        finally:
            self._end(error)

    @never_raises
    def _start(self, caller: FrameType) -> None:
        self._span = self._mark = self._provider_id = None
        if not (sink := _spans.recorder):
            return
        declared = {name: _text(value) for name, value in self._declared.items()}
        amount = declared[names.AMOUNT] = _amount(declared[names.AMOUNT])
        currency = (declared[names.CURRENCY] or NO_CURRENCY).strip().upper()
        declared[names.CURRENCY] = currency if amount else None
        self._span = Span(
            sink,
            "effect",
            f"effect {declared[names.KIND]}",
            {**declared, **frame_location(caller)},
            parent=_spans.innermost(),
            durable=True,
        )
        self._span.activate()
        note_in_ledger(self._span)

    @never_raises
    def _end(self, error: BaseException | None) -> None:
        if not (span := self._span):
            return
        span.deactivate()
        span.set({names.MARKED: bool(self._mark), names.PROVIDER_ID: _text(self._provider_id)})
        outcome = self._mark or ("applied" if error is None else "unknown")
        span.end(outcome, None if is_control_flow(error) else error)


def effect(
    kind: str,
    subject: object,
    *,
    key: object = None,
    amount: Decimal | str | int | None = None,
    currency: str | None = None,
    provider: str | None = None,
) -> Call:
    """Declare that the `with` block makes one intended change, such as a refund.

    `subject` is the business id of that one change: the same kind and subject, in any thread, is
    the same effect. `key` is the idempotency key that the block sends, and `amount` is in major
    units. Does nothing unless Twice is instrumenting, and never raises.
    """
    return Call(
        {
            names.KIND: kind,
            names.SUBJECT: subject,
            names.KEY: key,
            names.AMOUNT: amount,
            names.CURRENCY: currency,
            names.PROVIDER: provider,
        }
    )


def _text(value: object) -> str | None:
    if isinstance(value, Enum):
        value = value.value
    return None if value is None else str(value)


def _amount(text: str | None) -> str | None:
    if text is None:
        return None
    try:
        if is_spellable(Decimal(text)):
            return str(Decimal(text))
    except InvalidOperation:
        pass
    log.warning("twice.effect: the amount %r is not a number, so it is left out", text)
    return None
