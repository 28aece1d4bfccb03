"""Effects as the rows of a spreadsheet."""

from collections.abc import Iterable
from decimal import Decimal

from twice_audit.model.base import Money
from twice_audit.model.effects import Effect
from twice_audit.model.wording import as_datetime, money, plain_amount
from twice_report.workbook import Sheet

_HEADER = (
    *("effect", "first sent (UTC)", "kind", "subject", "threads", "amount", "currency"),
    *("requests", "delivered at least", "delivered at most", "confirmed excess", "possible excess"),
    *("excess in other currencies", "outcomes", "keys", "provider ids", "provider records"),
)


def effects_sheet(effects: Iterable[Effect]) -> Sheet:
    return Sheet("Effects", _HEADER, map(_row, effects))


def _row(effect: Effect) -> tuple[object, ...]:
    currency = effect.money.currency if effect.money else None
    requests = effect.requests

    def amount(value: Decimal) -> Decimal | None:
        return Decimal(plain_amount(value, currency)) if currency else None

    own = [part for part in effect.excess if part.currency == currency]
    others = (
        f"{money(Money(value, part.currency))} {certainty}"
        for part in effect.excess
        for certainty, value in (("confirmed", part.confirmed), ("possible", part.possible))
        if value and part.currency != currency
    )
    return (
        effect.id,
        as_datetime(effect.start),
        effect.kind,
        effect.subject,
        _distinct(effect.threads),
        amount(effect.money.amount) if effect.money else None,
        currency,
        len(requests),
        effect.delivered.min,
        effect.delivered.max,
        amount(sum((part.confirmed for part in own), Decimal(0))),
        amount(sum((part.possible for part in own), Decimal(0))),
        _distinct(others),
        ", ".join(request.outcome for request in requests),
        _distinct(request.key for request in requests),
        _distinct(request.provider_id for request in requests),
        _distinct(match.record.id for match in effect.matches),
    )


def _distinct(texts: Iterable[str | None]) -> str | None:
    return ", ".join(dict.fromkeys(filter(None, texts))) or None
