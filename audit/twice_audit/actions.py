"""What can be done with a case: review, sign, pack, verify, collect, drill."""

from twice_audit._collect.server import Server
from twice_audit._drill import run_drill
from twice_audit._drill.hosts import CANNOT_BLOCK
from twice_audit._drill.overlap import Overlap
from twice_audit._drill.plan import FAULTS
from twice_audit._drill.report import Drill, Failure
from twice_audit._drill.saver import DrillSaver
from twice_audit._files import replacing
from twice_audit._packs.manifest import AUDIT, digest, is_pack
from twice_audit._packs.packing import write_pack
from twice_audit._packs.verifying import Reports, Verification, verify_pack
from twice_audit._reviews import deciding
from twice_audit._reviews.deciding import review, sign_off

__all__ = [
    "AUDIT",
    "CANNOT_BLOCK",
    "FAULTS",
    "Drill",
    "DrillSaver",
    "Failure",
    "Overlap",
    "Reports",
    "Server",
    "Verification",
    "deciding",
    "digest",
    "is_pack",
    "replacing",
    "review",
    "run_drill",
    "sign_off",
    "verify_pack",
    "write_pack",
]
