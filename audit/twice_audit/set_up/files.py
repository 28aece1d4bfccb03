"""A case's files: listing them, taking in those that people send, and removing those again."""

import hashlib
import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path, PurePath
from typing import Literal, NamedTuple

import tomlkit

from twice_audit._files import replacing
from twice_audit._ids import stable_id
from twice_audit._settings import FILE_NAME, ProviderLogSettings
from twice_audit._settings_file import editing
from twice_audit._sources.checkpoints import is_server
from twice_audit._sources.spans.seen import Seen, chain_of
from twice_audit.model.errors import AuditError
from twice_audit.set_up.settings import append_table, settings_in

UPLOADS = "uploads"
Kind = Literal["checkpoints", "spans", "provider_log"]

_SQLITE = b"SQLite format 3\0"
_GZIP = b"\x1f\x8b"
_SPANS = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*[{\[].*"(resourceSpans|scopeSpans|traceID|spanId)"', re.DOTALL
)
_OPENING_BYTES = 2**16
_SIDE_FILES = ("-wal", "-journal")
# A browser numbers a file that it has downloaded before.
_SIDE_FILE = re.compile(r"(.+)(-wal|-journal|-shm)(?: ?\(\d+\))?[. ]*", re.DOTALL)
# Four bytes for each, a number and a side file's ending must fit a file system's 255.
_LONGEST_NAME = 56
_changing = threading.Lock()


class Upload(NamedTuple):
    name: str
    content: bytes


class CaseFile(NamedTuple):
    # As the settings have it. A server's may hold a password, so show `name` and link by `id`.
    written: str
    kind: Kind
    folder: Path
    log: ProviderLogSettings | None = None

    @property
    def id(self) -> str:
        return stable_id(self.kind, self.name if is_server(self.written) else self.written)

    @property
    def name(self) -> str:
        return "A database server" if is_server(self.written) else PurePath(self.written).name

    @property
    def path(self) -> Path:
        return self.folder / os.path.expanduser(self.written)

    @property
    def is_uploaded(self) -> bool:
        return PurePath(self.written).parts[:-1] == (UPLOADS,)

    @property
    def side_files(self) -> list[Path]:
        paths = (Path(f"{self.path}{suffix}") for suffix in _SIDE_FILES)
        return [path for path in paths if self.kind == "checkpoints" and os.path.isfile(path)]


def files_of(folder: Path) -> list[CaseFile]:
    settings = settings_in(folder)
    journal = ["journal"] * (folder / "journal").is_dir()
    return [
        *(CaseFile(path, "checkpoints", folder) for path in settings.evidence.checkpoints),
        *(CaseFile(path, "spans", folder) for path in (*journal, *settings.evidence.spans)),
        *(CaseFile(log.path, "provider_log", folder, log) for log in settings.provider_log),
    ]


def add_files(
    folder: Path, uploads: Sequence[Upload], noted: Sequence[str] = ()
) -> dict[str, str | None]:
    """Returns each one's name, with why it was left out if it was.

    `noted` are the databases that the journal leads to, which naming another would displace.
    """
    outcomes: dict[str, str | None] = {}
    databases: dict[str, Path] = {}
    with _changing:
        # SQLite finds a side file by its database's name, so that must be settled first.
        for upload in sorted(uploads, key=lambda each: bool(_SIDE_FILE.fullmatch(each.name))):
            outcomes.setdefault(upload.name, None)
            try:
                if side := _SIDE_FILE.fullmatch(upload.name):
                    owner = databases.get(side[1]) or _newest_named(folder, side[1])
                    _add_side_file(owner, side[2], upload.content)
                elif twin := _twin(folder, upload.content):
                    databases[upload.name] = twin.path
                    raise AuditError(f"The case has it already, as {twin.name}.")
                else:
                    databases[upload.name] = _add(folder, upload, noted)
            except AuditError as error:
                outcomes[upload.name] = str(error)
    return outcomes


def remove_file(file: CaseFile) -> None:
    if not file.is_uploaded:
        raise AuditError("Only a file that was uploaded can be removed.")
    with _changing:
        with editing((file.folder / FILE_NAME).resolve(), "evidence", "provider_log") as settings:
            holder = settings if file.log else settings.get("evidence", {})
            entries = holder.get(file.kind, [])
            for at in reversed(range(len(entries))):
                if (entries[at]["path"] if file.log else entries[at]) == file.written:
                    del entries[at]
        with suppress(AuditError):
            if file.kind == "spans" and (chain := chain_of(file.path)):
                Seen(file.folder, may_write=True).withdraw(chain)
        for path in (*file.side_files, file.path):
            path.unlink(missing_ok=True)


def _kind_of(content: bytes) -> Kind:
    if content.startswith(_SQLITE):
        return "checkpoints"
    is_spans = content.startswith(_GZIP) or _SPANS.match(content[:_OPENING_BYTES])
    return "spans" if is_spans else "provider_log"


def _add(folder: Path, upload: Upload, noted: Sequence[str]) -> Path:
    if not upload.content:
        raise AuditError("It is empty.")
    kind, place = _kind_of(upload.content), folder / UPLOADS
    place.mkdir(0o700, exist_ok=True)
    name = next(name for name in _names(upload.name) if not os.path.lexists(place / name))
    written = f"{UPLOADS}/{name}"
    with editing((folder / FILE_NAME).resolve(), "evidence", "provider_log") as settings:
        _write(place / name, upload.content)
        if kind == "provider_log":
            append_table(settings, kind, {"path": written})
        else:
            listed = settings.setdefault("evidence", tomlkit.table()).setdefault(kind, [])
            listed.extend([*(noted if kind == "checkpoints" and not listed else ()), written])
    return place / name


def _add_side_file(database: Path, suffix: str, content: bytes) -> None:
    # SQLite makes a -shm file anew, and an empty log holds no step.
    if suffix not in _SIDE_FILES or not content:
        return
    if not (path := Path(f"{database}{suffix}")).exists():
        _write(path, content)
    elif not _holds(path, content):
        raise AuditError(
            f"{database.name} has another {suffix} file. Remove that database, and add both anew."
        )


def _newest_named(folder: Path, name: str) -> Path:
    files = files_of(folder)
    known = {f.name: f.path for f in files if f.kind == "checkpoints" and f.is_uploaded}
    names = (name for name, _ in zip(_names(name), files, strict=False))
    if not (found := [known[name] for name in names if name in known]):
        raise AuditError(f"It is only part of a database. Add it together with {name}.")
    return found[-1]


def _twin(folder: Path, content: bytes) -> CaseFile | None:
    return next((f for f in files_of(folder) if f.is_uploaded and _holds(f.path, content)), None)


def _holds(path: Path, content: bytes) -> bool:
    if not path.is_file() or path.stat().st_size != len(content):
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest() == hashlib.sha256(content).digest()


def _names(given: str) -> Iterator[str]:
    """The name is a person's text: only enough of it is kept to know the file by."""
    safe = re.sub(r"[^\w.,()+ -]", "_", given)[-_LONGEST_NAME:].strip(". ") or "file"
    stem, suffix = os.path.splitext(safe)
    yield safe
    yield from (f"{stem} ({number}){suffix}" for number in count(2))


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)
