import re

import pytest
import requests

from twice.formats import attributes as names
from twice.formats.profiles import load_profiles


def test_settings_are_laid_over_the_built_in_profiles():
    ours = {"Ledger": {"key_window": "90 minutes"}, "fax": {"keys": False}}
    profiles = load_profiles({**ours, "stripe": {"hosts": ["pay.internal"]}}, {})
    providers = ("ledger", "Stripe", "sqs", "square", None)
    windows = [profiles.key_window(name, None) for name in providers]
    assert windows == [5400, 86400, 300, None, None]
    assert not any(map(profiles.has_keys, ("smtp", "SES", "fax")))
    assert all(map(profiles.has_keys, ("stripe", "unheard-of", None)))
    assert {profiles.recognise(host, {}) for host in ("pay.internal", "api.stripe.com")} == {
        "stripe"
    }


@pytest.mark.parametrize(
    ("line", "place"),
    [
        ("POST x.example/v1/{id}/send", ("POST", "x.example", "/v1/{id}/send")),
        ("post https://X.example:8443/v1/send/", ("POST", "x.example", "/v1/send")),
        ("* *.example/v1/*", ("PUT", "x.example", "/v1/a/b")),
        ("POST x.example*", ("POST", "x.example", "/a")),
        ("POST ::1/", ("POST", "::1", "/")),
        ("POST x.example/#PutItem", ("POST", "x.example", "/#PutItem")),
        ("POST x.example/mcp", ("POST", "x.example", "/mcp#tools/call/pay")),
        ("SMTP mail.example", ("SMTP", "mail.example", "")),
    ],
)
def test_a_route_matches_as_it_is_printed_or_typed(line, place):
    profiles = load_profiles({}, {"effects": [line]})
    assert profiles.settled_role(*place) == "effect"
    assert profiles.settled_role(place[0], "other.test", place[2]) is None


def test_the_more_precise_line_wins():
    profiles = load_profiles({}, {"effects": ["POST x/*"], "reads": ["POST x/lookup"]})
    assert profiles.settled_role("POST", "x", "/lookup") == "read"
    assert profiles.settled_role("POST", "x", "/pay") == "effect"


@pytest.mark.parametrize(
    ("providers", "routes", "message"),
    [
        ({"pay": {"key_window": 24}}, {}, "providers.pay.key_window: 24 is not a length of time"),
        ({"pay": {"host": "x"}}, {}, "providers.pay: Object contains unknown field `host`"),
        ({"pay": {"effects": [{"route": 1}]}}, {}, "providers.pay.effects[0].route: 1 is not"),
        ({"pay": 1}, {}, "providers.pay: Expected `object`"),
        ({}, {"reads": ["x.example/a"]}, "routes.reads[0]: 'x.example/a' is not a route; write"),
        ({}, {"reads": "POST x/a"}, "routes.reads: Expected `array`"),
    ],
)
def test_a_mistake_is_named(providers, routes, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        load_profiles(providers, routes)


def test_the_cases_own_profile_is_used(server, journal, tmp_path):
    (tmp_path / "twice.toml").write_text("""
        [providers.ledger]
        hosts = ["127.0.0.1"]
        key_header = "X-Once"
        units = "minor"
        [[providers.ledger.effects]]
        route = "POST /returns/{subject}/pay"
        kind = "refund"
        amount = "sum.cents"
        currency = "sum.code"
    """)
    body = {"sum": {"cents": 4200, "code": "eur"}}
    requests.post(f"{server.url}/returns/r-9/pay", json=body, headers={"X-Once": "k"})
    wanted = (names.PROVIDER, names.KIND, names.SUBJECT, names.AMOUNT, names.CURRENCY, names.KEY)
    assert journal.column(*wanted) == [("ledger", "refund", "r-9", "42.00", "EUR", "k")]


@pytest.mark.parametrize("content", [b"[routes", b"routes = 1", b"providers = 1", b"\xff\xfe"])
def test_bad_settings_are_logged_and_ignored(server, journal, tmp_path, caplog, content):
    (tmp_path / "twice.toml").write_bytes(content)
    requests.post(f"{server.url}/orders")
    assert journal.column(names.OUTCOME) == ["applied"]
    assert "twice.toml" in caplog.text
