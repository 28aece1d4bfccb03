"""A case: the evidence that a folder, or a command's flags, name, and the period asked for."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime
from pathlib import Path
from zoneinfo import available_timezones

from msgspec import Struct
from msgspec.structs import replace

from twice.formats.profiles import Profiles, load_profiles
from twice_audit._settings import FILE_NAME, ProviderLogSettings, Settings, read_settings
from twice_audit._sources.checkpoints import Trusted, is_server, trusted_if_listed
from twice_audit._sources.pack.archive import is_unsafe, unpacked
from twice_audit._sources.pack.manifest import EVIDENCE, altered_files, is_pack, read_manifest
from twice_audit._sources.removals import Removals
from twice_audit._sources.spans.folder import journal_files
from twice_audit.model.errors import AuditError
from twice_audit.model.packs import Manifest
from twice_audit.model.periods import Period

DEFAULT_FOLDER = ".twice"
StrPath = str | os.PathLike[str]
Day = date | str | None


class Case(Struct, frozen=True, kw_only=True):
    """All paths are absolute. `checkpoints` may hold a password: never show or store it."""

    name: str
    folder: str | None
    settings: Settings
    checkpoints: tuple[str, ...]
    # The case's own journal. Only its notes of where the checkpoints are get followed.
    journal: str | None
    spans: tuple[str, ...]
    provider_logs: tuple[ProviderLogSettings, ...]
    # Whether flags added to the folder's evidence. The index is then not kept in the folder.
    ad_hoc: bool
    # Whether only the threads that are in `checkpoints` are audited.
    only_stored: bool = False
    # If the folder is a pack, which is never written to.
    pack: Manifest | None = None
    # Only to verify what such a pack states: its audit did not ask what the recorder could see.
    as_first_release: bool = False

    def span_files(self) -> dict[Path, Path]:
        """Each with the file or folder that it was named by."""
        places = map(Path, filter(None, (self.journal, *self.spans)))
        return {file: place for place in places for file in journal_files(place)}

    def removals(self) -> Removals:
        return Removals(self.span_files())

    def profiles(self) -> Profiles:
        try:
            return load_profiles(self.settings.providers, self.settings.routes)
        except ValueError as error:
            raise AuditError(f"{Path(self.folder or '', FILE_NAME)}: {error}") from error


def find_case(
    folder: StrPath | None = None,
    *,
    checkpoints: StrPath | Iterable[StrPath] | None = None,
    spans: StrPath | Iterable[StrPath] = (),
    provider_logs: StrPath | Iterable[StrPath] = (),
) -> Case:
    """With no folder, `.twice` is the case unless checkpoints or spans are named instead.

    Its journal is read for the threads of those checkpoints all the same.
    """
    checkpoints, spans, provider_logs = map(_several, (checkpoints, spans, provider_logs))
    if folder is None and checkpoints and not spans and _is_a_case(default := Path(DEFAULT_FOLDER)):
        return case_in(default.resolve(), None, checkpoints, (), provider_logs, only_stored=True)
    if folder is None and not checkpoints and not spans:
        folder = DEFAULT_FOLDER
    home = _home(folder) if folder is not None else None
    pack = _intact_manifest(home) if home and is_pack(home) else None
    case = case_in(home, pack, checkpoints, spans, provider_logs)
    return replace(case, name=Path(folder).stem) if folder and os.path.isfile(folder) else case


def case_in(
    home: Path | None,
    pack: Manifest | None,
    checkpoints: Sequence[StrPath] = (),
    spans: Sequence[StrPath] = (),
    provider_logs: Sequence[StrPath] = (),
    *,
    only_stored: bool = False,
) -> Case:
    settings = (
        read_settings(home / FILE_NAME) if home and (home / FILE_NAME).exists() else Settings()
    )
    if only_stored:
        # Its logs may be about other threads altogether.
        settings = replace(settings, provider_log=())
    if pack:
        _keep_inside(settings)
    # A pack's journal would lead to databases on the machine that it came from.
    has_journal = home and not pack and (home / "journal").is_dir()
    base, here = home or Path.cwd(), Path.cwd()
    logs = [replace(log, path=_existing(log.path, base)) for log in settings.provider_log]
    logs += (ProviderLogSettings(_existing(path, here)) for path in provider_logs)
    databases = [_database(location, here, Trusted) for location in checkpoints] or [
        _database(location, base, trusted_if_listed) for location in settings.evidence.checkpoints
    ]
    case = Case(
        name=settings.name or (home.name if home else "evidence"),
        folder=str(home) if home else None,
        settings=settings,
        checkpoints=tuple(dict.fromkeys(databases)),
        journal=str(base / "journal") if has_journal else None,
        spans=(
            *(_existing(path, base) for path in settings.evidence.spans),
            *(_existing(path, here) for path in spans),
        ),
        # A log that both name keeps its settings.
        provider_logs=tuple({log.path: log for log in reversed(logs)}.values())[::-1],
        only_stored=only_stored,
        ad_hoc=bool(checkpoints or spans or provider_logs or pack),
        pack=pack,
    )
    case.profiles()
    if not (case.checkpoints or case.journal or case.spans):
        raise AuditError(f"{base} holds no evidence: {_what_next(base)}")
    return case


def _several(paths: StrPath | Iterable[StrPath] | None) -> tuple[StrPath, ...]:
    return (paths,) if isinstance(paths, str | os.PathLike) else tuple(paths or ())


def _is_a_case(folder: Path) -> bool:
    return os.path.isdir(folder / "journal") or os.path.isfile(folder / FILE_NAME)


def _home(folder: StrPath) -> Path:
    path = Path(folder)
    if os.path.isdir(path):
        return path.resolve()
    if os.path.isfile(path) and path.suffix.lower() == ".zip":
        return unpacked(path)
    if is_server(os.fspath(folder)):
        raise AuditError("A case is a folder. Give a server to `twice audit --checkpoints`.")
    if os.path.exists(path):
        raise AuditError(
            f"{path} is a file, and a case is a folder or a pack (.zip). "
            "Give a file to `twice audit` with --checkpoints, --spans or --provider-log."
        )
    raise AuditError(f"There is no case at {path}: {_what_next(path)}")


def _intact_manifest(home: Path) -> Manifest:
    manifest = read_manifest(home)
    for name, how in altered_files(home, manifest):
        # A file manager leaves hidden files of its own in a folder that it has shown.
        if Path(name).name != ".DS_Store":
            raise AuditError(f"The pack was altered: {name} {how}. `twice verify` says more.")
    return manifest


def _keep_inside(settings: Settings) -> None:
    """A pack has no links, so a plain path from its evidence folder cannot leave it."""
    evidence, logs = settings.evidence, [log.path for log in settings.provider_log]
    for path in (*evidence.checkpoints, *evidence.spans, *logs):
        if not path.startswith(f"{EVIDENCE}/") or is_unsafe(path) or is_server(path):
            raise AuditError(f"The pack's {FILE_NAME} names evidence outside it, so it is refused.")


def _what_next(folder: Path) -> str:
    inside = (
        sorted(file.parent.name for file in folder.glob("*/journal"))
        if os.path.isdir(folder)
        else []
    )
    if inside:
        return f"name one of the cases in it ({', '.join(inside[:5])})."
    # Not every command has that flag.
    return (
        "record some with `twice run -- python app.py`, name another case, "
        "or give a database to `twice audit --checkpoints`."
    )


def _database(location: StrPath, base: Path, server: Callable[[str], str]) -> str:
    text = os.fspath(location)
    if not is_server(text) and re.match(r"\s*[\w+]+://", text):
        raise AuditError(
            f"Checkpoints cannot be read from a {text.partition('://')[0].strip()}:// URL: Twice"
            " reads SQLite files, PostgreSQL, MongoDB and Agent Servers. Leave it out, and a"
            " journal from `twice run` gives a verdict by itself."
        )
    return server(text) if is_server(text) else _existing(text, base)


def _existing(path: StrPath, base: Path) -> str:
    found = base / os.path.expanduser(path)
    if not os.fspath(path) or not os.path.exists(found):
        # Whatever looks like a URL may hold a password.
        shown = (
            "That URL"
            if "://" in os.fspath(path)
            else found
            if os.fspath(path)
            else "An empty path"
        )
        raise AuditError(f"{shown} is not a file that exists. Check the path.")
    return str(found.resolve())


def period_of(case: Case, first: Day = None, last: Day = None, zone: str | None = None) -> Period:
    """With no days, all of the case, or the period of a pack. Raises AuditError.

    The days are those of the provider logs' `time_zone` if they agree on one, and else UTC's. A
    row that has only a date then falls on that date.
    """
    if zone and zone not in available_timezones():
        raise AuditError(f'{zone[:60]!r} is no time zone. Give a name such as "Europe/Berlin".')
    if case.pack and case.pack.period and not (first or last or zone):
        return case.pack.period
    zones = {log.time_zone or "UTC" for log in case.provider_logs}
    period = Period(_day(first), _day(last), zone or (zones.pop() if len(zones) == 1 else "UTC"))
    if period.first and period.last and period.first > period.last:
        raise AuditError(f"The period ends on {period.last}, before it begins on {period.first}.")
    return period


def _day(written: Day) -> date | None:
    if isinstance(written, datetime):
        return written.date()
    if not isinstance(written, str):
        return written
    try:
        return date.fromisoformat(written.strip())
    except ValueError:
        raise AuditError(
            f"{written[:40]!r} is not a day. Write year, month and day, such as 2026-03-31."
        ) from None
