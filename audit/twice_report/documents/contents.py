"""What every kind of report is made from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from twice_audit.cases import DEFAULT_FOLDER, Case, Index, Reviews, Scope, read_reviews
from twice_audit.model.findings import Finding
from twice_audit.model.reviews import Matter
from twice_audit.model.wording import as_datetime, counted, listed
from twice_report.findings import FindingView, ReviewView, finding_view, review_view
from twice_report.overview import Headline, SourceView, headline, source_views

_STALE = "Out of date: the last refresh failed, so later evidence is not in this."


@dataclass(frozen=True)
class Contents:
    case: Case
    scope: Scope
    reviews: Reviews
    as_of: datetime
    # Whether a later attempt to read the evidence failed.
    is_stale: bool = False

    @classmethod
    def of(
        cls,
        case: Case,
        index: Index,
        threads: Iterable[str] = (),
        checked: int | None = None,
        is_stale: bool = False,
    ) -> "Contents":
        """`checked` is when the index last matched the evidence, if that is not just now."""
        as_of = as_datetime(checked) if checked else datetime.now(UTC)
        scope = Scope(index, threads)
        reviews = read_reviews(case, index, scope)
        return cls(case, scope, reviews, case.pack.made if case.pack else as_of, is_stale)

    @property
    def name(self) -> str:
        case = self.case
        if case.pack:
            return case.pack.case
        # Every project has a `.twice`, so that name would tell a stranger nothing.
        is_default = case.name == DEFAULT_FOLDER
        return (is_default and Path(case.folder or "").parent.name) or case.name

    @cached_property
    def headline(self) -> Headline:
        return headline(self.scope.totals(), self.reviews, self.scope)

    @property
    def version(self) -> str:
        return version("twice")

    @property
    def extent(self) -> str:
        """Which threads it is about, and whether it is out of date."""
        pack = self.case.pack
        chosen = self.scope.chosen or (pack.chosen if pack else ())
        words = f"The whole case: {counted(self.headline.totals.threads, 'thread')}."
        if chosen:
            words = f"Only these threads of the case: {listed(chosen)}."
        if pack and pack.linked and not self.scope.chosen:
            words += f" With them, for a shared effect or finding: {listed(pack.linked)}."
        return f"{words} {_STALE}" if self.is_stale else words

    def findings(self) -> Iterator[FindingView]:
        """Worst first, and without the gaps."""
        return (finding_view(f, self.reviews) for f in self.scope.findings() if f.nature != "gap")

    def gaps(self) -> Iterator[FindingView]:
        return (finding_view(f, self.reviews) for f in self.scope.findings() if f.nature == "gap")

    def matter(self, finding: Finding) -> Matter:
        return Matter(finding, self.scope.index.effect(finding.effect) if finding.effect else None)

    def review_log(self) -> Iterator[ReviewView]:
        """Oldest first, each covering only what is in scope."""
        return (review_view(review, self.reviews) for review in self.reviews.all)

    def sources(self) -> list[SourceView]:
        """None for chosen threads: a source's counts, sums and notes are of every thread in it."""
        return [] if self.scope.chosen else source_views(self.scope.index.sources())
