"""Reviews, for reading in a terminal."""

from rich.console import Console
from rich.text import Text

from twice_audit.cases import Index, Reviews, group_id, in_words, members
from twice_audit.model.findings import Finding
from twice_audit.model.summary import FindingGroup
from twice_audit.model.wording import counted, listed
from twice_cli.terminal.screen import console, graded, plain, print_finding, table
from twice_cli.terminal.sections import print_heading, print_indented
from twice_report.review_words import counts_words, review_words, status_name

_MOST_ROWS = 200


def print_review_totals(out: Console, reviews: Reviews) -> None:
    if recovered := reviews.recovered():
        out.print(Text.assemble("Recovered: ", plain(in_words(recovered), "bold green")))
    if counts := reviews.counts():
        out.print(f"Reviewed: {counts_words(counts)}")


def print_groups(index: Index, reviews: Reviews) -> None:
    out, progress = console(), reviews.by_group()
    rows = table("group", "", "rule", "node", "cause", "findings", "reviews", numbers=("findings",))
    for group in index.summary().groups:
        id = group_id(group)
        about = (group.rule, group.node or "", group.cause or "", f"{group.count:,}")
        rows.add_row(id, graded(group.severity), *map(plain, about), counts_words(progress[id]))
    out.print(rows if rows.row_count else "Nothing was found, so there is nothing to review.")
    print_review_totals(out, reviews)
    if waiting := reviews.awaiting_sign_off():
        print_heading(out, "Waiting for a sign-off")
    for review, findings in waiting[:_MOST_ROWS]:
        about_words = f"{counted(len(findings), 'finding')} ({listed(f.id for f in findings)})"
        words = review_words(review, reviews.recovered({f.id for f in findings}), None)
        print_indented(out, plain(f"{about_words}. {words}"), f"{review.id}  ")
    out.print("\n`twice review list GROUP` lists a group's findings.")


def print_members(index: Index, reviews: Reviews, group: FindingGroup) -> None:
    out, rows = console(), table("finding", "threads", "review", "what")
    rows.columns[0].no_wrap = True
    for finding in members(index, group).rows(_MOST_ROWS):
        standing = reviews.of(finding)
        status = status_name(standing.status) if standing else "open"
        rows.add_row(finding.id, plain(listed(finding.threads)), status, plain(finding.what))
    out.print(rows)
    if group.count > _MOST_ROWS:
        out.print(f"... and {group.count - _MOST_ROWS:,} more: `twice audit --format csv` has all.")


def print_history(reviews: Reviews, id: str, finding: Finding | None) -> None:
    out = console()
    if finding:
        print_finding(out, finding, reviews.of(finding))
    else:
        out.print("The evidence no longer gives this finding.")
    print_heading(out, "Reviews", "oldest first")
    history = reviews.history(id)
    for review, covered in history:
        words = review_words(review, covered.recovered, reviews.sign_offs.get(review.id))
        print_indented(out, plain(words), f"{review.id}  ")
    if not history:
        out.print("None yet.")
