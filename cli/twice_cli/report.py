"""`twice report` and `twice verify`."""

from pathlib import Path
from typing import Annotated

import typer

from twice_cli import evidence


def report(
    out: Annotated[
        str, typer.Option(metavar="FILE", help="Ends in .html, .xlsx, .md, or .zip for a pack.")
    ],
    case: evidence.CaseArgument = None,
    threads: Annotated[
        list[str] | None,
        typer.Option("--thread", metavar="ID", help="Only this thread. Repeatable."),
    ] = None,
    checkpoints: evidence.Checkpoints = None,
    spans: evidence.Spans = None,
    provider_logs: evidence.ProviderLogs = None,
) -> None:
    """Write a report, a workpaper, a post-incident draft or an evidence pack."""
    from twice_audit.actions import digest, replacing
    from twice_report.documents import kind_of
    from twice_report.documents.contents import Contents
    from twice_report.documents.destination import spare_evidence
    from twice_report.text import one_line

    path = Path(out).expanduser()
    kind = kind_of(path)
    found = evidence.named_case(case, checkpoints, spans, provider_logs)
    with evidence.audited(found) as index:
        spare_evidence(path, found, index, named=case)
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
    from twice_audit.actions import verifying
    from twice_cli.terminal.progress import progress_display
    from twice_cli.terminal.verification import print_verification
    from twice_report.documents.pack import edited_reports

    with progress_display() as progress:
        verification = verifying.verify(Path(file).expanduser(), edited_reports, progress)
    print_verification(verification)
    raise typer.Exit(1 if verification.differences else 0)
