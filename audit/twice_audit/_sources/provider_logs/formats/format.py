"""What a format is."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from twice_audit._sources.provider_logs.tables import Layout, Row, keyword
from twice_audit.model.provider import Status

Cells = Mapping[str, str]

_DID_NOT_HAPPEN = re.compile(r"fail(ed|ure)?|cancel(l?ed)?|declined|denied|refused|rejected")


def word(cells: Cells, field: str) -> str:
    return keyword(cells.get(field, ""))


def by_status(cells: Cells) -> Status:
    return "failed" if _DID_NOT_HAPPEN.fullmatch(word(cells, "status")) else "done"


@dataclass(frozen=True, kw_only=True)
class Format:
    """A layout, and how to take its rows.

    The fields that become a record are `id`, `entry`, `created`, `time`, `zone`, `kind`, `subject`,
    `amount`, `currency` and `key`. Any other is for the format's own functions.
    """

    name: str
    layout: Layout
    provider: str | None = None
    # Of every record, where no column says.
    kind: str | None = None
    # None for a row that is no effect.
    status: Callable[[Cells], Status | None] = by_status
    units: Literal["major", "minor"] = "major"
    # Of an effect's amount.
    sign: Literal["positive", "negative", "either"] = "positive"
    # Whether its times are in the account's zone, rather than in UTC.
    is_local: bool = False
    # Why the rows cannot be all that the provider did, if they show it.
    lack: Callable[[Iterable[Row]], str | None] | None = None
