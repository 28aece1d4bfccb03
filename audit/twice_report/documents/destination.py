"""Keeping a report from taking the place of evidence."""

import os
from pathlib import Path

from twice_audit.actions import is_pack
from twice_audit.cases import Case, Index
from twice_audit.model.errors import AuditError


def spare_evidence(path: Path, case: Case, index: Index, named: str | None) -> None:
    """`named` is what the user called the case, which may be a pack's file."""
    logs = (log.path for log in case.provider_logs)
    files = (*case.checkpoints, *index.noted_databases(), *case.spans, *logs, named)
    for file in filter(None, files):
        if os.path.isfile(file) and os.path.exists(path) and os.path.samefile(file, path):
            raise AuditError(f"{path} is evidence in this case. Give --out another file.")
    if os.path.exists(path) and not os.path.isfile(path):
        raise AuditError(f"{path} is not a plain file. Give --out another name.")
    if any(map(is_pack, Path(os.path.realpath(path.parent), path.name).parents)):
        raise AuditError(
            f"{path} is inside a pack, which it would alter. Give --out another place."
        )
