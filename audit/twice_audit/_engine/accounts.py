"""The audit's passes over accounts: history's calls meet the records, and then the rules.

Calls, records and charges that share a name are a group, and a group is a unit. A survey of each
shows what its tools do, and what it has open. Those are compared by amount, which may tie groups
together. Both are repeated until nothing changes, and each round works only on what did.
"""

import dataclasses
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, Protocol, TypeVar

from msgspec.structs import replace

from twice_audit import _rules as rules
from twice_audit._accounts.books import Books, covers
from twice_audit._accounts.by_amount import Entry, digits_of, is_open, ties_among
from twice_audit._accounts.gathering import gather, limits_of, sum_of
from twice_audit._accounts.groups import Facts
from twice_audit._accounts.statements import draw_up
from twice_audit._accounts.tools import tools_of
from twice_audit._effects.log_accounts import LogAccount
from twice_audit._index.accounts import AccountTables, group_of
from twice_audit._index.cache import ACCOUNTS, AMOUNTS, SURVEYS, Stage, Unit
from twice_audit._index.rows import Rows, digest_of, money_column, pack, unpack
from twice_audit._index.writing import IndexWriter
from twice_audit._settings import Policy
from twice_audit.model.base import Money
from twice_audit.model.effects import Effect
from twice_audit.model.payments import Census
from twice_audit.model.provider import UNDATED

T = TypeVar("T")

# A round settles one more tool's records, and an app has few tools that pay.
_MOST_ROUNDS = 30


class WorkOut(Protocol):
    def __call__(
        self, stage: Stage, work: Callable[[list[Unit]], Rows], **context: int
    ) -> None: ...


class Accounting:
    def __init__(
        self,
        index: IndexWriter,
        work_out: WorkOut,
        policies: Sequence[Policy],
        logs: Sequence[LogAccount],
    ) -> None:
        self._index, self._tables, self._work_out = index, index.accounts, work_out
        self._limits = limits_of(policies)
        self._logs = logs
        self._facts: Facts | None = None

    def match(self) -> None:
        """Once the journal's requests have their records, gives history's calls theirs."""
        index, tables = self._index, self._tables
        shapes = tables.shapes() if self._logs else []
        if index.fact("shapes", list[str], []) != shapes:
            tables.ungroup()
            index.put_fact("shapes", shapes)
        tables.group_payments(frozenset(shapes), has_export=bool(self._logs))
        rejected = [row for log in self._logs for row in log.intake.rejected]
        unread = {abs(r.money.amount) if r.money else None for r in rejected if not r.is_reversal}
        failures: dict[Money | None, list[int]] = {}
        for row in (row for row in rejected if row.is_reversal):
            failures.setdefault(row.money, []).append(row.time)
        self._look_up = _LookUp(tables, self._logs)
        self._facts = Facts(
            tools={},
            limits=self._limits,
            has_export=bool(self._logs),
            has_journal=bool(tables.kinds) or tables.has_subjects,
            # With a journal, each of them is an orphan.
            reports_loose=not tables.kinds and not tables.recorded_period,
            is_listed=tables.has("records"),
            shapes=dict.fromkeys(shapes),
            an_id=tables.an_id(),
            spread=max((log.intake.widest_spread for log in self._logs), default=0),
            unread=dict.fromkeys(sorted(unread, key=str)),
            failures=failures,
        )
        tables.answer(self._look_up, SURVEYS, again=True)
        if self._survey().has_calls:
            index.records.claim_for_accounts()

    def match_the_rest(self) -> None:
        """Once all else has claimed its records, places those that were paid twice by hand."""
        if self._tables.group_claims():
            self._survey()
        self._index.records.claim_for_accounts()

    def audit(self) -> Census:
        """Once the journal's effects are in the index, applies the rules to every account."""
        if not self._facts:
            self.match()
        assert self._facts
        tables, facts = self._tables, self._facts
        has_limit = any(limit.above is not None for limit in self._limits)
        left_out, paid = tables.group_sent(all_of_them=has_limit or tables.has("charges"))
        tables.answer(self._look_up, ACCOUNTS, again=True)
        for _ in range(_MOST_ROUNDS):
            self._work_out(ACCOUNTS, partial(_audit_accounts, facts), context=digest_of(facts))
            if not tables.answer(self._look_up, ACCOUNTS, again=False):
                break
        tables.put_failures(facts.failures)
        census = Census(
            asked=left_out,
            payments=paid,
            refunds=paid,
            policed=tables.size("(SELECT DISTINCT effect FROM clearances)"),
            has_records=facts.has_export,
            has_policy=bool(self._limits),
            has_limit=has_limit,
        )
        return sum_of(census, tables.censuses())

    def _survey(self) -> Facts:
        assert self._facts
        tables, traits = self._tables, list(self._tables.traits())
        # It shows nothing unless there is an export, and a call or a repeat to give its records.
        is_wanted = self._facts.has_export and bool(traits or self._facts.reports_loose)
        is_settled = False
        for _ in range(_MOST_ROUNDS):
            facts = replace(self._facts, tools=tools_of(traits, tables.outcomes()))
            if is_settled and facts == self._facts:
                break
            self._facts = facts
            work, context = partial(_survey_groups, facts), digest_of(facts, is_wanted)
            self._work_out(SURVEYS, work, context=context, is_wanted=is_wanted)
            self._work_out(AMOUNTS, partial(_tie_amounts, facts.spread), context=facts.spread)
            has_news = tables.answer(self._look_up, SURVEYS, again=False)
            is_settled = not tables.group_ties() and not has_news
        return self._facts


