"""The flags of every command that reads a case."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Annotated

import typer

from twice_audit.cases import AuditedCase, Case, find_case, open_case, refresh_or_rebuild
from twice_audit.model.periods import Period
from twice_cli.terminal import progress_display

_CASE_HELP = "The case folder, or a pack.  [default: .twice]"

# Text rather than Path, so that Twice words the refusals, and a URL stays whole.
CaseArgument = Annotated[str | None, typer.Argument(metavar="[CASE]", help=_CASE_HELP)]
CaseOption = Annotated[str | None, typer.Option("--case", metavar="CASE", help=_CASE_HELP)]
Checkpoints = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PATH_OR_URL",
        help="A SQLite file, or the URL of PostgreSQL, MongoDB or an Agent Server. Repeatable.",
    ),
]
Spans = Annotated[
    list[str] | None, typer.Option(metavar="PATH", help="A journal file or folder. Repeatable.")
]
ProviderLogs = Annotated[
    list[str] | None,
    typer.Option("--provider-log", metavar="FILE", help="The provider's own log. Repeatable."),
]
From = Annotated[
    str | None, typer.Option("--from", metavar="DATE", help="The period's first day: 2026-01-01.")
]
To = Annotated[str | None, typer.Option("--to", metavar="DATE", help="Its last day, included.")]
TimeZone = Annotated[
    str | None,
    typer.Option(
        metavar="ZONE",
        help="Whose days those are.  [default: the provider logs' time_zone, or UTC]",
    ),
]


def named_case(
    folder: str | None,
    checkpoints: list[str] | None = None,
    spans: list[str] | None = None,
    provider_logs: list[str] | None = None,
) -> Case:
    return find_case(
        folder, checkpoints=checkpoints, spans=spans or (), provider_logs=provider_logs or ()
    )


@contextmanager
def audited(
    case: Case, cluster: str | None = None, period: Period | None = None
) -> Iterator[AuditedCase]:
    """The case's index, up to date, with progress shown while that takes long."""
    with ExitStack() as opened:
        with progress_display() as progress:
            refresher = partial(refresh_or_rebuild, cluster=cluster)
            index = opened.enter_context(open_case(case, progress, refresher))
        if period is not None:
            index.keep_to(period)
        yield index
