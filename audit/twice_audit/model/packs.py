"""A pack's manifest. It is stored: a field keeps its meaning."""

from datetime import datetime

from msgspec import Struct


class Manifest(Struct, frozen=True, kw_only=True):
    format: int
    case: str
    # The pack is always audited as of this time.
    made: datetime
    versions: dict[str, str]
    # The threads that were asked for (none: the whole case), and those that came with them.
    chosen: tuple[str, ...]
    linked: tuple[str, ...]
    is_masked: bool = False
    # Where its evidence alone does not lead to what the whole case's did.
    departures: tuple[str, ...] = ()
    # The SHA-256 of every other file, by its path in the pack.
    files: dict[str, str] = {}
