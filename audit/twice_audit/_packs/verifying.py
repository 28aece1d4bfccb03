"""Checking a pack: its digests, its journals' chains, and its conclusions."""

from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from zipfile import ZipFile

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from twice_audit import _document
from twice_audit._case import Case, case_in, period_of
from twice_audit._document import Json
from twice_audit._index.reading import Index
from twice_audit._opening import open_index
from twice_audit._reviews.overlay import Reviews, current_id, read_reviews
from twice_audit._reviews.store import FILE_NAME as REVIEWS
from twice_audit._reviews.store import Damaged
from twice_audit._sources.pack.archive import BROKEN, unpacked
from twice_audit._sources.pack.manifest import (
    AUDIT,
    FILE_NAME,
    SIGNATURE,
    altered_files,
    digest,
    read_manifest,
)
from twice_audit.model.base import Source
from twice_audit.model.errors import AuditError
from twice_audit.model.packs import Manifest, Verification
from twice_audit.model.progress import Progress, silent

# Another release of Twice may word a finding, or point to its evidence, in another way.
_WORDING = ("message", "evidence", "changes", "notes", "format")
_KEYS = {"threads": "thread", "effects": "id", "findings": "id"}
# It holds the time at which the workbook was written.
_WORKBOOK_PROPERTIES = "docProps/core.xml"


class Reports(NamedTuple):
    """What a pack holds for people, which this package does not know how to write."""

    # Of the software that the reports' very bytes depend on.
    versions: Callable[[], dict[str, str]]
    # Writes them all, `audit.json` too, into a folder.
    write: Callable[[Case, Index, Path], None]


class _Conclusions(Struct):
    totals: Json
    provider_logs: list[Json]
    threads: list[Json]
    effects: list[Json]
    findings: list[Json]
    # Older packs have neither.
    bridge: Json | None = None
    sign_off: Json | None = None


def verify_pack(
    path: Path, reports: Reports, progress: Progress = silent, signer: str | None = None
) -> Verification:
    """`signer` is the public key to expect. Raises AuditError for what is no pack or no key."""
    if not (path.is_file() or path.is_dir()):
        raise AuditError(f"There is no pack at {path}. Give a .zip that `twice report` wrote.")
    folder = unpacked(path) if path.is_file() else path.resolve()
    manifest = read_manifest(folder)
    damage = [f"{name} {how}." for name, how in altered_files(folder, manifest)]
    signed_by, wrong = (
        _signature(folder, manifest, signer)
        if signer is not None or manifest.signer
        else (None, None)
    )
    damage += filter(None, [wrong])
    journals: list[Source] = []
    disagreements: list[str] = []
    edited = None
    try:
        case = replace(case_in(folder, manifest), as_first_release=manifest.is_of_first_release)
        with open_index(case, progress) as index:
            index.keep_to(period_of(case))
            journals = _journals(index)
            damage += broken_chains(index)
            disagreements += _disagreements(_stated(folder), index, read_reviews(case, index))
            # Other software may rightly word the reports in another way.
            if not (damage or disagreements) and manifest.versions == reports.versions():
                edited = _edited_reports(case, index, folder, reports)
    except Damaged as error:
        damage.append(f"{REVIEWS} is damaged: {error.problem}.")
    except AuditError as error:
        if not damage:
            raise
        damage.append(f"It cannot be audited again: {error}".replace(f"{folder}/", ""))
    disagreements += (f"{name} is not the report that the evidence gives." for name in edited or ())
    files = [path] * path.is_file() + [folder / FILE_NAME]
    return Verification(
        manifest=manifest,
        digests={file.name: digest(file) for file in files},
        journals=tuple(journals),
        damage=tuple(damage),
        disagreements=tuple(disagreements),
        has_checked_reports=edited is not None,
        signed_by=signed_by,
        is_signer_known=signer is not None and not wrong,
    )


def _signature(
    folder: Path, manifest: Manifest, signer: str | None
) -> tuple[str | None, str | None]:
    """The fingerprint of the key that signed it, and what is wrong."""
    # Cryptography takes a while to import, which an audit must not cost.
    from twice_audit._packs.signing import fingerprint, public_key, signed_by

    expected = None if signer is None else public_key(signer)
    if not manifest.signer:
        return None, "It is not signed."
    if not (key := signed_by(folder, manifest)):
        return None, f"Its signature, {SIGNATURE}, is missing or is not that of {FILE_NAME}."
    if expected and key != expected:
        return None, f"It is signed by the key {fingerprint(key)}, not {fingerprint(expected)}."
    return fingerprint(key), None


def _edited_reports(case: Case, index: Index, folder: Path, reports: Reports) -> list[str]:
    with TemporaryDirectory(prefix="twice-") as temporary:
        reports.write(case, index, Path(temporary))
        fresh = sorted(Path(temporary).iterdir())
        return [file.name for file in fresh if not _is_same(file, folder / file.name)]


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
    except (*BROKEN, OSError):
        return False


def broken_chains(index: Index) -> Iterator[str]:
    for journal in _journals(index):
        name = Path(journal.location).name
        yield from (f"{name}: its hash chain breaks at line {line}." for line in journal.breaks)
        if journal.rejected:
            yield f"{name}: {journal.rejected:,} of its lines cannot be read."


def _journals(index: Index) -> list[Source]:
    return [source for source in index.sources() if source.type == "journal"]


def _disagreements(stated: _Conclusions, index: Index, reviews: Reviews) -> Iterator[str]:
    head = _document.head(index, reviews)
    yield from _compare("The totals", stated.totals, head["totals"])
    for name, said_of in (("bridge", stated.bridge), ("sign_off", stated.sign_off)):
        if said_of is not None:
            yield from _compare("The case", {name: said_of}, head)
    # Two logs may have one name, so they go by their order.
    for said, found in zip_longest(stated.provider_logs, head["provider_logs"]):
        if said is None or found is None:
            yield f"{AUDIT} and the evidence do not have the same provider logs."
            break
        yield from _compare(f"The control totals of {found['file']}", said, found)
    for finding in stated.findings:
        if finding.get("severity") == "info" and isinstance(
            threads := finding.get("threads"), list
        ):
            finding["id"] = current_id(index, str(finding.get("id")), ", ".join(map(str, threads)))
    for name, items in _document.sections(index, reviews).items():
        if name in _KEYS:
            yield from _compare_all(name, getattr(stated, name), items)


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
