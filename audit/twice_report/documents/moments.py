"""The moments that tell a finding's story, as rows of a table."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from twice_audit.cases import Index
from twice_audit.model.base import Money
from twice_audit.model.effects import Match, Request
from twice_audit.model.findings import Finding
from twice_report.formats import cause_label, money
from twice_report.timeline.facts import key_of, length_of
from twice_report.timeline.marks import Mark, marks_at, timeline

_MOST_THREADS = 5


class Moment(NamedTuple):
    thread: str
    mark: Mark

    @property
    def details(self) -> str:
        mark, found = self.mark, self.mark.source
        parts = [mark.outcome, length_of(mark), "" if mark.is_timed else "no span"]
        if isinstance(found, Request):
            key = f"key {key_of(found)}" if found.key else "no key"
            parts += (_amount(found.money), found.error or "", key, found.provider_id or "")
        elif isinstance(found, Match):
            parts += (_amount(found.record.money), f"matched by {found.basis.replace('-', ' ')}")
        return ", ".join(filter(None, parts))

    @property
    def flag(self) -> str:
        cause = self.mark.cause
        return ": ".join(filter(None, (self.mark.flag, cause and cause_label(cause))))

    @property
    def source(self) -> str:
        pointer = self.mark.pointer
        return pointer.id if pointer.type == "checkpoint" else pointer.at


class Moments:
    def __init__(self, index: Index) -> None:
        self._marks = lru_cache(maxsize=64)(lambda thread: timeline(index.thread(thread)))

    def of_thread(self, thread: str) -> list[Moment]:
        return [Moment(thread, mark) for mark in self._marks(thread)]

    def of_findings(self, findings: Sequence[Finding]) -> list[Moment]:
        """What their evidence points to, with the executions and invocations that it was in."""
        found: dict[str, Moment] = {}
        for finding in findings:
            for thread in finding.threads[:_MOST_THREADS]:
                marks = self._marks(thread)
                by_id = {mark.id: mark for mark in marks}
                pointed = marks_at(marks, finding.evidence)
                for mark in pointed:
                    if mark.parent in by_id:
                        pointed.append(by_id.pop(mark.parent))
                for mark in reversed(pointed):
                    found.setdefault(mark.id, Moment(thread, mark))
        return sorted(found.values(), key=lambda moment: moment.mark.start)


def _amount(amount: Money | None) -> str:
    return money(amount) if amount else ""
