"""What an index was made from, so that the next audit can tell what has changed."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from msgspec import Struct
from xxhash import xxh3_128

import twice
from twice_audit._case import Case


class Revision(Struct, frozen=True):
    # Differs once the index says something else.
    token: bytes
    # The databases that the journal led to.
    noted: tuple[str, ...]


def basis_of(case: Case) -> str:
    """All that bears on every thread. An index that was made on another basis is of no use."""
    settings = case.settings
    rules = (settings.state, settings.approval, settings.providers, settings.routes)
    return digest_of(code_version(), rules, case.journal, case.spans, case.provider_logs)


@cache
def code_version() -> str:
    """The index's version. Any change to the code that derives it makes another."""
    digest = xxh3_128()
    for package in (Path(twice.__file__).parent, Path(__file__).parents[1]):
        for file in sorted(file for file in package.rglob("*") if file.suffix in (".py", ".toml")):
            digest.update(file.read_bytes())
    return digest.hexdigest()


def stamp_of(files: Iterable[str | Path]) -> str:
    """Changes when one of the files is written, replaced, made or deleted."""
    return digest_of(*map(_stat, files))


def digest_of(*values: object) -> str:
    return xxh3_128(ascii(values).encode()).hexdigest()


def _stat(file: str | Path) -> tuple[int, ...] | None:
    try:
        stat = os.stat(file)
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
