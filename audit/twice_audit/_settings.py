"""`twice.toml`: where a case's evidence is, and how to read it."""

import tomllib
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from twice_audit._errors import AuditError

FILE_NAME = "twice.toml"


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the file. A key that is not known is a mistake, not something to skip."""


class EvidenceSettings(Table, frozen=True):
    checkpoints: tuple[str, ...] = ()
    spans: tuple[str, ...] = ()


class ProviderLogSettings(Table, frozen=True):
    path: str
    # The period for which the log holds everything that the provider did.
    complete_from: datetime | None = None
    complete_to: datetime | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    decimal_mark: Literal[".", ","] | None = None


class StateSettings(Table, frozen=True):
    trail: str | None = None


class Settings(Table, frozen=True):
    evidence: EvidenceSettings = EvidenceSettings()
    provider_log: tuple[ProviderLogSettings, ...] = ()
    state: StateSettings = StateSettings()
    # Instrumentation reads these two as well, so `twice._profiles` parses them.
    providers: dict[str, Any] = {}
    routes: dict[str, Any] = {}


def read_settings(path: Path) -> Settings:
    try:
        return msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), Settings)
    except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise AuditError(f"{path}: {error}. docs/settings.md lists every key.") from error
