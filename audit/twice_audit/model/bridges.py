"""From what the exports say was paid to what is still to be recovered."""

from decimal import Decimal

from msgspec import Struct

from twice_audit.model.findings import Finding
from twice_audit.model.reviews import Standing

ZERO = Decimal(0)


class Claim(Struct, frozen=True, kw_only=True):
    """One finding's money in one currency, as corrected: overpaid, or owed to a customer."""

    finding: Finding
    standing: Standing | None
    currency: str
    confirmed: Decimal
    possible: Decimal
    # What has come back; of a debt, what has been paid since.
    settled: Decimal

    @property
    def accepted(self) -> Decimal:
        return self._left if self.standing and self.standing.is_excused else ZERO

    @property
    def written_off(self) -> Decimal:
        return self._left if self.standing and self.standing.status == "written-off" else ZERO

    @property
    def outstanding(self) -> Decimal:
        return self._left - self.accepted - self.written_off

    @property
    def _left(self) -> Decimal:
        return max(self.confirmed - self.settled, ZERO)


class Bridge(Struct, frozen=True, kw_only=True):
    """In one currency. Both of these hold exactly:

    paid + outside - rightful - elsewhere - possible = overpaid
    overpaid + unconfirmed - accepted - written_off - recovered = outstanding
    """

    currency: str
    # The exports' payments, each once, and none that failed or was reversed.
    payments: int
    paid: Decimal
    # Overpaid, or perhaps so, and not among those payments.
    outside: Decimal
    # Those payments, less all that a finding claims of them.
    rightful: Decimal
    # Among those payments, and claimed in another period or currency.
    elsewhere: Decimal
    possible: Decimal
    overpaid: Decimal
    # Recovered beyond what was confirmed as overpaid.
    unconfirmed: Decimal
    accepted: Decimal
    written_off: Decimal
    recovered: Decimal
    outstanding: Decimal
