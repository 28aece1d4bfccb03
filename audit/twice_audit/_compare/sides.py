"""What is compared, read from an index and given names that tell the two apart."""

from collections.abc import Iterator
from typing import NamedTuple

from twice_audit._compare.rule_counts import RuleCounts, take_census
from twice_audit._index.reading import Index
from twice_audit._index.search import search_threads
from twice_audit.model.errors import AuditError
from twice_audit.model.progress import Progress, silent
from twice_audit.model.report import ThreadReport
from twice_audit.model.wording import listed


class Choice(NamedTuple):
    case: str
    # A thread's id, or a code version. None is the whole case.
    part: str | None


def names(one: Choice, other: Choice) -> tuple[str, str]:
    """As short as will do."""
    if one.part == other.part:
        return one.case, other.case
    first, second = (
        choice.part
        if choice.part and one.case == other.case
        else "/".join(filter(None, (choice.case, choice.part)))
        for choice in (one, other)
    )
    return first, second


def rule_counts_of(index: Index, version: str | None, progress: Progress = silent) -> RuleCounts:
    threads = search_threads(index, version=version, order="name")
    total = threads.count(index.totals().threads)
    if version is not None and not total:
        known = listed(index.summary().versions)
        hint = f"The versions are {known}." if known else "Only spans say which code ran."
        raise AuditError(f"No thread ran last under the code version {version!r}. {hint}")

    def reports() -> Iterator[ThreadReport]:
        for done, summary in enumerate(threads.rows()):
            progress("Comparing threads", done, total)
            yield index.thread(summary.thread)

    case_gaps = index.totals().case_gaps
    if version is not None:
        return take_census(reports(), case_gaps=case_gaps, of_one_version=True)
    threadless = (
        (finding, index.effect(finding.effect) if finding.effect else None)
        for finding in index.findings()
        if not finding.threads
    )
    return take_census(reports(), threadless, case_gaps=case_gaps)
