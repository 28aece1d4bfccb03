"""A case's checkpoint databases, in whichever process needs them, and each thread's version."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import chain, islice
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Self

from twice_audit._engine.workers import Workers
from twice_audit._index.rows import digest_of
from twice_audit._index.writing import IndexWriter
from twice_audit._sources.checkpoints import Store, StoredThread, open_store
from twice_audit._sources.removals import Removals, has_news
from twice_audit.model.base import Gap
from twice_audit.model.errors import AuditError

_LARGE_BYTES = 32 * 2**20
# Less is digested before another process has started.
_HUGE_BYTES = 512 * 2**20
_THREADS_TO_A_JOB = 500
_MANY_PAGES = 3
# A file that is written twice within a tick of its clock may keep its times.
_TICK_SECONDS = 2


def stamp_of(files: Iterable[str | Path]) -> int:
    """Changes when one of the files is written, replaced, made or deleted."""
    return digest_of(
        ascii([s and (s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in _stats(files)])
    )


class Stores:
    """Numbered in the case's order. In another process, they are opened again."""

    def __init__(self, addresses: Sequence[str], *, keep_open: bool) -> None:
        # These may hold passwords, and `locations` do not.
        self._addresses = list(addresses)
        self.locations: list[str] = []
        # Opening a killed or unindexed database means reading all of it.
        self._keep_open = keep_open
        self._open: list[Store] = []
        self._closing = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as opened:
            self._open = [opened.enter_context(open_store(each)) for each in self._addresses]
            self._closing = opened.pop_all()
        self.locations = [store.location for store in self._open]
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_open": [], "_closing": None}

    @property
    def is_large(self) -> bool:
        return sum(map(_size, self._open)) > _LARGE_BYTES

    def add_noted(self, paths: Iterable[str]) -> list[Gap]:
        """The user did not name these, so one that cannot be read is a gap, and no refusal."""
        gaps = []
        for path in paths:
            try:
                self._open.append(self._closing.enter_context(open_store(path)))
            except AuditError as error:
                gaps.append(Gap(f"database:{path}", str(error), ""))
            else:
                self._addresses.append(path)
                self.locations.append(path)
        return gaps

    def note_versions(self, index: IndexWriter, workers: Workers, removals: Removals) -> None:
        known = index.fact("stores", list[int | None], [])
        stamps = list(map(_settled_stamp, self._open))
        for number, (store, stamp) in enumerate(zip(self._open, stamps, strict=True)):
            if stamp is None or [stamp] != known[number : number + 1]:
                pages = _pages(store.threads())
                first = list(islice(pages, _MANY_PAGES))
                # A first audit needs the other processes anyway, and they can load meanwhile.
                is_many = index.is_new and len(first) == _MANY_PAGES
                is_huge = _size(store) > (_HUGE_BYTES // 4 if is_many else _HUGE_BYTES)
                workers.start_if_large(is_huge or is_many)
                work, jobs = partial(self._versions, number), chain(first, pages)
                found = workers.map(work, jobs) if is_huge else map(work, jobs)
                index.put_versions(number, _remembered(chain.from_iterable(found), store, removals))
        for number in range(len(stamps), len(known)):
            index.put_versions(number, ())
        index.put_fact("stores", stamps)

    def read(self, wanted: Sequence[tuple[str, list[int]]]) -> Iterator[dict[int, StoredThread]]:
        """Each thread's rows in each of the stores that it is given with."""
        with self._opened() as stores:
            readers = [
                store.read_many([thread for thread, held in wanted if number in held])
                for number, store in enumerate(stores)
            ]
            for _, held in wanted:
                yield {number: next(readers[number]) for number in sorted(held)}

    def _versions(self, number: int, threads: list[str]) -> list[tuple[str, int]]:
        with self._opened() as stores:
            versions = stores[number].versions(threads)
        store = digest_of(number, ascii(self.locations[number]))
        return [
            (id, digest_of(store, version)) for id, version in zip(threads, versions, strict=True)
        ]

    @contextmanager
    def _opened(self) -> Iterator[list[Store]]:
        with ExitStack() as opened:
            yield self._open or [
                _kept(each) if self._keep_open else opened.enter_context(open_store(each))
                for each in self._addresses
            ]


@cache
def _kept(address: str) -> Store:
    """Until the worker ends, which a forked one does without Python's own clearing up."""
    opened = ExitStack()
    Finalize(None, opened.close, exitpriority=0)
    return opened.enter_context(open_store(address))


def _remembered(
    versions: Iterable[tuple[str, int]], store: Store, removals: Removals
) -> Iterator[tuple[str, int]]:
    """Without the forgotten threads, unless one has gone on since."""
    forgotten = []
    for thread, version in versions:
        if known := removals.forgotten(thread):
            forgotten.append((thread, version, known.checkpoint))
        else:
            yield thread, version
    yield from ((id, version) for id, version, last in forgotten if has_news(store.read(id), last))


def _pages(threads: Iterator[str]) -> Iterator[list[str]]:
    while page := list(islice(threads, _THREADS_TO_A_JOB)):
        yield page


def _settled_stamp(store: Store) -> int | None:
    """None for a server, and for a file that was just written."""
    changed = max((stat.st_ctime for stat in _stats(store.files) if stat), default=time.time())
    return stamp_of(store.files) if changed < time.time() - _TICK_SECONDS else None


def _size(store: Store) -> int:
    return sum(stat.st_size for stat in _stats(store.files) if stat)


def _stats(files: Iterable[str | Path]) -> Iterator[os.stat_result | None]:
    for file in files:
        try:
            yield os.stat(file)
        except OSError:
            yield None
