"""Saving what a person says of a case: how to read an export, the approval limits, the state."""

from collections.abc import Iterable
from datetime import datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from msgspec import Struct, structs
from tomlkit.items import AoT, InlineTable

from twice_audit._settings import (
    FILE_NAME,
    ColumnSettings,
    Policy,
    ProviderLogSettings,
    Settings,
    StateSettings,
    read_settings,
)
from twice_audit._settings_file import editing
from twice_audit._sources.provider_logs.amounts import spellings
from twice_audit.model.errors import AuditError

__all__ = [
    "ColumnSettings",
    "Policy",
    "ProviderLogSettings",
    "StateSettings",
    "append_table",
    "as_written",
    "remove_policy",
    "save_limit",
    "save_log",
    "save_state",
    "settings_in",
]


def settings_in(folder: Path) -> Settings:
    path = folder / FILE_NAME
    return read_settings(path) if path.exists() else Settings()


def save_log(folder: Path, log: ProviderLogSettings) -> None:
    """In place of the table with the same `path`."""
    with editing((folder / FILE_NAME).resolve(), "provider_log") as settings:
        tables = [each for each in settings.get("provider_log", ()) if each["path"] == log.path]
        if not tables:
            raise AuditError("That file is no longer in the case.")
        for table in tables:
            _update(table, log)


def save_limit(
    folder: Path, kind: str, typed: str, currency: str, *, split_hours: float, gate: str | None
) -> Policy:
    """A kind has one limit in each currency. What else its policy says is kept."""
    if not (kind := kind.strip()):
        raise AuditError("Say what needs the approval, such as “refund”.")
    limit = Policy(
        kind, gate=gate, above=_amount(typed), currency=currency, split_hours=split_hours
    )
    with editing((folder / FILE_NAME).resolve(), "approval") as settings:
        own = [table for table in settings.get("approval", ()) if _is_for(table, limit)]
        given = as_written(limit)
        if own:
            keys = ["above", "split_hours", *["gate"] * bool(gate)]
            _update(own[0], limit, keys)
        else:
            append_table(settings, "approval", given)
    return limit


def remove_policy(folder: Path, policy: Policy) -> None:
    with editing((folder / FILE_NAME).resolve(), "approval") as settings:
        saved = settings_in(folder).approval
        if policy in saved:
            del settings["approval"][saved.index(policy)]


def save_state(folder: Path, state: StateSettings) -> None:
    with editing((folder / FILE_NAME).resolve(), "state") as settings:
        _update(settings.setdefault("state", tomlkit.table()), state)


def append_table(settings: Any, key: str, values: dict[str, Any]) -> None:
    tables = settings.setdefault(key, AoT([]))
    table = tomlkit.table() if isinstance(tables, AoT) else tomlkit.inline_table()
    table.update(values)
    tables.append(table)


def as_written(table: Struct) -> dict[str, Any]:
    """As a person would write it: with no key that is at its default."""
    values = ((field, getattr(table, field.name)) for field in structs.fields(table))
    return {f.name: _plain(value) for f, value in values if value not in (f.default, {})}


def _plain(value: object) -> object:
    if isinstance(value, Struct):
        return as_written(value)
    if isinstance(value, tuple):
        return list(map(_plain, value))
    if isinstance(value, datetime):
        is_whole_day = value.time() in (time.min, time.max) and not value.tzinfo
        return value.date() if is_whole_day else value
    return msgspec.to_builtins(value)


def _update(table: Any, values: Struct, keys: Iterable[str] = ()) -> None:
    given = as_written(values)
    for key in keys or values.__struct_fields__:
        if key not in given:
            table.pop(key, None)
        elif table.get(key) != given[key]:
            table[key] = _inline(value) if isinstance(value := given[key], dict) else value


def _inline(values: dict[str, Any]) -> InlineTable:
    table = tomlkit.inline_table()
    table.update(values)
    return table


def _is_for(table: Any, limit: Policy) -> bool:
    written = table["kind"].lower(), table.get("currency", "").upper()
    return written == (limit.kind.lower(), limit.currency)


def _amount(typed: str) -> Decimal:
    amounts = sorted(spellings(typed.strip()))
    if not amounts or amounts[0] < 0 or "-" in typed:
        raise AuditError("Write the limit as an amount of zero or more, such as 100 or 99.50.")
    if len(amounts) > 1:
        raise AuditError(
            f"“{typed}” could be {amounts[0]:f} or {amounts[-1]:f}. "
            "Write it with no mark between the thousands."
        )
    return amounts[0]
