"""Records into the index's rows, and back."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from functools import cache
from typing import Any, Literal, TypeVar

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from twice_audit._accounts.names import shape_of
from twice_audit._effects.matching import normal
from twice_audit._effects.recording_coverage import RecordingCoverage
from twice_audit._history.forms import Form, Formed, Own
from twice_audit._rules import rules_with
from twice_audit._runs.thread import join_alone, with_works
from twice_audit.model.accounts import RegisterEntry
from twice_audit.model.base import Money
from twice_audit.model.destinations import Example
from twice_audit.model.effects import Effect, Request
from twice_audit.model.findings import SEVERITIES, Figure, Finding, RuleNature
from twice_audit.model.history import History
from twice_audit.model.payments import SavedCall
from twice_audit.model.run import Run

T = TypeVar("T")
Level = Literal["thread", "effect", "group", "input", "account", "case"]
# A thread or a trace, how many of a journal's records of it the chunk holds, and those packed.
SpanChunk = tuple[str, int, bytes]
# Few enough that some can be added in one of SQLite's integers.
DIGEST_BITS = 60
pack = msgspec.msgpack.Encoder().encode


def unpack(body: bytes, type: type[T]) -> T:
    record: T = _decoder(type).decode(body)  # type: ignore[arg-type]
    return record


def unpack_all(rows: Iterable[tuple[bytes]], type: type[T]) -> list[T]:
    return [unpack(body, type) for (body,) in rows]


def digest_of(*values: object) -> int:
    return xxh3_64_intdigest(pack(values)) >> (64 - DIGEST_BITS)


def get_fact(db: sqlite3.Connection, name: str, type: type[T], default: T | None = None) -> T:
    row = db.execute("SELECT body FROM facts WHERE name = ?", (name,)).fetchone()
    return default if row is None and default is not None else unpack(row[0], type)


def count(db: sqlite3.Connection, source: str) -> int:
    return int(db.execute(f"SELECT count(*) FROM {source}").fetchone()[0])


def among(column: str, table: str | None) -> str:
    """A condition. With no table, every row meets it."""
    return f"{column} IN {table}" if table else "1"


def money_column(money: Money | None) -> str | None:
    """The same text for 42 and 42.00."""
    return f"{money.amount.normalize():f} {money.currency}" if money else None


def money_in(column: str) -> Money:
    amount, _, currency = column.partition(" ")
    return Money(Decimal(amount), currency)


def of_rules(trait: RuleNature | Figure) -> str:
    """A condition on the column `rule`."""
    return f"rule IN ({', '.join(map(repr, rules_with(trait)))})"


def run_in(kept: str, body: bytes) -> Run:
    """From a row of `runs`."""
    if kept == "history":
        history, form, own = unpack(body, tuple[History, Form, Own])
        return join_alone(replace(history, checkpoints=Formed(form, own).make()))
    return unpack(body, Run) if kept == "all" else with_works(unpack(body, Run))


class Rows:
    """What one job adds to the index. Any process can make it, and one stores it."""

    def __init__(self) -> None:
        self.tables: dict[str, list[tuple[object, ...]]] = defaultdict(list)

    # Between processes, msgpack is several times as quick as pickle.
    def __getstate__(self) -> bytes:
        return pack(self.tables)

    def __setstate__(self, state: bytes) -> None:
        self.tables = msgspec.msgpack.decode(state)

    def add_chunks(
        self, origin: str, part: int, threads: Iterable[SpanChunk], traces: Iterable[SpanChunk] = ()
    ) -> None:
        for table, chunks in (("spans_by_thread", threads), ("spans_by_trace", traces)):
            self.tables[table] += [
                (origin, part, key, records, digest_of(origin, body), body)
                for key, records, body in chunks
            ]

    def add_version(self, thread: str, store: int, version: bytes) -> None:
        self.tables["thread_versions"].append((thread, store, version))

    def add_checkpoint_count(self, store: int, history: History) -> None:
        times = [checkpoint.time for checkpoint in history.checkpoints if checkpoint.time]
        period = min(times, default=None), max(times, default=None)
        read = len(history.checkpoints), len(history.gaps)
        self.tables["checkpoint_counts"].append((history.thread, store, *read, *period))

    def add_span_count(self, thread: str, spans: int) -> None:
        if spans:
            self.tables["span_counts"].append((thread, spans))

    def add_run(
        self,
        id: str,
        run: Run,
        subjects: Iterable[str],
        coverage: RecordingCoverage | None,
        *,
        has_spans: bool,
    ) -> None:
        """The verdict, and the counts of effects and gaps, follow once all findings are in."""
        thread = run.thread
        if thread != id:
            self.tables["namesakes"].append((thread, id))
        self.tables["subjects"] += [(subject, thread) for subject in subjects]
        self.tables["footprints"] += [
            (each.name, thread, digest_of(each), pack(each)) for each in run.footprints
        ]
        if run.limit:
            self.tables["limits"].append((thread, run.limit))
        if coverage:
            self.add_coverage(coverage)
        self.tables["clearances"] += [
            (thread, each.effect, each.standing == "approved") for each in run.clearances
        ]
        kept = ("all", pack(run)) if has_spans else ("no works", pack(replace(run, works=())))
        self._add_thread(run, *kept)

    def add_plain_run(self, store: int, run: Run, checkpoints: Formed) -> None:
        """One that follows from its history, which is in that store and has no gaps."""
        own = checkpoints.own
        counts = run.thread, store, len(own.ids), 0, run.first, run.last
        self.tables["checkpoint_counts"].append(counts)
        history = replace(run.history, checkpoints=())
        self._add_thread(run, "history", pack((history, checkpoints.form.packed, own)))

    def _add_thread(self, run: Run, kept: str, body: bytes) -> None:
        self.tables["runs"].append((run.thread, kept, body))
        self.tables["threads"].append(
            (
                run.thread,
                None,
                run.state,
                run.first,
                run.last,
                run.invocations[-1].version if run.invocations else None,
                len(run.history.checkpoints),
                len(run.invocations),
                sum([len(work.executions) - 1 for work in run.works]),
                None,
                None,
            )
        )
        self.tables["words"].append((run.thread, None, run.thread.casefold()))

    def add_coverage(self, coverage: RecordingCoverage) -> None:
        thread, period = coverage.thread, coverage.recorded or (None, None)
        row = (thread, *period, bool(coverage.unrecorded), coverage.failing_since)
        self.tables["recording_coverage"].append(row)
        self.tables["unrecorded"] += [(time, thread) for time in coverage.unrecorded]

    def add_requests(
        self, thread: str, requests: Iterable[Request], failing_since: int | None
    ) -> None:
        self.tables["requests"] += [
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
                digest_of(body, failing_since),
                body,
            )
            for r in requests
            for body in [pack(r)]
        ]

    def add_destinations(self, found: Iterable[tuple[str, Example, int]]) -> None:
        self.tables["destinations"] += [
            (last.thread, route, digest_of(last.reading), is_read, requests, last.time, pack(last))
            for route, last, requests in found
            for is_read in [last.reading.role == "read"]
        ]

    def add_saved_calls(self, calls: Iterable[SavedCall]) -> None:
        self.tables["saved_calls"] += [
            (c.thread, c.id, c.tool, c.start, c.end, shape, c.provider_id, digest_of(body), body)
            for c in calls
            for shape, body in [(shape_of(c), pack(c))]
        ]

    def add_register(self, account: str | None, entries: Iterable[RegisterEntry]) -> None:
        self.tables["register"] += [(account, e.time, e.thread, pack(e)) for e in entries]

    def add_earlier_key_users(self, key: str, found: Iterable[tuple[Request, Request]]) -> None:
        self.tables["earlier_key_users"] += [
            (own.effect, key, own.start, digest_of(own.start, earlier), pack(earlier))
            for own, earlier in found
        ]

    def add_effect(
        self,
        effect: Effect,
        lapse: int | None,
        awaits_log: int,
        groups: Iterable[tuple[str, bool]],
        account: str | None = None,
    ) -> None:
        tables, id = self.tables, effect.id
        if account:
            tables["account_effects"].append((account, id))
        elif effect.money and not effect.may_change_nothing:
            names = effect.kind.lower(), normal(effect.subject), effect.about.charge
            paid = money_column(effect.money), effect.delivered.min, effect.is_unpaid
            tables["sent"].append((id, *names, *paid, (None, *effect.threads)[-1]))
        keys = [request.key for request in effect.requests if request.key]
        key_repeated = len(set(keys)) < len(keys) or bool(effect.earlier_key_users)
        # Duplicates, then what may be one, then what was tried again.
        rank = (effect.delivered.min < 2) + (effect.delivered.max < 2) + (len(effect.requests) < 2)
        weight = float(sum(part.confirmed + part.possible for part in effect.excess))
        body = pack(effect)
        row = (
            id,
            effect.start,
            rank,
            weight,
            key_repeated,
            lapse,
            awaits_log,
            effect.paid_at,
            body,
        )
        tables["effects"].append(row)
        digest = digest_of(body)
        tables["group_members"] += [(*group, id, digest) for group in groups]
        tables["excess"] += [
            (id, part.currency, str(part.confirmed), str(part.possible))
            for part in effect.excess
            if part.confirmed or part.possible
        ]
        ids = [r.provider_id for r in effect.requests] + [m.record.id for m in effect.matches]
        ids += effect.about.names
        words = "\n".join(filter(None, dict.fromkeys((effect.kind, effect.subject, *keys, *ids))))
        for thread in effect.threads or (None,):
            tables["words"].append((thread, id, f"{thread or ''}\n{words}".casefold()))
        tables["effect_threads"] += [(thread, id) for thread in effect.threads]

    def add_findings(self, level: Level, owner: str, findings: Iterable[Finding]) -> None:
        tables = self.tables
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
                    finding.cause,
                    finding.date,
                    finding.effect,
                    finding.weight,
                    "\n".join((*finding.threads, *finding.about.names)).casefold(),
                    pack(finding),
                )
            )
            tables["finding_threads"] += [(t, id, rule, node, severity) for t in finding.threads]
            if finding.excess or finding.owed or finding.kept:
                sorts = {"excess": finding.excess, "owed": finding.owed, "kept": finding.kept}
                tables["amounts"] += [
                    (id, sort, part.currency, str(part.confirmed), str(part.possible))
                    for sort, parts in sorts.items()
                    for part in parts
                ]
            if finding.figure == "reruns":
                tables["reruns"] += [(finding.threads[0], node, c) for c in finding.causes]


@cache
def _decoder(type: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(type)
