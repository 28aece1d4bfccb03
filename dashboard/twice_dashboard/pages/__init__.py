"""Every page, listed once.

To add one, write `show(view: View)` in a file here and list it in PAGES. The view holds the case,
an index that is open for this run, and links. Show users' text only through `app.markup` and
`app.components`, `st.text`, `st.code`, `st.json` or a selectbox's options: nearly all else in
Streamlit reads Markdown. A page's own styles go in a .css file beside it.
"""

from collections.abc import Callable
from dataclasses import dataclass

from twice_dashboard.app.view import View, Visit
from twice_dashboard.pages import (
    amounts,
    claims,
    compare,
    destinations,
    effects,
    evidence,
    findings,
    lab,
    new_case,
    overview,
    report,
    reviews,
    set_up,
    thread,
    threads,
)


@dataclass(frozen=True)
class Page:
    title: str
    path: str
    show: Callable[[View], None] | None = None
    # For a page with no place in the menu: the path of the one that it belongs under.
    under: str | None = None
    # In place of `show`, for a page that works before the case has an audit.
    without_audit: Callable[[Visit], None] | None = None
    needs_no_case: bool = False


PAGES = (
    Page("Overview", "", overview.show),
    Page("Findings", "findings", findings.show),
    Page("Amounts", "amounts", amounts.show),
    Page("Threads", "threads", threads.show),
    Page("Thread", "thread", thread.show, under="threads"),
    Page("Effects", "effects", effects.show),
    Page("Destinations", "destinations", destinations.show),
    Page("Claims", "claims", claims.show),
    Page("Compare", "compare", compare.show),
    Page("Evidence", "evidence", evidence.show),
    Page("Reviews", "reviews", reviews.show),
    Page("Report", "report", report.show),
    Page("Set-up", "setup", without_audit=set_up.show, needs_no_case=True),
    Page("New case", "new", under="setup", without_audit=new_case.show),
    Page("Lab", "lab", without_audit=lambda visit: lab.show(visit.links), needs_no_case=True),
)
