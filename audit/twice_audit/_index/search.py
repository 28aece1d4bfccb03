"""Searching an index's lists, a page at a time."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, Literal, TypeVar

from twice_audit._index.reading import ALL, SUMMARY_COLUMNS, WORST_FIRST, Index, summary_of
from twice_audit._index.rows import get_fact, of_rules, unpack
from twice_audit.model.effects import Effect
from twice_audit.model.findings import SEVERITIES, VERDICTS, Figure, Finding, RuleNature
from twice_audit.model.provider import RejectedRow
from twice_audit.model.report import EffectFilter, FindingOrder, ThreadOrder, ThreadSummary

T = TypeVar("T")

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
_FEW = 2000
# A condition in SQL, and the value for its one placeholder. With None it does not apply.
Condition = tuple[str, object]


class Listing(Generic[T]):
    """The rows of one table that meet some conditions. None is read until it is asked for."""

    def __init__(
        self, index: Index, table: str, columns: str, order: str, parse: Callable[[Any], T]
    ) -> None:
        self._db = index.db
        self._table, self._columns, self._order, self._parse = table, columns, order, parse
        self._conditions = ["1"]
        self._values: list[object] = []

    def count(self, most: int) -> int:
        query = f"SELECT count(*) FROM (SELECT 1 FROM {self._source()} LIMIT ?)"
        return int(self._db.execute(query, (*self._values, most)).fetchone()[0])

    def rows(self, limit: int = ALL, offset: int = 0) -> Iterator[T]:
        # Ordered by row id alone, so that no sort carries the bodies.
        ordered = f"SELECT rowid FROM {self._source()} ORDER BY {self._order} LIMIT ? OFFSET ?"
        one = f"SELECT {self._columns} FROM {self._table} WHERE rowid = ?"
        for rowid in self._db.execute(ordered, (*self._values, limit, offset)):
            yield self._parse(self._db.execute(one, rowid).fetchone())

    def where(self, *conditions: Condition) -> None:
        self._add(*_joined(conditions))

    def having(self, own: str, table: str, theirs: str, *conditions: Condition) -> None:
        """Keeps the rows that one row of another table, which meets the conditions, refers to."""
        sql, values = _joined(conditions)
        if not values:
            return
        source = f"{table} WHERE {sql}"
        query = f"SELECT {theirs} FROM {source} LIMIT {_FEW}"
        first = [id for (id,) in self._db.execute(query, values)]
        # A few are quickest looked up; many, met on the way down the list. SQLite cannot tell.
        if len(first) < _FEW:
            self._add(f"{own} IN ({', '.join('?' * len(first))})", first)
        else:
            refers = f"{table}.{theirs} = {self._table}.{own}"
            self._add(f"(SELECT 1 FROM {source} AND {refers})", values)

    def _add(self, sql: str, values: list[object]) -> None:
        self._conditions.append(sql)
        self._values += values

    def _source(self) -> str:
        return f"{self._table} WHERE {' AND '.join(self._conditions)}"


def search_threads(
    index: Index,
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
    found = Listing(index, "threads", SUMMARY_COLUMNS, _THREAD_ORDERS[order], summary_of)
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
    index: Index,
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
        index, "findings", "body", _FINDING_ORDERS[order], lambda row: unpack(row[0], Finding)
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
    index: Index,
    *,
    id: str | None = None,
    text: str | None = None,
    view: EffectFilter = "all",
    currency: str | None = None,
) -> Listing[Effect]:
    """Duplicates first, the largest ahead. `currency` is one in which it has an excess."""
    order = "rank, weight DESC, start, id"
    found = Listing(index, "effects", "body", order, lambda row: unpack(row[0], Effect))
    found.where(("id = ?", id), ("key_repeated = ?", view == "repeated-keys" or None))
    found.having("id", "words", "effect", _containing(text))
    found.having("id", "findings", "effect", _with(_VIEW_FIGURES.get(view)))
    found.having("id", "excess", "effect", ("currency = ?", currency))
    return found


def rules_of(index: Index, thread: str) -> dict[str, int]:
    """The rules that found something in a thread, worst first, and how often each did."""
    query = (
        "SELECT f.rule, count(*) FROM finding_threads t JOIN findings f ON f.id = t.finding "
        "WHERE t.thread = ? GROUP BY f.rule ORDER BY min(rank), f.rule"
    )
    return dict(index.db.execute(query, (thread,)))


def reruns_of(index: Index, thread: str, cause: str, node: str | None) -> int:
    sql, values = _joined((("thread = ?", thread), ("cause = ?", cause), ("node = ?", node)))
    return int(index.db.execute(f"SELECT count(*) FROM reruns WHERE {sql}", values).fetchone()[0])


def rejected_rows(index: Index) -> list[RejectedRow]:
    """Of every provider log, in order. Their dates are not known, so they are of every period."""
    return get_fact(index.db, "rejected", list[RejectedRow], [])


def _joined(conditions: tuple[Condition, ...]) -> tuple[str, list[object]]:
    given = {sql: value for sql, value in conditions if value is not None}
    return " AND ".join(given) or "1", list(given.values())


def _with(trait: RuleNature | Figure | None) -> Condition:
    return (f"{of_rules(trait)} AND ?", True) if trait else ("", None)


def _containing(text: str | None) -> Condition:
    return "instr(folded, ?)", (text or "").strip().casefold() or None


def _rank(word: str | None, words: tuple[str, ...]) -> int | None:
    """An unknown word matches nothing, rather than everything."""
    if word is None:
        return None
    return words.index(word) if word in words else len(words)
