"""A case's reviews, set against its findings as they are now."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence

from msgspec.structs import replace

from twice_audit._case import Case
from twice_audit._index.reading import Index
from twice_audit._reviews.facts import changes, facts_of, matters
from twice_audit._reviews.store import read_entries
from twice_audit._scope import Scope
from twice_audit.model.base import Money, summed
from twice_audit.model.findings import Finding, verdict_of
from twice_audit.model.report import Totals
from twice_audit.model.reviews import Covered, Entry, Review, SignOff, Standing

_WITHHELD = "(The reason is left out, since it may speak of other threads.)"


class Reviews:
    """Only the findings that have a review are looked up, so a case's size does not matter."""

    def __init__(self, entries: Sequence[Entry], index: Index) -> None:
        self.entries = entries
        self.sign_offs = {e.review: e for e in entries if isinstance(e, SignOff)}
        self.all = [entry for entry in entries if isinstance(entry, Review)]
        latest = {c.finding: (review, c) for review in self.all for c in review.covers}
        # Both by the finding's id. One that is no longer found is in neither.
        self.findings: dict[str, Finding] = {}
        self._standings: dict[str, Standing] = {}
        for matter in matters(index, filter(None, map(index.finding, latest))):
            finding = matter.finding
            review, covered = latest[finding.id]
            changed = changes(covered.facts, facts_of(matter))
            sign_off = self.sign_offs.get(review.id)
            self.findings[finding.id] = finding
            self._standings[finding.id] = Standing(
                review, covered.recovered, sign_off, changed, finding.severity == "critical"
            )

    def of(self, finding: Finding) -> Standing | None:
        return self._standings.get(finding.id)

    def named(self, id: str) -> Review | None:
        return next((review for review in self.all if review.id == id), None)

    def history(self, finding_id: str) -> list[tuple[Review, Covered]]:
        return [(r, c) for r in self.all for c in r.covers if c.finding == finding_id]

    def stands(self, review: Review, finding_id: str) -> bool:
        """Whether it is the finding's latest review, and nothing has changed since."""
        standing = self._standings.get(finding_id)
        return bool(standing and standing.review.id == review.id and not standing.changes)

    def upheld(self, review: Review) -> list[Finding]:
        """The findings for which it stands."""
        return [self.findings[c.finding] for c in review.covers if self.stands(review, c.finding)]

    def awaiting_sign_off(self) -> list[tuple[Review, list[Finding]]]:
        unsigned = (review for review in self.all if review.id not in self.sign_offs)
        return [(review, found) for review in unsigned if (found := self.upheld(review))]

    def by_group(self) -> dict[str, Counter[str]]:
        """How many findings have each status, by the group's id."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for finding, standing in self.standings():
            counts[finding.group][standing.status] += 1
        return counts

    def standings(self, among: Container[str] | None = None) -> Iterator[tuple[Finding, Standing]]:
        """`among` holds the ids of the findings to keep to."""
        for id, standing in self._standings.items():
            if among is None or id in among:
                yield self.findings[id], standing

    def counts(self, among: Container[str] | None = None) -> dict[str, int]:
        """How many findings have each status."""
        return dict(sorted(Counter(s.status for _, s in self.standings(among)).items()))

    def recovered(self, among: Container[str] | None = None) -> tuple[Money, ...]:
        """An effect counts once in each currency, with the most that its findings claim.

        Money that came back stays counted when new evidence reopens its finding.
        """
        claims = sorted(
            (amount.amount, finding.effect or finding.id, amount.currency)
            for finding, standing in self.standings(among)
            for amount in standing.recovered
        )
        most = {(effect, currency): amount for amount, effect, currency in claims}
        return summed(Money(amount, currency) for (_, currency), amount in most.items())

    def without_benign(self, index: Index) -> Totals:
        """The counts of findings, verdicts and gaps, had the excused findings not been made."""
        totals = index.totals()
        benign = {f.id: f for f, standing in self.standings() if standing.is_excused}
        severities, verdicts = Counter(totals.severities), Counter(totals.verdicts)
        severities.subtract(finding.severity for finding in benign.values())
        for thread in {thread for finding in benign.values() for thread in finding.threads}:
            findings = index.findings_of(thread)
            verdicts[verdict_of(findings)] -= 1
            verdicts[verdict_of([f for f in findings if f.id not in benign])] += 1
        gaps = sum(finding.nature == "gap" and not finding.threads for finding in benign.values())
        return replace(
            totals,
            severities=dict(severities),
            verdicts=dict(verdicts),
            case_gaps=totals.case_gaps - gaps,
        )


def read_reviews(case: Case, index: Index, scope: Scope | None = None) -> Reviews:
    entries = [_by_current_ids(entry, index) for entry in read_entries(case.folder)]
    return Reviews(list(_within(entries, scope)) if scope and scope.chosen else entries, index)


def _by_current_ids(entry: Entry, index: Index) -> Entry:
    def renamed(covered: Covered) -> Covered:
        # Only notes about a thread have former ids.
        if covered.facts.get("severity") != "info":
            return covered
        return replace(
            covered, finding=current_id(index, covered.finding, covered.facts.get("threads", ""))
        )

    if isinstance(entry, SignOff):
        return entry
    return replace(entry, covers=tuple(map(renamed, entry.covers)))


def current_id(index: Index, id: str, thread: str) -> str:
    """Of a finding that a stored review or pack names."""
    if index.finding(id):
        return id
    return next((each.id for each in index.findings_of(thread) if id in each.former_ids), id)


def _within(entries: Sequence[Entry], scope: Scope) -> Iterator[Entry]:
    """The entries about some findings, each cut down to those."""
    kept = set()
    for entry in entries:
        if isinstance(entry, SignOff):
            if entry.review in kept:
                yield entry
        elif covers := tuple(covered for covered in entry.covers if covered.finding in scope):
            kept.add(entry.id)
            is_theirs = all(scope.owns(covered.finding) for covered in entry.covers)
            yield replace(entry, covers=covers, why=entry.why if is_theirs else _WITHHELD)
