"""Changing one part of `twice.toml`, with the rest left as it is."""

import codecs
import os
import re
import stat
import threading
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import tomlkit

from twice.formats import private_files
from twice_audit._case import Case
from twice_audit._files import replacing
from twice_audit._settings import FILE_NAME, read_settings
from twice_audit.model.errors import AuditError

_saving = threading.Lock()


def settings_file(case: Case) -> Path:
    """Raises AuditError if the case cannot take a change."""
    if case.pack:
        raise AuditError("A pack cannot be changed. Correct the case that it was made from.")
    if not case.folder:
        raise AuditError(
            f"Corrections are kept in the {FILE_NAME} of a case folder. "
            "Name one; an empty folder will do."
        )
    path = Path(case.folder, FILE_NAME).resolve()
    for each in (path, path.parent):
        if each.exists() and not (os.access(each, os.W_OK) and each.stat().st_mode & 0o222):
            raise AuditError(f"{each} cannot be written, so no correction can be saved.")
    return path


@contextmanager
def editing(path: Path, *keys: str, note: str = "") -> Iterator[Any]:
    """The file as a tomlkit document, of which only these top-level keys may change.

    `note` becomes a comment at its top.
    """

    def the_rest(written: bytes) -> dict[str, Any]:
        try:
            return tomllib.loads(written.decode("utf-8-sig")) | dict.fromkeys(keys)
        except ValueError as error:
            raise by_hand(path) from error

    with _saving:
        before = b""
        if path.exists():
            read_settings(path)
            before = path.read_bytes()
        settings: Any = tomlkit.parse(before.decode("utf-8-sig"))
        yield settings
        for key in keys:
            if key in settings and not settings[key] and "#" not in settings[key].as_string():
                del settings[key]
        text = f"# {note}\n" * bool(note) + tomlkit.dumps(settings)
        if b"\r\n" in before:
            text = re.sub(r"(?<!\r)\n", "\r\n", text)
        after = codecs.BOM_UTF8 * before.startswith(codecs.BOM_UTF8) + text.encode()
        if the_rest(after) != the_rest(before):
            raise by_hand(path)
        if after != before:
            with replacing(path, partial(_opened_like, path)) as file:
                file.write(after)


def by_hand(path: Path) -> AuditError:
    return AuditError(f"{path} is laid out in a way that Twice cannot add to. Edit it by hand.")


def _opened_like(original: Path, path: str, flags: int) -> int:
    """The app reads the file too, perhaps under another account."""
    descriptor = private_files.opener(path, flags)
    with suppress(FileNotFoundError, PermissionError):
        known = original.stat()
        os.chmod(path, stat.S_IMODE(known.st_mode))
        if hasattr(os, "chown"):
            os.chown(path, -1, known.st_gid)
            os.chown(path, known.st_uid, -1)
    return descriptor
