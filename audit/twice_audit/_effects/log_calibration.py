"""How a log's names and clock relate to the app's, as its sure matches show."""

from dataclasses import dataclass, field
from functools import cached_property
from statistics import median_low

from msgspec import Struct

from twice_audit._effects.matching import CLOCK_SLACK, normal, same_scheme
from twice_audit.model.effects import Basis, Request
from twice_audit.model.provider import Record

_EXPORTERS = ("stripe", "adyen", "paypal", "square")
MOST_OFFSETS = 1001


class Sample(Struct, frozen=True, array_like=True, gc=False):
    """What one sure match shows of a log's names."""

    # The record's kind, with what the app calls it.
    kinds: tuple[str, str]
    provider: str | None
    shares_id: bool
    shares_subject: bool


def sample_of(record: Record, request: Request, basis: Basis) -> Sample:
    is_plain = bool(record.subject) and not record.provider
    return Sample(
        (record.kind, request.kind.lower()),
        request.provider and request.provider.lower(),
        basis == "id",
        is_plain and record.subject == normal(request.subject),
    )


def offset_of(record: Record, request: Request, basis: Basis) -> int | None:
    """How far the log's clock is ahead. A replay is told the id of a record that may be old."""
    is_timed = basis == "id" and request.outcome == "applied" and record.spread < CLOCK_SLACK
    return record.time - request.start if is_timed else None


@dataclass
class LogCalibration:
    """One for each plain or mapped log, and one for all the exports of a provider."""

    provider: str | None
    # A record's kind, with what the app calls it.
    kinds: set[tuple[str, str]] = field(default_factory=set)
    # What the app calls the provider.
    providers: set[str] = field(default_factory=set)
    shares_ids: bool = False
    shares_subjects: bool = False
    offsets: list[int] = field(default_factory=list)

    def learn(self, sample: Sample) -> None:
        self.kinds.add(sample.kinds)
        if sample.provider:
            self.providers.add(sample.provider)
        self.shares_ids |= sample.shares_id
        self.shares_subjects |= sample.shares_subject

    @cached_property
    def skew(self) -> int | None:
        """How far the log's clock is ahead. Ask only once all has been learned."""
        return median_low(self.offsets) if self.offsets else None

    def on_our_clock(self, record: Record, slack: int = CLOCK_SLACK) -> tuple[int, int]:
        time = record.time - (self.skew or 0)
        return time - slack, time + record.spread + slack

    def is_kind(self, kind: str, request: Request) -> bool:
        return kind == request.kind.lower() or (kind, request.kind.lower()) in self.kinds

    def is_addressed_by(self, request: Request) -> bool:
        """False if the request is known to have gone to some other provider."""
        name = (request.provider or "").lower()
        if not name or name == self.provider or name in self.providers:
            return True
        return not (self.providers or (self.provider and name in _EXPORTERS))

    def contradicts_id(self, record: Record, request: Request) -> bool:
        told = request.provider_id
        return bool(told and record.has_id and (self.shares_ids or same_scheme(told, record.id)))

    def contradicts_subject(self, record: Record, subject: str | None) -> bool:
        """An export names the payment and the app names the return: that is no contradiction."""
        if not subject or not record.subject or subject in record.names:
            return False
        return self.shares_subjects or same_scheme(subject, record.subject)
