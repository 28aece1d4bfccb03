"""What every kind of report is made from."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from twice_audit.cases import (
    DEFAULT_FOLDER,
    Case,
    Index,
    Reckoning,
    Reviews,
    Scope,
    closing_of,
    read_reviews,
)
from twice_audit.model.accounts import RegisterEntry
from twice_audit.model.bridges import Bridge
from twice_audit.model.findings import Finding
from twice_audit.model.periods import Period
from twice_audit.model.reviews import Closing, Matter
from twice_audit.model.wording import as_datetime, counted, listed
from twice_report.bridge import overpaid_words, owed_words
from twice_report.findings import FindingView, ReviewView, finding_view, review_view
from twice_report.formats import rule_title
from twice_report.overview import (
    AuditTestView,
    Headline,
    SourceView,
    audit_test_views,
    headline,
    source_views,
)

_NO_JOURNAL = (
    "There is no journal, which is a gap in each thread: a retry or a payment that a thread's "
    "history does not show can be found only in the provider's exports."
)
_STALE = "Out of date: the last refresh failed, so later evidence is not in this."


@dataclass(frozen=True)
class Contents:
    case: Case
    scope: Scope
    reviews: Reviews
    closing: Closing | None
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
        as_of = case.pack.made if case.pack else as_of
        return cls(case, scope, reviews, closing_of(index, reviews), as_of, is_stale)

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
    def period(self) -> Period:
        return self.scope.index.period

    @cached_property
    def reckoning(self) -> Reckoning:
        return Reckoning(self.scope, self.reviews)

    @cached_property
    def bridges(self) -> list[Bridge]:
        return self.reckoning.bridges()

    @cached_property
    def tests(self) -> list[AuditTestView]:
        """None for chosen threads: a test counts the rows of every thread."""
        return [] if self.scope.chosen else audit_test_views(self.scope.index.tests())

    @cached_property
    def conclusion(self) -> list[str]:
        """What was overpaid, what is owed, and what else went wrong."""
        told, reckoning = self.headline, self.reckoning
        overpaid = list(overpaid_words(self.bridges)) or [told.nothing.sentence]
        if not told.totals.excess and self.scope.totals().excess:
            overpaid = ["Reviewers have corrected all that was found overpaid to nothing."]
        listed_ids = {claim.finding.id for claim in (*reckoning.overpaid, *reckoning.owed)}
        others = Counter(
            finding.rule
            for finding, standing in self.findings()
            if finding.nature == "harm"
            and finding.severity != "info"
            and finding.id not in listed_ids
            and not (standing and standing.is_excused)
        )
        rest = "; ".join(f"{rule_title(rule).lower()} ({n:,})" for rule, n in others.items())
        also = f"Found with no amount to recover: {rest}." * bool(rest)
        kept = told.kept and f"{told.kept}."
        return list(filter(None, (*overpaid, owed_words(reckoning.owed), also, kept)))

    @property
    def reservations(self) -> list[str]:
        """Why the conclusion may not be all."""
        idle = sum(not view.test.ran for view in self.tests)
        untested = f"{idle} of the {len(self.tests)} tests could not run, so this may not be all."
        told = self.headline
        is_open = told.is_history_alone and not told.totals.is_reconciled
        alone = _NO_JOURNAL * (is_open and not self.scope.chosen)
        limits = () if self.scope.chosen else self.scope.index.limits()
        return list(
            filter(None, (f"{told.caveat} {alone}".strip(), untested * bool(idle), *limits))
        )

    @property
    def evidence(self) -> Iterator[str]:
        """Each source with its days, which show how much of the period it can speak of."""
        day = self.period.day_of
        for name, s in sorted(self.sources(), key=lambda view: view.source.type == "journal"):
            yield f"{name} ({day(s.first)} to {day(s.last)})" if s.first and s.last else name

    def register(self) -> Iterator[RegisterEntry]:
        """Oldest first."""
        chosen = set(self.scope.chosen)
        return (e for e in self.scope.index.register() if not chosen or e.thread in chosen)

    @property
    def version(self) -> str:
        return version("twice")

    @property
    def extent(self) -> str:
        """Which threads it is about, and whether it is out of date."""
        pack = self.case.pack
        chosen = self.scope.chosen or (pack.chosen if pack else ())
        whole = "All of the period" if self.period else "The whole case"
        words = f"{whole}: {counted(self.headline.totals.threads, 'thread')}."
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
