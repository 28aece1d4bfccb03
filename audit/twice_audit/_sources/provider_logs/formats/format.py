"""What a format is."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from twice_audit._sources.provider_logs.tables import Layout, Row, heading, keyword, quoted
from twice_audit.model.provider import Measure, Status

Cells = Mapping[str, str]

# In English, and in the languages of PayPal's exports.
_HAPPENED = re.compile(
    r"|ok|done|success(ful)?|succeeded|completed?|paid( out)?|settled|settling|processed|applied"
    r"|(partially )?refunded|sent|delivered|posted|booked|cleared|issued|executed|captured|credited"
    r"|approved|accepted|confirmed|pending|processing|requires action|submitted for settlement"
    r"|abgeschlossen|erfolgreich|gebucht|bezahlt|ausstehend|offen|(zurück)?erstattet"
    r"|complet(ad|at)[oa]|pendiente|reembolsad[oa]|terminée?|effectuée?|en attente|remboursée?"
    r"|in sospeso|rimborsat[oa]|voltooid|in behandeling|terugbetaald"
)
_DID_NOT_HAPPEN = re.compile(
    r"fail(ed|ure)?|cancel(l?ed)?|declined|denied|refused|rejected|reversed|void(ed)?|error(ed)?"
    r"|expired|removed|aborted|unsuccessful|abgelehnt|storniert|fehlgeschlagen|entfernt"
    r"|(denegad|rechazad|cancelad|anulad|rifiutat|negat|annullat|stornat)[oa]|refusée?|annulée?"
    r"|geweigerd|geannuleerd|mislukt"
)
# Between a status and its reason.
_REASON = re.compile(r" [-\u2013] |[:;,(]")


def word(cells: Cells, field: str) -> str:
    return keyword(cells.get(field, ""))


def by_status(cells: Cells) -> Status:
    """Raises ValueError for a word that is not known, which thus confirms nothing."""
    if status := _meaning(cells.get("status", "")):
        return status
    raise ValueError(
        f"the status {quoted(cells['status'])} is not known; list it under `succeeded` or "
        "`failed` in twice.toml"
    )


@lru_cache(maxsize=256)
def _meaning(status: str) -> Status | None:
    said = heading(status)
    if _DID_NOT_HAPPEN.fullmatch(_REASON.split(said)[0].strip()):
        return "failed"
    return "done" if _HAPPENED.fullmatch(said) else None


@dataclass(frozen=True, kw_only=True)
class Format:
    """A layout, and how to take its rows.

    The fields that become a record are `id`, `entry`, `created`, `time`, `zone`, `kind`, `subject`,
    `amount`, `currency`, `key`, `intent`, `customer` and `description`. A charge may also have the
    sum `refunded`. A `type` names the rows that are skipped. A `batch`, of an `account`, marks
    rows that were settled together, and `logged` when a row was written, in seconds.
    Any other is for the format's own functions.
    """

    name: str
    layout: Layout
    provider: str | None = None
    # Of every record, where no column says.
    kind: str | None = None
    # Makes fields of those that only this format has.
    prepare: Callable[[dict[str, str]], dict[str, str]] | None = None
    # Of a row that is no effect: the id of the charge that it shows, if it shows one.
    charge: Callable[[Cells], str | None] = lambda cells: None
    # None for a row that is no effect. Raises ValueError for one that may be.
    status: Callable[[Cells], Status | None] = by_status
    measure: Callable[[Cells], Measure] = lambda cells: "paid"
    # Whether it lists effects only once they are settled, which may be days after they were made.
    is_settlement: bool = False
    units: Literal["major", "minor"] = "major"
    # Of an effect's amount.
    sign: Literal["positive", "negative", "either"] = "positive"
    # Whether its times are in the account's zone, rather than in UTC.
    is_local: bool = False
    # Why the rows cannot be all that the provider did, if they show it.
    lack: Callable[[Iterable[Row]], str | None] | None = None
