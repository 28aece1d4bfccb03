"""Threads of different apps that have one id. Each database has its own thread `1`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import PureWindowsPath

from msgspec.structs import replace

from twice.formats.profiles import Profiles
from twice_audit._ids import stable_id
from twice_audit._runs.requests import is_write
from twice_audit._sources.checkpoints import StoredThread
from twice_audit.model.base import Gap
from twice_audit.model.spans import Span


@dataclass
class Namesake:
    name: str
    spans: list[Span] = field(default_factory=list)
    # Its rows, by the number of each store that has them or a copy.
    stored: dict[int, StoredThread] = field(default_factory=dict)
    gaps: tuple[Gap, ...] = ()


def tell_apart(
    thread: str,
    spans: list[Span],
    stored: Mapping[int, StoredThread],
    locations: Sequence[str],
    profiles: Profiles,
) -> list[Namesake]:
    """What shares a checkpoint, a database file or an invocation is one thread.

    The oldest keeps the id as its name, so that its findings keep theirs when another appears.
    """
    together = Namesake(thread, spans, dict(stored))
    if len(stored) < 2 and not _may_be_elsewhere(spans, stored.values()):
        return [together]
    links = _Links()
    for number, saved in stored.items():
        links.join(number, locations[number], *(row.id for row in saved.checkpoints))
    for span in spans:
        checkpoints = span.checkpoint, span.loaded, span.first, span.last
        links.join(span.id, *filter(None, (span.parent, span.database, *checkpoints)))
    # One job given to two workers, each with a database of its own, is a duplicate like any other.
    for root, part in _parts(together, links).items():
        inputs = {span.input_digest for span in part.spans if span.input_digest}
        sent = (span for span in part.spans if span.content and is_write(span, profiles))
        links.join(root, *product(inputs, {(span.route, span.content) for span in sent}))
    parts = _parts(together, links)
    known = sorted(filter(_database_is_known, parts.values()), key=_first_checkpoint)
    if len(known) < 2:
        return [together]
    if strays := [s for part in parts.values() if not _database_is_known(part) for s in part.spans]:
        gap = Gap(
            "shared-thread-id",
            f"Several databases have a thread `{thread}`, and some of its spans fit none of them.",
            "Name every app's database with --checkpoints, or give each app a case of its own.",
            evidence=(strays[0].pointer,),
        )
        known[0].spans += strays
        for part in known:
            part.gaps = (gap,)
    for part in known[1:]:
        files = (PureWindowsPath(span.database).name for span in part.spans if span.database)
        names = (f"{thread}@{label}" for label in (*files, stable_id(_first_checkpoint(part))[:8]))
        taken = {other.name for other in known}
        part.name = name = next(
            (name for name in names if name not in taken), f"{thread}@{len(taken)}"
        )
        part.spans = [replace(span, thread=name) for span in part.spans]
        part.stored = {number: replace(rows, thread=name) for number, rows in part.stored.items()}
    return known


def _parts(whole: Namesake, links: "_Links") -> dict[object, Namesake]:
    parts: dict[object, Namesake] = defaultdict(lambda: Namesake(whole.name))
    for number, saved in whole.stored.items():
        parts[links.root(number)].stored[number] = saved
    for span in whole.spans:
        parts[links.root(span.id)].spans.append(span)
    return parts


def _may_be_elsewhere(spans: list[Span], stored: Iterable[StoredThread]) -> bool:
    """False at little cost for nearly every thread: one file, whose checkpoints are these."""
    naming = [span for span in spans if span.database]
    if not naming:
        return False
    ids = {row.id for saved in stored for row in saved.checkpoints}
    is_here = not ids or any(span.first in ids or span.loaded in ids for span in naming)
    return not is_here or len({span.database for span in naming}) > 1


def _database_is_known(part: Namesake) -> bool:
    return bool(part.stored) or any(span.database for span in part.spans)


def _first_checkpoint(part: Namesake) -> str:
    """Their ids are in the order of time."""
    ids = [row.id for saved in part.stored.values() for row in saved.checkpoints[:1]]
    return min(filter(None, (*ids, *(span.checkpoint for span in part.spans))), default="~")


class _Links:
    def __init__(self) -> None:
        self._above: dict[object, object] = {}

    def join(self, one: object, *others: object) -> None:
        for other in others:
            self._above[self.root(other)] = self.root(one)

    def root(self, item: object) -> object:
        while (above := self._above.setdefault(item, item)) != item:
            self._above[item] = self._above[above]
            item = above
        return item
