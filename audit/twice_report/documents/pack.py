"""The evidence pack. Its reports come from an audit of its own evidence, so they can be checked."""

import platform
import zlib
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO
from zipfile import BadZipFile, ZipFile

from msgspec.structs import replace

from twice_audit.actions import (
    AUDIT,
    FORMAT,
    Gathering,
    broken_chains,
    departures,
    digest,
    write_manifest,
    write_zip,
)
from twice_audit.cases import Case, Index, Scope, case_in, open_index
from twice_audit.model.errors import AuditError
from twice_audit.model.packs import Manifest
from twice_audit.model.wording import counted, listed
from twice_report.documents import draft, page, workpaper
from twice_report.documents.contents import Contents
from twice_report.documents.templating import render
from twice_report.exports import write_json

UNMASKED = "It holds the threads' saved state unmasked, with any secret or personal data in it."
_REPORTS: dict[str, Callable[[Contents, BinaryIO], None]] = {
    "report.html": page.write,
    "workpaper.xlsx": workpaper.write,
    "incident.md": draft.write,
    AUDIT: lambda contents, out: write_json(contents.scope.index, contents.reviews, out),
    "README.md": lambda contents, out: render("pack.md", out, contents=contents, unmasked=UNMASKED),
}
# What a report's very bytes depend on.
_LIBRARIES = ("babel", "jinja2", "msgspec", "xlsxwriter")
_PACKAGES = ("twice", "twice_audit", "twice_report")
_SOURCE_SUFFIXES = (".py", ".toml", ".html", ".md")
# It holds the time at which the workbook was written.
_WORKBOOK_PROPERTIES = "docProps/core.xml"
_MOST_DEPARTURES = 200


def write(contents: Contents, out: BinaryIO) -> list[str]:
    if contents.case.pack:
        raise AuditError("This case is a pack already. Pass on that file, which its digest names.")
    chosen, linked = contents.scope.chosen, contents.scope.linked()
    scope = Scope(contents.scope.index, (*chosen, *linked))
    manifest = Manifest(
        format=FORMAT,
        case=contents.name,
        made=contents.as_of,
        versions=versions(),
        chosen=chosen,
        linked=linked,
    )
    with TemporaryDirectory(prefix="twice-") as temporary:
        folder = Path(temporary).resolve()
        Gathering(contents.case, scope, folder).run()
        with open_index(case := case_in(folder, manifest)) as index:
            broken = [f"`twice verify` will fail at {line}" for line in broken_chains(index)]
            if not (found := list(departures(scope, index))):
                _write_reports(case, index, folder)
        if found:
            # They are gaps in the pack, and so belong in its audit.
            manifest = replace(manifest, departures=_capped(found))
            with open_index(case := case_in(folder, manifest)) as index:
                _write_reports(case, index, folder)
        write_manifest(folder, manifest)
        write_zip(folder, out)
    shared = f"It also holds {listed(linked)}, for an effect or a finding that is shared."
    return [UNMASKED, *[shared] * bool(linked), *manifest.departures, *broken[:1]]


def edited_reports(case: Case, index: Index) -> list[str] | None:
    """A pack's reports that are not as its evidence gives them.

    None if other software made the pack, since that may rightly word them in another way.
    """
    if not (case.pack and case.folder and case.pack.versions == versions()):
        return None
    with TemporaryDirectory(prefix="twice-") as temporary:
        _write_reports(case, index, Path(temporary))
        pairs = ((Path(temporary, name), Path(case.folder, name)) for name in _REPORTS)
        return [fresh.name for fresh, packed in pairs if not _is_same(fresh, packed)]


@cache
def versions() -> dict[str, str]:
    """`build` tells apart two copies of Twice that have one version number."""
    build = sha256()
    for package in _PACKAGES:
        for path in sorted(Path(str(files(package))).rglob("*")):
            if path.suffix in _SOURCE_SUFFIXES:
                build.update(path.read_bytes())
    return {
        "twice": version("twice"),
        "build": build.hexdigest()[:16],
        "python": ".".join(platform.python_version_tuple()[:2]),
        **{library: version(library) for library in _LIBRARIES},
    }


def _write_reports(case: Case, index: Index, folder: Path) -> None:
    contents = Contents.of(case, index)
    for name, write_report in _REPORTS.items():
        with (folder / name).open("wb") as file:
            write_report(contents, file)


def _is_same(fresh: Path, packed: Path) -> bool:
    if not packed.is_file():
        return False
    if fresh.suffix != ".xlsx":
        return digest(fresh) == digest(packed)
    try:
        with ZipFile(fresh) as ours, ZipFile(packed) as theirs:
            return ours.namelist() == theirs.namelist() and all(
                theirs.open(part.filename).read(part.file_size + 1) == ours.read(part)
                for part in ours.infolist()
                if part.filename != _WORKBOOK_PROPERTIES
            )
    except (BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError):
        return False


def _capped(found: list[str]) -> tuple[str, ...]:
    rest = len(found[_MOST_DEPARTURES:])
    more = f"The pack departs from the whole case in {counted(rest, 'more way')}."
    return (*found[:_MOST_DEPARTURES], *[more] * bool(rest))
