"""A bad twice.toml gets one line, which names the key and the fix."""

import re
from datetime import datetime
from pathlib import Path

import pytest
from msgspec.structs import fields

from twice_audit import _settings
from twice_audit._case import find_case
from twice_audit._settings import read_settings
from twice_audit.model.errors import AuditError

LOG = '[[provider_log]]\npath = "twice.toml"\n'
POLICY = '[[approval]]\nkind = "refund"\ngate = "gate"\n'
DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[approvals]]", "the file has no key `approvals`. Did you mean `approval`?"),
        (POLICY * 2 + "abov = 5", "`approval[2]` has no key `abov`. Did you mean `above`?"),
        ('trail = "log"', "It belongs under [state]."),
        ('[state]\n"a\\nb" = 1', "has no key `a\\nb`. Its keys are trail, subject."),
        ('[[approval]]\ngate = "x"', "`approval[1]` needs `kind`: some text in quotes."),
        ('[approval]\nkind = "x"', "`approval` must be a list of tables, each headed [[approval]]"),
        (LOG + 'date_order = "dmy"', '.date_order` must be "day-first" or "month-first".'),
        ('[evidence]\nspans = "x"', "`evidence.spans` must be a list in square brackets."),
        ("[evidence]\nspans = [1]", "`evidence.spans[1]` must be text in quotes."),
        (POLICY + 'above = "50 USD"', '`approval[1].above` must be an amount such as "50.00".'),
        (POLICY + "above = 50", "`above` needs its currency"),
        (POLICY + 'above = nan\ncurrency = "USD"', "`above` must be an amount of zero or more"),
        (POLICY + 'currency = "$"', '`approval[1].currency` must be a code such as "USD".'),
        (
            POLICY + "accept = []",
            "`approval[1].accept` must be a list in square brackets, not empty",
        ),
        (POLICY + 'amount_at = "amount"', "must be a path from question, answer or state"),
        (LOG + "complete_from = 2026-01-01", "needs both `complete_from` and `complete_to`"),
        (LOG + "complete_from = 2026-02-01\ncomplete_to = 2026-01-01", "swap them"),
        (LOG + 'complete_to = "March"', "`provider_log[1].complete_to` must be a date or a time"),
        (LOG + 'time_zone = "europe/berln"', 'such as "Europe/Berlin"'),
        (LOG + 'units = "minor"', "`units` is for a mapped table"),
        (LOG + 'columns = { created = "Day" }', 'add `kind = "refund"`'),
        (LOG + 'columns = { created = "Day", amont = "Sum" }', "Did you mean `amount`?"),
        (LOG + 'only = { Type = "Refund" }', "must be a list in square brackets"),
        ("[state]\ntrail = events", "`trail`: Invalid value (at line 2"),
        ('[providers.shop]\nkey_windw = "1h"', "`key_windw`. Did you mean `key_window`?"),
        ('[providers.shop]\nunits = "cents"', '`providers.shop.units` must be "major" or "minor"'),
        ('[providers.shop]\nkey_window = "soon"', "is not a length of time"),
        ("[routes]\nread = []", "`read`"),
    ],
)
def test_a_mistake(tmp_path, text, message):
    (tmp_path / "twice.toml").write_text(text)
    with pytest.raises(AuditError, match=rf"\A.*twice\.toml: .*{re.escape(message)}.*\Z"):
        find_case(tmp_path)


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_period_in_days_takes_in_all_of_both(tmp_path, quote):
    path = tmp_path / "twice.toml"
    day = f"{quote}2026-03-01{quote}"
    path.write_text(f"{LOG}complete_from = {day}\ncomplete_to = {day}")
    start, end = read_settings(path).provider_log[0].period
    assert start == datetime.fromisoformat("2026-03-01T00:00Z").timestamp() * 10**9
    assert end - start == 86_400 * 10**9 - 1000


def test_the_manual_has_every_key():
    page = (DOCS / "settings.md").read_text()
    keys = {field.name for table in _settings.Table.__subclasses__() for field in fields(table)}
    assert {key for key in keys if not re.search(rf"[`\[]{key}[`\]]", page)} == set()


@pytest.mark.parametrize("page", ["settings", "approvals", "provider-logs"])
def test_the_manuals_examples_are_valid(tmp_path, page):
    examples = re.findall(r"```toml\n(.*?)```", (DOCS / f"{page}.md").read_text(), re.DOTALL)
    assert examples
    for example in examples:
        (tmp_path / "twice.toml").write_text(example)
        assert read_settings(tmp_path / "twice.toml") != _settings.Settings()
