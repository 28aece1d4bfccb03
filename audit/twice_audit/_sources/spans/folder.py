"""What a folder of spans holds: files, and marks that say what is missing from them."""

import time
from dataclasses import dataclass
from pathlib import Path

from twice.formats.journal import LOST_SUFFIX, SETTINGS_IGNORED, SPANS_REFUSED
from twice_audit.model.base import Gap, Pointer

# The folder, inside a case's journal, that `twice collect` writes to.
RECEIVED = "received"
COLLECTOR_LOCK = ".lock"
# How the name of a file of exporters' batches begins.
BATCHES = "otlp-"
# NAME.open stands there until the worker that forwards NAME.jsonl has sent the last of it. It
# holds the time, in seconds, at which the copy last had all that the worker had written.
OPEN_SUFFIX = ".open"
SILENCE_SECONDS = 10

_MARKS = (LOST_SUFFIX, OPEN_SUFFIX)
_ENDINGS = tuple(name + packed for name in (".json", ".jsonl", ".ndjson") for packed in ("", ".gz"))
_CHECK = "against the provider's log"
# By a mark's name, or else its ending: what it says, and what to do.
_WORDS = {
    SETTINGS_IGNORED: (
        "The app recorded without its twice.toml, which was wrong, so requests may be misread",
        f"Correct the file and restart the app. Check that period {_CHECK}, then delete the mark.",
    ),
    SPANS_REFUSED: (
        "The collector refused spans that their sender does not send again",
        f"Its log says why. Check that day {_CHECK}, then delete the mark.",
    ),
    LOST_SUFFIX: (
        "The app could not write some of its journal, or lost a file of it, so records are missing",
        f"Give the journal room and leave its files in place, and check that period {_CHECK}.",
    ),
    OPEN_SUFFIX: (
        "A worker is silent or behind, and has not sent all of its journal",
        f"If its disk is gone, delete that mark once you have checked its end {_CHECK}.",
    ),
}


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
    what, fix = _WORDS.get(mark.name.partition("-")[0]) or _WORDS[mark.suffix]
    pointer = Pointer("file", mark.name)
    return Gap(f"lost:{mark.name}", f"{what} ({mark.name}).", fix, evidence=(pointer,))


def last_heard(mark: Path) -> float:
    """The time in a worker's mark, in seconds; 0 if its copy was never complete."""
    try:
        return float(mark.read_bytes())
    except FileNotFoundError:
        return time.time()
    except (OSError, ValueError):
        return 0


def _is_evidence(path: Path) -> bool:
    if path.suffix == OPEN_SUFFIX:
        return is_received(path) and time.time() - last_heard(path) > SILENCE_SECONDS
    wanted = path.suffix == LOST_SUFFIX or path.name.lower().endswith(_ENDINGS)
    # macOS leaves a ._NAME beside each file that it copies to another kind of disk.
    return wanted and not path.name.startswith("._") and path.is_file()
