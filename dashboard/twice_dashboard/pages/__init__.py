"""Every page, listed once.

To add one, write `show(view: View)` in a file here and list it in PAGES. The view holds the case,
an index that is open for this run, and links. Show users' text only through `app.markup` and
`app.components`, `st.text`, `st.code`, `st.json` or a selectbox's options: nearly all else in
Streamlit reads Markdown. A page's own styles go in a .css file beside it.
"""

from collections.abc import Callable
from dataclasses import dataclass

from twice_dashboard.app.view import Links, View
from twice_dashboard.pages import (
    compare,
    destinations,
    effects,
    evidence,
    findings,
    lab,
    overview,
    report,
    reviews,
    thread,
    threads,
)


@dataclass(frozen=True)
class Page:
    title: str
    path: str
    show: Callable[[View], None]
    # For a page with no place in the menu: the path of the one that it belongs under.
    under: str | None = None
    # For a page that needs no evidence: how to show it while no case is open.
    without_case: Callable[[Links], None] | None = None


PAGES = (
    Page("Overview", "", overview.show),
    Page("Findings", "findings", findings.show),
    Page("Threads", "threads", threads.show),
    Page("Thread", "thread", thread.show, under="threads"),
    Page("Effects", "effects", effects.show),
    Page("Destinations", "destinations", destinations.show),
    Page("Compare", "compare", compare.show),
    Page("Evidence", "evidence", evidence.show),
    Page("Reviews", "reviews", reviews.show),
    Page("Report", "report", report.show),
    Page("Lab", "lab", lambda view: lab.show(view.links), without_case=lab.show),
)
