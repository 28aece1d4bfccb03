"""The evidence pack. Its reports come from an audit of its own evidence, so they can be checked."""

import platform
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from msgspec.structs import replace

from twice_audit._case import case_in
from twice_audit._errors import AuditError
from twice_audit._opening import open_index
from twice_audit._packs.archive import write_zip
from twice_audit._packs.departures import departures
from twice_audit._packs.gathering import Gathering
from twice_audit._packs.manifest import AUDIT, FORMAT, write_manifest
from twice_audit._records.packs import Manifest
from twice_audit._scope import Scope
from twice_audit._wording import counted, listed
from twice_dashboard.exports import write_json
from twice_dashboard.reports import draft, page, workpaper
from twice_dashboard.reports.contents import Contents
from twice_dashboard.reports.templating import render

UNMASKED = "It holds the threads' saved state unmasked, with any secret or personal data in it."
_REPORTS = {
    "report.html": page.write,
    "workpaper.xlsx": workpaper.write,
    "incident.md": draft.write,
}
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
        versions={"twice": contents.version, "python": platform.python_version()},
        chosen=chosen,
        linked=linked,
    )
    with TemporaryDirectory(prefix="twice-") as temporary:
        folder = Path(temporary).resolve()
        Gathering(contents.case, scope, folder).run()
        if found := _report(folder, manifest, scope):
            # They are gaps in the pack, and so belong in its reports.
            manifest = replace(manifest, departures=_capped(found))
            _report(folder, manifest, None)
        write_manifest(folder, manifest)
        write_zip(folder, out)
    shared = f"It also holds {listed(linked)}, for an effect or a finding that is shared."
    return [UNMASKED, *[shared] * bool(linked), *manifest.departures]


def _report(folder: Path, manifest: Manifest, original: Scope | None) -> list[str]:
    """Writes the reports, unless the pack departs from the original. Returns how it does."""
    case = case_in(folder, manifest)
    with open_index(case) as index:
        if original is not None and (found := list(departures(original, index))):
            return found
        contents = Contents.of(case, index)
        for name, write_report in _REPORTS.items():
            with (folder / name).open("wb") as file:
                write_report(contents, file)
        with (folder / AUDIT).open("wb") as file:
            write_json(index, contents.reviews, file)
        with (folder / "README.md").open("wb") as file:
            render("pack.md", file, contents=contents, unmasked=UNMASKED)
    return []


def _capped(found: list[str]) -> tuple[str, ...]:
    rest = len(found[_MOST_DEPARTURES:])
    more = f"The pack departs from the whole case in {counted(rest, 'more way')}."
    return (*found[:_MOST_DEPARTURES], *[more] * bool(rest))
