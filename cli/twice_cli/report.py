"""`twice report`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from twice_audit.actions import digest, is_pack, replacing, signing_key
from twice_audit.cases import AuditedCase, Case, period_of
from twice_audit.model.errors import AuditError
from twice_cli import evidence
from twice_report.documents import kind_of
from twice_report.documents.contents import Contents
from twice_report.text import one_line

_PASSPHRASE = "TWICE_KEY_PASSPHRASE"


def report(
    out: Annotated[
        str, typer.Option(metavar="FILE", help="Ends in .html, .xlsx, .md, or .zip for a pack.")
    ],
    case: evidence.CaseArgument = None,
    threads: Annotated[
        list[str] | None,
        typer.Option("--thread", metavar="ID", help="Only this thread. Repeatable."),
    ] = None,
    unmasked: Annotated[
        bool, typer.Option("--unmasked", help="Pack the raw rows, with any secret in them.")
    ] = False,
    sign: Annotated[
        str | None, typer.Option(metavar="KEY", help="Sign the pack with this private key's file.")
    ] = None,
    first: evidence.From = None,
    last: evidence.To = None,
    time_zone: evidence.TimeZone = None,
    checkpoints: evidence.Checkpoints = None,
    spans: evidence.Spans = None,
    provider_logs: evidence.ProviderLogs = None,
) -> None:
    path = Path(out).expanduser()
    key = None if sign is None else signing_key(Path(sign).expanduser(), _passphrase)
    kind = kind_of(path, masked=not unmasked, key=key)
    found = evidence.named_case(case, checkpoints, spans, provider_logs)
    with evidence.audited(found, period=period_of(found, first, last, time_zone)) as index:
        _spare_evidence(path, found, index, named=case)
        with replacing(path) as file:
            remarks = kind.write(Contents.of(found, index, threads or ()), file)
    for line in (f"Wrote {path}.", *(remarks or ())):
        print(one_line(line))
    if key:
        print(f"Signed with the key {key.fingerprint}. Pass its public half on another way.")
    if path.suffix.lower() == ".zip":
        print(f"Keep its SHA-256 somewhere else: {digest(path)}")


def _passphrase() -> str:
    if given := os.environ.get(_PASSPHRASE):
        return given
    if not sys.stdin.isatty():
        raise AuditError(f"The key has a passphrase. Run this in a terminal, or set {_PASSPHRASE}.")
    return str(typer.prompt("The key's passphrase", hide_input=True, err=True))


def _spare_evidence(path: Path, case: Case, index: AuditedCase, named: str | None) -> None:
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
