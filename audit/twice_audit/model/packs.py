"""A pack's manifest, which is stored, so that a field keeps its meaning; and its verification."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from twice_audit.model.base import Source
from twice_audit.model.periods import Period


class Manifest(Struct, frozen=True, kw_only=True):
    format: int
    case: str
    # The pack is always audited as of this time.
    made: datetime
    versions: dict[str, str]
    # The threads that were asked for (none: the whole case), and those that came with them.
    chosen: tuple[str, ...]
    linked: tuple[str, ...]
    # Of its reports and conclusions. Its evidence is of all dates, since that decides matches.
    period: Period | None = None
    is_masked: bool = False
    # Where its evidence alone does not lead to what the whole case's did.
    departures: tuple[str, ...] = ()
    # The public key that signed it, as OpenSSH writes one.
    signer: str | None = None
    # The SHA-256 of every file but this and its signature, by its path in the pack.
    files: dict[str, str] = {}

    @property
    def is_of_first_release(self) -> bool:
        return self.versions.get("twice", "").startswith("0.1.")


class Signer(NamedTuple):
    # As `Manifest.signer`.
    public: str
    fingerprint: str
    # Signs the manifest in a folder.
    sign: Callable[[Path], None]


class Verification(Struct, frozen=True, kw_only=True):
    manifest: Manifest
    # The SHA-256 of the zip file, if there is one, and of the manifest, by name.
    digests: dict[str, str]
    journals: tuple[Source, ...]
    # In the files themselves, which no release of Twice would judge otherwise.
    damage: tuple[str, ...]
    # Between what the pack concludes and what this release does.
    disagreements: tuple[str, ...]
    has_checked_reports: bool
    # The fingerprint of the key whose signature holds, and whether that key was the one expected.
    signed_by: str | None = None
    is_signer_known: bool = False

    @property
    def differences(self) -> tuple[str, ...]:
        return self.damage + self.disagreements
