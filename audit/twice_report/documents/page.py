"""The report as one HTML file, with no script and nothing to fetch."""

from collections.abc import Iterable
from itertools import islice
from typing import BinaryIO

from twice_report.documents.contents import Contents
from twice_report.documents.templating import render
from twice_report.findings import FindingView, advised_once
from twice_report.story import story
from twice_report.timeline.facts import Moments

# Of each list. The report says what it leaves out, and the workpaper has every row.
MOST_ROWS = 1000
_MOST_MOMENTS = 60
# So few threads are each told in full.
_MOST_STORIES = 10


def write(contents: Contents, out: BinaryIO) -> None:
    scope = contents.scope
    # One more than is shown, so that the template can tell that there are more.
    lists = {
        name: list(islice(rows, MOST_ROWS + 1))
        for name, rows in (
            ("findings", advised_once(contents.findings())),
            ("gaps", _alike(contents.gaps())),
            ("threads", scope.threads()),
            ("review_log", contents.review_log()),
            ("register", contents.register()),
            ("sources", contents.sources()),
        )
    }
    render(
        "report.html",
        out,
        contents=contents,
        moments=Moments(scope.index),
        story=lambda thread: story(contents.reviews.corrected_report(scope.index.thread(thread))),
        most_rows=MOST_ROWS,
        most_moments=_MOST_MOMENTS,
        most_stories=_MOST_STORIES,
        **lists,
    )


def _alike(gaps: Iterable[FindingView]) -> Iterable[tuple[FindingView, list[str]]]:
    """Each thing that is said once, with the threads of which it is said."""
    found: dict[object, tuple[FindingView, list[str]]] = {}
    for view in gaps:
        gap = view.finding
        said = gap.what, gap.fix, view.review, bool(gap.threads)
        found.setdefault(said, (view, []))[1].extend(gap.threads)
    return found.values()
