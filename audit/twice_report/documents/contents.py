"""What every kind of report is made from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from twice_audit.cases import DEFAULT_FOLDER, Case, Index, Reviews, Scope, read_reviews
from twice_audit.model.base import Money, Source
from twice_audit.model.findings import Finding
from twice_audit.model.report import Totals
from twice_audit.model.reviews import Matter, Review
from twice_audit.model.wording import as_datetime, counted, listed

_STALE = "Out of date: the last refresh failed, so later evidence is not in this."


@dataclass(frozen=True)
class Balance:
    """One currency's line of the totals."""

    overpaid: Money
    perhaps: Money
    recovered: Money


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
    def totals(self) -> Totals:
        return self.scope.totals()

    @property
    def version(self) -> str:
        return version("twice")

    @property
    def extent(self) -> str:
        """Which threads it is about, and whether it is out of date."""
        pack = self.case.pack
        chosen = self.scope.chosen or (pack.chosen if pack else ())
        words = f"The whole case: {counted(self.totals.threads, 'thread')}."
        if chosen:
            words = f"Only these threads of the case: {listed(chosen)}."
        if pack and pack.linked and not self.scope.chosen:
            words += f" With them, for a shared effect or finding: {listed(pack.linked)}."
        return f"{words} {_STALE}" if self.is_stale else words

    @cached_property
    def balances(self) -> list[Balance]:
        excess = {part.currency: part for part in self.totals.excess}
        recovered = {each.currency: each for each in self.reviews.recovered(self.scope)}
        return [
            Balance(
                Money(excess[code].confirmed if code in excess else Decimal(0), code),
                Money(excess[code].possible if code in excess else Decimal(0), code),
                recovered.get(code, Money(Decimal(0), code)),
            )
            for code in sorted({*excess, *recovered})
        ]

    def findings(self) -> Iterator[Finding]:
        """Worst first, and without the gaps."""
        return (finding for finding in self.scope.findings() if finding.nature != "gap")

    def matters(self, findings: Iterable[Finding]) -> Iterator[Matter]:
        effect = self.scope.index.effect
        return (Matter(f, effect(f.effect) if f.effect else None) for f in findings)

    def gaps(self) -> Iterator[Finding]:
        return (finding for finding in self.scope.findings() if finding.nature == "gap")

    def review_log(self) -> Iterator[Review]:
        """Oldest first, each covering only what is in scope."""
        return (e for e in self.reviews.entries if isinstance(e, Review))

    def sources(self) -> list[tuple[str, Source]]:
        """Each with its name, and not where it was kept. None for chosen threads.

        A source's counts, sums and notes are of every thread in it.
        """
        return [
            (source.location if "://" in source.location else Path(source.location).name, source)
            for source in self.scope.index.sources()
            if not self.scope.chosen
        ]
