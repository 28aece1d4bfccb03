"""What a folder of spans holds: files, and marks that say what is missing from them."""

import time
from dataclasses import dataclass
from pathlib import Path

from twice.formats.journal import LOST_SUFFIX
from twice_audit.model.base import Gap, Pointer

# The folder, inside a case's journal, that `twice collect` writes to.
RECEIVED = "received"
# NAME.open stands there until the worker that forwards NAME.jsonl has sent the last of it. It
# holds the time, in seconds, at which the copy last had all that the worker had written.
OPEN_SUFFIX = ".open"
SILENCE_SECONDS = 10

_MARKS = (LOST_SUFFIX, OPEN_SUFFIX)
_ENDINGS = tuple(name + packed for name in (".json", ".jsonl", ".ndjson") for packed in ("", ".gz"))


@dataclass(frozen=True)
class Damage:
    """A gap in a file, and the threads that were at work when it was made."""

    gap: Gap
    threads: tuple[str, ...]


def journal_files(path: Path) -> list[Path]:
    """The files of a folder, marks included; or the one file that is named."""
    return sorted(filter(_is_evidence, path.rglob("*"))) if path.is_dir() else [path]


def is_mark(path: Path) -> bool:
    return path.suffix in _MARKS


def is_received(path: Path) -> bool:
    """Whether it came over the network, and so from anyone."""
    return path.parent.name == RECEIVED


def is_unfinished(path: Path) -> bool:
    """Whether it is a forwarded journal whose worker has not said that there is no more."""
    return is_received(path) and path.with_suffix(OPEN_SUFFIX).exists()


def mark_gap(mark: Path) -> Gap:
    """Whole invocations may be among what is missing, so this is a gap of the whole case."""
    if mark.suffix == LOST_SUFFIX:
        what = f"The app could not write some of its journal, so records are missing ({mark.name})."
        fix = "Free space where the journal is kept, and check that period against the"
    else:
        what = f"A worker is silent or behind, and has not sent all of its journal ({mark.name})."
        fix = "If its disk is gone, delete that mark once you have checked its end against the"
    pointer = Pointer("file", mark.name)
    return Gap(f"lost:{mark.name}", what, f"{fix} provider's log.", evidence=(pointer,))


def _is_evidence(path: Path) -> bool:
    if path.suffix == OPEN_SUFFIX:
        return is_received(path) and _is_silent(path)
    wanted = path.suffix == LOST_SUFFIX or path.name.lower().endswith(_ENDINGS)
    # macOS leaves a ._NAME beside each file that it copies to another kind of disk.
    return wanted and not path.name.startswith("._") and path.is_file()


def _is_silent(mark: Path) -> bool:
    try:
        return time.time() - float(mark.read_bytes()) > SILENCE_SECONDS
    except FileNotFoundError:
        return False
    except (OSError, ValueError):
        return True
