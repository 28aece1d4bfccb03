"""`twice dashboard`."""

import os
import signal
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from twice_cli import evidence

if TYPE_CHECKING:
    from twice_dashboard.app.access import Access
    from twice_dashboard.app.cases import Finder

KEPT_CASES = "twice-cases"
Port = Annotated[
    int | None,
    typer.Option(min=0, max=65535, metavar="N", help="[default: the first free one from 8501]"),
]
Allow = Annotated[
    list[str] | None,
    typer.Option(metavar="EMAIL", help="Who may enter, after an OIDC login. Repeatable."),
]
NoLogin = Annotated[bool, typer.Option("--no-login", help="Let in anyone who can reach --host.")]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Only print the address.")]


def dashboard(
    cases: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CASE]...", help="Case folders.  [default: .twice, if it exists]"),
    ] = None,
    port: Port = None,
    no_browser: NoBrowser = False,
    checkpoints: evidence.Checkpoints = None,
    spans: evidence.Spans = None,
    provider_logs: evidence.ProviderLogs = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Beyond loopback, needs --allow or --no-login.")
    ] = "127.0.0.1",
    allow: Allow = None,
    no_login: NoLogin = False,
    cases_in: Annotated[
        Path, typer.Option(metavar="FOLDER", help="Where cases made in the browser are kept.")
    ] = Path(KEPT_CASES),
) -> None:
    from twice_audit.cases import DEFAULT_FOLDER
    from twice_audit.model.errors import AuditError
    from twice_dashboard.app.access import Access

    folders: list[str | None] = [*{os.path.realpath(case): case for case in cases or ()}.values()]
    flagged = checkpoints is not None or spans or provider_logs
    if flagged and len(folders) > 1:
        raise AuditError("Evidence that flags name belongs to one case. Name only that case.")
    if not folders and (flagged or os.path.exists(DEFAULT_FOLDER)):
        folders = [None]
    finders = [
        partial(evidence.named_case, folder, checkpoints, spans, provider_logs)
        for folder in folders
    ]
    access = Access(host, tuple(allow or ()), no_login)
    serve_cases(finders, cases_in, port, access, browser=not no_browser)


def serve_cases(
    finders: Iterable["Finder"],
    home: Path,
    port: int | None,
    access: "Access | None" = None,
    *,
    browser: bool,
) -> None:
    from twice_audit.cases import refresh_or_rebuild
    from twice_cli.terminal import progress_display
    from twice_dashboard.app.access import Access
    from twice_dashboard.app.cases import OpenCases
    from twice_dashboard.server import Server

    server = Server(access or Access(), port)
    # So that temporary files are removed, as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), OpenCases(home) as cases:
        with progress_display() as progress:
            for find in finders:
                cases.add(find, partial(refresh_or_rebuild, progress=progress))
        cases.reopen()
        server.serve(cases, browser=browser)
