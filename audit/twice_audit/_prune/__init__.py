"""`twice prune` and `twice forget`: the only code that changes a journal.

Each chooses its threads from an audit, writes a record of them, and only then erases. Every later
step can be taken again, so the same command finishes one that was killed.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from twice.formats import private_files
from twice.formats.journal import SUFFIX
from twice_audit._case import Case
from twice_audit._files import replacing
from twice_audit._index.removal import scrub
from twice_audit._opening import index_path, open_index, refresh_or_rebuild
from twice_audit._prune import choosing, holders, journals
from twice_audit._prune.job import Job
from twice_audit._sources.removals import Pruned, Removal, new_name, record_lines
from twice_audit._sources.spans.compacted import blocks
from twice_audit._sources.spans.locks import locked
from twice_audit._sources.spans.seen import Seen
from twice_audit.model.errors import AuditError
from twice_audit.model.progress import Progress, silent
from twice_audit.model.removals import RemovalReport

# All that holds something of a thread, but for the index, which is derived from these. Each erases
# `job.thread` or the threads in `job.gone`, if `job.is_real`, and says so in `job.report`.
HOLDERS: tuple[Callable[[Job], None], ...] = (
    journals.erase,
    holders.erase_reviews,
    holders.erase_ledgers,
    holders.erase_claims,
    holders.erase_alerts,
)


def prune(
    case: Case, before: int | None = None, *, is_real: bool, progress: Progress = silent
) -> RemovalReport:
    """Compacts closed files, and drops the threads that ended before a time and are settled."""
    with _job(case, is_real) as job:
        with open_index(job.case, progress) as index:
            job.databases = index.noted_databases()
            choosing.add_pruned_before(job, index)
            threads = choosing.old_threads(job, index, before) if before is not None else []
        if threads and is_real:
            removal = Removal(
                command="prune", at=time.time_ns(), threads=len(threads), before=before
            )
            _record(job, removal, threads)
        _erase(job, progress)
    return job.report


def forget(case: Case, thread: str, *, is_real: bool, progress: Progress = silent) -> RemovalReport:
    with _job(case, is_real) as job:
        job.thread = thread
        with open_index(job.case, progress) as index:
            job.databases = index.noted_databases()
            news = choosing.to_forget(job, index)
            job.report.left += choosing.beyond_reach(job, index)
        job.forgotten = news or job.removals.forgotten(thread)
        job.report.threads.append(thread)
        if news and is_real:
            _record(job, Removal(command="forget", at=time.time_ns(), threads=1, forgotten=news))
        _erase(job, progress)
    return job.report


@contextmanager
def _job(case: Case, is_real: bool) -> Iterator[Job]:
    if case.pack:
        raise AuditError("A pack cannot be changed. Delete it, and make another from the case.")
    assert case.folder
    folder = Path(case.folder)
    # An audit of an `ad_hoc` case writes nothing there.
    case = replace(case, ad_hoc=not is_real)
    try:
        with locked(folder, alone=is_real):
            job = Job(case, folder, is_real, case.removals())
            if job.removals.files:
                job.record = job.removals.files[-1].name.partition(".")[0]
            yield job
    except OSError as error:
        raise AuditError(
            f"{error.filename or folder} cannot be changed: {error.strerror}. "
            "Put that right, and run the same command again."
        ) from error


def _record(
    job: Job, removal: Removal, threads: Iterable[tuple[str, int, int, Pruned]] = ()
) -> None:
    previous, job.record = job.record, new_name()
    databases = tuple((path, os.path.relpath(path, job.journal)) for path in job.databases)
    removal = replace(removal, databases=databases)
    private_files.make_folder(job.journal)
    job.case = replace(job.case, journal=str(job.journal))
    with locked(job.journal, alone=True):
        if job.thread:
            Seen(job.folder, may_write=True).forget(job.thread)
        with replacing(job.journal / f"{job.record}{SUFFIX}", private_files.opener) as file:
            file.writelines(blocks(record_lines(job.record, previous, removal, threads)))
        private_files.sync_folder(job.journal)


def _erase(job: Job, progress: Progress) -> None:
    progress("Erasing" if job.is_real else "Looking", 0, None)
    for erase in HOLDERS:
        erase(job)
    if not (job.thread or job.report.steps or job.gone):
        return
    if job.report.threads:
        job.report.steps.append("rebuild the index, and leave nothing in its free pages or its log")
    if job.is_real:
        with index_path(job.case) as path:
            refresh_or_rebuild(job.case, path, progress)
            try:
                scrub(path)
            except sqlite3.OperationalError as error:
                job.could_not(f"The index may hold deleted rows: {error}. Run this again.")
