"""One hundred real runs of the refund desk, and copies of them under new ids and times."""

import random
import re
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from operator import itemgetter
from pathlib import Path
from typing import Any
from uuid import UUID

from xxhash import xxh3_128_hexdigest

from twice_samples.desk_runs import _run
from twice_samples.provider import Provider
from twice_samples.recording import CHECKPOINTS, PROVIDER_LOG, recording
from twice_samples.refund_desk import RefundDesk
from twice_samples.traffic import Ticket, demo_traffic

THREADS = 100
# Every id keeps its length from copy to copy, since msgpack states the length of each string.
_FIRST_TICKET = 10_000_000
_MAX_RECORDS = 256
# Copies begin far enough back that a million threads end before today.
_BEGINNING, _APART = timedelta(days=-90), timedelta(minutes=10)

_SLOT = re.compile(
    rb"""(
        (?:refund|return)-\d{8}
      | (?:re|no)_\d{6}
      | [0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}
      | \d{4}-\d\d-\d\dT\d\d:\d\d:\d\d
      | (?<=UnixNano":")\d{10}
      | (?:(?<=Id":")|(?<=\xa2id\xd9\ )|(?<=(?:\.id|ent|est)","value":\{"stringValue":"))
        (?:[0-9a-f]{16}){1,2}(?![0-9a-f])
    )""",
    re.VERBOSE,
)
_BETWEEN_CELLS = b"\x1f\x1fcell\x1f\x1f"


def traffic() -> list[tuple[Ticket, bool]]:
    """Each ticket, and whether its desk has guards. The demo's troubles come with and without."""
    demo = demo_traffic()
    troubled = [ticket for ticket in demo if ticket.fault != "none" or ticket.answer != "approved"]
    routine = [ticket for ticket in demo if ticket not in troubled]
    tickets = [(ticket, guards) for ticket in troubled for guards in (True, False)]
    chance = random.Random(8)
    while len(tickets) < THREADS:
        amount = Decimal(chance.randrange(400, 5_000)).scaleb(-2)
        tickets.append((replace(chance.choice(routine), amount=amount), True))
    chance.shuffle(tickets)
    return [
        (replace(ticket, number=number), guards)
        for number, (ticket, guards) in enumerate(tickets, _FIRST_TICKET)
    ]


def paid_twice(copy: int) -> Ticket:
    """A ticket of this copy whose thread is an incident."""
    ticket = next(each for each, guards in traffic() if each.fault == "lost-retry" and not guards)
    return replace(ticket, number=ticket.number + copy * THREADS)


def record_seed(folder: Path) -> None:
    tickets = traffic()
    risks = {ticket.subject: ticket.risk for ticket, _ in tickets}
    with (
        recording(folder, provider_log=True) as checkpointer,
        Provider(folder / PROVIDER_LOG) as provider,
    ):
        for ticket, guards in tickets:
            if ticket.fault != "none":
                how = "lost-response" if ticket.fault == "lost-retry" else "503"
                provider.fail(ticket.subject, how, times=ticket.failures)
            desk = RefundDesk(provider.client, risks.__getitem__, guards)
            # Twice's guard is off, so there is no claim to decide.
            _run(desk, checkpointer, ticket, decide=lambda claim: None)


def rows_of(seed: Path, query: str) -> list[tuple[Any, ...]]:
    with closing(sqlite3.connect(f"{(seed / CHECKPOINTS).as_uri()}?immutable=1", uri=True)) as db:
        return db.execute(query).fetchall()


def task_recipes(seed: Path) -> dict[bytes, tuple[bytes, bytes]]:
    """For each task, the checkpoint and the text that LangGraph hashed to make its id."""
    query = """
        SELECT DISTINCT task_id, checkpoint_id, task_path, CAST(metadata AS TEXT) ->> 'step'
        FROM writes JOIN checkpoints USING (thread_id, checkpoint_id) WHERE task_path <> ''"""
    recipes = {}
    for task, checkpoint, path, step in rows_of(seed, query):
        node = path.rpartition(", ")[2]
        trigger = node if node == "__start__" else f"branch:to:{node}"
        recipe = checkpoint.encode(), f"{node}{step + 1}{node}__pregel_pull{trigger}".encode()
        if _task_id(*recipe) != task.encode():
            raise SystemExit("This LangGraph makes task ids in a way that the benchmarks do not.")
        recipes[task.encode()] = recipe
    return recipes


def _task_id(checkpoint: bytes, text: bytes) -> bytes:
    return str(UUID(xxh3_128_hexdigest(UUID(checkpoint.decode()).bytes + text))).encode()


class Renaming(dict[bytes, bytes]):
    """What each id and time of the seed becomes in one copy."""

    def __init__(self, copy: int, tasks: dict[bytes, tuple[bytes, bytes]]) -> None:
        self._copy, self._tasks = copy, tasks
        self._seconds = int((_BEGINNING + copy * _APART).total_seconds())
        self._mask = random.Random(copy).getrandbits(64)

    def __missing__(self, old: bytes) -> bytes:
        new = self[old] = self._renamed(old)
        return new

    def _renamed(self, old: bytes) -> bytes:
        match len(old):
            case 9:
                return b"%s%06x" % (old[:3], self._copy * _MAX_RECORDS + int(old[3:]))
            case 10:
                return b"%d" % (int(old) + self._seconds)
            case 15:
                return b"%s%d" % (old[:7], self._copy * THREADS + int(old[7:]))
            case 16 | 32:
                return b"%016x%s" % (int(old[:16], 16) ^ self._mask, old[16:])
            case 19:
                moment = datetime.fromisoformat(old.decode()) + timedelta(seconds=self._seconds)
                return moment.isoformat().encode()
        if old in self._tasks:
            checkpoint, text = self._tasks[old]
            return _task_id(self[checkpoint], text)
        if old[14:15] != b"6":
            return old
        # A checkpoint's id is a version 6 UUID, which begins with a count of 100 ns ticks.
        ticks = b"%015x" % (int(old[:8] + old[9:13] + old[15:18], 16) + self._seconds * 10**7)
        return b"%s-%s-6%s%s" % (ticks[:8], ticks[8:12], ticks[12:], old[18:])


class Template:
    """Rows of the seed, cut once at their ids and times so that a copy is only a join."""

    def __init__(self, rows: Iterable[Iterable[object]]) -> None:
        cells = [[_as_bytes(cell) for cell in row] for row in rows]
        self._width = len(cells[0])
        self._parts = _SLOT.split(_BETWEEN_CELLS.join(cell for row in cells for cell in row))
        self._slots = itemgetter(*self._parts[1::2])

    def rows(self, renaming: Renaming) -> Iterable[tuple[bytes, ...]]:
        self._parts[1::2] = self._slots(renaming)
        cells = iter(b"".join(self._parts).split(_BETWEEN_CELLS))
        return zip(*[cells] * self._width, strict=True)


def _as_bytes(cell: object) -> bytes:
    return cell if isinstance(cell, bytes) else b"" if cell is None else str(cell).encode()
