"""`twice review`."""

import shlex
from typing import Annotated, Literal

import typer

from twice_cli import evidence

app = typer.Typer(
    help="Record what people decided about findings, and sign that off.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
Name = Annotated[str, typer.Option("--by", metavar="NAME", help="Your name or email address.")]


@app.command("list")
def list_(
    id: Annotated[
        str | None,
        typer.Argument(
            metavar="[ID]", help="A group, for its findings; a finding, for its reviews."
        ),
    ] = None,
    case: evidence.CaseOption = None,
    checkpoints: evidence.Checkpoints = None,
    spans: evidence.Spans = None,
    provider_logs: evidence.ProviderLogs = None,
) -> None:
    """List the groups of findings with their ids, and the reviews that wait for a sign-off."""
    from twice_audit.cases import findings_named, group_named, read_reviews
    from twice_cli.terminal.reviews import print_groups, print_history, print_members

    found = evidence.named_case(case, checkpoints, spans, provider_logs)
    with evidence.audited(found) as index:
        reviews = read_reviews(found, index)
        if id is None:
            print_groups(index, reviews)
        elif group := group_named(index, id):
            print_members(index, reviews, group)
        elif reviews.history(id):
            print_history(reviews, id, index.finding(id))
        else:
            print_history(reviews, id, *findings_named(index, [id]))


@app.command()
def mark(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="Findings or groups.")],
    status: Annotated[
        Literal["confirmed", "benign", "recovered", "written-off"], typer.Option("--as")
    ],
    by: Name,
    why: Annotated[str, typer.Option(metavar="TEXT", help="The reason.")],
    amount: Annotated[
        str,
        typer.Option(
            metavar="'42.00 USD'",
            help="All that has been recovered so far; 0 takes an earlier amount back.  [default: "
            "for `recovered`, the confirmed excess; otherwise what was recovered before]",
            show_default=False,
        ),
    ] = "",
    case: evidence.CaseOption = None,
    checkpoints: evidence.Checkpoints = None,
    spans: evidence.Spans = None,
    provider_logs: evidence.ProviderLogs = None,
) -> None:
    """Review findings. A group stands for the findings that are in it now."""
    from twice_audit.actions import review
    from twice_audit.cases import findings_named, matters, read_reviews
    from twice_audit.model.wording import counted, listed
    from twice_report.review_words import status_name
    from twice_report.text import one_line

    found = evidence.named_case(case, checkpoints, spans, provider_logs)
    with evidence.audited(found) as index:
        seen = list(matters(index, findings_named(index, ids)))
        reviews = read_reviews(found, index)
    earlier = [standing.review for matter in seen if (standing := reviews.of(matter.finding))]
    made = review(found, seen, status, by=by, why=why, amount=amount)
    print(f"Review {made.id} marks {counted(len(seen), 'finding')} as {status_name(status)}.")
    if earlier:
        names = listed(f"{r.id} ({status_name(r.status)}, by {r.by})" for r in earlier)
        print(one_line(f"For {len(earlier):,} of them, it takes the place of {names}."))
    if status == "benign" and any(matter.finding.severity == "critical" for matter in seen):
        print("A critical finding fails the audit until its review is signed off.")
    flags = f" --case {shlex.quote(case)}" if case else ""
    same = ", with the same evidence" if found.ad_hoc else ""
    command = f"twice review sign {made.id}{flags} --by NAME"
    print(one_line(f"Someone else can sign it off{same}: {command}"))


@app.command()
def sign(
    review: Annotated[str, typer.Argument(help="The review's id.")],
    by: Name,
    case: evidence.CaseOption = None,
    checkpoints: evidence.Checkpoints = None,
    spans: evidence.Spans = None,
    provider_logs: evidence.ProviderLogs = None,
) -> None:
    """Sign off someone else's review."""
    from twice_audit.actions import sign_off

    found = evidence.named_case(case, checkpoints, spans, provider_logs)
    with evidence.audited(found) as index:
        sign_off(found, index, review, by=by)
    print(f"Review {review} is signed off.")
