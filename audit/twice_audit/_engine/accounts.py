"""The audit's pass over accounts: history's calls meet the records, and then the rules."""

from collections.abc import Sequence

from twice_audit import _rules as rules
from twice_audit._accounts.books import Books
from twice_audit._accounts.gathering import gather, limits_of
from twice_audit._accounts.statements import draw_up
from twice_audit._effects.log_accounts import LogAccount
from twice_audit._effects.record_matches import Placed
from twice_audit._index.cache import OF_AN_ACCOUNT, Unit
from twice_audit._index.rows import Rows, unpack
from twice_audit._index.writing import IndexWriter
from twice_audit._settings import Policy
from twice_audit.model.accounts import Blindness
from twice_audit.model.base import Money
from twice_audit.model.payments import Account, Census
from twice_audit.model.provider import UNDATED


class Accounting:
    def __init__(
        self, index: IndexWriter, policies: Sequence[Policy], logs: Sequence[LogAccount]
    ) -> None:
        self._tables = index.accounts
        self._limits = limits_of(policies)
        self._logs = logs
        self._books: Books | None = None
        self._has_charges = False

    def match(self) -> Placed:
        """Ask once the journal's requests have their records. Gives those of history's calls."""
        tables = self._tables
        charges = tables.charges()
        self._has_charges = bool(charges)
        self._books = books = Books(
            tables.calls(), tables.unmatched(), charges, self._limits, tables.is_known_id
        )
        rejected = [row for log in self._logs for row in log.intake.rejected]
        books.sort([log.coverage for log in self._logs], rejected)
        return ((row, effect, OF_AN_ACCOUNT) for row, effect in books.placed().items())

    def match_the_rest(self) -> Placed:
        """Ask once all else has claimed its records. Gives those that were paid twice by hand."""
        assert self._books
        books, tables = self._books, self._tables
        placed = books.placed()
        # With a journal, each of them is an orphan.
        is_unreported = not tables.kinds and not tables.recorded_period
        books.settle(tables.claimed_rows(), by_hand=is_unreported)
        more = books.placed().items() - placed.items()
        return ((row, effect, OF_AN_ACCOUNT) for row, effect in more)

    def open_accounts(self) -> Census:
        """Ask once the journal's effects are in the index."""
        if not self._books:
            self.match()
        assert self._books
        books, tables, limits = self._books, self._tables, self._limits
        census = Census(
            has_records=bool(self._logs),
            has_policy=bool(limits),
            has_limit=any(limit.above is not None for limit in limits),
            policed=tables.size("(SELECT DISTINCT effect FROM clearances)"),
        )
        sent = tables.sent(all_of_them=self._has_charges or census.has_limit)
        listed = tables.size("records")
        records = (p.record for book in books.by_name.values() for p in book.payments if p.record)
        implied = () if listed else (record for record in records if record.spread == UNDATED)
        rejected = (row for log in self._logs for row in log.intake.rejected)
        spots: list[tuple[Blindness, int, Money | None]]
        spots = [("failed", row.time, row.money) for row in rejected if row.is_reversal]
        tables.put(gather(books, sent, tables, limits, census, spots), implied, spots)
        if not (self._has_charges or census.has_limit):
            census.asked += tables.size("sent") - len(sent)
            others = tables.size("sent WHERE least") - sum(bool(each.times) for each in sent)
            census.payments += others
            census.refunds += others
        return census


def audit_accounts(units: list[Unit]) -> Rows:
    rows = Rows()
    for name, drawn in [(name, draw_up(unpack(body, Account))) for name, ((body,),) in units]:
        for effect in drawn.effects:
            rows.add_effect(effect, None, False, (), account=name)
            rows.add_findings("account", name, rules.check(effect))
        for cleared in drawn.cleared:
            rows.add_findings("account", name, rules.check(cleared))
        rows.add_findings("account", name, rules.check(drawn.statement))
        rows.add_register(name, drawn.register)
    return rows
