"""`twice review`."""

import shlex
from typing import Annotated, Literal

import typer

from twice_audit import actions
from twice_audit.cases import AuditedCase, Case, Reviews, closing_of, period_of
from twice_audit.model.errors import AuditError
from twice_audit.model.findings import Finding
from twice_audit.model.reviews import Review
from twice_audit.model.summary import FindingGroup
from twice_audit.model.wording import counted, listed
from twice_cli import evidence
from twice_cli.terminal import (
    console,
    graded,
    plain,
    print_finding,
    print_heading,
    print_indented,
    print_review_totals,
    table,
)
from twice_report.findings import (
    closing_words,
    decision_name,
    finding_view,
    group_views,
    review_view,
    review_words,
    status_name,
    upheld_words,
)
from twice_report.overview import headline, unfinished_words
from twice_report.text import one_line

review = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
Name = Annotated[str, typer.Option("--by", metavar="NAME", help="Your name or email address.")]
_MOST_ROWS = 200


@review.command("list")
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
    found = evidence.named_case(case, checkpoints, spans, provider_logs)
    with evidence.audited(found) as index:
        reviews = index.reviews
        if id is None:
            print_groups(index, reviews)
        elif group := index.group_named(id):
            print_members(index, reviews, group)
        elif reviews.history(id):
            print_history(reviews, id, index.finding(id))
        else:
            print_history(reviews, id, *index.findings_named([id]))


@review.command()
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
    found = evidence.named_case(case, checkpoints, spans, provider_logs)
    with evidence.audited(found) as index:
        seen = list(index.matters(index.findings_named(ids)))
        reviews = index.reviews
    earlier = [standing.review for matter in seen if (standing := reviews.of(matter.finding))]
    made = actions.review(found, seen, status, by=by, why=why, amount=amount)
    print(f"Review {made.id} marks {counted(len(seen), 'finding')} as {status_name(status)}.")
    if earlier:
        names = listed(f"{r.id} ({status_name(r.status)}, by {r.by})" for r in earlier)
        print(one_line(f"For {len(earlier):,} of them, it takes the place of {names}."))
    if status == "benign" and any(matter.finding.severity == "critical" for matter in seen):
        print("A critical finding fails the audit until its review is signed off.")
    _print_how_to_sign(made, found, case)


def _print_how_to_sign(made: Review, found: Case, case: str | None) -> None:
    flags = f" --case {shlex.quote(case)}" if case else ""
    same = ", with the same evidence" if found.ad_hoc else ""
    command = f"twice review sign {made.id}{flags} --by NAME"
    print(one_line(f"Someone else can sign it off{same}: {command}"))


@review.command()
def correct(
    id: Annotated[str, typer.Argument(metavar="ID", help="A finding.")],
    amount: Annotated[
        str,
        typer.Option(
            metavar="'30.00 USD'",
            help=f"What was really overpaid, or is owed. {actions.AS_FOUND} ends a correction.",
        ),
    ],
    by: Name,
    why: Annotated[str, typer.Option(metavar="TEXT", help="The reason.")],
    case: evidence.CaseOption = None,
    checkpoints: evidence.Checkpoints = None,
    spans: evidence.Spans = None,
    provider_logs: evidence.ProviderLogs = None,
) -> None:
    """Correct a finding's amount. Every total follows."""
    found = evidence.named_case(case, checkpoints, spans, provider_logs)
    with evidence.audited(found) as index:
        seen, *others = index.matters(index.findings_named([id]))
    if others:
        raise AuditError(f"An amount is one finding's. `twice review list {id}` has their ids.")
    made = actions.correct_amount(found, seen, amount, by=by, why=why)
    print(f"Review {made.id} has the amount {decision_name(made)}.")
    _print_how_to_sign(made, found, case)


@review.command("sign-case")
def sign_case(
    by: Name,
    first: evidence.From = None,
    last: evidence.To = None,
    time_zone: evidence.TimeZone = None,
    case: evidence.CaseOption = None,
    checkpoints: evidence.Checkpoints = None,
    spans: evidence.Spans = None,
    provider_logs: evidence.ProviderLogs = None,
) -> None:
    """Sign off the whole case, or a period of it, with its evidence and reviews as they are."""
    found = evidence.named_case(case, checkpoints, spans, provider_logs)
    with evidence.audited(found, period=period_of(found, first, last, time_zone)) as index:
        signed = actions.sign_off_case(found, index, by=by)
        print(one_line(f"{signed.by} has signed the case off for {signed.period}."))
        if unfinished := unfinished_words(index.totals(), index.reviews):
            print(unfinished)


@review.command()
def sign(
    review: Annotated[str, typer.Argument(help="The review's id.")],
    by: Name,
    case: evidence.CaseOption = None,
    checkpoints: evidence.Checkpoints = None,
    spans: evidence.Spans = None,
    provider_logs: evidence.ProviderLogs = None,
) -> None:
    """Sign off someone else's review."""
    found = evidence.named_case(case, checkpoints, spans, provider_logs)
    with evidence.audited(found) as index:
        actions.sign_off(found, index, review, by=by)
    print(f"Review {review} is signed off.")


def print_groups(index: AuditedCase, reviews: Reviews) -> None:
    out = console()
    rows = table("group", "", "rule", "node", "cause", "findings", "reviews", numbers=("findings",))
    for view in group_views(index.summary().groups, reviews):
        group = view.group
        about = (group.rule, group.node or "", group.cause or "", f"{group.count:,}")
        rows.add_row(group.id, graded(group.severity), *map(plain, about), view.reviewed)
    out.print(rows if rows.row_count else "Nothing was found, so there is nothing to review.")
    print_review_totals(out, headline(index.totals(), reviews))
    out.print(plain(closing_words(closing_of(index, reviews))))
    if waiting := reviews.awaiting_sign_off():
        print_heading(out, "Waiting for a sign-off")
    for review, findings in waiting[:_MOST_ROWS]:
        about_words = f"{counted(len(findings), 'finding')} ({listed(f.id for f in findings)})"
        words = upheld_words(review_view(review, reviews), reviews)
        print_indented(out, plain(f"{about_words}. {words}"), f"{review.id}  ")
    out.print("\n`twice review list GROUP` lists a group's findings.")


def print_members(index: AuditedCase, reviews: Reviews, group: FindingGroup) -> None:
    out, rows = console(), table("finding", "threads", "review", "what")
    rows.columns[0].no_wrap = True
    for found in index.members(group).rows(_MOST_ROWS):
        view = finding_view(found, reviews)
        finding, status = view.finding, status_name(view.status)
        rows.add_row(finding.id, plain(listed(finding.threads)), status, plain(finding.what))
    out.print(rows)
    if group.count > _MOST_ROWS:
        out.print(f"... and {group.count - _MOST_ROWS:,} more: `twice audit --format csv` has all.")


def print_history(reviews: Reviews, id: str, finding: Finding | None) -> None:
    out = console()
    if finding:
        print_finding(out, finding_view(finding, reviews))
    else:
        out.print("The evidence no longer gives this finding.")
    print_heading(out, "Reviews", "oldest first")
    history = reviews.history(id)
    for review, covered in history:
        words = review_words(review, covered.recovered, reviews.sign_offs.get(review.id))
        print_indented(out, plain(words), f"{review.id}  ")
    if not history:
        out.print("None yet.")
