"""The threads that a silent worker may have worked on without a word of it arriving."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from twice.formats import attributes as names
from twice_audit._sources.spans.documents import decode, lines_of
from twice_audit._sources.spans.folder import OPEN_SUFFIX, Damage, is_mark, last_heard, mark_gap

# How long a queue may take to hand a dead worker's job to another, who starts the thread afresh.
HANDOVER_SECONDS = 15 * 60


@dataclass
class _Life:
    """Of a thread, by the invocations on record. Times are in seconds."""

    first_start: float = math.inf
    last_start: float = 0
    # Infinite unless the latest invocation finished.
    finished: float = math.inf

    def is_exposed(self, heard: float) -> bool:
        is_fresh_and_later = self.first_start == self.last_start > heard + HANDOVER_SECONDS
        return self.finished > heard and not (heard and is_fresh_and_later)


def damage_of_marks(files: list[Path]) -> Iterator[Damage]:
    """Each mark among a folder's files is a gap of the case. A thread gets one for all workers."""
    marks = list(filter(is_mark, files))
    yield from (Damage(mark_gap(mark), ()) for mark in marks)
    if not (silent := {mark: last_heard(mark) for mark in marks if mark.suffix == OPEN_SUFFIX}):
        return
    exposed: dict[Path, list[str]] = {}
    for thread, life in sorted(_lives(files).items()):
        if mark := next((mark for mark, heard in silent.items() if life.is_exposed(heard)), None):
            exposed.setdefault(mark, []).append(thread)
    for mark, threads in exposed.items():
        what = (
            "This thread was not finished when a worker fell silent, so that worker may have sent "
            f"requests for it that are not on record ({mark.name})."
        )
        yield Damage(replace(mark_gap(mark), name="silent-worker", what=what), tuple(threads))


def _lives(files: list[Path]) -> dict[str, _Life]:
    lives: dict[str, _Life] = {}
    lines = (line for file in files if not is_mark(file) for _, line in lines_of(file))
    for line in lines:
        if b'"invocation"' not in line:
            continue
        # A line that cannot be read is reported where its file is.
        with suppress(ValueError, RecursionError):
            for raw in (raw for _, raws in decode(line) for raw in raws):
                fields = raw.fields()
                if fields.get(names.TYPE) != "invocation" or fields.get(names.NAMESPACE):
                    continue
                if isinstance(thread := fields.get(names.THREAD), str):
                    start, end = ((nanos or 0) / 1e9 for nanos in raw.times())
                    life = lives.setdefault(thread, _Life())
                    life.first_start = min(life.first_start, start)
                    if start > life.last_start or (end and start == life.last_start):
                        is_finished = fields.get(names.OUTCOME) == "finished"
                        life.last_start, life.finished = start, end if is_finished else math.inf
    return lives
