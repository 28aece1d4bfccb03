"""A whole case for every renderer: its headline, what to read first, and its evidence."""

from collections.abc import Container, Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from twice_audit.cases import RULES, AuditedCase, Reviews
from twice_audit.model.accounts import AuditTest, Blindness, BlindSpot
from twice_audit.model.base import Money, Source
from twice_audit.model.findings import Finding, amounts
from twice_audit.model.report import Totals
from twice_audit.model.wording import counted, excess_words, listed, money
from twice_report.findings import counts_words

_MOST_THREADS = 3
_MOST_FINDINGS = 3
_FINDINGS_READ = 20
_RECONCILED = (
    "Every payment was checked against the export. Mail and other effects would need a journal, "
    "so a thread with no finding is inconclusive."
)
_NO_EVIDENCE = "There is no thread and no provider record in this period."
# What follows "3 payments" in a list, and what that hides.
_BLIND_SPOTS: dict[Blindness, tuple[str, str]] = {
    "no-export": ("with no export", "a retry, or a payment by hand"),
    "uncovered": ("that no export covers", "a retry, or a payment by hand"),
    "unnamed": ("with no order or charge", "a repeat"),
    "summed": ("shown only in a charge's sum", "a person paying twice"),
    "rejected": ("rejected before a refund of that amount with no order", "a payment by hand"),
    "unpriced": ("of no known amount", "a refund above its charge"),
    "uncharged": ("with no charge in the exports", "a refund above its charge"),
    "failed": ("failed with no order or charge", "a debt to a customer"),
}
# With only these, that nothing was paid twice is still known, or a gap says that it is not.
_NO_REPEATS = ("no-export", "uncharged", "failed")


class Balance(NamedTuple):
    """One currency's line of the totals."""

    overpaid: Money
    perhaps: Money
    recovered: Money


class Nothing(NamedTuple):
    """That no overpayment was counted, at each length that a layout has room for."""

    figure: str
    phrase: str
    line: str
    sentence: str


class Headline(NamedTuple):
    totals: Totals
    overpaid: tuple[Money, ...]
    # On top of what was overpaid.
    perhaps: tuple[Money, ...]
    recovered: tuple[Money, ...]
    # Such as "2 benign, 1 recovered", or empty.
    reviewed: str
    # Only those that some thread has.
    verdicts: dict[str, int]
    nothing: Nothing

    @property
    def balances(self) -> list[Balance]:
        parts = [{m.currency: m for m in p} for p in (self.overpaid, self.perhaps, self.recovered)]
        return [
            Balance(*(part.get(code, Money(Decimal(0), code)) for part in parts))
            for code in sorted({code for part in parts for code in part})
        ]

    @property
    def kept(self) -> str:
        kept = self.totals.kept
        return f"Kept by the guard: {listed(excess_words(kept))}" if kept else ""

    @property
    def caveat(self) -> str:
        """What the amounts leave out, in sentences; empty if nothing."""
        if is_empty(self.totals):
            return _NO_EVIDENCE
        left_out = _left_out(self.totals, ())
        amounts = f"Not in these amounts: {left_out}." if left_out and self.totals.excess else ""
        said = (amounts, self.unbounded, _RECONCILED * self.totals.is_reconciled)
        return " ".join(filter(None, said))

    @property
    def unbounded(self) -> str:
        """Why the true amounts may be above these; empty if they cannot be."""
        spots = "; ".join(map(_blind_spot_words, self.totals.blind_spots))
        return f"The amounts are no upper limit: {spots}." * bool(spots)

    @property
    def is_history_alone(self) -> bool:
        return bool(self.totals.checkpoints) and not self.totals.spans


class SourceView(NamedTuple):
    # Where a file was kept is no business of a report's reader.
    name: str
    source: Source


def headline(
    totals: Totals,
    reviews: Reviews | None = None,
    among: Container[str] | None = None,
) -> Headline:
    """`among` holds the ids of the findings whose reviews count, with their corrections."""
    totals = reviews.corrected(totals, among) if reviews else totals
    return Headline(
        totals,
        overpaid=amounts(totals.excess, "confirmed"),
        perhaps=amounts(totals.excess, "possible"),
        recovered=reviews.recovered(among) if reviews else (),
        reviewed=counts_words(reviews.counts(among)) if reviews else "",
        verdicts={verdict: count for verdict, count in totals.verdicts.items() if count},
        nothing=_nothing(totals),
    )


def is_empty(totals: Totals) -> bool:
    """As a mistyped year is, which must not pass for a clean quarter."""
    return not (totals.threads or totals.provider_records)


