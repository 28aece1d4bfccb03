"""How a random app names, nests and spells what it pays. Some words are in no vocabulary."""

import itertools
import random
import time
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

NOUNS = ["order", "invoice", "booking", "claim", "charge", "return", "expense", "purchase order"]
NOUNS += ["reservation", "ticket", "waybill", "enrolment", "work item", "policy lapse", "auftrag"]
PARTIES = ["customer", "vendor", "member", "account", "payee", "tenant", "grower", "kunde"]
ACTIONS = ["refund", "payout", "credit", "transfer", "reimbursement", "disbursement", "rebate"]
AMOUNTS = ["amount", "amount", "total", "refund amount", "gross amount", "sum", "amt", "betrag"]
MEMOS = ["Arrived damaged", "The parcel came broken", "Goodwill, as agreed", "Sorry about this one"]
# The last does not say its units, so no price is right.
UNITS = ["text", "text", "float", "cents", "cents", "minor", "sign", "code", "comma", "bare"]
SIGNS = {"USD": "$", "EUR": "€", "GBP": "£"}


@dataclass(frozen=True)
class Payment:
    """One intended effect. No two have the same number."""

    number: int
    party: object
    amount: Decimal
    # What it pays for; None for a subscription, which has only a party and perhaps a period.
    reference: object
    period: str | None = None
    # With no reference: whether it names only its party, and no subscription.
    is_bare: bool = False


class Dialect:
    def __init__(self, seed):
        dice = self.dice = random.Random(f"dialect {seed}")
        # For how it runs, so that a seed keeps its words and jobs when a client is added.
        self.setting = random.Random(f"setting {seed}")
        self.is_async = self.setting.random() < 0.4
        self.noun, self.party, self.action = map(dice.choice, (NOUNS, PARTIES, ACTIONS))
        self.case = dice.choice(["snake", "snake", "camel", "camel", "pascal"])
        self.suffix = dice.choice(["id", "id", "number", "no", "ref", "reference", "code"])
        self.id_style = dice.choice(["prefixed", "prefixed", "number", "opaque", "uuid", "dated"])
        self.amount_name, self.units = dice.choice(AMOUNTS), dice.choice(UNITS)
        self.currency = dice.choice([*SIGNS])
        self.nesting = dice.choice(["flat", "flat", "objects", "envelope", "both"])
        self.names_party = dice.random() < 0.6
        self.noise = [each for each in ("time", "id", "memo", "own id") if dice.random() < 0.4]
        self.clock = dice.choice(["created at", "timestamp", "sent at", "ts", "requested on"])
        self.request_id = dice.choice(["request id", "nonce", "trace id", "correlation id"])
        self._numbers = itertools.count(dice.randint(1000, 80_000))

    def __str__(self):
        return str(self.values(Payment(0, self.new_party(), Decimal("12.50"), self.new_id(1042))))

    def payment(self, **given):
        number = next(self._numbers)
        cents = self.dice.choice([self.dice.randint(101, 250_000), self.dice.randint(2, 900) * 100])
        own = {"party": self.new_party(), "amount": Decimal(cents).scaleb(-2)}
        return Payment(number, **{**own, "reference": self.new_id(number), **given})

    def new_party(self):
        return f"{self.party[:3]}_{next(self._numbers)}"

    def new_id(self, number):
        return {
            "prefixed": f"{self.noun[:3].upper()}-{number}",
            "number": number,
            "opaque": f"{self.noun[:2]}_{self.dice.getrandbits(56):014x}",
            "uuid": str(uuid.UUID(int=self.dice.getrandbits(128), version=4)),
            "dated": f"2026/{number}",
        }[self.id_style]

    def name(self, words):
        first, *rest = words = words.split()
        if self.case == "snake":
            return "_".join(words)
        return (first.title() if self.case == "pascal" else first) + "".join(map(str.title, rest))

    def about(self, payment):
        """What names it, with no nesting."""
        if payment.is_bare:
            return self.party_of(payment)
        if payment.reference is None:
            return {self.name("subscription id"): f"sub_{payment.party[4:]}"}
        return {self.name(f"{self.noun} {self.suffix}"): payment.reference}

    def party_of(self, payment):
        return {self.name(f"{self.party} id"): payment.party}

    def values(self, payment, *, flat=False, by_model=False, memo=None):
        """All that one try says. A model makes up no times or ids."""
        name, nesting = self.name, "flat" if flat else self.nesting
        values, money = self.about(payment), self._money(payment.amount)
        if nesting in ("objects", "both"):
            money = {name("payment"): money}
            if payment.reference is not None:
                values = {name(self.noun): {name(self.suffix): payment.reference}}
        values |= money
        if self.names_party:
            values |= self.party_of(payment)
        if payment.period:
            values[name("billing period")] = payment.period
        if "memo" in self.noise:
            values[name("reason")] = memo or self.dice.choice(MEMOS)
        if not by_model:
            values |= self._new_at_each_try()
        return {name("data"): values} if nesting in ("envelope", "both") else values

    def _money(self, amount):
        field, cents = self.amount_name, int(amount * 100)
        field, written = {
            "text": (field, str(amount)),
            "float": (field, float(amount)),
            "cents": (f"{field} cents", cents),
            "minor": (f"{field} minor", cents),
            "sign": (field, f"{SIGNS[self.currency]}{amount:,}"),
            "code": (field, f"{amount} {self.currency}"),
            "comma": (field, str(amount).replace(".", ",")),
            "bare": (field, cents),
        }[self.units]
        stated = {} if self.units in ("sign", "code") else {self.name("currency"): self.currency}
        return {self.name(field): written, **stated}

    def _new_at_each_try(self):
        now = time.time() if self.clock == "ts" else datetime.now(UTC).isoformat()
        new = {
            "time": (self.clock, now),
            "id": (self.request_id, uuid.uuid4().hex),
            "own id": (f"{self.action} id", str(uuid.uuid4())),
        }
        return {self.name(new[each][0]): new[each][1] for each in self.noise if each in new}
