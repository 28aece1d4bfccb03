"""An audit as a list of tests: each finding, and each thread that has none."""

from collections.abc import Container, Iterator

from twice_audit.cases import AuditedCase
from twice_audit.model.findings import SEVERITIES, Severity
from twice_audit.model.wording import listed
from twice_report.findings import finding_view
from twice_report.junit import Check, Outcome


def audit_checks(index: AuditedCase, mildest: Severity, known: Container[str]) -> Iterator[Check]:
    """`known` holds the ids of the findings that a baseline has."""
    named: set[str] = set()
    for found in index.findings():
        view = finding_view(found, index.reviews)
        finding = view.finding
        named.update(finding.threads)
        outcome: Outcome = "error" if finding.nature == "gap" else "passed"
        message = finding.what
        if finding.id in known:
            outcome, message = "skipped", "The baseline has it."
        elif view.standing and view.standing.is_excused:
            outcome, message = "skipped", view.review
        elif SEVERITIES.index(finding.severity) <= SEVERITIES.index(mildest):
            outcome = "failure"
        about = finding.subject or next(iter(finding.threads), "the case")
        details = (
            f"{finding.severity}, {finding.certainty}: {finding.message}",
            f"Threads: {listed(finding.threads) or 'none'}",
        )
        yield Check(finding.rule, f"{about} ({finding.id})", outcome, message, details)
    for summary in index.threads():
        if summary.thread not in named:
            yield Check("threads", summary.thread)
    totals = index.totals()
    if index.period and not (totals.threads or totals.provider_records):
        yield Check("period", str(index.period), "error", "No evidence falls in it.")
