"""A test's own case, and the assertions on its findings."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from twice.hooks import recording_in
from twice_audit import Audit, AuditError, audit
from twice_audit.actions import checkpointer
from twice_audit.cases import find_case, open_case, refresh_in_child
from twice_audit.model.findings import Finding
from twice_report.text import one_line


class RecordedCase:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # The audit cannot read an InMemorySaver, and would leave out the checks of history.
        self.checkpointer = checkpointer(folder / "checkpoints.sqlite")

    def audit(self) -> Audit:
        return audit(self.folder)

    def assert_clean(self, *allowed: str) -> None:
        """Fail on any critical finding, warning or gap, unless its rule is among `allowed`."""
        __tracebackhide__ = True
        found = [
            finding
            for finding in self._findings()
            if finding.severity != "info" or finding.nature == "gap"
            if finding.rule not in allowed
        ]
        if found:
            raise self._failure("The runs are not clean.", found)

    def assert_found(self, rule: str) -> None:
        __tracebackhide__ = True
        findings = self._findings()
        if not any(finding.rule == rule for finding in findings):
            raise self._failure(f"There is no {rule} finding.", findings)

    def _findings(self) -> list[Finding]:
        __tracebackhide__ = True
        if not any((self.folder / "journal").glob("*")):
            raise AssertionError("No graph has run in this test, so there is nothing to audit.")
        try:
            with open_case(find_case(self.folder), refresher=refresh_in_child) as index:
                return list(index.findings())
        except AuditError as error:
            raise AssertionError(str(error)) from None

    def _failure(self, headline: str, findings: Iterable[Finding]) -> AssertionError:
        lines = [headline]
        for finding in findings:
            threads = one_line(", ".join(finding.threads))
            lines += (
                f"{finding.severity} {finding.rule} ({threads})",
                f"  {one_line(finding.message)}",
            )
        lines.append(f"Open it with: twice dashboard {shlex.quote(str(self.folder))}")
        return AssertionError("\n".join(lines))


@contextmanager
def recorded_case(folder: Path) -> Iterator[RecordedCase]:
    case = RecordedCase(folder)
    with recording_in(folder / "journal"), closing(case.checkpointer.conn):
        yield case
