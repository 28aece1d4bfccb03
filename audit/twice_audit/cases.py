"""The face for reading: find a case, open its audit, and ask that for records."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from twice_audit import _document as document
from twice_audit._bridge import Reckoning
from twice_audit._case import DEFAULT_FOLDER, Case, find_case, period_of
from twice_audit._claims import ledger_in
from twice_audit._compare.rules import Group, compare_rules, rule_counts_of
from twice_audit._compare.threads import compare_threads
from twice_audit._history.readable import item_lines
from twice_audit._history.state import ThreadState, open_state
from twice_audit._index.listing import Listing
from twice_audit._index.reading import Index
from twice_audit._opening import Refresher, index_path, refresh_in_child, refresh_or_rebuild
from twice_audit._reviews.closing import closing_of
from twice_audit._reviews.overlay import Reviews, read_reviews
from twice_audit._reviews.store import stamp
from twice_audit._rules import RULES, rules_with
from twice_audit._scope import Scope
from twice_audit._settings import FILE_NAME, ProviderLogSettings
from twice_audit._values.differences import changes_within
from twice_audit._values.following import follow, follow_amount
from twice_audit.model.claims import OpenClaim
from twice_audit.model.comparisons import Side, ThreadComparison
from twice_audit.model.effects import Effect
from twice_audit.model.errors import AuditError
from twice_audit.model.history import History
from twice_audit.model.periods import Period
from twice_audit.model.progress import Progress, silent

__all__ = [
    "DEFAULT_FOLDER",
    "FILE_NAME",
    "RULES",
    "AuditedCase",
    "Case",
    "Group",
    "Index",
    "Listing",
    "ProviderLogSettings",
    "Reckoning",
    "Reviews",
    "Scope",
    "ThreadState",
    "changes_within",
    "closing_of",
    "compare_rules",
    "document",
    "find_case",
    "follow",
    "follow_amount",
    "index_path",
    "item_lines",
    "open_case",
    "period_of",
    "read_reviews",
    "refresh_in_child",
    "refresh_or_rebuild",
    "rules_with",
    "stamp",
]


class AuditedCase(Index):
    """One consistent view of a case's audit and its reviews. Close it soon."""

    def __init__(self, case: Case, path: Path, period: Period | None = None) -> None:
        super().__init__(path)
        self.case = case
        self.keep_to(period_of(case) if period is None else period)

    @cached_property
    def reviews(self) -> Reviews:
        return read_reviews(self.case, self)

    def open_claims(self, ledger: str | None = None) -> list[OpenClaim]:
        """Those that hold a thread up come first, and then the oldest."""
        with ledger_in(self.case, ledger) as claims:
            found = sorted(claims.open(), key=lambda claim: claim.held is None)
        effects: dict[str | None, Effect] = {}
        for thread in {claim.thread for claim in found}:
            # Its worker's journal may be on another host.
            with suppress(AuditError):
                effects |= {r.claim: e for e in self.thread(thread).effects for r in e.requests}
        return [OpenClaim(claim, effects.get(claim.id)) for claim in found]

    def saved_state(self, history: History) -> AbstractContextManager[ThreadState]:
        locations = self.case.checkpoints or self.noted_databases()
        return open_state(locations, self.stored_id(history.thread), history)

    def compare(self, own: Side, other: "AuditedCase", theirs: Side) -> ThreadComparison:
        """One of its threads with one of `other`'s."""
        states: list[ThreadState | None] = []
        limits = []
        with ExitStack() as opened:
            for case, side in ((self, own), (other, theirs)):
                try:
                    saved = side.has_history and case.saved_state(side.report.run.history)
                    states.append(opened.enter_context(saved) if saved else None)
                except AuditError as error:
                    states.append(None)
                    limits.append(f"Values are not compared. {side.name}: {error}")
            found = compare_threads(own, theirs, states)
        return replace(found, limits=(*found.limits, *limits))

    def by_rule(self, name: str, version: str | None, progress: Progress = silent) -> Group:
        """One side for `compare_rules`: the case, or the threads of one code version."""
        return Group(name, rule_counts_of(self, version, progress))


@contextmanager
def open_case(
    case: Case, progress: Progress = silent, refresher: Refresher = refresh_or_rebuild
) -> Iterator[AuditedCase]:
    """Brings the audit up to date. A process that writes checkpoints needs `refresh_in_child`."""
    with index_path(case) as path:
        refresher(case, path, progress)
        with closing(AuditedCase(case, path)) as audited:
            yield audited
