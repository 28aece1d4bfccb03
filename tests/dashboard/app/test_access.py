"""Who may enter. Nothing here listens beyond loopback."""

import socket

import pytest
from playwright.sync_api import expect

from tests.dashboard.app.identity_provider import CLIENT, identity_provider
from tests.dashboard.browsing import serving
from twice_audit import AuditError
from twice_dashboard.app.access import Access
from twice_dashboard.app.server import Server


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"host": "0.0.0.0"}, "--allow EMAIL, or .* --no-login"),
        ({"host": "::"}, "--allow EMAIL, or .* --no-login"),
        ({"host": ""}, "takes an IP address"),
        ({"allowed": ("a@example.com",), "no_login": True}, "cannot go with"),
    ],
)
def test_beyond_loopback_needs_a_list_or_an_explicit_flag(given, message):
    with pytest.raises(AuditError, match=message):
        Access(**given)


def test_by_default_it_is_local_and_silent():
    config = Server(Access(), 0).config
    assert config["server.address"] == "127.0.0.1"
    assert config["server.allowedHosts"] == ["127.0.0.1", "localhost"]
    assert config["browser.gatherUsageStats"] is False


def test_a_list_needs_a_provider_to_log_in_with(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AuditError, match=r"secrets\.toml, set redirect_uri"):
        Access(allowed=("a@example.com",)).host_names()


def test_an_address_that_the_provider_has_not_verified_is_not_admitted():
    access = Access(allowed=("Auditor@example.com",))
    user = {"is_logged_in": True, "email": "auditor@example.com"}
    assert access.admits(user)
    assert not access.admits({**user, "email_verified": False})
    assert not access.admits({**user, "is_logged_in": False})


def test_only_those_on_the_list_get_past_the_login(page, own_case, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (tmp_path / ".streamlit").mkdir()
    with identity_provider() as provider:
        (tmp_path / ".streamlit" / "secrets.toml").write_text(
            f'[auth]\nredirect_uri = "http://127.0.0.1:{port}/oauth2callback"\n'
            f'cookie_secret = "{"c" * 40}"\nclient_id = "{CLIENT}"\nclient_secret = "s"\n'
            f'server_metadata_url = "{provider.url}/.well-known/openid-configuration"\n'
        )
        with serving(own_case, "--allow", "auditor@example.com", port=port, cwd=tmp_path) as served:
            page.goto(f"{served.url}/threads")
            provider.email = "guest@example.com"
            page.get_by_role("button", name="Log in").click()
            expect(page.locator("h1")).to_have_text("You may not enter")
            assert "refund" not in page.content()
            page.get_by_role("button", name="Log out").click()
            provider.email = "auditor@example.com"
            page.get_by_role("button", name="Log in").click()
            expect(page.locator("h1")).to_have_text("unguarded")
