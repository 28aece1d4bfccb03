"""One destination, for every renderer. The words hold users' text, and fields in backticks."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import NamedTuple

from twice.formats.inference.figures import UNSTATED
from twice_audit.cases import AuditedCase
from twice_audit.model.base import Money
from twice_audit.model.destinations import Correction, Destination, Example
from twice_audit.model.wording import as_datetime, counted, money

NONE_SEEN = (
    "Checkpoints do not show where an app writes. Record it with `twice run -- python app.py`."
)
_KINDS = {"http": "route", "sql": "table", "redis": "Redis key", "celery": "queue", "mail": "mail"}
_ROLES = {"declared": "declared", "effect": "write", "presumed": "presumed write", "read": "read"}
_UNITS = {"major": "in major units", "minor": "in minor units"}
_MOST_READINGS = 5


class ReadingView(NamedTuple):
    """How some of a destination's requests were read, told by the latest of them."""

    example: Example
    requests: int

    @property
    def role(self) -> str:
        reading = self.example.reading
        return _ROLES[reading.role] + ", harmless to repeat" * reading.is_idempotent

    @property
    def is_unpriced(self) -> bool:
        return self.example.reading.units == "unknown"

    @property
    def references(self) -> str:
        """Empty where Twice looks for none."""
        example = self.example
        if example.reading.role in ("read", "declared"):
            return ""
        named = (
            f"`{field}`" + (f" ({value})" if (value := example.fields.get(field)) else "")
            for field in example.reading.references
        )
        return ", ".join(named) or "none"

    @property
    def amount(self) -> str:
        example, reading = self.example, self.example.reading
        price = example.amount and money(
            Money(Decimal(example.amount), example.currency or UNSTATED)
        )
        if not reading.amount:
            if price:
                return f"{'declared' if reading.role == 'declared' else 'by its profile'} ({price})"
            return "" if reading.role in ("read", "declared") else "none"
        if self.is_unpriced:
            figure = example.fields.get(reading.amount)
            return f"`{reading.amount}` ({figure}), in major or minor units: not priced"
        currency = f", currency from `{reading.currency}`" if reading.currency else ""
        return f"`{reading.amount}` {_UNITS[reading.units or 'major']}{currency} ({price})"


class DestinationView(NamedTuple):
    destination: Destination
    correction: Correction

    @property
    def kind(self) -> str:
        return _KINDS.get(self.destination.usual.channel, "tool")

    @property
    def how_often(self) -> str:
        found = self.destination
        return f"{counted(found.requests, 'request')} in {counted(found.threads, 'thread')}"

    @property
    def readings(self) -> list[ReadingView]:
        """The commonest few."""
        return [ReadingView(*each) for each in self.destination.examples[:_MOST_READINGS]]

    @property
    def others(self) -> str:
        rest = sum(count for _, count in self.destination.examples[_MOST_READINGS:])
        return f"and {counted(rest, 'request')} with other fields" if rest else ""

    @property
    def corrected(self) -> list[str]:
        """What `twice.toml` settles."""
        role, fields = self.correction
        given = {"role": role, **fields._asdict()}
        return [name for name, value in given.items() if value is not None]

    def as_json(self) -> dict[str, object]:
        found, fields = self.destination, self.correction.fields
        return {
            "route": found.route,
            "channel": found.usual.channel,
            "requests": found.requests,
            "threads": found.threads,
            "fields": list(found.fields),
            "settings": {"role": self.correction.role, **fields._asdict()},
            "readings": [_reading_json(*each) for each in found.examples],
        }


def destination_views(index: AuditedCase, routes: Iterable[str]) -> Iterator[DestinationView]:
    profiles = index.case.profiles()
    for found in filter(None, map(index.destination, routes)):
        yield DestinationView(found, Correction.of(found, profiles))


def _reading_json(example: Example, requests: int) -> dict[str, object]:
    reading = example.reading
    return {
        "requests": requests,
        "role": reading.role,
        "idempotent": reading.is_idempotent,
        "references": reading.references,
        "amount": reading.amount,
        "units": reading.units,
        "currency": reading.currency,
        "latest": {
            "thread": example.thread,
            "time": as_datetime(example.time),
            "code": example.code,
            "fields": {name: value or None for name, value in example.fields.items()},
            "amount": example.amount,
            "currency": example.currency,
        },
    }
