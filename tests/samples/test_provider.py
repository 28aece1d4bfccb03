import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from http.client import HTTPConnection, RemoteDisconnected

import pytest

from tests.audit.sources.provider_logs.logs import open_log
from twice_audit.model.base import Money
from twice_samples.client import ProviderUnavailable, Reply, RequestRefused
from twice_samples.provider import Provider


@pytest.fixture
def provider(tmp_path):
    with Provider(tmp_path / "provider.csv") as provider:
        yield provider


def refund(provider, key=None, subject="return-99", amount="42.00"):
    return provider.client.refund(subject, Decimal(amount), "USD", key)


def test_a_refund_with_no_key_is_paid_each_time(provider):
    assert refund(provider).id != refund(provider).id
    assert provider.applied("refund", "return-99") == 2


def test_a_repeated_key_replays_the_first_reply(provider):
    first = refund(provider, "k")
    assert not first.replayed
    assert refund(provider, "k") == Reply(first.id, replayed=True)
    assert [request.outcome for request in provider.received] == ["applied", "replayed"]


def test_a_key_sent_from_many_threads_pays_once(provider):
    with ThreadPoolExecutor(8) as pool:
        ids = {reply.id for reply in pool.map(refund, [provider] * 24, ["k"] * 24)}
    assert len(ids) == provider.applied("refund", "return-99") == 1


def test_a_key_with_other_content_is_refused(provider):
    refund(provider, "k")
    with pytest.raises(RequestRefused, match="422"):
        refund(provider, "k", amount="43.00")
    assert provider.applied("refund", "return-99") == 1


def test_a_503_applies_nothing_and_hits_only_its_own_effect(provider):
    provider.fail("return-99", "503", times=2)
    provider.client.notice("return-99")
    refund(provider, subject="return-17")
    for _ in range(2):
        with pytest.raises(ProviderUnavailable):
            refund(provider, "k")
    assert provider.applied("refund", "return-99") == 0
    assert not refund(provider, "k").replayed


def test_a_lost_response_has_been_applied(provider):
    provider.fail("return-99", "lost-response")
    with pytest.raises(RemoteDisconnected):
        refund(provider)
    assert provider.applied("refund", "return-99") == 1


def test_the_log_holds_what_was_applied(provider, tmp_path):
    paid = refund(provider, "k")
    refund(provider, "k")
    told = provider.client.notice('a "quoted", subject')
    records = open_log(tmp_path / "provider.csv")
    assert [(r.id, r.kind, r.subject, r.money, r.key) for r in records] == [
        (paid.id, "refund", "return-99", Money(Decimal("42.00"), "USD"), "k"),
        (told.id, "notice", 'a "quoted", subject', None, None),
    ]


def test_the_client_ignores_the_environments_proxy(provider, monkeypatch):
    with Provider() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("NO_PROXY", "")
        refund(provider)
    assert provider.applied("refund", "return-99") == 1


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [("/other", "{}", 404), ("/refunds", "{}", 400), ("/refunds", "not json", 400)],
)
def test_a_malformed_request_gets_an_error(provider, path, body, status):
    with closing(HTTPConnection(provider.client.host, provider.client.port)) as connection:
        connection.request("POST", path, body)
        response = connection.getresponse()
        assert (response.status, list(json.load(response))) == (status, ["error"])
    assert provider.received == []
