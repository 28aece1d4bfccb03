"""Taking a forgotten thread out of the reviews. Those of a pruned thread stay."""

import re
from collections.abc import Iterator, Sequence, Set

from msgspec.structs import replace

from twice_audit._prune.job import Job
from twice_audit._reviews import store
from twice_audit._sources.removals import NAMELESS
from twice_audit.model.reviews import CaseSignOff, Entry, SignOff
from twice_audit.model.wording import counted

_ERASED = "(The reason was erased with a forgotten thread.)"


def erase(job: Job) -> None:
    if not job.forgotten:
        return
    findings = job.forgotten.findings
    mention = re.compile(rf"(?<![\w-]){re.escape(job.thread)}(?![\w-])")
    entries = store.read_entries(job.case.folder)
    left = list(_without(entries, findings, mention))
    if changed := sum(entry not in left for entry in entries):
        job.report.steps.append(
            f"erase or cut {counted(changed, 'entry', 'entries')} of the reviews"
        )
    if job.is_real and entries:
        store.rewrite(str(job.folder), lambda latest: _without(latest, findings, mention))


def _without(
    entries: Sequence[Entry], findings: Set[str], mention: re.Pattern[str]
) -> Iterator[Entry]:
    kept = set()
    for entry in entries:
        if isinstance(entry, CaseSignOff):
            yield entry
        elif isinstance(entry, SignOff):
            if entry.review in kept:
                yield entry
        elif covers := tuple(each for each in entry.covers if each.finding not in findings):
            kept.add(entry.id)
            why = mention.sub(NAMELESS, entry.why) if covers == entry.covers else _ERASED
            yield replace(entry, covers=covers, why=why)
