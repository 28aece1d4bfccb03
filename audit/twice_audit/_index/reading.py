"""Reading an index: the only place where pages and commands meet SQL."""

import difflib
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from twice_audit._index.listing import ALL, Condition, Listing, all_of
from twice_audit._index.periods import narrow
from twice_audit._index.rows import (
    count,
    digest_of,
    get_fact,
    money_in,
    of_rules,
    run_in,
    unpack,
    unpack_all,
)
from twice_audit.model.accounts import AuditTest, RegisterEntry
from twice_audit.model.base import Gap, Money, Source
from twice_audit.model.destinations import Destination, Example
from twice_audit.model.effects import Effect
from twice_audit.model.errors import AuditError
from twice_audit.model.findings import SEVERITIES, VERDICTS, Figure, Finding, RuleNature, Severity
from twice_audit.model.periods import ALWAYS, Period
from twice_audit.model.provider import Record, RejectedRow
from twice_audit.model.report import (
    EffectFilter,
    FindingOrder,
    ThreadOrder,
    ThreadReport,
    ThreadSummary,
    Totals,
)
from twice_audit.model.reviews import Matter
from twice_audit.model.run import REDELIVERED
from twice_audit.model.summary import FindingGroup, Summary
from twice_audit.model.wording import counted

T = TypeVar("T")
WORST_FIRST = "rank, weight DESC, time, id"
SUMMARY_COLUMNS = ", ".join(ThreadSummary.__struct_fields__)
# An index serves each of these.
_THREAD_ORDERS = {
    "worst": "verdict, thread",
    "newest": "last DESC, thread DESC",
    "oldest": "first, thread",
    "reruns": "reruns DESC, thread",
    "name": "thread",
}
_FINDING_ORDERS = {"worst": WORST_FIRST, "newest": "time DESC, id DESC", "oldest": "time, id"}
_VIEW_FIGURES: dict[str, Figure] = {
    "duplicates": "duplicates",
    "missing-keys": "missing-keys",
    "unknown": "unknown-outcomes",
}


class Revision(Struct, frozen=True):
    # Differs once the index says something else.
    token: bytes
    # The databases that the journal led to.
    noted: tuple[str, ...]


def is_whole(db: sqlite3.Connection) -> bool:
    """Whether an audit was ever finished in this index."""
    return bool(
        count(db, "sqlite_master WHERE name = 'facts'")
        and count(db, "facts WHERE name = 'revision'")
    )


