"""Compacting a journal's closed files, and erasing lines from those and from open ones.

A closed file is replaced whole, under its own name, so findings point to the same lines as before.
An open one keeps its length: each erased line is overwritten where it stands.
"""

import gzip
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import islice, tee
from pathlib import Path
from typing import IO, NamedTuple

from twice.formats import private_files
from twice.formats.journal import FORWARDED, HEAD, SENT_SUFFIX, is_abandoned, is_unlocked
from twice_audit._files import DRAFTS, replacing
from twice_audit._prune.job import Job
from twice_audit._prune.lines import Erasure, Traces
from twice_audit._sources.spans.compacted import blocks, is_block, received_extent
from twice_audit._sources.spans.documents import lines_of, opened
from twice_audit._sources.spans.folder import (
    BATCHES,
    COLLECTOR_LOCK,
    is_mark,
    is_received,
    is_unfinished,
    journal_files,
)
from twice_audit._sources.spans.locks import locked
from twice_audit._sources.spans.seen import Seen, chain_of
from twice_audit.model.wording import counted, listed


class _Changed(Exception):
    """A worker that had been given up sent more of the file."""


class _File(NamedTuple):
    path: Path
    # Taken before it is read.
    size: int
    is_own: bool
    is_compact: bool
    is_gzipped: bool
    is_closed: bool


def erase(job: Job) -> None:
    if not job.journal.is_dir():
        return
    # A draft that a killed run left may hold what this one erases.
    for draft in job.journal.rglob(DRAFTS) if job.is_real else ():
        draft.unlink()
    files, profiles = _files(job.journal), job.case.profiles()
    traces = Traces([file.path for file in files], profiles)
    lines = before = after = count = 0
    waiting = []
    for file in files:
        is_replaced = file.is_closed or (file.is_compact and bool(job.thread))
        if not (job.thread or (file.is_own and is_replaced)):
            waiting += [file.path.name] * file.is_own
            continue
        erasure = Erasure(job, file.path, profiles, traces)
        if not erasure.changes and (job.thread or file.is_compact or file.is_gzipped):
            continue
        if not file.is_own:
            job.could_not(f"{file.path}, which Twice did not write. Delete it or edit it.")
            continue
        try:
            if is_replaced:
                size = _replace(job, file, erasure)
                before, after, count = before + file.size, after + size, count + 1
            elif job.is_real:
                _overwrite(job, file.path, erasure)
            lines += len(erasure.changes)
        except _Changed:
            job.could_not(f"{file.path.name} grew meanwhile. Run this again.")
    if lines:
        job.report.steps.append(f"erase {counted(lines, 'line')} of the journal")
    if count:
        job.report.steps.append(f"compact {counted(count, 'file')}: {before:,} bytes to {after:,}")
    if waiting:
        job.report.left.append(
            f"{counted(len(waiting), 'file')} still being written or forwarded, for a later "
            f"prune: {listed(waiting)}."
        )


def _files(journal: Path) -> list[_File]:
    paths = [path for path in journal_files(journal) if not is_mark(path)]
    # By folder. A collector writes only to the last file of batches that it began.
    batches = sorted(filter(_is_batches, paths), key=lambda path: path.stat().st_mtime_ns)
    latest = {path.parent: path for path in batches}
    files = []
    for path in paths:
        if is_received(path):
            lock = path.with_name(COLLECTOR_LOCK)
            is_held = latest.get(path.parent) == path and lock.exists() and not is_unlocked(lock)
            size = path.stat().st_size
            is_closed = bool(size) and not is_held and not is_unfinished(path)
        else:
            is_sent = path.with_name(path.name + SENT_SUFFIX).exists()
            is_due = path.name[0].isdecimal() and path.with_name(FORWARDED).exists() and not is_sent
            is_closed = is_abandoned(path) and not is_due
            size = path.stat().st_size
        with opened(path) as (file, _):
            opening, is_gzipped = file.read(1024), isinstance(file, gzip.GzipFile)
        # A link leads out of the case, or to a file that is listed by itself.
        is_own = (is_received(path) or HEAD in opening[: len(HEAD) + 3]) and not path.is_symlink()
        files.append(_File(path, size, is_own, is_block(opening), is_gzipped, is_closed))
    return files


def _is_batches(path: Path) -> bool:
    return is_received(path) and path.name.startswith(BATCHES)


def _replace(job: Job, file: _File, erasure: Erasure) -> int:
    """Returns its new size."""
    path = file.path
    is_deleted = erasure.is_emptied and file.is_closed
    content = _compacted(file, erasure)
    if not job.is_real:
        return 0 if is_deleted else sum(map(len, content))
    chain, owner = chain_of(path), path.stat()
    with ExitStack() as alone:
        with ExitStack() as draft:
            if not is_deleted:
                out = draft.enter_context(replacing(path, private_files.opener))
                with suppress(OSError, AttributeError):
                    os.fchown(out.fileno(), owner.st_uid, owner.st_gid)
                _write(out, content, file.is_gzipped)
            alone.enter_context(locked(job.journal, alone=True))
            if path.stat().st_size != file.size:
                raise _Changed
            # First, so that no kill leaves a note of more records than there are.
            if chain:
                Seen(job.folder, may_write=True).lower(chain, erasure.records)
        if is_deleted:
            path.unlink()
            path.with_name(path.name + SENT_SUFFIX).unlink(missing_ok=True)
        private_files.sync_folder(path.parent)
    return 0 if is_deleted else path.stat().st_size


def _write(out: IO[bytes], content: Iterable[bytes], is_gzipped: bool) -> None:
    out.writelines(map(gzip.compress, content) if is_gzipped else content)
    out.flush()
    os.fsync(out.fileno())


def _compacted(file: _File, erasure: Erasure) -> Iterator[bytes]:
    """A last line that is cut short stays outside the blocks, where it reads as it did."""
    received, cut = 0, []
    if is_received(file.path) and not file.is_gzipped:
        with file.path.open("rb") as stored:
            compacted, taken = received_extent(stored)
            stored.seek(taken)
            received = compacted + sum(len(line) for line in stored if line.endswith(b"\n"))

    def whole() -> Iterator[bytes]:
        for line in erasure.applied(line for _, line in lines_of(file.path)):
            if line.endswith(b"\n"):
                yield line
            else:
                cut.append(line)

    yield from blocks(whole(), received)
    yield from cut


def _overwrite(job: Job, path: Path, erasure: Erasure) -> None:
    """Its writer only ever appends, and so never meets these bytes again."""
    with locked(job.journal, alone=True), path.open("rb") as old, path.open("r+b", 0) as new:
        offset = 0
        lines, again = tee(islice(old, max(erasure.changes)))
        for line, changed in zip(lines, erasure.applied(again, in_place=True), strict=True):
            if len(changed) > len(line):
                job.could_not(f"A line of {path.name}. Run this again once that file is closed.")
            elif changed != line:
                new.seek(offset)
                new.write(changed[:-1].ljust(len(line) - 1))
            offset += len(line)
        os.fsync(new.fileno())
