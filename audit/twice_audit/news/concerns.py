"""What people should hear of: the open findings, and whatever keeps the audit from seeing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import NamedTuple

from twice.formats.journal import is_abandoned
from twice_audit._case import Case
from twice_audit._ids import stable_id
from twice_audit._index.reading import Index
from twice_audit._reviews.overlay import Reviews
from twice_audit._sources.removals import digest
from twice_audit._sources.spans.folder import is_mark, is_received, is_unfinished
from twice_audit.model.base import Money
from twice_audit.model.effects import Effect, Excess
from twice_audit.model.findings import SEVERITIES, Certainty, Finding, Severity

BLIND = "blind-"
_ANSWER_NANOSECONDS = 60 * 10**9
# The gaps of a thread that mean evidence is lost or cannot be read. The others are about one
# piece of work, and the audit goes on seeing the rest.
_LOST = ("damaged", "journal", "lost", "missing", "rows", "seen", "silent-worker", "unreadable")
# So do these, but a thread at work has them too, while its spans lag its checkpoints or lead them.
_LAGGING = ("lost-records", "no-history", "no-spans", "unrecorded-call")
_LAG_NANOSECONDS = 15 * 10**9
# More is worse in each. The names are stored in the watcher's memory.
Gravity = dict[str, Decimal]


class Concern(NamedTuple):
    """A finding, or one cause of blindness. The latter's id begins with `BLIND`."""

    id: str
    gravity: Gravity
    # None if the audit itself failed, and then `failure` says how.
    finding: Finding | None
    threads: tuple[str, ...] = ()
    # What memory has in place of its threads' ids.
    digests: tuple[str, ...] = ()
    # Of the payment that it is about.
    amount: Money | None = None
    failure: str = ""
    # Of blindness that may be only a lag: it is no news, and has not ended either.
    is_early: bool = False

    @property
    def is_blind(self) -> bool:
        return self.id.startswith(BLIND)

    @property
    def is_final(self) -> bool:
        """Anything else may come of reading one file a moment before another."""
        finding = self.finding
        return bool(finding and finding.figure == "duplicates" and finding.certainty == "confirmed")


def failure(name: str, what: str) -> Concern:
    return Concern(BLIND + name, {}, None, failure=what)


def concerns(
    case: Case,
    index: Index,
    reviews: Reviews,
    mildest: Severity,
    as_of: int,
    known: dict[int, Concern],
) -> Iterator[Concern]:
    """Blindness first, and then the worst first. `as_of` is when the audit began.

    `known` keeps them for the next call, by their content.
    """

    def is_open(finding: Finding) -> bool:
        standing = reviews.of(finding)
        if not standing or standing.status == "reopened":
            return True
        return standing.status == "benign" and not standing.is_excused

    quiet_since = as_of - _LAG_NANOSECONDS
    causes: dict[str, list[Finding]] = defaultdict(list)
    for gap in filter(is_open, index.search_findings(nature="gap").rows()):
        if cause := _cause_of_blindness(gap):
            causes[cause].append(gap)
    for cause, gaps in causes.items():
        lasting = [gap for gap in gaps if gap.gap not in _LAGGING or (gap.time or 0) < quiet_since]
        threads = tuple(dict.fromkeys(thread for gap in lasting for thread in gap.threads))
        widest = min(lasting or gaps, key=lambda gap: len(gap.threads))
        yield Concern(BLIND + stable_id(cause), {}, widest, threads, is_early=not lasting)

    before = dict(known)
    known.clear()
    for content, load in index.findings_down_to(mildest):
        if concern := before.get(content) or _about(load(), case, index, as_of):
            known[content] = concern
            if concern.finding and is_open(concern.finding):
                yield concern._replace(finding=reviews.as_corrected(concern.finding))


def _about(finding: Finding, case: Case, index: Index, as_of: int) -> Concern | None:
    if _cause_of_blindness(finding):
        return None
    effect = index.effect(finding.effect) if finding.effect else None
    concern = Concern(
        finding.id,
        gravity_of(finding, index),
        finding,
        finding.threads,
        tuple(digest(index.stored_id(thread)) for thread in finding.threads),
        effect.money if effect else finding.money,
    )
    is_early = not concern.is_final and effect and _awaits_answer(effect, case, as_of)
    return None if is_early else concern


def _cause_of_blindness(finding: Finding) -> str | None:
    """The gaps that one file leaves in many threads have one cause."""
    if not finding.gap or (finding.threads and not finding.gap.startswith(_LOST + _LAGGING)):
        return None
    files = (f"file {pointer.id}" for pointer in finding.evidence if pointer.type == "file")
    return next(files, finding.gap if finding.threads else finding.id)


def _awaits_answer(effect: Effect, case: Case, as_of: int) -> bool:
    """To the audit, a request that is under way looks like one whose process died."""
    since = as_of - _ANSWER_NANOSECONDS
    names = {
        request.pointer.at.rpartition(":")[0]
        for request in effect.requests
        if request.end is None and request.start > since
    }
    if not names:
        return False
    files = case.span_files()
    silent = {file.stem for file in files if is_mark(file)}
    return any(
        is_unfinished(file) and file.stem not in silent
        if is_received(file)
        else not is_abandoned(file)
        for file in files
        if file.name in names
    )


def gravity(
    severity: Severity,
    certainty: Certainty,
    times: tuple[int, int] | None,
    money: Iterable[Excess],
) -> Gravity:
    """`times` is how often it happened, at least and at most."""
    grade = 2 * SEVERITIES[::-1].index(severity) + (certainty == "confirmed")
    figures = {"grade": Decimal(grade)}
    if times:
        figures |= {"least": Decimal(times[0]), "most": Decimal(times[1])}
    for part in money:
        sure, most = f"least {part.currency}", f"most {part.currency}"
        figures[sure] = figures.get(sure, 0) + part.confirmed
        figures[most] = figures.get(most, 0) + part.confirmed + part.possible
    return figures


def gravity_of(finding: Finding, index: Index) -> Gravity:
    times = (finding.runs, finding.runs) if finding.runs else None
    if finding.figure == "duplicates" and (effect := index.effect(finding.effect or "")):
        times = effect.delivered.min, effect.delivered.max
    return gravity(finding.severity, finding.certainty, times, (*finding.excess, *finding.owed))


def is_worse(now: Gravity, before: Gravity) -> bool:
    return any(figure > before.get(name, 0) for name, figure in now.items())
