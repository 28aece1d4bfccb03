"""Which orders and charges are one thing, so that their payments are one account."""

import re
from collections import defaultdict
from collections.abc import Sequence

from twice_audit.model.payments import SavedCall
from twice_audit.model.provider import Charge, Record

_DIGIT = re.compile(r"\d")


class Names:
    def __init__(self, calls: Sequence[SavedCall], charges: Sequence[Charge]) -> None:
        self._leaders: dict[str, str] = {}
        self._orders: set[str] = set()
        # The charges that have each reference.
        self._bearers: dict[str, set[str]] = defaultdict(set)
        self._charges: set[str] = set()
        for call in calls:
            if call.charge and call.charge.startswith("ch_"):
                self._charges.add(call.charge)
            self.join(call.order, call.charge)
            self._orders.update(_plain(name) for name in (call.order, call.charge) if name)
        self._shapes = {shape for shape in map(_shape, self._orders) if not shape.isdigit()}
        for charge in charges:
            if charge.has_id:
                self._charges.add(charge.id)
            self.join(charge.id, charge.intent)
            for name in map(_plain, charge.references):
                self._bearers[name].add(charge.id)
                if name in self._orders:
                    self.join(charge.id, name)
        self._join_by_customer(calls, charges)

    def _join_by_customer(self, calls: Sequence[SavedCall], charges: Sequence[Charge]) -> None:
        """A sum has no time to go by: a customer's one loose order is their one refunded charge."""
        charged, asked = self.charged(), set(map(self.account, self._orders))
        orders: dict[str | None, set[str]] = defaultdict(set)
        refunded: dict[str | None, set[str]] = defaultdict(set)
        for call in calls:
            if call.order and self.account(call.order) not in charged:
                orders[call.customer].add(call.order)
        for charge in charges:
            is_loose = charge.refunded and self.account(charge.id) not in asked
            if is_loose and not any(_shape(name) in self._shapes for name in charge.references):
                refunded[charge.customer].add(charge.id)
        for customer, ids in refunded.items():
            if customer and len(ids) == len(orders[customer]) == 1:
                self.join(*ids, *orders[customer])

    def account(self, name: str) -> str:
        name, leaders = _plain(name), self._leaders
        while (above := leaders.get(name, name)) != name:
            leaders[name] = leaders.get(above, above)
            name = above
        return name

    def join(self, one: str | None, other: str | None) -> None:
        if one and other:
            first, second = sorted((self.account(one), self.account(other)))
            self._leaders[second] = first

    def charged(self) -> set[str]:
        """The accounts whose charge is known."""
        return set(map(self.account, self._charges))

    def of_call(self, call: SavedCall) -> str | None:
        return call.order or call.charge

    def of_record(self, record: Record) -> str | None:
        """Metadata that many rows share, such as a reason, names nothing."""
        order = next((name for name in record.references if _plain(name) in self._orders), None)
        self.join(record.subject, order)
        if name := record.subject or order:
            return name
        bearers = (self._bearers.get(_plain(name), ()) for name in record.references)
        charge = next((id for ids in bearers if len(ids) == 1 for id in ids), None)
        # No thread is about its order, and the charge is older than the export.
        return charge or next((n for n in record.references if _shape(n) in self._shapes), None)


def _plain(name: str) -> str:
    return name.lstrip("#").casefold()


def _shape(name: str) -> str:
    return _DIGIT.sub("0", _plain(name))
