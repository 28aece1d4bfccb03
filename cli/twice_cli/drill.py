"""`twice drill`."""

import json
from typing import Annotated, Literal

import typer

_STATUS = {"passed": 0, "failed": 1, "inconclusive": 3}


def drill(
    build: Annotated[
        str,
        typer.Argument(
            metavar="FILE.py:BUILD", help="A function from a checkpointer to the compiled graph."
        ),
    ],
    input: Annotated[str, typer.Option(metavar="JSON", help="The graph's input.")],
    resume: Annotated[
        list[str] | None,
        typer.Option(metavar="JSON", help="The answer to the next gate. Repeatable."),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST", help="A host besides loopback to write to. Repeatable."),
    ] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="For each trial.")] = 60,
    case: Annotated[
        str, typer.Option("--case", metavar="CASE", help="Has the settings, and keeps the trials.")
    ] = ".twice",
    format: Annotated[Literal["text", "json"], typer.Option()] = "text",
) -> None:
    """Run a graph under every fault, and count what reaches the outside world.

    Exits with 0 if every effect happens once, 1 if one would happen twice or be lost, 2 if the
    drill cannot run, and 3 if it cannot tell.
    """
    from twice_audit.actions import CANNOT_BLOCK, run_drill
    from twice_cli.terminal.drill import print_drill
    from twice_cli.terminal.progress import progress_display

    given = _parsed("--input", input)
    answers = [_parsed("--resume", answer) for answer in resume or ()]
    typer.echo(f"{CANNOT_BLOCK}\n", err=True)
    with progress_display() as progress:
        result = run_drill(build, given, answers, allow_host or (), timeout, case, progress)
    if format == "json":
        print(json.dumps(result.to_dict(), indent=2))
    else:
        print_drill(result)
    raise typer.Exit(_STATUS[result.verdict])


def _parsed(flag: str, text: str) -> object:
    from twice_audit import AuditError

    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise AuditError(
            f"{flag} is not JSON ({error}). Text needs quotes of its own: {flag} '\"approved\"'."
        ) from error
