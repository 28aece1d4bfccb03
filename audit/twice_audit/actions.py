"""What can be done with a case: review, sign, pack, verify, collect, drill."""

from twice_audit._collect.server import Server
from twice_audit._drill import run_drill
from twice_audit._drill.hosts import CANNOT_BLOCK
from twice_audit._drill.overlap import Overlap
from twice_audit._drill.plan import FAULTS
from twice_audit._drill.report import Drill, Failure
from twice_audit._drill.saver import DrillSaver
from twice_audit._files import replacing
from twice_audit._packs import verifying
from twice_audit._packs.archive import write_zip
from twice_audit._packs.departures import departures
from twice_audit._packs.gathering import Gathering
from twice_audit._packs.manifest import AUDIT, FORMAT, digest, is_pack, write_manifest
from twice_audit._packs.verifying import Verification, broken_chains
from twice_audit._reviews import deciding
from twice_audit._reviews.deciding import review, sign_off

__all__ = [
    "AUDIT",
    "CANNOT_BLOCK",
    "FAULTS",
    "FORMAT",
    "Drill",
    "DrillSaver",
    "Failure",
    "Gathering",
    "Overlap",
    "Server",
    "Verification",
    "broken_chains",
    "deciding",
    "departures",
    "digest",
    "is_pack",
    "replacing",
    "review",
    "run_drill",
    "sign_off",
    "verifying",
    "write_manifest",
    "write_zip",
]
