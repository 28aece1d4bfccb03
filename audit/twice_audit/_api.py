"""`twice_audit.audit`: the command's result, in Python."""

import copy
from collections.abc import Iterable
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from twice_audit import _document
from twice_audit._case import Day, StrPath, find_case, period_of
from twice_audit._opening import open_index, refresh_in_child
from twice_audit._reviews.overlay import read_reviews

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = {
    "threads": "thread verdict checkpoints effects gaps invocations state version",
    "effects": "id kind subject threads requests delivered_min delivered_max amount currency "
    "nature keys outcomes records",
    "findings": "id rule severity certainty threads node runs at_least causes effect kind subject "
    "time message evidence review",
}


class Audit:
    """What `twice audit --format json` prints, as a dict or as DataFrames."""

    def __init__(self, document: dict[str, Any]) -> None:
        self._document = document

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self._document)

    @property
    def totals(self) -> dict[str, Any]:
        totals: dict[str, Any] = copy.deepcopy(self._document["totals"])
        return totals

    @property
    def threads(self) -> "pd.DataFrame":
        """One row for each thread, worst first."""
        return _frame("threads", self._document["threads"])

    @property
    def effects(self) -> "pd.DataFrame":
        """One row for each effect. `amount` is a Decimal."""
        rows = (
            {
                **effect,
                "delivered_min": effect["delivered"]["min"],
                "delivered_max": effect["delivered"]["max"],
                "amount": effect["amount"] and Decimal(effect["amount"]),
            }
            for effect in self._document["effects"]
        )
        return _frame("effects", rows)

    @property
    def findings(self) -> "pd.DataFrame":
        """One row for each finding, worst first."""
        frame = _frame("findings", self._document["findings"])
        return frame.astype({"runs": "Int64", "at_least": "boolean", "time": "datetime64[us, UTC]"})

    def __repr__(self) -> str:
        verdicts = self._document["totals"]["verdicts"]
        return f"<Audit: {', '.join(f'{count} {verdict}' for verdict, count in verdicts.items())}>"


def audit(
    case: StrPath | None = None,
    *,
    checkpoints: StrPath | Iterable[StrPath] | None = None,
    spans: StrPath | Iterable[StrPath] = (),
    provider_log: StrPath | Iterable[StrPath] = (),
    from_date: Day = None,
    to_date: Day = None,
    time_zone: str | None = None,
) -> Audit:
    """Audit a case, or the evidence that is named, as `twice audit` does.

    `from_date`, `to_date` and `time_zone` are its `--from`, `--to` and `--time-zone`.
    It is safe to call while this process has the checkpointer open. Raises AuditError where the
    command would exit with 2.
    """
    found = find_case(case, checkpoints=checkpoints, spans=spans, provider_logs=provider_log)
    period = period_of(found, from_date, to_date, time_zone)
    with open_index(found, refresher=refresh_in_child) as index:
        index.keep_to(period)
        reviews = read_reviews(found, index)
        lists = {name: list(items) for name, items in _document.sections(index, reviews).items()}
        return Audit({**_document.head(index, reviews), **lists})


def _frame(name: str, rows: Iterable[dict[str, Any]]) -> "pd.DataFrame":
    # pandas takes half a second to import, which the command line must not cost.
    import pandas as pd

    return pd.DataFrame(copy.deepcopy(list(rows)), columns=_COLUMNS[name].split())
