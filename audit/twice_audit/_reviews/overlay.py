"""A case's reviews, set against its findings as they are now."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain

from msgspec.structs import replace

from twice_audit._case import Case
from twice_audit._index.payments import any_finding
from twice_audit._index.reading import Index
from twice_audit._reviews.facts import changes, correction_of, corrections_in, facts_of
from twice_audit._reviews.store import read_entries
from twice_audit._scope import Scope
from twice_audit.model.base import Money, summed
from twice_audit.model.bridges import ZERO
from twice_audit.model.effects import Excess
from twice_audit.model.findings import Finding, total_excess, verdict_of
from twice_audit.model.report import ThreadReport, Totals
from twice_audit.model.reviews import (
    CaseSignOff,
    Correction,
    Covered,
    Entry,
    Review,
    SignOff,
    Standing,
)
from twice_audit.model.summary import FindingGroup

Parts = tuple[Excess, ...]
_WITHHELD = "(The reason is left out, since it may speak of other threads.)"


class Reviews:
    """Only the findings that have a review are looked up, so a case's size does not matter."""

    def __init__(self, entries: Sequence[Entry], index: Index) -> None:
        self.entries = entries
        self.sign_offs = {e.review: e for e in entries if isinstance(e, SignOff)}
        self.case_sign_offs = [entry for entry in entries if isinstance(entry, CaseSignOff)]
        self.all = [entry for entry in entries if isinstance(entry, Review)]
        # These two are of every period.
        self._corrections: dict[str, Correction] = {}
        self.corrected_findings = list(self._correct(index))
        latest = {c.finding: (review, c) for review in self.all for c in review.covers}
        # Both by the finding's id. One that is no longer found is in neither.
        self.findings: dict[str, Finding] = {}
        self._standings: dict[str, Standing] = {}
        for matter in index.matters(filter(None, map(index.finding, latest))):
            finding = matter.finding
            review, covered = latest[finding.id]
            self.findings[finding.id] = finding
            self._standings[finding.id] = Standing(
                review,
                covered.recovered,
                self.sign_offs.get(review.id),
                changes(covered.facts, facts_of(matter)),
                finding.severity == "critical",
                self._corrections.get(finding.id),
            )
        if index.period:
            self.all = [cut for review in self.all if (cut := _cut(review, self.findings)).covers]
        # What has come back, or of a debt has been paid, by the finding's id and the currency.
        self.settled = dict(self._settle(index))
        self._debts = {id for id, finding in self.findings.items() if finding.is_debt}

    def read_again(self, index: Index) -> "Reviews":
        """For an index that is of another period."""
        return Reviews(self.entries, index)

    def _correct(self, index: Index) -> Iterator[Finding]:
        latest = corrections_in(self.all)
        for matter in index.matters(filter(None, (any_finding(index, id) for id in latest))):
            if correction := correction_of(matter, latest):
                self._corrections[matter.finding.id] = correction
                yield matter.finding

    def _settle(self, index: Index) -> Iterator[tuple[str, dict[str, Decimal]]]:
        """Money that came back stays counted when new evidence reopens its finding."""
        claims: dict[str | None, list[tuple[Finding, Money]]] = defaultdict(list)
        for finding, standing in self.standings():
            if finding.effect and not finding.is_debt:
                claims[finding.effect] += [
                    (self.as_corrected(finding), m) for m in standing.recovered
                ]
            elif standing.recovered:
                yield finding.id, {each.currency: each.amount for each in standing.recovered}
        for effect, claimed in claims.items():
            siblings = index.search_findings(effect=effect).rows() if claimed else ()
            yield from _share_out(
                claimed, (self.as_corrected(f) for f in siblings if not f.is_debt)
            ).items()

    def as_corrected(self, finding: Finding) -> Finding:
        correction = self._corrections.get(finding.id)
        return correction.applied_to(finding) if correction else finding

    def corrected_report(self, report: ThreadReport) -> ThreadReport:
        return replace(report, findings=tuple(map(self.as_corrected, report.findings)))

    def corrected(self, totals: Totals, among: Container[str] | None = None) -> Totals:
        """With each corrected amount in place of the one that was found."""
        found = [finding for finding, s in self.standings(among) if s.correction]
        now = [self.as_corrected(finding) for finding in found]
        return replace(
            totals,
            excess=_moved(totals.excess, (f.excess for f in found), (f.excess for f in now)),
            owed=_moved(totals.owed, (f.owed for f in found), (f.owed for f in now)),
            unpriced=totals.unpriced - sum(finding.is_unpriced for finding in found),
        )

    def corrected_group(self, group: FindingGroup) -> FindingGroup:
        found = [
            f for f in self.corrected_findings if f.group == group.id and f.id in self.findings
        ]
        now = (self.as_corrected(finding).excess for finding in found)
        return replace(group, excess=_moved(group.excess, (f.excess for f in found), now))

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
        return summed(
            Money(amount, currency)
            for id, amounts in self.settled.items()
            if id not in self._debts and (among is None or id in among)
            for currency, amount in amounts.items()
        )

    def without_benign(self, index: Index, known: Iterable[Finding] = ()) -> Totals:
        """The counts of findings, verdicts and gaps, without the excused and the `known`."""
        totals = index.totals()
        benign = {f.id: f for f, standing in self.standings() if standing.is_excused}
        benign |= {finding.id: finding for finding in known}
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

    if not isinstance(entry, Review):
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
        elif isinstance(entry, Review) and (cut := _cut(entry, scope)).covers:
            kept.add(entry.id)
            is_theirs = all(scope.owns(covered.finding) for covered in entry.covers)
            yield cut if is_theirs else replace(cut, why=_WITHHELD)


def _cut(review: Review, among: Container[str]) -> Review:
    return replace(review, covers=tuple(c for c in review.covers if c.finding in among))


def _moved(total: Parts, before: Iterable[Parts], now: Iterable[Parts]) -> Parts:
    out = (Excess(p.currency, -p.confirmed, -p.possible) for parts in before for p in parts)
    moved = total_excess((*total, *out, *chain.from_iterable(now)))
    return tuple(part for part in moved if part.confirmed or part.possible)


def _share_out(
    claims: Iterable[tuple[Finding, Money]], siblings: Iterable[Finding]
) -> dict[str, dict[str, Decimal]]:
    """What came back on one effect, by finding and currency. `siblings` are all its findings.

    Two findings may tell of the same money, as a duplicate and its missing key do. So the effect
    counts its largest claim, or the sum of what each finding claims of its own money if that is
    more. What is claimed beyond a finding's own goes to its siblings' first.
    """
    by_currency: dict[str, list[tuple[Finding, Decimal]]] = defaultdict(list)
    for finding, money in claims:
        by_currency[money.currency].append((finding, money.amount))
    shares: dict[str, dict[str, Decimal]] = defaultdict(dict)
    others = list(siblings)
    for currency, claimed in by_currency.items():
        given = {f.id: min(amount, _stake(f, currency)) for f, amount in claimed}
        claimant, largest = max(claimed, key=lambda claim: claim[1])
        rest = max(largest - sum(given.values()), ZERO)
        for finding in others:
            more = min(rest, _stake(finding, currency) - given.setdefault(finding.id, ZERO))
            given[finding.id] += more
            rest -= more
        given[claimant.id] += rest
        for id, amount in given.items():
            if amount:
                shares[id][currency] = amount
    return shares


def _stake(finding: Finding, currency: str) -> Decimal:
    parts = (part for part in (*finding.excess, *finding.owed) if part.currency == currency)
    return sum((part.confirmed + part.possible for part in parts), ZERO)
