"""The parts that pages share. All take users' text as text; style.css gives them their look."""

from collections.abc import Iterable, Sequence

from markupsafe import Markup

from twice_audit.cases import RULES
from twice_audit.model.effects import Excess
from twice_audit.model.findings import Finding
from twice_audit.model.wording import counted
from twice_dashboard.app.markup import Content, html, joined, prose, put, tag
from twice_dashboard.app.theme import GRADES
from twice_dashboard.app.view import Links
from twice_report.formats import confirmed, possible, when

_MOST_THREAD_LINKS = 3


def heading(title: Content, *lead: Content) -> None:
    put(tag("h1", title), tag("p.lead", lead) if lead else None)


def section(title: Content, *lead: Content) -> None:
    put(tag("h2", title), tag("p.lead", lead) if lead else None)


def grade_name(grade: str) -> str:
    return grade.replace("-", " ").capitalize()


def verdict_count(verdict: str, count: int) -> str:
    if verdict == "incident":
        return counted(count, verdict)
    return f"{count:,} {grade_name(verdict).lower()}"


def badge(grade: str, label: Content = None) -> Markup:
    """A verdict or a severity, as a shape and a word."""
    tone, shape = GRADES[grade]
    words = label or grade_name(grade)
    return tag(f"span.badge.{tone}", tag("span.shape", shape, aria_hidden="true"), words)


def notice(grade: str, title: Content, *text: Content) -> Markup:
    return tag(
        f"div.notice.{GRADES[grade].tone}",
        badge(grade, title),
        tag("p", text),
        role="alert" if grade == "critical" else "status",
    )


def empty(title: Content, *what_next: Content) -> Markup:
    return tag("div.empty", tag("strong", title), tag("p", what_next))


def table(
    headers: Sequence[str], rows: Iterable[Sequence[Content]], numbers: Sequence[str] = ()
) -> Markup:
    """`numbers` names the columns that are set flush right. A row of one value spans them all."""
    styles = [".number" if header in numbers else "" for header in headers]

    def row(cell: str, values: Sequence[Content]) -> Markup:
        if len(values) == 1:
            return tag("tr", tag(cell, values, colspan=str(len(headers))))
        pairs = zip(styles, values, strict=True)
        return tag("tr", (tag(cell + style, value) for style, value in pairs))

    body = tag("tbody", (row("td", values) for values in rows))
    return tag("div.table", tag("table", tag("thead", row("th", headers)), body))


def thread_links(threads: Sequence[str], links: Links) -> Markup:
    shown = threads[:_MOST_THREAD_LINKS]
    more = len(threads) - len(shown)
    anchors = (tag("a", thread, href=links.thread(thread)) for thread in shown)
    return joined(", ", (*anchors, f"and {more:,} more" if more else None))


def rule_title(rule: str) -> str:
    return RULES[rule].title if rule in RULES else rule


def excess_text(excess: Sequence[Excess]) -> Markup:
    """A line for each currency, and another for what is only possible."""
    return html(
        (
            (tag("div.toned.bad", amount) for amount in confirmed(excess)),
            (tag("div.toned.warn", f"perhaps {amount}") for amount in possible(excess)),
        )
    )


def finding_card(finding: Finding, links: Links | None = None, *footer: Content) -> Markup:
    """With links, it leads to the finding's threads."""
    about = (
        thread_links(finding.threads, links) if links else None,
        tag("code", finding.rule),
        "possible, not confirmed" if finding.certainty == "possible" else None,
        when(finding.time) if finding.time else None,
    )
    return tag(
        f"article.card.finding.{GRADES[finding.severity].tone}",
        tag("header", badge(finding.severity), tag("span.quiet", joined(" · ", about))),
        tag("p", tag("strong", prose(finding.what)), " ", prose(finding.why)),
        tag("p.fix", tag("b", "Fix"), prose(finding.fix)) if finding.fix else None,
        footer,
    )
