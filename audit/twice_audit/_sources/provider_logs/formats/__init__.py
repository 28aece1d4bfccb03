"""Every format that is recognised by its content, listed once."""

from twice_audit._sources.provider_logs.formats import (
    adyen_settlement,
    paypal_activity,
    plain,
    stripe_balance,
    stripe_events,
    stripe_history,
    stripe_payments,
    stripe_refunds,
)

# The first that fits is taken. An empty JSON list fits all, and is most likely a refund list.
FORMATS = (
    stripe_refunds.FORMAT,
    stripe_events.FORMAT,
    stripe_balance.IN_UTC,
    stripe_balance.IN_LOCAL_TIME,
    stripe_history.FORMAT,
    stripe_payments.FORMAT,
    adyen_settlement.FORMAT,
    paypal_activity.FORMAT,
    plain.FORMAT,
)
