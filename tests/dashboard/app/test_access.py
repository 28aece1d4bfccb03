"""Who may enter. Nothing here listens beyond loopback."""

import socket

import httpx
import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.dashboard.app.identity_provider import CLIENT, identity_provider
from tests.dashboard.browsing import new_page, serving, settle, visit
from twice_audit import AuditError
from twice_dashboard.app.access import Access
from twice_dashboard.server import Server

AUDITOR = "auditor@example.com"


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


def test_a_refusal_gives_its_true_reason():
    refusal = Access(allowed=("Auditor@example.com",)).refusal
    assert refusal({"email": "auditor@example.com"}) is None
    assert "not verified" in refusal({"email": "auditor@example.com", "email_verified": False})
    assert "not on this dashboard's list" in refusal({"email": "guest@example.com"})
    assert "gave no email address" in refusal({"sub": "7"})


@pytest.fixture
def guarded(own_case, tmp_path):
    """A dashboard that lets the auditor in, and its identity provider."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (tmp_path / ".streamlit").mkdir()
    with identity_provider() as provider:
        (tmp_path / ".streamlit" / "secrets.toml").write_text(
            f'[auth]\nredirect_uri = "http://127.0.0.1:{port}/oauth2callback"\n'
            f'cookie_secret = "{"c" * 40}"\nclient_id = "{CLIENT}"\nclient_secret = "s"\n'
            f'server_metadata_url = "{provider.url}/.well-known/openid-configuration"\n'
        )
        with serving(own_case, "--allow", AUDITOR, port=port, cwd=tmp_path) as served:
            yield served.url, provider


def test_every_byte_needs_a_login_that_is_allowed_and_has_not_ended(page, browser, guarded):
    url, provider = guarded

    def log_in(page, email):
        provider.email = email
        page.get_by_role("button", name="Log in").click()

    def cookies(page):
        return {cookie["name"]: cookie["value"] for cookie in page.context.cookies()}

    def statuses(cookies):
        with httpx.Client(cookies=cookies, trust_env=False) as client:
            others = (
                f"{url}/{path}"
                for path in ("", "_stcore/metrics", "app/static/x", "setup", "pulse/x")
            )
            answers = [*map(client.get, (link, *others))]
            answers.append(client.put(f"{url}/_stcore/upload_file/a/b"))
        return {answer.status_code for answer in answers}

    page.goto(wanted := f"{url}/report?thread=refund-99")
    log_in(page, None)
    expect(page.locator("p")).to_contain_text("access_denied")
    log_in(page, AUDITOR)
    settle(page)
    assert page.url == wanted
    expect(page.locator(".account")).to_contain_text(f"Logged in as {AUDITOR}")
    with page.expect_download() as started:
        page.get_by_role("button", name="Download .md").click()
    link, auditors = started.value.url, cookies(page)
    download = page.request.get(link)
    assert ("return-99" in download.text(), download.headers["cache-control"]) == (True, "no-store")
    assert statuses({}) == {401}
    with pytest.raises(InvalidStatus, match="403"):
        connect(f"{url.replace('http', 'ws')}/_stcore/stream", proxy=None)

    with new_page(browser) as guest:
        guest.goto(link)
        log_in(guest, "guest@example.com")
        expect(guest.locator("p")).to_have_text(
            "guest@example.com is not on this dashboard's list."
        )
        assert statuses(cookies(guest)) == {403}
        guest.get_by_role("button", name="Log out").click()
        expect(guest.get_by_role("button", name="Log in")).to_be_visible()

    with new_page(browser) as tab:
        tab.context.add_cookies(page.context.cookies())
        with tab.expect_websocket() as opened:
            visit(tab, wanted)
        with opened.value.expect_event("close"):
            page.get_by_role("link", name="Log out").click()
    expect(page.get_by_role("button", name="Log in")).to_be_visible()
    assert statuses(auditors) == {401}