def unfinished_words(totals: Totals, reviews: Reviews) -> str:
    """What whoever signs the case off should know is still open. Empty if nothing is."""
    if is_empty(totals):
        return _NO_EVIDENCE
    decided = sum(s.is_critical and not s.changes for _, s in reviews.standings())
    parts = (
        (totals.severities["critical"] - decided, "critical finding", "with no review"),
        (len(reviews.awaiting_sign_off()), "review", "with no sign-off"),
    )
    still = listed(f"{counted(count, noun)} {rest}" for count, noun, rest in parts if count)
    return f"It has {still}." * bool(still)


def _blind_spot_words(spot: BlindSpot) -> str:
    which, hidden = _BLIND_SPOTS[spot.reason]
    sums = f" ({listed(map(money, spot.payments.sums))})" * bool(spot.payments.sums)
    return f"{counted(spot.payments.rows, 'payment')} {which}{sums} may hide {hidden}"


def _left_out(totals: Totals, spots: Iterable[BlindSpot]) -> str:
    parts = (
        (totals.wrong_amounts, "payment", "of a wrong amount"),
        (totals.unpriced, "duplicate", "with no price"),
        *((spot.payments.rows, "payment", _BLIND_SPOTS[spot.reason][0]) for spot in spots),
        (0 if totals.is_reconciled else totals.gaps, "gap", "in the evidence"),
    )
    return listed(f"{counted(count, noun)} {rest}" for count, noun, rest in parts if count)


def _nothing(totals: Totals) -> Nothing:
    """A plain "none" is a claim: that there were effects, and that nothing is left out."""
    spots = (spot for spot in totals.blind_spots if spot.reason not in _NO_REPEATS)
    if (left_out := _left_out(totals, spots)) and (totals.effects or totals.wrong_amounts):
        unknown = f"How much was overpaid is not known, with {left_out}."
        return Nothing("Not known", f"not known, with {left_out}", "Overpaid: not known", unknown)
    if not totals.effects:
        unknown = "No effect is on record, so this says nothing of what was paid or sent."
        return Nothing("No effect seen", "no effect was seen", "No effect was seen", unknown)
    seen = counted(totals.effects, "effect")
    return Nothing(
        "None",
        f"none in the {seen} seen",
        f"Nothing paid twice in {seen}",
        f"No money was found paid twice in the {seen} on record.",
    )


def worst_threads(audited: AuditedCase) -> dict[str, list[Finding]]:
    """A few with the case's worst severity, if that calls for action, and what happened in each."""
    findings = [found for found in audited.findings(_FINDINGS_READ) if found.threads]
    if not findings or findings[0].severity == "info":
        return {}
    threads = dict.fromkeys(f.threads[0] for f in findings if f.severity == findings[0].severity)

    def happened(thread: str) -> list[Finding]:
        found = audited.search_findings(thread=thread).rows(_MOST_FINDINGS)
        worst, *others = map(audited.reviews.as_corrected, found)
        # The warnings that only explain it are left to the thread's own view.
        return [worst, *(f for f in others if f.severity == "critical" or f.figure == "duplicates")]

    return {thread: happened(thread) for thread in list(threads)[:_MOST_THREADS]}


def source_views(sources: Iterable[Source]) -> list[SourceView]:
    return [
        SourceView(s.location if "://" in s.location else Path(s.location).name, s) for s in sources
    ]


def sources_total(sources: Sequence[Source]) -> Source:
    """Some sources of one type, as if they were one."""
    times = [time for source in sources for time in (source.first, source.last) if time]
    read, rejected = sum(s.read for s in sources), sum(s.rejected for s in sources)
    return Source(
        sources[0].type, "", read, rejected, min(times, default=None), max(times, default=None)
    )


class AuditTestView(NamedTuple):
    test: AuditTest

    @property
    def title(self) -> str:
        return RULES[self.test.rule].title

    @property
    def extent(self) -> str:
        """Such as "Ran on 212 rows"."""
        return f"Ran on {counted(self.test.rows, 'row')}" if self.test.ran else "Could not run"

    @property
    def outcome(self) -> str:
        return counted(self.test.findings, "finding") if self.test.ran else ""

    @property
    def needs(self) -> str:
        """A sentence, or empty if it had all that it needs."""
        test = self.test
        if not test.needs:
            return ""
        rest = f"{counted(test.untested, 'more row')} could not be tested. "
        return f"{rest * bool(test.rows and test.untested)}It needs {test.needs}."


def audit_test_views(tests: Iterable[AuditTest]) -> list[AuditTestView]:
    return [AuditTestView(test) for test in tests]
