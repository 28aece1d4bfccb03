"""Records into the index's rows, and back."""

import sqlite3
from collections.abc import Iterable
from decimal import Decimal
from functools import cache
from typing import Any, TypeVar

import msgspec

from twice_audit._effects.matching import normal
from twice_audit._effects.presence import Presence
from twice_audit._records.base import Money
from twice_audit._records.effects import Effect, Request
from twice_audit._records.findings import SEVERITIES, Finding
from twice_audit._records.run import Run

T = TypeVar("T")
pack = msgspec.msgpack.Encoder().encode


def unpack(body: bytes, type: type[T]) -> T:
    record: T = _decoder(type).decode(body)  # type: ignore[arg-type]
    return record


def unpack_all(rows: Iterable[tuple[bytes]], type: type[T]) -> list[T]:
    return [unpack(body, type) for (body,) in rows]


def put_fact(db: sqlite3.Connection, name: str, value: object) -> None:
    db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, pack(value)))


def get_fact(db: sqlite3.Connection, name: str, type: type[T]) -> T:
    (body,) = db.execute("SELECT body FROM facts WHERE name = ?", (name,)).fetchone()
    return unpack(body, type)


def money_column(money: Money | None) -> str | None:
    """The same text for 42 and 42.00."""
    return f"{money.amount.normalize()} {money.currency}" if money else None


def money_of(column: str | None) -> Money | None:
    amount, _, currency = (column or "").partition(" ")
    return Money(Decimal(amount), currency) if column else None


def put_presence(db: sqlite3.Connection, presence: Presence) -> None:
    thread, (first, last) = presence.thread, presence.recorded or (None, None)
    db.execute(
        "INSERT INTO presence VALUES (?, ?, ?, ?, ?)",
        (thread, first, last, bool(presence.blind), presence.failing_since),
    )
    db.executemany("INSERT INTO blind_times VALUES (?, ?)", ((t, thread) for t in presence.blind))
    db.executemany("INSERT INTO subjects VALUES (?, ?)", ((s, thread) for s in presence.subjects))


def put_run(db: sqlite3.Connection, run: Run) -> None:
    """The verdict and the count of effects follow once all threads are in."""
    db.execute("INSERT INTO runs VALUES (?, ?)", (run.thread, pack(run)))
    db.execute(
        "INSERT INTO threads VALUES (?, NULL, ?, ?, ?, ?, ?, ?, ?, NULL, ?)",
        (
            run.thread,
            run.state,
            run.first,
            run.last,
            run.invocations[-1].version if run.invocations else None,
            len(run.history.checkpoints),
            len(run.invocations),
            sum(len(work.executions) - 1 for work in run.works),
            len(run.gaps),
        ),
    )
    db.execute("INSERT INTO words VALUES (?, NULL, ?)", (run.thread, run.thread.casefold()))


def put_requests(db: sqlite3.Connection, requests: Iterable[Request]) -> None:
    db.executemany(
        "INSERT INTO requests VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            (
                r.effect,
                r.start,
                r.id,
                r.thread,
                normal(r.key),
                r.provider_id,
                normal(r.subject),
                r.kind.lower(),
                money_column(r.money),
                pack(r),
            )
            for r in requests
        ),
    )


def put_effect(db: sqlite3.Connection, effect: Effect, weight: float) -> None:
    keys = [request.key for request in effect.requests if request.key]
    key_repeated = len(set(keys)) < len(keys) or bool(effect.rivals)
    # Duplicates, then what may be one, then what was tried again.
    rank = (effect.delivered.min < 2) + (effect.delivered.max < 2) + (len(effect.requests) < 2)
    db.execute(
        "INSERT INTO effects VALUES (?, ?, ?, ?, ?, ?)",
        (effect.id, effect.start, rank, weight, key_repeated, pack(effect)),
    )
    db.executemany(
        "INSERT INTO excess VALUES (?, ?, ?, ?)",
        (
            (effect.id, part.currency, str(part.confirmed), str(part.possible))
            for part in effect.excess
            if part.confirmed or part.possible
        ),
    )
    ids = {r.provider_id for r in effect.requests} | {m.record.id for m in effect.matches}
    words = "\n".join(filter(None, (effect.kind, effect.subject, *set(keys), *ids)))
    db.executemany(
        "INSERT INTO words VALUES (?, ?, ?)",
        (
            (thread, effect.id, f"{thread or ''}\n{words}".casefold())
            for thread in effect.threads or (None,)
        ),
    )
    db.executemany(
        "INSERT INTO effect_threads VALUES (?, ?)",
        ((thread, effect.id) for thread in effect.threads),
    )


def put_findings(db: sqlite3.Connection, findings: Iterable[Finding], weight: float = 0) -> None:
    """`weight` only orders findings of one rank: the larger amount first."""
    for finding in findings:
        severity = SEVERITIES.index(finding.severity)
        # Within a severity, what has happened comes before what could.
        rank = (
            severity * 4
            + (finding.rule != "duplicate-effect") * 2
            + (finding.certainty != "confirmed")
        )
        db.execute(
            "INSERT OR IGNORE INTO findings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                finding.id,
                finding.rule,
                severity,
                rank,
                finding.node,
                finding.causes[-1] if finding.causes else None,
                finding.time,
                finding.effect,
                weight if finding.rule == "duplicate-effect" else 0,
                pack(finding),
            ),
        )
        db.executemany(
            "INSERT OR IGNORE INTO finding_threads VALUES (?, ?, ?, ?)",
            ((thread, finding.id, finding.rule, finding.node) for thread in finding.threads),
        )
        if finding.rule == "node-reran":
            db.executemany(
                "INSERT INTO reruns VALUES (?, ?, ?)",
                ((finding.threads[0], finding.node, cause) for cause in finding.causes),
            )


@cache
def _decoder(type: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(type)
