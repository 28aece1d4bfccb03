"""Whether an index still says what a new audit would."""

import os
import sqlite3
import time
from collections.abc import Iterable
from functools import cache
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct

import twice
from twice_audit._case import Case
from twice_audit._errors import AuditError
from twice_audit._index import rows
from twice_audit._sources.checkpoints import is_server, open_store
from twice_audit._sources.journal import journal_files


class Freshness(Struct, frozen=True):
    files: str
    stores: str
    # The databases that the journal led to, and the places where it led to none.
    noted: tuple[str, ...]
    missing: list[str]
    valid_until: int | None


def is_fresh(db: sqlite3.Connection, case: Case) -> bool:
    try:
        known = rows.get_fact(db, "freshness", Freshness)
    except (sqlite3.OperationalError, TypeError, msgspec.MsgspecError):
        return False
    return (
        (known.valid_until is None or time.time_ns() < known.valid_until)
        and known.files == snapshot_files(case)
        and not any(map(os.path.isfile, known.missing))
        and known.stores == snapshot_stores((*case.checkpoints, *known.noted))
    )


def snapshot_files(case: Case) -> str:
    """Changes with the settings, the journals, the logs, and Twice's own code."""
    places = filter(None, (case.journal, *case.spans))
    files = [file for place in places for file in journal_files(Path(place))]
    settings = (
        case.settings.state,
        case.settings.approval,
        case.settings.providers,
        case.settings.routes,
        case.provider_logs,
    )
    stamps = _stamps((*files, *(log.path for log in case.provider_logs)))
    return sha256(repr((_code_version(), settings, stamps)).encode()).hexdigest()


def snapshot_stores(locations: Iterable[str]) -> str:
    """A file's times miss a write in the same tick; fingerprints miss a row changed in place."""
    digest = sha256()
    for location in locations:
        if not is_server(location):
            digest.update(repr(_stamps((location, f"{location}-wal"))).encode())
        try:
            with open_store(location) as store:
                digest.update(repr(store.location).encode())
                for fingerprint in store.fingerprints():
                    digest.update(repr(fingerprint).encode())
        except AuditError as error:
            digest.update(repr(error).encode())
    return digest.hexdigest()


@cache
def _code_version() -> object:
    """The index's version. Any change to the code that derives it makes another."""
    packages = (Path(twice.__file__).parent, Path(__file__).parents[1])
    files = (file for package in packages for file in package.rglob("*"))
    return _stamps(sorted(file for file in files if file.suffix in (".py", ".toml")))


def _stamps(files: Iterable[str | Path]) -> list[tuple[object, ...]]:
    stamps: list[tuple[object, ...]] = []
    for file in files:
        try:
            stat = os.stat(file)
        except OSError:
            continue
        stamps.append((str(file), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return stamps
