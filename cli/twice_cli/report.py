"""`twice report` and `twice verify`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from twice_cli import evidence

if TYPE_CHECKING:
    from twice_audit.cases import Case, Index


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
    checkpoints: evidence.Checkpoints = None,
    spans: evidence.Spans = None,
    provider_logs: evidence.ProviderLogs = None,
) -> None:
    """Write a report, a workpaper, a post-incident draft or an evidence pack."""
    from twice_audit.actions import digest, replacing
    from twice_report.documents import kind_of
    from twice_report.documents.contents import Contents
    from twice_report.text import one_line

    path = Path(out).expanduser()
    kind = kind_of(path, masked=not unmasked)
    found = evidence.named_case(case, checkpoints, spans, provider_logs)
    with evidence.audited(found) as index:
        _spare_evidence(path, found, index, named=case)
        with replacing(path) as file:
            remarks = kind.write(Contents.of(found, index, threads or ()), file)
    for line in (f"Wrote {path}.", *(remarks or ())):
        print(one_line(line))
    if path.suffix.lower() == ".zip":
        print(f"Keep its SHA-256 somewhere else: {digest(path)}")


def verify(
    file: Annotated[str, typer.Argument(help="A pack: the .zip, or the folder that it unzips to.")],
) -> None:
    """Check a pack's digests and journal chains, audit it again, and compare.

    Exits with 0 if all agrees, 1 if something differs, and 2 if the pack cannot be read.
    """
    from twice_audit.actions import verify_pack
    from twice_cli.terminal.progress import progress_display
    from twice_cli.terminal.verification import print_verification
    from twice_report.documents.pack import REPORTS

    with progress_display() as progress:
        verification = verify_pack(Path(file).expanduser(), REPORTS, progress)
    print_verification(verification)
    raise typer.Exit(1 if verification.differences else 0)


def _spare_evidence(path: Path, case: "Case", index: "Index", named: str | None) -> None:
    """`named` is what the user called the case, which may be a pack's file."""
    from twice_audit.actions import is_pack
    from twice_audit.model.errors import AuditError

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
