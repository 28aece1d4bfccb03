"""Settings that a page saves."""

from datetime import date, datetime, time
from decimal import Decimal

import pytest
from msgspec.structs import replace

from twice_audit.model.errors import AuditError
from twice_audit.set_up import settings
from twice_audit.set_up.settings import ColumnSettings, StateSettings, settings_in

BY_HAND = """# Ours
[[approval]]
kind = "Refund"
above = "50"  # since March
currency = "usd"
gate = "desk"

[[provider_log]]
path = "a.csv"

[[provider_log]]
path = "b.csv"
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "twice.toml").write_text(BY_HAND)
    return tmp_path


def limit(folder, typed, currency="USD"):
    return settings.save_limit(folder, "refund", typed, currency, split_hours=24, gate=None)


def test_a_limit_replaces_that_of_its_currency_and_keeps_what_was_written(folder):
    limit(folder, " 1,000.50 ")
    euros = limit(folder, "99,5", "EUR")
    saved = [(each.above, each.gate) for each in settings_in(folder).approval]
    assert saved == [(Decimal("1000.50"), "desk"), (Decimal("99.5"), None)]
    settings.remove_policy(folder, euros)
    assert (folder / "twice.toml").read_text().split() == BY_HAND.replace("50", "1000.50").split()


@pytest.mark.parametrize(
    ("typed", "why"),
    [
        ("", "zero or more"),
        ("-5", "zero or more"),
        ("(5)", "zero or more"),
        ("NaN", "zero or more"),
        ("1,000", "could be"),
    ],
)
def test_a_limit_that_is_no_one_amount_is_refused(folder, typed, why):
    with pytest.raises(AuditError, match=why):
        limit(folder, typed)
    assert (folder / "twice.toml").read_text() == BY_HAND


def test_all_that_is_said_of_an_export_reads_back_and_can_be_unsaid(folder):
    before = settings_in(folder)
    odd = 'a "b".c]\n= \\'
    mapped = replace(
        before.provider_log[0],
        columns=ColumnSettings(odd, amount="Σ"),
        kind="refund",
        only={odd: ("x", odd)},
        succeeded=("fine",),
        complete_from=datetime.combine(date(2026, 1, 1), time.min),
        complete_to=datetime.combine(date(2026, 3, 31), time.max),
    )
    settings.save_log(folder, mapped)
    settings.save_state(folder, state := StateSettings(subject="order.id"))
    logs = (mapped, before.provider_log[1])
    assert settings_in(folder) == replace(before, provider_log=logs, state=state)
    settings.save_log(folder, before.provider_log[0])
    settings.save_state(folder, StateSettings())
    assert settings_in(folder) == before
