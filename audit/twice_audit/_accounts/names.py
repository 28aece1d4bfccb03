"""Which orders and charges are one thing, so that their payments are one account."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from twice_audit._accounts.groups import Group
from twice_audit.model.payments import SavedCall
from twice_audit.model.provider import Charge, Record

# How a name is mentioned. FIRM: as what a thing is about. Otherwise it is only a reference: one
# that a charge bears, one of a record with no subject, or another.
FIRM, BORNE, LOOSE, OTHER = range(4)
Mention = tuple[str, int]
_DIGIT = re.compile(r"\d")


class Names:
    """Of one group, which has all that the functions below say it may be one with."""

    def __init__(self, group: Group, shapes: Collection[str]) -> None:
        calls, charges = group.calls, group.charges
        self._shapes, self._sole = shapes, group.sole
        self._leaders: dict[str, str] = {}
        self._orders: set[str] = set()
        self._bearers: dict[str, str] = {}
        self._charges: set[str] = set()
        for call in calls:
            if call.charge and call.charge.startswith("ch_"):
                self._charges.add(call.charge)
            self.join(call.order, call.charge)
            self._orders.update(plain(name) for name in (call.order, call.charge) if name)
        for charge in charges:
            if charge.has_id:
                self._charges.add(charge.id)
            self.join(charge.id, charge.intent)
            for name in map(plain, charge.references):
                self._bearers[name] = charge.id
                if name in self._orders:
                    self.join(charge.id, name)
        if any(charge.refunded for charge in charges):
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
        name, leaders = plain(name), self._leaders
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

    def home_of(self, call: SavedCall, record: Record | None) -> str:
        return self.account(self.of_call(call) or (record and record.subject) or own_name(call))

    def of_record(self, record: Record) -> str | None:
        """Metadata that many rows share, such as a reason, names nothing."""
        order = next((name for name in record.references if plain(name) in self._orders), None)
        self.join(record.subject, order)
        if name := record.subject or order:
            return name
        sole = (name for name in map(plain, record.references) if name in self._sole)
        charge = next(map(self._bearers.get, sole), None)
        # No thread is about its order, and the charge is older than the export.
        return charge or next((n for n in record.references if _shape(n) in self._shapes), None)


def own_name(call: SavedCall) -> str:
    return plain(call.order or call.charge or f"{call.thread} {call.customer}")


def name_of_id(provider_id: str) -> str:
    """Apart from other names, as a plain log may number its rows as a shop does its orders."""
    return f"#id {provider_id}"


def shape_of(call: SavedCall) -> str | None:
    shape = _shape(call.order or call.charge or "")
    return shape if shape and not shape.isdigit() else None


def in_call(call: SavedCall, *, has_export: bool) -> list[Mention]:
    found = [(own_name(call), FIRM)]
    if call.order and call.charge:
        found.append((plain(call.charge), FIRM))
    if has_export and call.provider_id:
        found.append((name_of_id(call.provider_id), OTHER))
    if has_export and call.customer:
        found.append((f"#customer {call.customer}", OTHER))
    return found


def in_record(record: Record, shapes: Collection[str]) -> list[Mention]:
    found, references = [(name_of_id(record.id), FIRM)], list(map(plain, record.references))
    if record.subject:
        return [*found, (plain(record.subject), FIRM), *((name, OTHER) for name in references)]
    found += ((name, FIRM) for name in references if _shape(name) in shapes)
    return found + [(name, LOOSE) for name in references]


def in_charge(charge: Charge) -> list[Mention]:
    found = [(plain(name), FIRM) for name in (charge.id, charge.intent) if name]
    if charge.refunded and charge.customer:
        found.append((f"#customer {charge.customer}", FIRM))
    return found + [(plain(name), BORNE) for name in charge.references]


def plain(name: str) -> str:
    return name.lstrip("#").casefold()


def _shape(name: str) -> str:
    return _DIGIT.sub("0", plain(name))
