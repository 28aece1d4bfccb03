"""What every kind of report is made from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from twice_audit.cases import DEFAULT_FOLDER, Case, Index, Reviews, Scope, read_reviews, within
from twice_audit.model.base import Money, Source
from twice_audit.model.findings import Finding
from twice_audit.model.report import Totals
from twice_audit.model.reviews import Review
from twice_audit.model.wording import counted, listed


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

    @classmethod
    def of(cls, case: Case, index: Index, threads: Iterable[str] = ()) -> "Contents":
        as_of = case.pack.made if case.pack else datetime.now(UTC)
        return cls(case, Scope(index, threads), read_reviews(case, index), as_of)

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
        """Which threads it is about, in a sentence or two."""
        pack, whole = self.case.pack, self.scope.index.totals().threads
        if chosen := self.scope.chosen:
            return f"{len(chosen):,} of {counted(whole, 'thread')}: {listed(chosen)}."
        if not (pack and pack.chosen):
            return f"The whole case: {counted(whole, 'thread')}."
        linked = f" With them, for a shared effect or finding: {listed(pack.linked)}."
        return f"Only these threads of the case: {listed(pack.chosen)}." + linked * bool(
            pack.linked
        )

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

    def gaps(self) -> Iterator[Finding]:
        return (finding for finding in self.scope.findings() if finding.nature == "gap")

    def review_log(self) -> Iterator[Review]:
        """Oldest first, each covering only what is in scope."""
        return (e for e in within(self.reviews.entries, self.scope) if isinstance(e, Review))

    def sources(self) -> list[tuple[str, Source]]:
        """Each with its name. Where a file was kept is no business of a report's reader."""
        return [
            (source.location if "://" in source.location else Path(source.location).name, source)
            for source in self.scope.index.sources()
        ]
