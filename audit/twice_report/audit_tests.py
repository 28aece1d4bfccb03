"""Which of an auditor's tests ran, for every renderer."""

from collections.abc import Iterable
from typing import NamedTuple

from twice_audit.cases import RULES
from twice_audit.model.accounts import AuditTest
from twice_audit.model.wording import counted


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
