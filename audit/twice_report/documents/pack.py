"""The reports that an evidence pack holds."""

import platform
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import BinaryIO

from twice_audit.actions import AUDIT, Reports, write_pack
from twice_audit.cases import Case, Index
from twice_audit.model.errors import AuditError
from twice_audit.model.packs import Signer
from twice_report.documents import draft, page, workpaper
from twice_report.documents.contents import Contents
from twice_report.documents.templating import render
from twice_report.exports import write_json

MASKED = (
    "Secrets, card numbers, mail addresses and personal fields in its state are masked. "
    "Other text, such as a name in a message, is not."
)
UNMASKED = "It holds the threads' saved state unmasked, with any secret or personal data in it."


def _write_readme(contents: Contents, out: BinaryIO) -> None:
    pack = contents.case.pack
    masking = MASKED if pack and pack.is_masked else UNMASKED
    render("pack.md", out, contents=contents, masking=masking, is_signed=pack and pack.signer)


_REPORTS: dict[str, Callable[[Contents, BinaryIO], None]] = {
    "report.html": page.write,
    "workpaper.xlsx": workpaper.write,
    "incident.md": draft.write,
    AUDIT: lambda contents, out: write_json(contents.scope.index, contents.reviews, out),
    "README.md": _write_readme,
}
# What a report's very bytes depend on.
_LIBRARIES = ("babel", "jinja2", "msgspec", "xlsxwriter")
_PACKAGES = ("twice", "twice_audit", "twice_report")
_SOURCE_SUFFIXES = (".py", ".toml", ".html", ".md")


def write(
    contents: Contents, out: BinaryIO, *, masked: bool = True, key: Signer | None = None
) -> list[str]:
    if contents.is_stale:
        raise AuditError("The evidence cannot be read just now, so it cannot be packed.")
    case, scope = contents.case, contents.scope
    remarks = write_pack(case, scope, out, REPORTS, name=contents.name, masked=masked, key=key)
    return [MASKED if masked else UNMASKED, *remarks]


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


REPORTS = Reports(versions, _write_reports)
