"""The few threads to read first, each with what happened and why."""

from collections.abc import Iterator
from contextlib import suppress

from markupsafe import Markup

from twice_audit.model.errors import AuditError
from twice_audit.model.findings import Finding
from twice_dashboard.app.components import badge
from twice_dashboard.app.markup import Content, prose, tag
from twice_dashboard.app.theme import GRADES
from twice_dashboard.app.view import Links, View

_MOST_THREADS = 3
_MOST_FINDINGS = 3
_FINDINGS_READ = 20


def worst_threads(view: View) -> Content:
    """Those with the worst severity in the case, if that calls for any action."""
    findings = [found for found in view.index.findings(_FINDINGS_READ) if found.threads]
    if not findings or findings[0].severity == "info":
        return None
    threads = dict.fromkeys(f.threads[0] for f in findings if f.severity == findings[0].severity)
    cards = (_card(view, thread) for thread in list(threads)[:_MOST_THREADS])
    return tag("h2", "Worst threads"), tag("div.worst", cards)


def _card(view: View, thread: str) -> Markup:
    worst, *others = view.index.search_findings(thread=thread).rows(_MOST_FINDINGS)
    # What has happened. The warnings that only explain it are on the thread's page.
    harms = (f for f in others if f.severity == "critical" or f.figure == "duplicates")
    return tag(
        f"article.card.finding.{GRADES[worst.severity].tone}",
        tag(
            "header",
            tag("a.thread", thread, href=view.links.thread(thread)),
            tag("span.elsewhere", _elsewhere(view, thread)),
        ),
        map(_told, (worst, *harms)),
    )


def _told(finding: Finding) -> Markup:
    words = tag("p", tag("strong", prose(finding.what)), " ", prose(finding.why))
    return tag("div.told", tag("span", badge(finding.severity)), words)


def _elsewhere(view: View, thread: str) -> Iterator[Markup]:
    """How a thread of the same id fared in the other open cases."""
    for case in view.cases:
        if case is view.case or case.failure:
            continue
        with suppress(AuditError), case.read() as index:
            for twin in index.search_threads(id=thread).rows():
                address = Links(case.name).thread(thread)
                yield tag("a.plain", f"In {case.name} ", badge(twin.verdict), href=address)
                both = view.links.to("compare", id=thread, other_case=case.name)
                yield tag("a", "Compare", href=both)