class _LookUp:
    """Has the answers to `Outside`, in the process that writes the index."""

    def __init__(self, tables: AccountTables, logs: Sequence[LogAccount]) -> None:
        self._tables = tables
        # As they are before unreadable rows put all of a log in doubt: a call goes by its amount.
        self._logs = [dataclasses.replace(log.coverage) for log in logs]
        self._period = tables.period()
        self._has_call_within = cache(tables.has_call_within)

    def covers(self, kind: str, start: int, end: int) -> bool:
        return any(covers(log, kind, start, end) for log in self._logs)

    def may_be_booked_late(self, tool: str, start: int, end: int) -> bool:
        first, last = self._period
        return (first <= end and start <= last) or not self._has_call_within(tool, first, last)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tables, name)


class _Questions:
    """The `Outside` of one group. What has no answer yet is noted, and taken as no."""

    def __init__(self, rows: Rows, stage: Stage, unit: Unit, facts: Facts) -> None:
        self._asked, self._row = rows.tables["questions"], (unit[0], stage.name)
        self._answers, self._facts = dict(unit[2]), facts

    def covers(self, kind: str, start: int, end: int) -> bool:
        return self._facts.has_export and bool(self._ask(bool, "covers", kind, start, end))

    def may_be_booked_late(self, tool: str, start: int, end: int) -> bool:
        return bool(self._ask(bool, "may_be_booked_late", tool, start, end))

    def effect(self, id: str) -> Effect | None:
        return self._ask(Effect, "effect", id)

    def counted(self, effect: str) -> list[Money]:
        return self._ask(list[Money], "counted", effect) or []

    def is_approved(self, effect: str) -> bool:
        return bool(self._ask(bool, "is_approved", effect))

    def has_effect(self, effect: str) -> bool:
        return self._facts.has_journal and bool(self._ask(bool, "has_effect", effect))

    def is_held(self, subject: str) -> bool:
        return self._facts.has_journal and bool(self._ask(bool, "is_held", subject))

    def _ask(self, type: type[T], name: str, *arguments: object) -> T | None:
        self._asked.append((*self._row, question := pack((name, arguments)), False))
        return unpack(self._answers[question], type) if question in self._answers else None


def _survey_groups(facts: Facts, units: list[Unit]) -> Rows:
    rows = Rows()
    tables = rows.tables
    for unit in units:
        leader, outside = unit[0], _Questions(rows, SURVEYS, unit, facts)
        books = Books(group_of(unit[1]), facts, outside)
        tables["amount_entries"] += [
            (leader, digits, is_open(entry), digest_of(body), body)
            for entry in (books.entries() if facts.tools else ())
            for body in [pack(entry)]
            for digits in digits_of(entry)
        ]
        books.sort()
        tables["outcomes"] += [(leader, pack(each)) for each in books.outcomes]
        tables["placements"] += [(row, effect, leader) for row, effect in books.placed()]
    return rows


def _tie_amounts(spread: int, units: list[Unit]) -> Rows:
    rows = Rows()
    for digits, bodies in units:
        entries: list[Entry] = [unpack(body, Entry) for (body,) in bodies]  # type: ignore[arg-type]
        ties = map(pack, ties_among(entries, spread))
        rows.tables["ties"] += [(digits, digest_of(digits, body), body) for body in ties]
    return rows


def _audit_accounts(facts: Facts, units: list[Unit]) -> Rows:
    """Step by step, as threads are."""
    rows, accounts = Rows(), []
    tables = rows.tables
    groups = [(unit, group_of(unit[1]), _Questions(rows, ACCOUNTS, unit, facts)) for unit in units]
    made = [(unit[0], Books(group, facts, outside), outside) for unit, group, outside in groups]
    for _, books, _ in made:
        books.sort()
    for leader, books, outside in made:
        found = gather(books, outside)
        accounts += [(leader, account) for account in found.accounts]
        tables["censuses"].append((leader, pack(found.census)))
        tables["blind_spots"] += [
            (leader, reason, each.time, money_column(each.money)) for reason, each in found.spots
        ]
        tables["implied_records"] += [
            (leader, p.record.time, money_column(p.record.money))
            for book in (() if facts.is_listed else books.by_name.values())
            for p in book.payments
            if p.record and p.record.spread == UNDATED
        ]
    for leader, drawn in [(leader, draw_up(account)) for leader, account in accounts]:
        for effect in drawn.effects:
            rows.add_effect(effect, None, False, (), account=leader)
            rows.add_findings("account", leader, rules.check(effect))
        for cleared in drawn.cleared:
            rows.add_findings("account", leader, rules.check(cleared))
        rows.add_findings("account", leader, rules.check(drawn.statement))
        rows.add_register(leader, drawn.register)
    return rows
