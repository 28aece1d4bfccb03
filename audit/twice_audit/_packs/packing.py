"""Making a pack. Its reports come from an audit of its own evidence, so they can be checked."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from msgspec.structs import replace

from twice_audit._case import Case, case_in
from twice_audit._index.reading import Index
from twice_audit._opening import open_index
from twice_audit._packs.gathering import Gathering
from twice_audit._packs.verifying import Reports, broken_chains
from twice_audit._reviews.facts import changes, facts_of
from twice_audit._scope import Scope
from twice_audit._sources.pack.archive import write_zip
from twice_audit._sources.pack.manifest import FORMAT, write_manifest
from twice_audit._sources.spans.locks import locked
from twice_audit.model.errors import AuditError
from twice_audit.model.findings import Finding
from twice_audit.model.packs import Manifest, Signer
from twice_audit.model.periods import ALWAYS
from twice_audit.model.wording import counted, listed

_MOST_DEPARTURES = 200
_ALL_DATES = "Its reports are of the period. Its evidence is of all dates, which matching needs."


def write_pack(
    case: Case,
    chosen: Scope,
    out: BinaryIO,
    reports: Reports,
    *,
    name: str,
    masked: bool = True,
    key: Signer | None = None,
) -> list[str]:
    """Returns what whoever passes it on should be told."""
    if case.pack:
        raise AuditError("This case is a pack already. Pass on that file, which its digest names.")
    period = chosen.index.period
    with chosen.index.during(ALWAYS), TemporaryDirectory(prefix="twice-") as temporary:
        linked = chosen.linked()
        scope = Scope(chosen.index, (*chosen.chosen, *linked))
        manifest = Manifest(
            format=FORMAT,
            case=name,
            made=datetime.now(UTC),
            versions=reports.versions(),
            chosen=chosen.chosen,
            linked=linked,
            period=period or None,
            is_masked=masked,
            signer=key.public if key else None,
        )
        folder = Path(temporary).resolve()
        with locked(case.journal):
            Gathering(case, scope, folder, masked=masked).run()
        with open_index(packed := case_in(folder, manifest)) as index:
            broken = [f"`twice verify` will fail at {line}" for line in broken_chains(index)]
            if not (found := list(_departures(scope, index, masked))):
                index.keep_to(period or ALWAYS)
                reports.write(packed, index, folder)
        if found:
            # They are gaps in the pack, and so belong in its audit.
            manifest = replace(manifest, departures=_capped(found))
            with open_index(packed := case_in(folder, manifest)) as index:
                index.keep_to(period or ALWAYS)
                reports.write(packed, index, folder)
        write_manifest(folder, manifest)
        if key:
            key.sign(folder)
        write_zip(folder, out)
    shared = f"It also holds {listed(linked)}, for an effect or a finding that is shared."
    return [
        *[_ALL_DATES] * bool(period),
        *[shared] * bool(linked),
        *manifest.departures,
        *broken[:1],
    ]


def _departures(scope: Scope, pack: Index, masked: bool) -> Iterator[str]:
    """Where the pack's evidence alone does not lead to what the case's did.

    Other threads can settle a match, show a log's clock, or show that it covers a time, and a
    policy may read a value that is masked.
    """
    # Files are copied after the case is read, so a pack of all as it is may rightly know more.
    is_reduced = masked or bool(scope.chosen)
    for matter in scope.index.matters(scope.findings()):
        finding = matter.finding
        name = _name(finding)
        if (packed := pack.finding(finding.id)) is None:
            yield f"The whole case has {name}, which the pack's evidence alone does not show."
        elif is_reduced and (
            changed := changes(facts_of(matter), facts_of(next(pack.matters([packed]))))
        ):
            yield f"From the whole case to the pack, {name} changed: {'; '.join(changed)}."
    for finding in pack.findings() if is_reduced else ():
        if finding.id not in scope or not scope.index.finding(finding.id):
            name = _name(finding)
            yield f"The pack's evidence alone gives {name}, which the whole case does not have."


def _name(finding: Finding) -> str:
    where = f" in {listed(finding.threads)}" if finding.threads else ""
    return f"the {finding.severity} finding `{finding.rule}` ({finding.id}){where}"


def _capped(found: list[str]) -> tuple[str, ...]:
    rest = len(found[_MOST_DEPARTURES:])
    more = f"The pack departs from the whole case in {counted(rest, 'more way')}."
    return (*found[:_MOST_DEPARTURES], *[more] * bool(rest))
