"""Cases that people make and name, each an ordinary case folder inside one folder of them all."""

import re
import shutil
import unicodedata
from contextlib import suppress
from pathlib import Path

import tomlkit
from msgspec.structs import replace

from twice_audit._case import Case
from twice_audit._files import replacing
from twice_audit._reviews.store import stamp
from twice_audit._settings import FILE_NAME, EvidenceSettings, Settings, read_settings
from twice_audit._sources.checkpoints import is_server
from twice_audit.model.errors import AuditError
from twice_audit.set_up.files import files_of
from twice_audit.set_up.settings import as_written

LONGEST_NAME = 80
_NUMBERED = re.compile(r"([0-9]+)(-.*)?")


def kept_cases(home: Path) -> list[Case]:
    """Oldest first. Their evidence is not looked for: they may have none yet."""
    return [_unread(folder) for _, folder in _folders(home) if (folder / FILE_NAME).is_file()]


def case_name(typed: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", typed).split())
    name = "".join(letter for letter in name if letter.isprintable()).strip()
    if not name:
        raise AuditError("Give the case a name, such as “Refunds, first quarter”.")
    if len(name) > LONGEST_NAME:
        raise AuditError(f"A case's name has at most {LONGEST_NAME} characters.")
    return name


def can_be_copied(case: Case) -> bool:
    """A server's address may hold a password, and a pack's files are only lent."""
    return not (case.pack or any(map(is_server, case.checkpoints)))


def make_case(home: Path, name: str, like: Case | None = None) -> Case:
    """With `like`, it reads that one's evidence where it lies, with the same settings."""
    settings = Settings()
    if like:
        spans = (*filter(None, [like.journal]), *like.spans)
        evidence = EvidenceSettings(like.checkpoints, spans)
        settings = replace(like.settings, evidence=evidence, provider_log=like.provider_logs)
    # The name stays in the settings. Only enough of it to know the folder by goes into a path.
    words = re.findall(r"[a-z0-9]+", name.lower())
    number = max((number for number, _ in _folders(home)), default=0) + 1
    folder = home / "-".join((str(number), *words))[:40].rstrip("-")
    try:
        if not home.exists():
            home.mkdir(0o700, parents=True)
            (home / ".gitignore").write_text("*\n", "utf-8")
        folder.mkdir(0o700)
    except OSError as error:
        raise AuditError(f"No case can be kept in {home}: {error.strerror}.") from error
    with replacing(folder / FILE_NAME) as file:
        file.write(tomlkit.dumps(as_written(replace(settings, name=name))).encode())
    return _unread(folder)


def can_be_deleted(folder: Path) -> bool:
    """What people decided is never thrown away from a page."""
    return not (files_of(folder) or stamp(str(folder)))


def delete_case(folder: Path) -> None:
    if not can_be_deleted(folder):
        raise AuditError("Only a case with no files and no reviews can be deleted.")
    shutil.rmtree(folder)


def _folders(home: Path) -> list[tuple[int, Path]]:
    found = ((_NUMBERED.fullmatch(folder.name), folder) for folder in home.glob("*"))
    return sorted((int(match[1]), folder) for match, folder in found if match)


def _unread(folder: Path) -> Case:
    settings = Settings()
    # Its audit will say what is wrong with them.
    with suppress(AuditError):
        settings = read_settings(folder / FILE_NAME)
    return Case(
        name=settings.name or folder.name,
        folder=str(folder.resolve()),
        settings=settings,
        checkpoints=(),
        journal=None,
        spans=(),
        provider_logs=(),
        ad_hoc=False,
    )
