"""A receipt for the files that the demo made in a case, so that it replaces those and no others."""

import hashlib
from pathlib import Path
from typing import Literal

import msgspec

from twice_audit.model.errors import AuditError
from twice_samples.recording import CHECKPOINTS, JOURNAL, PROVIDER_LOG, SETTINGS

RECEIPT = ".twice-demo.json"


class _Receipt(msgspec.Struct):
    format: Literal[1]
    sha256: dict[str, str]


def write_receipt(case: Path) -> None:
    (case / RECEIPT).write_bytes(msgspec.json.encode(_Receipt(1, _evidence_digests(case))))


def replaceable_files(case: Path) -> list[Path]:
    """The evidence that an earlier demo left. Raises AuditError if any is someone else's.

    Other files in a demo's case, such as notes and the index, are not in the way and stay.
    """
    if not case.exists() or not any(case.iterdir()):
        return []
    try:
        made = msgspec.json.decode((case / RECEIPT).read_bytes(), type=_Receipt).sha256
    except (FileNotFoundError, msgspec.DecodeError):
        raise _in_the_way(f"{case} holds files that the demo did not make") from None
    found = _evidence_digests(case)
    for name, digest in found.items():
        if made.get(name) != digest:
            raise _in_the_way(f"{case / name} was added or changed after the demo ran")
    return [case / name for name in found]


def _evidence_digests(case: Path) -> dict[str, str]:
    paths = [
        case / SETTINGS,
        case / CHECKPOINTS,
        case / PROVIDER_LOG,
        *case.glob(f"{JOURNAL}/**/*"),
    ]
    # A reader leaves SQLite's write-ahead log empty; anything in it is a change to the database.
    paths += [log for log in case.glob(f"{CHECKPOINTS}-wal") if log.stat().st_size]
    return {path.relative_to(case).as_posix(): _digest(path) for path in paths if path.is_file()}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _in_the_way(problem: str) -> AuditError:
    return AuditError(f"{problem}. Move it away, or give the demo another folder.")
