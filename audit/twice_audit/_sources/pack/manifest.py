"""`manifest.json`: what a pack says of itself, and whether its files bear that out."""

import os
from collections.abc import Iterator
from functools import lru_cache
from hashlib import file_digest
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from twice_audit.model.errors import AuditError
from twice_audit.model.packs import Manifest

FILE_NAME = "manifest.json"
EVIDENCE = "evidence"
SIGNATURE = "manifest.jws"
AUDIT = "audit.json"
FORMAT = 2
_MAX_BYTES = 64 * 2**20


class _Versioned(Struct):
    format: int


def is_pack(folder: Path) -> bool:
    return os.path.lexists(folder / FILE_NAME) and os.path.lexists(folder / EVIDENCE)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    files = {name: digest(folder / name) for name in files_in(folder)}
    text = msgspec.json.encode(replace(manifest, files=files))
    (folder / FILE_NAME).write_bytes(msgspec.json.format(text) + b"\n")


def read_manifest(folder: Path) -> Manifest:
    if FILE_NAME not in files_in(folder):
        raise AuditError(f"{folder} is not a pack: it has no {FILE_NAME}.")
    try:
        with (folder / FILE_NAME).open("rb") as file:
            text = file.read(_MAX_BYTES)
        if (version := msgspec.json.decode(text, type=_Versioned).format) > FORMAT:
            raise AuditError(f"The pack is in format {version}. Upgrade Twice to read it.")
        return msgspec.json.decode(text, type=Manifest)
    except (OSError, msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise AuditError(
            f"The pack's {FILE_NAME} cannot be read ({error}). Ask for a new pack."
        ) from error


def altered_files(folder: Path, manifest: Manifest) -> Iterator[tuple[str, str]]:
    """Each file that is not as the manifest has it, and how. Only files found there are opened."""
    present = files_in(folder)
    unlisted = (FILE_NAME, SIGNATURE) if manifest.signer else (FILE_NAME,)
    for name in present:
        if name in manifest.files and digest(folder / name) != manifest.files[name]:
            yield name, "does not match its SHA-256 in the manifest"
        elif name not in manifest.files and name not in unlisted:
            yield name, "is not in the manifest"
    for name in sorted(manifest.files.keys() - set(present)):
        yield name, "is missing"


def files_in(folder: Path) -> list[str]:
    """Raises AuditError at a link, which could lead outside the pack."""
    names = []
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if path.is_symlink() or not (path.is_file() or path.is_dir()):
            raise AuditError(f"{name} is a link or a device, and a pack holds only plain files.")
        if path.is_file():
            names.append(name)
    return sorted(names)


def digest(path: Path) -> str:
    try:
        found = path.stat()
        return _digest(path, (found.st_size, found.st_mtime_ns, found.st_ctime_ns))
    except OSError as error:
        raise AuditError(f"{path} cannot be read: {error.strerror}.") from error


# The dashboard finds its cases anew every few seconds.
@lru_cache(maxsize=2**17)
def _digest(path: Path, stamp: object) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
