"""Checking a pack: its digests, its journals' chains, and its conclusions."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from twice_audit import _document
from twice_audit._case import case_in
from twice_audit._document import Json
from twice_audit._errors import AuditError
from twice_audit._index.progress import Progress, silent
from twice_audit._opening import open_index
from twice_audit._packs.archive import unpacked
from twice_audit._packs.manifest import AUDIT, FILE_NAME, altered_files, digest, read_manifest
from twice_audit._records.base import Source
from twice_audit._records.packs import Manifest
from twice_audit._reviews.overlay import read_reviews

# Another release of Twice may word a finding, or point to its evidence, in another way.
_WORDING = ("message", "evidence", "changes")
_KEYS = {"threads": "thread", "effects": "id", "findings": "id"}


class Verification(Struct, frozen=True, kw_only=True):
    manifest: Manifest
    # The SHA-256 of the zip file, if there is one, and of the manifest, by name.
    digests: dict[str, str]
    journals: tuple[Source, ...]
    differences: tuple[str, ...]


class _Conclusions(Struct):
    totals: Json
    threads: list[Json]
    effects: list[Json]
    findings: list[Json]


def verify(path: Path, progress: Progress = silent) -> Verification:
    """Raises AuditError for what is no pack, or cannot be read."""
    if not (path.is_file() or path.is_dir()):
        raise AuditError(f"There is no pack at {path}. Give a .zip that `twice report` wrote.")
    folder = unpacked(path) if path.is_file() else path.resolve()
    manifest = read_manifest(folder)
    differences = [f"{name} {how}." for name, how in altered_files(folder, manifest)]
    journals: tuple[Source, ...] = ()
    try:
        case = case_in(folder, manifest)
        with open_index(case, progress) as index:
            reviews = read_reviews(case, index)
            journals = tuple(source for source in index.sources() if source.type == "journal")
            differences += (line for journal in journals for line in _broken(journal))
            stated = _stated(folder)
            found = _document.head(index, reviews)["totals"]
            differences += _compare("The totals", stated.totals, found)
            for name, items in _document.sections(index, reviews).items():
                if name in _KEYS:
                    differences += _compare_all(name, getattr(stated, name), items)
    except AuditError as error:
        if not differences:
            raise
        differences.append(f"It cannot be audited again: {error}")
    files = [path] * path.is_file() + [folder / FILE_NAME]
    return Verification(
        manifest=manifest,
        digests={file.name: digest(file) for file in files},
        journals=journals,
        differences=tuple(differences),
    )


def _broken(journal: Source) -> Iterator[str]:
    name = Path(journal.location).name
    yield from (f"{name}: its hash chain breaks at line {line}." for line in journal.breaks)
    if journal.rejected:
        yield f"{name}: {journal.rejected:,} of its lines cannot be read."


def _stated(folder: Path) -> _Conclusions:
    try:
        return msgspec.json.decode((folder / AUDIT).read_bytes(), type=_Conclusions)
    except (OSError, msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise AuditError(f"The pack's {AUDIT} cannot be read. Ask for a new pack.") from error


def _compare_all(section: str, stated: list[Json], found: Iterable[Json]) -> Iterator[str]:
    key = _KEYS[section]
    waiting = {str(item.get(key)): item for item in stated}

    def name(item: Json) -> str:
        about = item.get("rule") or item.get("subject")
        return f"{section[:-1].capitalize()} {item.get(key)}" + f" ({about})" * bool(about)

    for item in found:
        if item[key] in waiting:
            yield from _compare(name(item), waiting.pop(item[key]), item)
        else:
            yield f"{name(item)} follows from the evidence, and is not in {AUDIT}."
    for item in waiting.values():
        yield f"{name(item)} is in {AUDIT}, and does not follow from the evidence."


def _compare(name: str, stated: Json, found: Json) -> Iterator[str]:
    for field, value in stated.items():
        if field not in _WORDING and not _agrees(value, found.get(field)):
            said, now = (msgspec.json.encode(v).decode()[:200] for v in (value, found.get(field)))
            yield f"{name}: {field} is {said} in {AUDIT}, and {now} by the evidence."


def _agrees(stated: object, found: object) -> bool:
    """A later release may add fields. Amounts go by currency, in capitals, and are no fields."""
    if isinstance(stated, dict) and isinstance(found, dict):
        keys = {*stated, *filter(str.isupper, found)} - set(_WORDING)
        return all(_agrees(stated.get(key), found.get(key)) for key in keys)
    if isinstance(stated, list) and isinstance(found, list):
        return len(stated) == len(found) and all(map(_agrees, stated, found))
    return stated == found
