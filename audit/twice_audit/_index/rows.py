"""Records into the index's rows, and back."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from functools import cache
from typing import Any, Literal, TypeVar

import msgspec

from twice_audit._effects.matching import normal
from twice_audit._effects.recording_coverage import RecordingCoverage
from twice_audit._rules import rules_with
from twice_audit.model.base import Money
from twice_audit.model.effects import Effect, Request
from twice_audit.model.findings import SEVERITIES, Figure, Finding, RuleNature
from twice_audit.model.history import History
from twice_audit.model.run import Run

T = TypeVar("T")
Level = Literal["thread", "effect", "case"]
pack = msgspec.msgpack.Encoder().encode


def unpack(body: bytes, type: type[T]) -> T:
    record: T = _decoder(type).decode(body)  # type: ignore[arg-type]
    return record


def unpack_all(rows: Iterable[tuple[bytes]], type: type[T]) -> list[T]:
    return [unpack(body, type) for (body,) in rows]


def put_fact(db: sqlite3.Connection, name: str, value: object) -> None:
    db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, pack(value)))


def get_fact(db: sqlite3.Connection, name: str, type: type[T], default: T | None = None) -> T:
    row = db.execute("SELECT body FROM facts WHERE name = ?", (name,)).fetchone()
    return default if row is None and default is not None else unpack(row[0], type)


def count(db: sqlite3.Connection, source: str) -> int:
    return int(db.execute(f"SELECT count(*) FROM {source}").fetchone()[0])


def of_rules(trait: RuleNature | Figure) -> str:
    """A condition on the column `rule`."""
    return f"rule IN ({', '.join(map(repr, rules_with(trait)))})"


def money_column(money: Money | None) -> str | None:
    """The same text for 42 and 42.00."""
    return f"{money.amount.normalize()} {money.currency}" if money else None


def money_of(column: str | None) -> Money | None:
    amount, _, currency = (column or "").partition(" ")
    return Money(Decimal(amount), currency) if column else None


class Rows:
    """What one job adds to the index. Any process can make it, and one stores it."""

    def __init__(self) -> None:
        self._tables: dict[str, list[tuple[object, ...]]] = defaultdict(list)
        self._homes: list[tuple[object, ...]] = []

    # Between processes, msgpack is several times as quick as pickle.
    def __getstate__(self) -> bytes:
        return pack((self._tables, self._homes))

    def __setstate__(self, state: bytes) -> None:
        self._tables, self._homes = msgspec.msgpack.decode(state)

    def store(self, db: sqlite3.Connection) -> None:
        for table, rows in self._tables.items():
            if rows:
                values = ", ".join("?" * len(rows[0]))
                db.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({values})", rows)
        db.executemany(
            "UPDATE homes SET (read, rejected, first, last) = (?, ?, ?, ?) "
            "WHERE thread = ? AND store = ?",
            self._homes,
        )

    def add_home(self, store: int, history: History) -> None:
        times = [checkpoint.time for checkpoint in history.checkpoints if checkpoint.time]
        period = min(times, default=None), max(times, default=None)
        read = len(history.checkpoints), len(history.gaps)
        self._homes.append((*read, *period, history.thread, store))

    def add_span_count(self, thread: str, spans: int) -> None:
        if spans:
            self._tables["span_counts"].append((thread, spans))

    def add_subjects(self, thread: str, subjects: Iterable[str]) -> None:
        self._tables["subjects"] += [(subject, thread) for subject in subjects]

    def add_presence(self, presence: RecordingCoverage) -> None:
        thread, (first, last) = presence.thread, presence.recorded or (None, None)
        row = (thread, first, last, bool(presence.unrecorded), presence.failing_since)
        self._tables["presence"].append(row)
        self._tables["blind_times"] += [(time, thread) for time in presence.unrecorded]

    def add_run(self, run: Run) -> None:
        """The verdict, and the counts of effects and gaps, follow once all findings are in."""
        self._tables["runs"].append((run.thread, pack(run)))
        self._tables["threads"].append(
            (
                run.thread,
                None,
                run.state,
                run.first,
                run.last,
                run.invocations[-1].version if run.invocations else None,
                len(run.history.checkpoints),
                len(run.invocations),
                sum(len(work.executions) - 1 for work in run.works),
                None,
                None,
            )
        )
        self._tables["words"].append((run.thread, None, run.thread.casefold()))

    def add_requests(
        self, thread: str, requests: Iterable[Request], failing_since: int | None
    ) -> None:
        self._tables["requests"] += [
            (
                r.effect,
                r.start,
                r.id,
                thread,
                normal(r.key),
                r.provider_id,
                normal(r.subject),
                r.kind.lower(),
                bool(r.money),
                r.kind == r.route,
                r.outcome,
                failing_since,
                pack(r),
            )
            for r in requests
        ]

    def add_effect(
        self, effect: Effect, findings: Iterable[Finding], lapse: int | None, awaited: bool
    ) -> None:
        tables, id = self._tables, effect.id
        keys = [request.key for request in effect.requests if request.key]
        key_repeated = len(set(keys)) < len(keys) or bool(effect.earlier_key_users)
        # Duplicates, then what may be one, then what was tried again.
        rank = (effect.delivered.min < 2) + (effect.delivered.max < 2) + (len(effect.requests) < 2)
        weight = float(sum(part.confirmed + part.possible for part in effect.excess))
        row = (id, effect.start, rank, weight, key_repeated, lapse, awaited, pack(effect))
        tables["effects"].append(row)
        tables["excess"] += [
            (id, part.currency, str(part.confirmed), str(part.possible))
            for part in effect.excess
            if part.confirmed or part.possible
        ]
        ids = [r.provider_id for r in effect.requests] + [m.record.id for m in effect.matches]
        words = "\n".join(filter(None, dict.fromkeys((effect.kind, effect.subject, *keys, *ids))))
        for thread in effect.threads or (None,):
            tables["words"].append((thread, id, f"{thread or ''}\n{words}".casefold()))
        tables["effect_threads"] += [(thread, id) for thread in effect.threads]
        self.add_findings("effect", id, findings)

    def add_findings(self, level: Level, owner: str, findings: Iterable[Finding]) -> None:
        tables = self._tables
        for finding in findings:
            id, rule, node = finding.id, finding.rule, finding.node
            severity = SEVERITIES.index(finding.severity)
            tables["findings"].append(
                (
                    id,
                    level,
                    owner,
                    rule,
                    severity,
                    finding.rank,
                    node,
                    finding.causes[-1] if finding.causes else None,
                    finding.time,
                    finding.effect,
                    finding.weight,
                    pack(finding),
                )
            )
            tables["finding_threads"] += [(t, id, rule, node, severity) for t in finding.threads]
            if finding.figure == "reruns":
                tables["reruns"] += [(finding.threads[0], node, c) for c in finding.causes]


def put_case_findings(db: sqlite3.Connection, findings: Iterable[Finding]) -> None:
    """Those that no one thread's or effect's audit makes. Each refresh makes them all again."""
    rows = Rows()
    rows.add_findings("case", "", findings)
    rows.store(db)


@cache
def _decoder(type: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(type)
