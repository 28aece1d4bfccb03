"""The face for acting: review, sign, correct, pack, verify, collect, drill, prune, forget.

What needs a web server, LangGraph or cryptography imports it when called, so the rest stays quick.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from twice.formats.claims import MAX_ANSWER
from twice_audit._claims import decided_claims, release_claim, settle_claim
from twice_audit._corrections import correct_fields, correct_role, marks_of
from twice_audit._drill import run_drill
from twice_audit._drill.hosts import CANNOT_BLOCK
from twice_audit._files import replacing
from twice_audit._packs.packing import write_pack
from twice_audit._packs.verifying import Reports, verify_pack
from twice_audit._prune import forget, prune
from twice_audit._reviews.deciding import (
    AS_FOUND,
    case_state,
    correct_amount,
    review,
    sign_off,
    sign_off_case,
    writable_folder,
)
from twice_audit._settings_file import settings_file
from twice_audit._sources.pack.manifest import AUDIT, digest, is_pack
from twice_audit.model.packs import Signer

if TYPE_CHECKING:
    from twice_audit._collect.server import Server
    from twice_audit._drill.saver import DrillSaver

__all__ = [
    "AS_FOUND",
    "AUDIT",
    "CANNOT_BLOCK",
    "MAX_ANSWER",
    "Reports",
    "case_state",
    "checkpointer",
    "collector",
    "correct_amount",
    "correct_fields",
    "correct_role",
    "decided_claims",
    "digest",
    "forget",
    "is_pack",
    "marks_of",
    "prune",
    "release_claim",
    "replacing",
    "review",
    "run_drill",
    "settings_file",
    "settle_claim",
    "sign_off",
    "sign_off_case",
    "signing_key",
    "verify_pack",
    "writable_folder",
    "write_pack",
]


def collector(case: Path, host: str, port: int, port_flag: str = "--port") -> "Server":
    from twice_audit._collect.server import Server

    return Server(case, host, port, port_flag)


def signing_key(path: Path, passphrase: Callable[[], str]) -> Signer:
    from twice_audit._packs import signing

    return signing.signing_key(path, passphrase)


def checkpointer(path: Path) -> "DrillSaver":
    """One that an audit can read, for sync and async graphs alike."""
    from twice_audit._drill.saver import DrillSaver, Overlap

    return DrillSaver(path, Overlap())
