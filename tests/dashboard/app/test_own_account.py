"""With no login, only the account that started the dashboard may read it."""

import os
import socket
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from twice_dashboard.app import own_account

NOBODY = 65534
pytestmark = pytest.mark.skipif(not own_account.can_tell_accounts(), reason="it needs Linux")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a socket away")


def connection(url, account):
    client = socket.socket()
    os.fchown(client.fileno(), account, -1)
    client.connect(("127.0.0.1", urlsplit(url).port))
    return client


def status(client, path, header="Accept: */*"):
    with client, client.makefile("rb") as answer:
        client.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n{header}\r\n\r\n".encode())
        return int(answer.readline().split()[1])


def test_its_own_account_enters_even_through_a_proxy_of_its_own(demo_url):
    assert status(connection(demo_url, os.geteuid()), "/", "X-Forwarded-For: 192.0.2.1") == 200


@as_root
def test_another_account_gets_no_page_no_download_and_no_session(demo_url):
    paths = ("/", "/media/0.csv", "/_stcore/health")
    assert [status(connection(demo_url, NOBODY), path) for path in paths] == [403, 403, 200]
    stream = f"{demo_url.replace('http', 'ws')}/_stcore/stream"
    with pytest.raises(InvalidStatus, match="403"):
        connect(stream, sock=connection(demo_url, NOBODY))


@as_root
def test_a_header_cannot_name_another_connection(demo_url):
    with connection(demo_url, 0) as own:
        header = f"X-Forwarded-For: 127.0.0.1:{own.getsockname()[1]}"
        assert status(connection(demo_url, NOBODY), "/", header) == 403


@pytest.mark.parametrize("host", ["127.0.0.1", "::ffff:127.0.0.1"])
def test_a_socket_has_an_owner_until_it_is_closed(host):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        try:
            client = socket.create_connection((host, listener.getsockname()[1]))
        except OSError:
            pytest.skip("there is no IPv6")
        served, peer = listener.accept()
        with client, served:
            assert own_account._owner(peer, served.getsockname()) == str(os.geteuid())
            client.close()
            assert own_account._owner(peer, served.getsockname()) is None
