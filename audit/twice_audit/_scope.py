"""The part of an audit that a report is about: all of its index's period, or some threads."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from twice_audit._index.reading import Index
from twice_audit.model.effects import Effect
from twice_audit.model.errors import AuditError
from twice_audit.model.findings import SEVERITIES, VERDICTS, Finding, total_excess, worst_first
from twice_audit.model.report import ThreadSummary, Totals


class Scope:
    """With no threads, the whole case. Raises AuditError for a thread that is not in it."""

    def __init__(self, index: Index, threads: Iterable[str] = ()) -> None:
        self.index = index
        reports = [index.thread(thread) for thread in dict.fromkeys(threads)]
        self.chosen = tuple(report.summary.thread for report in reports)
        if absent := [thread for thread in self.chosen if not index.has_thread(thread)]:
            raise AuditError(f"Thread {absent[0]!r} has nothing in the period, {index.period}.")
        self._threads = set(self.chosen)
        self._summaries = [report.summary for report in reports]
        self._effects = {e.id: e for r in reports for e in r.effects if index.period.has(e.paid_at)}
        # A gap that belongs to no one thread could hide something in any.
        logs = {Path(source.location).name for source in index.sources() if source.controls}
        gaps = (_unquoted(gap, logs) for gap in (index.case_gaps() if reports else ()))
        found = [*(f for r in reports for f in r.findings), *gaps]
        self._findings = {finding.id: finding for finding in worst_first(found)}

    def __contains__(self, finding_id: object) -> bool:
        return not self.chosen or finding_id in self._findings

    def owns(self, finding_id: str) -> bool:
        """Whether it is a finding of the chosen threads, and of no other."""
        threads = self._findings[finding_id].threads if finding_id in self._findings else ()
        return bool(threads) and all(thread in self._threads for thread in threads)

    def threads(self) -> Iterator[ThreadSummary]:
        """Worst first."""
        if not self.chosen:
            return self.index.threads()
        return iter(sorted(self._summaries, key=lambda s: (VERDICTS.index(s.verdict), s.thread)))

    def findings(self) -> Iterator[Finding]:
        """Worst first."""
        return iter(self._findings.values()) if self.chosen else self.index.findings()

    def effects(self) -> Iterator[Effect]:
        """Oldest first."""
        if not self.chosen:
            return self.index.effects()
        return iter(sorted(self._effects.values(), key=lambda effect: (effect.start, effect.id)))

    def totals(self) -> Totals:
        """Spans are not counted for chosen threads."""
        whole = self.index.totals()
        if not self.chosen:
            return whole
        verdicts = Counter(summary.verdict for summary in self._summaries)
        severities = Counter(finding.severity for finding in self.findings())
        return replace(
            whole,
            threads=len(self.chosen),
            checkpoints=sum(summary.checkpoints for summary in self._summaries),
            spans=0,
            blind_spots=(),
            provider_records=sum(len(effect.matches) for effect in self._effects.values()),
            effects=len(self._effects),
            excess=total_excess(part for finding in self.findings() for part in finding.excess),
            owed=total_excess(part for finding in self.findings() for part in finding.owed),
            kept=total_excess(part for finding in self.findings() for part in finding.kept),
            verdicts={verdict: verdicts[verdict] for verdict in VERDICTS},
            severities={severity: severities[severity] for severity in SEVERITIES},
            gaps=sum(finding.nature == "gap" for finding in self.findings()),
            unpriced=sum(finding.is_unpriced for finding in self.findings()),
            wrong_amounts=sum(finding.figure == "wrong-amounts" for finding in self.findings()),
        )

    def activity(self) -> tuple[int | None, int | None]:
        if not self.chosen:
            summary = self.index.summary()
            return summary.first, summary.last
        times = [time for s in self._summaries for time in (s.first, s.last) if time is not None]
        return min(times, default=None), max(times, default=None)

    def linked(self) -> tuple[str, ...]:
        """The other threads that share an effect or a finding with these, however indirectly."""
        reached = list(self.chosen)
        known = set(reached)
        for thread in reached:
            report = self.index.thread(thread)
            shared = (*(e.threads for e in report.effects), *(f.threads for f in report.findings))
            others = {other for threads in shared for other in threads} - known
            known |= others
            reached += sorted(others)
        return tuple(reached[len(self.chosen) :])


def _unquoted(gap: Finding, logs: set[str]) -> Finding:
    """Rows of a log that have no known thread may be any thread's, so nothing is told of them."""
    if not any(p.type == "record" or (p.id in logs and p.at) for p in gap.evidence):
        return gap
    what = "A provider's log has doubtful rows of no known thread, which may show a duplicate."
    return replace(gap, what=what)
