"""What Twice knows of one provider. docs/capture.md explains each key."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta, Struct

from twice.formats.inference.figures import DECIMALS
from twice.formats.profiles.routes import Route, fits, precision

_AMOUNT = re.compile(r"-?[0-9]{1,18}(\.[0-9]{1,9})?")
_CURRENCY = re.compile(r"[A-Za-z]{3,5}")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) *(s|m|h|d)(?:ec(?:ond)?s?|in(?:ute)?s?|ours?|ays?)?")


class Duration(float):
    """Seconds, written with a unit."""

    @classmethod
    def parse(cls, written: object) -> "Duration":
        if not (parts := _DURATION.fullmatch(str(written).strip().lower())):
            raise ValueError(f'{written!r} is not a length of time such as "5m", "24h" or "7d"')
        return cls(float(parts[1]) * _SECONDS[parts[2]])


class Write(Struct, frozen=True, forbid_unknown_fields=True):
    """A route that changes something. Fields are dotted names; `a|b` takes the first found."""

    route: Route
    kind: str | None = None
    subject: str = ""
    amount: str = ""
    currency: str = ""
    # A key of the route's own, which outranks the provider's.
    key_field: str = ""
    key_window: Duration | None = None
    # Whether a good answer says only that the request has arrived.
    receipt: bool = False


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    hosts: tuple[str, ...] = ()
    # How the provider's SDK is known when it is pointed at another host.
    headers: dict[str, str] = {}
    keys: bool = True
    key_header: str = ""
    key_field: str = ""
    key_window: Duration | None = None
    # The headers or fields that name the account within which a key is unique.
    account: tuple[str, ...] = ("*Tenant-Id", "*Account-Id", "*Merchant-Id", "*Organization-Id")
    # The headers that hold a credential which stays the same from call to call.
    credential: tuple[str, ...] = ("Authorization", "*API-Key")
    replay_header: str = "Idempotent-Replayed"
    id_field: str = "id|data.id"
    id_header: str = ""
    # A field that is false in a refusal, for a provider that answers 200 to everything.
    ok_field: str = ""
    # By field, the values with which a 2xx says that nothing was done, or nothing yet.
    refusals: dict[str, tuple[str, ...]] = {}
    receipts: dict[str, tuple[str, ...]] = {}
    refused: tuple[Annotated[int, Meta(ge=100, le=599)], ...] = ()
    units: Literal["major", "minor"] = "major"
    decimals: dict[str, Annotated[int, Meta(ge=0, le=18)]] = {}
    reads: tuple[Route, ...] = ()
    effects: tuple[Write, ...] = ()

    def serves(self, host: str) -> bool:
        return any(fits(pattern, host) for pattern in self.hosts)

    def signs(self, headers: Mapping[str, str]) -> bool:
        """Whether these headers, named in lower case, are those of the provider's SDK."""
        return any(
            name.lower() in headers and fits(pattern, headers[name.lower()])
            for name, pattern in self.headers.items()
        )

    def write(self, method: str, host: str, path: str) -> Write | None:
        """The first of `effects` that matches, unless one of `reads` is more precise."""
        read = precision(self.reads, method, host, path)
        floor = max(read, 0)
        closer = (w for w in self.effects if precision([w.route], method, host, path) >= floor)
        return next(closer, None)

    def only_reads(self, method: str, host: str, path: str) -> bool:
        return any(route.match(method, host, path) for route in self.reads)

    def money(self, amount: str | None, currency: str | None) -> tuple[Decimal, str] | None:
        """An amount as the provider writes it, in major units, with its currency's code."""
        if not (
            amount and _AMOUNT.fullmatch(amount) and currency and _CURRENCY.fullmatch(currency)
        ):
            return None
        code = currency.upper()
        decimals = DECIMALS | {name.upper(): count for name, count in self.decimals.items()}
        return Decimal(amount).scaleb(-decimals.get(code, 2) if self.units == "minor" else 0), code
