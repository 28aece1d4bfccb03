"""`twice claims`."""

import getpass
import sys
from typing import Annotated, Any, Literal

import msgspec
import typer
from rich.text import Text
from typer.core import TyperGroup

from twice_audit import actions
from twice_audit.model.claims import OpenClaim
from twice_audit.model.wording import as_datetime, counted
from twice_cli import evidence
from twice_cli.terminal import console, plain, print_indented
from twice_report.claims import DECISION_COLUMNS, NONE_OPEN, claim_view, decided_words, decision_row
from twice_report.text import one_line


class _TakesACase(TyperGroup):
    """`twice claims CASE`, as with `twice audit`. A group can have no argument of its own."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        names_a_case = bool(args) and args[0] not in self.commands and not args[0].startswith("-")
        return super().parse_args(ctx, ["--case", *args] if names_a_case else args)


claims = typer.Typer(cls=_TakesACase, rich_markup_mode=None)
Id = Annotated[str, typer.Argument(metavar="ID", help="The claim's id.")]
Ledger = Annotated[
    str | None,
    typer.Option(
        metavar="FILE_OR_URL",
        help="The guard's ledger.  [default: $TWICE_LEDGER, or ledger.sqlite in the case]",
    ),
]
By = Annotated[
    str | None, typer.Option(metavar="NAME", help="Who decides.  [default: your login name]")
]


@claims.callback(invoke_without_command=True)
def _list(
    context: typer.Context,
    case: evidence.CaseOption = None,
    ledger: Ledger = None,
    provider_logs: evidence.ProviderLogs = None,
    format: Annotated[Literal["text", "json"], typer.Option()] = "text",
) -> None:
    context.obj = case, ledger, provider_logs
    if context.invoked_subcommand:
        return
    found = _open(case, ledger, provider_logs)
    if format == "json":
        document = {"format": 1, "claims": [_as_json(each) for each in found]}
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(document)) + b"\n")
        return
    out = console()
    out.print(counted(len(found), "open claim") if found else NONE_OPEN)
    for view in map(claim_view, found):
        out.print()
        status = plain(f"  {view.status}", "yellow")
        out.print(Text.assemble(plain(f"{view.id}  {view.title}", "bold"), status))
        decisions = {"If settled": view.settling, "If released": view.releasing}
        for name, words in {"Thread": view.thread, **view.facts, **decisions}.items():
            print_indented(out, plain(words), f"  {name:<16}")
    if found:
        out.print("\nDecide with `twice claims settle ID` or `twice claims release ID`.")


@claims.command()
def settle(
    context: typer.Context,
    id: Id,
    provider_id: Annotated[
        str | None,
        typer.Option(metavar="ID", help="The provider's id for it.  [default: from its log]"),
    ] = None,
    answer: Annotated[
        typer.FileBinaryRead | None,
        typer.Option(
            metavar="FILE",
            help="The body that the app is to get.  [default: its first answer, or the id as JSON]",
        ),
    ] = None,
    by: By = None,
    case: evidence.CaseOption = None,
    ledger: Ledger = None,
    provider_logs: evidence.ProviderLogs = None,
) -> None:
    """It did happen: the thread is given an answer, and nothing is sent."""
    case, ledger = case or context.obj[0], ledger or context.obj[1]
    if not provider_id:
        logs = provider_logs or context.obj[2]
        logged = {each.claim.id: each.provider_id for each in _open(case, ledger, logs)}
        provider_id = logged.get(id)
    body = answer.read(actions.MAX_ANSWER + 1) if answer else None
    found = evidence.named_case(case)
    thread = actions.settle_claim(
        found, id, by=by or _login(), ledger=ledger, answer=body, provider_id=provider_id
    )
    print(one_line(decided_words(id, thread, "settled")))


@claims.command()
def release(
    context: typer.Context,
    id: Id,
    by: By = None,
    case: evidence.CaseOption = None,
    ledger: Ledger = None,
) -> None:
    """It did not happen: the thread may send it."""
    found = evidence.named_case(case or context.obj[0])
    thread = actions.release_claim(found, id, by=by or _login(), ledger=ledger or context.obj[1])
    print(one_line(decided_words(id, thread, "released")))


@claims.command()
def decided(
    context: typer.Context, case: evidence.CaseOption = None, ledger: Ledger = None
) -> None:
    """Who settled or released which claim, and when."""
    found = evidence.named_case(case or context.obj[0])
    rows = [decision_row(each) for each in actions.decided_claims(found, ledger or context.obj[1])]
    out = console()
    out.print(counted(len(rows), "decision"))
    for row in rows:
        out.print()
        for name, words in zip(DECISION_COLUMNS, row, strict=True):
            print_indented(out, plain(words), f"  {name:<10}")


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return ""


def _open(case: str | None, ledger: str | None, logs: list[str] | None) -> list[OpenClaim]:
    with evidence.audited(evidence.named_case(case, provider_logs=logs)) as index:
        return index.open_claims(ledger)


def _as_json(found: OpenClaim) -> dict[str, Any]:
    claim = found.claim
    return {
        **{name: getattr(claim, name) for name in ("id", "thread", "node", "route", "what", "key")},
        "claimed_at": as_datetime(claim.claimed_at).isoformat(),
        "outcome": "unknown" if claim.is_unanswered else "applied",
        "held": claim.held and claim.held.reason,
        "provider_log": found.log_says,
        "provider_records": [record.id for record in found.records],
    }
