"""A case's checkpoint databases, in whichever process needs them, and each thread's version."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import islice, zip_longest
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Self, TypeVar

from twice_audit._engine.workers import Workers
from twice_audit._index.cache import THREADS
from twice_audit._index.rows import Rows, digest_of
from twice_audit._index.writing import IndexWriter
from twice_audit._sources.checkpoints import Store, StoredThread, open_store
from twice_audit._sources.removals import Removals, has_news
from twice_audit.model.base import Gap
from twice_audit.model.errors import AuditError

T = TypeVar("T")

_LARGE_BYTES = 32 * 2**20
_MANY_THREADS = 5000
_THREADS_TO_A_JOB = 500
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

    def has_much_to_read(self, index: IndexWriter) -> bool:
        known = index.fact("stores", list[int | None], [])
        return sum(_size(s) for s in self._open if stamp_of(s.files) not in known) > _LARGE_BYTES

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

    def note_changes(self, index: IndexWriter, workers: Workers, removals: Removals) -> None:
        """Lists their threads, and voids the result of each that differs from when it was read."""
        known = index.fact("stores", list[int | None], [])
        stamps = list(map(_settled_stamp, self._open))
        for number, (store, stamp) in enumerate(zip(self._open, stamps, strict=True)):
            if stamp is None or [stamp] != known[number : number + 1]:
                self._note(number, store, index, workers, removals)
        for number in range(len(stamps), len(known)):
            index.put_stored(number, ())
        index.put_fact("stores", stamps)

    def read(
        self, wanted: Sequence[tuple[str, list[int]]], rows: Rows
    ) -> Iterator[dict[int, StoredThread]]:
        """Each thread's rows in each of the stores that it is given with. Notes their versions."""
        with self._opened() as stores:
            readers = [
                store.read_versioned([thread for thread, held in wanted if number in held])
                for number, store in enumerate(stores)
            ]
            for thread, held in wanted:
                found = {}
                for number in sorted(held):
                    version, found[number] = next(readers[number])
                    rows.add_version(thread, number, version)
                yield found

    def _note(
        self, number: int, store: Store, index: IndexWriter, workers: Workers, removals: Removals
    ) -> None:
        size, versions = index.versions(number)
        workers.start_if_large(size > _MANY_THREADS or _size(store) > _LARGE_BYTES)
        compared = workers.map(partial(self._changed, number), _pages(versions))
        changed: list[str] = []

        own = digest_of(number, ascii(store.location))

        def listed() -> Iterator[list[tuple[str, int]]]:
            """By turns, so that this process lists while the others compare."""
            for some, page in zip_longest(compared, _pages(_remembered(store, removals))):
                changed.extend(some or ())
                yield [(id, digest_of(own, shown) if shown else own) for id, shown in page or ()]

        index.put_stored(number, listed())
        index.cache.void(THREADS, zip(changed, strict=True))

    def _changed(self, number: int, known: list[tuple[str, bytes]]) -> list[str]:
        with self._opened() as stores:
            versions = stores[number].versions([thread for thread, _ in known])
        return [thread for (thread, old), new in zip(known, versions, strict=True) if old != new]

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


def _remembered(store: Store, removals: Removals) -> Iterator[tuple[str, bytes]]:
    """Its listing without the forgotten threads, unless one has gone on since."""
    forgotten = []
    for listed in store.listing():
        if known := removals.forgotten(listed[0]):
            forgotten.append((listed, known.checkpoint))
        else:
            yield listed
    yield from (listed for listed, last in forgotten if has_news(store.read(listed[0]), last))


def _pages(items: Iterator[T]) -> Iterator[list[T]]:
    while page := list(islice(items, _THREADS_TO_A_JOB)):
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