class Index:
    """One consistent view of an audit, whatever a refresh does meanwhile. Close it soon."""

    def __init__(self, path: Path) -> None:
        self.db = sqlite3.connect(path, isolation_level=None, timeout=60)
        self.db.execute("PRAGMA query_only = ON")
        self.db.execute("BEGIN")
        self.period = ALWAYS
        if not is_whole(self.db):
            self.close()
            raise AuditError("The case's first audit was cut short. The next one finishes it.")

    def keep_to(self, period: Period) -> None:
        """From here on, totals, verdicts, lists and searches are of that period.

        An effect that is asked for by name is still found. So is a thread, with all its effects;
        one that has nothing in the period comes with the findings and verdict of all dates.
        """
        if self.period != period and (self.period or period):
            narrow(self.db, period)
        self.period = period

    @contextmanager
    def during(self, period: Period) -> Iterator[None]:
        """Another period for a while. No list may be half read at either end."""
        before = self.period
        self.keep_to(period)
        yield
        self.keep_to(before)

    def close(self) -> None:
        self.db.close()

    def totals(self) -> Totals:
        return get_fact(self.db, "totals", Totals)

    def summary(self) -> Summary:
        return get_fact(self.db, "summary", Summary)

    def revision(self) -> Revision:
        """Differs once the index has been built from other evidence."""
        return get_fact(self.db, "revision", Revision)

    def sources(self) -> list[Source]:
        return get_fact(self.db, "sources", list[Source])

    def limits(self) -> list[str]:
        """What the threads' checkpointers let no audit see, as sentences."""
        query = "SELECT what, count(*) FROM limits JOIN threads USING (thread) GROUP BY 1"
        return [f"In {counted(n, 'thread')}: {what}" for what, n in sorted(self.db.execute(query))]

    def tests(self) -> list[AuditTest]:
        return get_fact(self.db, "tests", list[AuditTest], [])

    def register(self) -> Iterator[RegisterEntry]:
        """Each request for an approval, oldest first."""
        found = self.db.execute("SELECT account, body FROM register ORDER BY time, thread, body")
        for account, body in found:
            entry = unpack(body, RegisterEntry)
            effect = self.effect(entry.effect) if entry.effect and not account else None
            if effect and (each := effect.money):
                paid = Money(abs(each.amount) * effect.delivered.min, each.currency)
                entry = replace(entry, about=effect.about, paid=paid)
            yield entry

    def paid(self) -> Iterator[tuple[int, Money]]:
        """The time and amount of each payment that the exports show, once, and none that failed."""
        found = self.db.execute(
            "SELECT time, money FROM records WHERE status = 'done' AND money NOT NULL "
            "UNION ALL SELECT time, money FROM implied_records ORDER BY time"
        )
        return ((time, money_in(column)) for time, column in found)

    def noted_databases(self) -> tuple[str, ...]:
        """The checkpoint files that were found through the journal."""
        return self.revision().noted

    def stored_id(self, thread: str) -> str:
        """A thread's id in the evidence. It is its name too, unless an older thread has that id."""
        found = self.db.execute("SELECT id FROM namesakes WHERE thread = ?", (thread,))
        return next((id for (id,) in found), thread)

    def shared_ids(self) -> set[str]:
        """Those that the threads of several databases have."""
        return {id for (id,) in self.db.execute("SELECT id FROM namesakes WHERE thread != id")}

    def threads(self, limit: int = ALL, offset: int = 0) -> Iterator[ThreadSummary]:
        """Worst first."""
        query = f"SELECT {SUMMARY_COLUMNS} FROM threads ORDER BY verdict, thread LIMIT ? OFFSET ?"
        return map(summary_of, self.db.execute(query, (limit, offset)))

    def findings(self, limit: int = ALL, offset: int = 0) -> Iterator[Finding]:
        """Worst first."""
        query = f"SELECT body FROM findings ORDER BY {WORST_FIRST} LIMIT ? OFFSET ?"
        return (unpack(body, Finding) for (body,) in self.db.execute(query, (limit, offset)))

    def findings_down_to(self, mildest: Severity) -> Iterator[tuple[int, Callable[[], Finding]]]:
        """Worst first, each as a digest of it and its effect, and a way to get it."""
        found = self.db.execute(
            "SELECT body, (SELECT body FROM main.effects WHERE id = findings.effect) "
            f"FROM findings WHERE severity <= ? ORDER BY severity, {WORST_FIRST}",
            (SEVERITIES.index(mildest),),
        )
        return ((digest_of(*row), partial(unpack, row[0], Finding)) for row in found)

    def effects(self, limit: int = ALL, offset: int = 0) -> Iterator[Effect]:
        """Oldest first."""
        query = "SELECT body FROM effects ORDER BY start, id LIMIT ? OFFSET ?"
        return (unpack(body, Effect) for (body,) in self.db.execute(query, (limit, offset)))

    def finding(self, id: str) -> Finding | None:
        return next(iter(self._all("findings WHERE id = ?", Finding, id)), None)

    def effect(self, id: str) -> Effect | None:
        return next(iter(self._all("main.effects WHERE id = ?", Effect, id)), None)

    def records_of(self, effect: str) -> list[Record]:
        """With those that failed, which the effect leaves out."""
        return self._all(
            "record_matches JOIN main.records USING (row) WHERE effect = ? ORDER BY time, id",
            Record,
            effect,
        )

    def loose_records(self) -> Iterator[tuple[Record, bool]]:
        """Those that no effect has, oldest first, each with whether it could be several's."""
        found = self.db.execute(
            "SELECT body, basis NOT NULL FROM records LEFT JOIN record_matches USING (row) "
            "WHERE status = 'done' AND effect IS NULL ORDER BY time, id, row"
        )
        return ((unpack(body, Record), bool(is_ambiguous)) for body, is_ambiguous in found)

    def findings_of(self, thread: str) -> list[Finding]:
        """Worst first."""
        table = "findings" if self.has_thread(thread) else "main.findings"
        theirs = "id IN (SELECT finding FROM main.finding_threads WHERE thread = ?)"
        return self._all(f"{table} WHERE {theirs} ORDER BY +{WORST_FIRST}", Finding, thread)

    def has_thread(self, thread: str) -> bool:
        """In the period."""
        return bool(self.db.execute("SELECT 1 FROM threads WHERE thread = ?", (thread,)).fetchone())

    def case_gaps(self) -> list[Finding]:
        """The gaps that belong to no one thread."""
        if not self.totals().case_gaps:
            return []
        owned = f"SELECT finding FROM finding_threads WHERE {of_rules('gap')}"
        return self._all(f"findings WHERE {of_rules('gap')} AND id NOT IN ({owned})", Finding)

    def thread(self, thread: str) -> ThreadReport:
        db, key = self.db, (thread.encode(errors="backslashreplace").decode(),)
        table = "threads" if self.has_thread(*key) else "main.threads"
        row = db.execute(f"SELECT {SUMMARY_COLUMNS} FROM {table} WHERE thread = ?", key).fetchone()
        if row is None:
            raise AuditError(f"There is no thread {thread!r} in the evidence. {self._hint(key[0])}")
        effects = db.execute(
            "SELECT body FROM main.effects WHERE id IN "
            "(SELECT effect FROM main.effect_threads WHERE thread = ?) ORDER BY +start, id",
            key,
        )
        run = run_in(*db.execute("SELECT kept, body FROM runs WHERE thread = ?", key).fetchone())
        findings = tuple(self.findings_of(*key))
        # These are found by comparing threads, after the run was stored.
        later = (
            Gap(f"{f.gap}:{f.id}", f.what, f.fix, f.node, f.evidence)
            for f in findings
            if f.gap == REDELIVERED
        )
        run = replace(run, gaps=(*run.gaps, *later))
        return ThreadReport(summary_of(row), run, tuple(unpack_all(effects, Effect)), findings)

    def search_threads(
        self,
        *,
        id: str | None = None,
        text: str | None = None,
        verdict: str | None = None,
        rule: str | None = None,
        node: str | None = None,
        cause: str | None = None,
        version: str | None = None,
        since: int | None = None,
        before: int | None = None,
        order: ThreadOrder = "worst",
    ) -> Listing[ThreadSummary]:
        """`node` is where a finding is, or a re-run with that `cause`."""
        found = Listing(self.db, "threads", SUMMARY_COLUMNS, _THREAD_ORDERS[order], summary_of)
        found.where(
            ("thread = ?", id),
            ("verdict = ?", _rank(verdict, VERDICTS)),
            ("version = ?", version),
            ("last >= ?", since),
            ("first < ?", before),
        )
        found.having("thread", "words", "thread", _containing(text))
        found.having("thread", "finding_threads", "thread", ("rule = ?", rule), ("node = ?", node))
        if cause:
            found.having("thread", "reruns", "thread", ("cause = ?", cause), ("node = ?", node))
        return found

    def search_findings(
        self,
        *,
        thread: str | None = None,
        effect: str | None = None,
        text: str | None = None,
        severity: str | None = None,
        nature: RuleNature | None = None,
        rule: str | None = None,
        node: str | None = None,
        cause: str | None = None,
        amount: Literal["excess", "owed"] | None = None,
        since: int | None = None,
        before: int | None = None,
        order: FindingOrder = "worst",
    ) -> Listing[Finding]:
        """An empty `node` or `cause` asks for the findings that have none.

        `text` is looked for in a finding's customer, order, charge, provider ids and threads.
        """
        found = Listing(
            self.db, "findings", "body", _FINDING_ORDERS[order], lambda row: unpack(row[0], Finding)
        )
        found.where(
            ("effect = ?", effect),
            _containing(text),
            ("severity = ?", _rank(severity, SEVERITIES)),
            ("rule = ?", rule),
            _with(nature),
            ("node IS nullif(?, '')", node),
            ("cause IS nullif(?, '')", cause),
            ("time >= ?", since),
            ("time < ?", before),
        )
        found.having("id", "finding_threads", "finding", ("thread = ?", thread))
        found.having("id", "amounts", "finding", ("sort = ?", amount))
        return found

    def search_effects(
        self,
        *,
        id: str | None = None,
        text: str | None = None,
        view: EffectFilter = "all",
        currency: str | None = None,
    ) -> Listing[Effect]:
        """Duplicates first, the largest ahead. `currency` is one in which it has an excess."""
        order = "rank, weight DESC, start, id"
        found = Listing(self.db, "effects", "body", order, lambda row: unpack(row[0], Effect))
        found.where(("id = ?", id), ("key_repeated = ?", view == "repeated-keys" or None))
        found.having("id", "words", "effect", _containing(text))
        found.having("id", "findings", "effect", _with(_VIEW_FIGURES.get(view)))
        found.having("id", "excess", "effect", ("currency = ?", currency))
        return found

    def rules_of(self, thread: str) -> dict[str, int]:
        """The rules that found something in a thread, worst first, and how often each did."""
        query = (
            "SELECT f.rule, count(*) FROM finding_threads t JOIN findings f ON f.id = t.finding "
            "WHERE t.thread = ? GROUP BY f.rule ORDER BY min(rank), f.rule"
        )
        return dict(self.db.execute(query, (thread,)))

    def reruns_of(self, thread: str, cause: str, node: str | None) -> int:
        sql, values = all_of((("thread = ?", thread), ("cause = ?", cause), ("node = ?", node)))
        return int(
            self.db.execute(f"SELECT count(*) FROM reruns WHERE {sql}", values).fetchone()[0]
        )

    def rejected_rows(self) -> list[RejectedRow]:
        """Of every provider log, in order. With no known dates, they are of every period."""
        return get_fact(self.db, "rejected", list[RejectedRow], [])

    def finding_groups(self, examples: int) -> list[FindingGroup]:
        """Worst first."""
        return [
            replace(group, examples=tuple(self.members(group).rows(examples)))
            for group in self.summary().groups
        ]

    def members(self, group: FindingGroup) -> Listing[Finding]:
        return self.search_findings(rule=group.rule, node=group.node or "", cause=group.cause or "")

    def group_named(self, id: str) -> FindingGroup | None:
        return next((group for group in self.summary().groups if group.id == id), None)

    def findings_named(self, ids: Iterable[str]) -> list[Finding]:
        """Each once. An id is a finding's or a group's."""
        found: dict[str, Finding] = {}
        for id in ids:
            if group := self.group_named(id):
                found.update((finding.id, finding) for finding in self.members(group).rows())
            elif finding := id.isascii() and self.finding(id):
                found[id] = finding
            else:
                raise AuditError(
                    f"There is no finding or group {id!r}. `twice review list` has the ids."
                )
        return list(found.values())

    def routes(self) -> list[str]:
        """The busiest first, and reads last."""
        order = "min(is_read), sum(requests) DESC, route"
        query = f"SELECT route FROM destinations GROUP BY route ORDER BY {order}"
        return [route for (route,) in self.db.execute(query)]

    def destination(self, route: str) -> Destination | None:
        db, key = self.db, (route.encode(errors="backslashreplace").decode(),)
        readings = db.execute(
            "SELECT rowid, sum(requests), max(last) FROM destinations WHERE route = ? "
            "GROUP BY reading ORDER BY 2 DESC, 3 DESC, reading",
            key,
        )
        body = "SELECT body FROM destinations WHERE rowid = ?"
        examples = tuple(
            (unpack(db.execute(body, (row,)).fetchone()[0], Example), requests)
            for row, requests, _ in readings.fetchall()
        )
        threads = db.execute("SELECT count(DISTINCT thread) FROM destinations WHERE route = ?", key)
        found = Destination(route=route, threads=threads.fetchone()[0], examples=examples)
        return found if examples else None

    def matters(self, findings: Iterable[Finding]) -> Iterator[Matter]:
        for finding in findings:
            yield Matter(finding, self.effect(finding.effect) if finding.effect else None)

    def _all(self, source: str, type: type[T], *values: str) -> list[T]:
        return unpack_all(self.db.execute(f"SELECT body FROM {source}", values), type)

    def _hint(self, thread: str) -> str:
        known = [name for (name,) in self.db.execute("SELECT thread FROM threads LIMIT 2000")]
        close = difflib.get_close_matches(thread[:200], known, n=1)
        return f"Did you mean {close[0]!r}?" if close else "`twice audit` lists them."


def summary_of(row: tuple[Any, ...]) -> ThreadSummary:
    """From the columns SUMMARY_COLUMNS of `threads`."""
    fields = dict(zip(ThreadSummary.__struct_fields__, row, strict=True))
    return ThreadSummary(**{**fields, "verdict": VERDICTS[fields["verdict"]]})


def _with(trait: RuleNature | Figure | None) -> Condition:
    return (f"{of_rules(trait)} AND ?", True) if trait else ("", None)


def _containing(text: str | None) -> Condition:
    return "instr(folded, ?)", (text or "").strip().casefold() or None


def _rank(word: str | None, words: tuple[str, ...]) -> int | None:
    """An unknown word matches nothing, rather than everything."""
    if word is None:
        return None
    return words.index(word) if word in words else len(words)
