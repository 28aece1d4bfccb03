"""Saying how one export is read, beside its first rows as they stand and as they would be read."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, time
from functools import cache, lru_cache
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

import streamlit as st
from msgspec.structs import replace

from twice.formats.inference.figures import CODES
from twice_audit.model.errors import AuditError
from twice_audit.model.provider import Record
from twice_audit.model.wording import counted, listed, money
from twice_audit.set_up.files import CaseFile
from twice_audit.set_up.previews import Grid, Reading, grid_of, reading_of
from twice_audit.set_up.settings import ColumnSettings, ProviderLogSettings, save_log
from twice_dashboard.app.address import go_to
from twice_dashboard.app.cases import OpenCase
from twice_dashboard.app.components import heading, notice, section, table
from twice_dashboard.app.markup import Content, prose, put, tag
from twice_dashboard.app.view import Links
from twice_dashboard.pages.set_up.status import ANSWERS, by_file_name
from twice_report.formats import when
from twice_report.text import one_line

_COLUMNS = {
    "created": "Date",
    "amount": "Amount",
    "subject": "Order or charge",
    "id": "Id of the refund",
    "currency": "Currency",
    "status": "Status",
}
_RARE_COLUMNS = {"time": "Time of day, if apart", "kind": "Kind", "key": "Idempotency key"}
_SIGNS = {"positive": "Positive", "negative": "Negative"}
_UNITS = {"major": "Whole units, as in 12.50", "minor": "Cents, as in 1250"}
_ROWS_SHOWN = 6
_MOST_VALUES = 100
_DAYS = (date(1970, 1, 1), date(2200, 1, 1))


class _Boxes:
    """Widgets that begin with what is saved for one file."""

    def __init__(self, file: CaseFile, grid: Grid) -> None:
        self.grid = grid
        self._file = file

    def key(self, name: str) -> str:
        return f"export-{name}-{self._file.folder.name}-{self._file.id}"

    def one(
        self,
        label: str,
        options: Iterable[str],
        saved: str | None,
        words: Callable[[str], str] = one_line,
        unset: str = "None",
    ) -> Any:
        # With no default, the box can be cleared.
        st.session_state.setdefault(self.key(label), saved)
        offered = list(dict.fromkeys((*options, *filter(None, [saved]))))
        return st.selectbox(label, offered, None, words, self.key(label), placeholder=unset)

    def values(self, label: str, column: str, saved: Sequence[str] | None) -> tuple[str, ...]:
        offered = list(dict.fromkeys((*self.grid.values(column)[:_MOST_VALUES], *(saved or ()))))
        key = self.key(label)
        return tuple(st.multiselect(label, offered, saved, one_line, key, accept_new_options=True))

    def columns(self, labels: dict[str, str], saved: ColumnSettings | None) -> dict[str, Any]:
        chosen = {}
        for (name, label), place in zip(labels.items(), _pairs(len(labels)), strict=False):
            with place:
                chosen[name] = self.one(label, self.grid.headings, getattr(saved, name, None))
        return chosen


def show_export(case: OpenCase, file: CaseFile, links: Links) -> None:
    saved = file.log
    assert saved
    heading(file.name, tag("a", "Back to the set-up", href=links.to("setup")))
    known = _has_known_format(case, file)
    try:
        grid = _grid(file.path, file.path.stat().st_mtime_ns)
    except (AuditError, OSError) as error:
        if not known:
            put(notice("critical", "Not a table", by_file_name(case, str(error))))
            return
        grid = Grid([], [])
    boxes = _Boxes(file, grid)
    with st.container(key="export"):
        left, right = st.columns((2, 3), gap="medium")
    with left:
        given = {} if known and not saved.columns else _ask_columns(boxes, saved)
        given |= _ask_options(boxes, saved, given.get("columns", {}).get("status") or "status")
    with right:
        section("The file")
        put(tag("div.preview", table(grid.headings, grid.rows[:_ROWS_SHOWN])))
        section("As Twice reads it")
        with st.container():
            chosen = _show_reading(case, file, given)
    if left.button("Save", type="primary", disabled=not chosen) and chosen:
        save_log(file.folder, chosen)
        case.note_change()
        go_to("setup", **links.kept)


@lru_cache(maxsize=4)
def _grid(path: Path, _modified: int) -> Grid:
    return grid_of(path)


def _has_known_format(case: OpenCase, file: CaseFile) -> bool:
    try:
        reading_of(file.path, ProviderLogSettings(file.written), case.case.profiles())
    except AuditError as error:
        return bool(error.question and error.question.setting in ANSWERS)
    return True


def _pairs(count: int) -> list[Any]:
    return [column for _ in range(0, count, 2) for column in st.columns(2)]


def _ask_columns(boxes: _Boxes, saved: ProviderLogSettings) -> dict[str, Any]:
    section("Columns", "Say which column holds what.")
    columns = boxes.columns(_COLUMNS, saved.columns)
    given: dict[str, Any] = {"columns": columns}
    currency, sign, marker, marks = _pairs(4)
    with currency:
        given["currency"] = boxes.one("Currency, if no column", sorted(CODES), saved.currency)
    with sign:
        given["sign"] = boxes.one(
            "A refund's sign", _SIGNS, saved.sign, _SIGNS.__getitem__, "Positive"
        )
    # The page asks for one such column, and keeps any others.
    first, *others = list((saved.only or {}).items()) or [("", ())]
    with marker:
        column = boxes.one(
            "Only rows where", boxes.grid.headings, first[0] or None, unset="Every row"
        )
    if column:
        with marks:
            if values := boxes.values("is one of", column, first[1] if column == first[0] else ()):
                others.insert(0, (column, values))
    given["only"] = dict(others) or None
    with st.expander("More columns"):
        columns |= boxes.columns(_RARE_COLUMNS, saved.columns)
        given["units"] = boxes.one(
            "Amounts are in", _UNITS, saved.units, _UNITS.__getitem__, _UNITS["major"]
        )
        kind = st.text_input("Each row is a", saved.kind or "refund", key=boxes.key("kind"))
    given["kind"] = saved.kind if columns["kind"] else kind.strip() or "refund"
    return given


def _ask_options(boxes: _Boxes, saved: ProviderLogSettings, status: str) -> dict[str, Any]:
    section("Options")
    given: dict[str, Any] = {}
    dates, decimals, paid, unpaid = _pairs(4)
    for name, label, place in (
        ("date_order", "Dates", dates),
        ("decimal_mark", "Numbers", decimals),
    ):
        with place:
            words = ANSWERS[name]
            given[name] = boxes.one(
                label, words, getattr(saved, name), words.__getitem__, "As the rows show"
            )
    given["time_zone"] = boxes.one("Time zone", _zones(), saved.time_zone, unset="As written")
    whole = [moment.date() for moment in (saved.complete_from, saved.complete_to) if moment]
    chosen = st.date_input(
        "Days that it covers in full", [*whole], *_DAYS, boxes.key("days"), format="YYYY-MM-DD"
    )
    if list(chosen) != whole:
        ends = [datetime.combine(*each) for each in zip(chosen, (time.min, time.max), strict=False)]
        given["complete_from"], given["complete_to"] = ends if len(ends) == 2 else (None, None)
    with paid:
        given["succeeded"] = (
            boxes.values("Statuses that mean paid", status, saved.succeeded) or None
        )
    with unpaid:
        given["failed"] = boxes.values("Statuses that mean not paid", status, saved.failed) or None
    return given


@cache
def _zones() -> list[str]:
    return sorted(zone for zone in available_timezones() if "/" in zone or zone == "UTC")


def _show_reading(
    case: OpenCase, file: CaseFile, given: dict[str, Any]
) -> ProviderLogSettings | None:
    """Returns the settings, if they read the file."""
    assert file.log
    if columns := given.get("columns"):
        if lacking := [_COLUMNS[name] for name in ("created", "amount") if not columns[name]]:
            put(notice("info", "Next", f"Choose a column for {listed(lacking)}."))
            return None
        given = given | {"columns": ColumnSettings(**columns)}
    chosen = replace(file.log, **given)
    try:
        reading = reading_of(file.path, chosen, case.case.profiles())
    except AuditError as error:
        if (question := error.question) and question.setting in ANSWERS:
            box = "Dates" if question.setting == "date_order" else "Numbers"
            asked = by_file_name(case, question.text), f" Say which under {box}."
            put(notice("warning", "A question", asked))
        else:
            put(notice("critical", "Not read", by_file_name(case, str(error))))
        return None
    put(tag("div.reading", _outcome(reading)))
    return chosen


def _outcome(reading: Reading) -> Content:
    def row(record: Record) -> tuple[Content, ...]:
        return (
            tag("span.nowrap", when(record.time)),
            record.id if record.has_id else None,
            record.subject,
            "Paid" if record.status == "done" else "Not paid",
            money(record.money) if record.money else None,
        )

    records, rejected = reading.records, reading.rejected
    counts = (
        f"As a {reading.format}, its first rows give {counted(len(records), 'record')}; "
        f"{reading.skipped:,} are left out and {len(rejected):,} cannot be read."
    )
    headers = ("When", "Id", "Order or charge", "Status", "Amount")
    reasons = ((each.pointer.at, prose(each.reason)) for each in rejected[:_ROWS_SHOWN])
    return (
        tag("p.toned.warn" if rejected or not records else "p.quiet", counts),
        table(headers, map(row, records[:_ROWS_SHOWN]), ("Amount",)) if records else None,
        table(("Row", "Why it cannot be read"), reasons) if rejected else None,
    )
