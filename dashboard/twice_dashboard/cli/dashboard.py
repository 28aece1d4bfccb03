"""`twice dashboard`."""

import signal
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from twice_dashboard.cli import evidence

if TYPE_CHECKING:
    from twice_audit._case import Case

Port = Annotated[
    int | None,
    typer.Option(min=0, max=65535, metavar="N", help="[default: the first free one from 8501]"),
]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Only print the address.")]


def dashboard(
    cases: Annotated[
        list[str] | None, typer.Argument(metavar="[CASE]...", help="[default: .twice]")
    ] = None,
    port: Port = None,
    no_browser: NoBrowser = False,
    checkpoints: evidence.Checkpoints = None,
    spans: evidence.Spans = None,
    provider_logs: evidence.ProviderLogs = None,
) -> None:
    """Open cases in the browser, and follow their evidence as it grows."""
    from twice_dashboard.app.server import free_port

    folders: list[str | None] = [*cases] if cases else [None]
    found = [evidence.named_case(folder, checkpoints, spans, provider_logs) for folder in folders]
    serve_cases(found, free_port(port), browser=not no_browser)


def serve_cases(cases: Iterable["Case"], port: int, *, browser: bool) -> None:
    from twice_audit._opening import refresh_or_rebuild
    from twice_dashboard.app.cases import OpenCases
    from twice_dashboard.app.server import serve
    from twice_dashboard.terminal.progress import progress_display

    # So that temporary indexes are removed, as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), OpenCases() as opened:
        with progress_display() as progress:
            for case in cases:
                opened.add(case, refresh_or_rebuild, progress)
        serve(opened, port, browser=browser)
