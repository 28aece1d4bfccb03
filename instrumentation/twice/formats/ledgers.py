"""Where the guard of a case keeps its claims."""

import os
from pathlib import Path

from twice.formats import private_files
from twice.formats.databases import SERVER_SCHEMES, checked_location

LEDGER_VARIABLE = "TWICE_LEDGER"
# Set by `twice run --guard`, to the ledger's location.
GUARD_VARIABLE = "TWICE_RUN_GUARD"

_OWN_LEDGER, _LEDGER_NOTE = "ledger.sqlite", "ledger.txt"


def ledger_of(case: Path, given: str | os.PathLike[str] | None = None) -> str:
    """Raises ValueError if that is no ledger."""
    return checked_location(given or os.getenv(LEDGER_VARIABLE) or case / _OWN_LEDGER)


def note_ledger(case: Path, location: str) -> None:
    """So that whoever reads the case finds a ledger that is not its own. It has no password."""
    note = case / _LEDGER_NOTE
    if location == os.path.abspath(case / _OWN_LEDGER):
        note.unlink(missing_ok=True)
    elif noted_ledger(case) != (name := safe_name(location)):
        with open(note, "wb", opener=private_files.opener) as file:
            file.write(os.fsencode(name) + b"\n")


def noted_ledger(case: Path) -> str | None:
    note = case / _LEDGER_NOTE
    return os.fsdecode(note.read_bytes()).strip() if note.is_file() else None


def safe_name(location: str) -> str:
    """With no password."""
    if location.startswith(SERVER_SCHEMES):
        return f"postgresql://{location.split('://')[1].rpartition('@')[2].split('?')[0]}"
    return location
