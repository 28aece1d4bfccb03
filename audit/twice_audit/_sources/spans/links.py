"""Files that other files name, so that a missing one shows though no audit ever saw it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from twice.formats.journal import NEXT, PREVIOUS, REMOVED, SUFFIX
from twice_audit._sources.spans.folder import Damage, is_unfinished
from twice_audit.model.base import Gap, Pointer

_RESTORE = "Restore it from a backup, or check that period against the provider's log."


class Link(NamedTuple):
    """Names are as they were written, so a file may be renamed, gzipped or moved."""

    file: str
    way: str
    other: str


class LinkedFile(NamedTuple):
    path: Path
    links: tuple[Link, ...]
    lines: int
    # Whether it has changed since it was read.
    is_growing: bool


def missing_files(files: Sequence[LinkedFile], *, in_a_pack: bool) -> Iterator[Damage]:
    """Whole threads may be in what is missing, so these are gaps of the whole case."""
    known = {link for file in files for link in file.links}
    named = {link.file for link in known}
    unsettled = {file.path.stem for file in files if file.is_growing or is_unfinished(file.path)}
    read = {file.path.stem for file in files}
    for file in files:
        for own, way, other in file.links:
            if other in unsettled:
                continue
            if way == NEXT:
                # It may have been begun since the folder was listed.
                is_new = other not in read and (file.path.parent / f"{other}{SUFFIX}").exists()
                if not is_new and Link(other, PREVIOUS, own) not in known:
                    yield _missing(other, f"in which {file.path.name} goes on, is missing")
            elif way == PREVIOUS:
                # The link alone is what a kill during a rotation leaves.
                if file.lines > 1 and Link(other, NEXT, own) not in known:
                    yield _missing(other, f"which came before {file.path.name}, is missing or cut")
            # A pack of some threads withholds the records of removals.
            elif way == REMOVED and other and other not in named and not in_a_pack:
                yield _missing(other, "which records what was pruned or forgotten, is missing")


def _missing(name: str, what: str) -> Damage:
    file = f"{name}{SUFFIX}"
    evidence = (Pointer("file", file),)
    return Damage(
        Gap(f"missing:{name}", f"The journal {file}, {what}.", _RESTORE, None, evidence), ()
    )
