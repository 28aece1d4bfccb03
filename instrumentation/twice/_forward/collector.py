"""The forwarder's connection to `twice collect`."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

from twice.formats import forwarding as protocol

if TYPE_CHECKING:
    from http.client import HTTPConnection

_TIMEOUT_SECONDS = 10
_MAX_ANSWER = 4096
# These speak of one file. Any other failure would meet the next file too.
_OF_THE_FILE = (400, 409, 413)
_ADVICE = {
    401: f"check {protocol.TOKEN_VARIABLE}",
    404: "check that the address is that of `twice collect`",
}


class Refused(Exception):
    """The collector will never take this file."""


class Misdirected(OSError):
    """Nothing will be taken until someone changes a setting."""


@dataclass(frozen=True)
class Address:
    secure: bool
    host: str
    port: int | None
    path: str
    token: str | None = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        """Its errors never repeat the URL, which may hold a secret."""
        token = protocol.token()
        with suppress(ValueError):
            parts = urlsplit(url.strip())
            is_plain = not ("@" in parts.netloc or parts.query or " " in url.strip())
            if parts.scheme in ("http", "https") and parts.hostname and is_plain and url.isascii():
                path = parts.path.rstrip("/").removesuffix("/v1/traces")
                return cls(parts.scheme == "https", parts.hostname, parts.port, path, token)
        raise ValueError(
            "the address to forward to must look like http://collector:4318, "
            f"with any token in {protocol.TOKEN_VARIABLE}"
        )


class Collector:
    """It follows no redirect and uses no proxy, so the token goes only where it was meant to."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._connection: HTTPConnection | None = None

    def send(self, name: str, offset: int, lines: bytes, progress: protocol.Progress) -> int:
        """How many bytes of that file the collector now has on disk."""
        import gzip

        headers = {"Content-Type": "application/jsonl", "Content-Encoding": "gzip"}
        if self._address.token:
            headers["Authorization"] = f"Bearer {self._address.token}"
        target = f"{self._address.path}{protocol.ROUTE}{name}?offset={offset}&progress={progress}"
        connection = self._connection = self._connection or self._connect()
        connection.request("POST", target, gzip.compress(lines, 1), headers)
        response = connection.getresponse()
        status, answer = response.status, response.read(_MAX_ANSWER)
        if status == 200:
            return int(json.loads(answer)["size"])
        self.hang_up()
        if status in _OF_THE_FILE:
            raise Refused(f"HTTP {status}")
        if status in _ADVICE:
            raise Misdirected(f"HTTP {status}; {_ADVICE[status]}")
        raise OSError(f"HTTP {status}")

    def hang_up(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _connect(self) -> "HTTPConnection":
        # Imported late: most processes under `twice run` never have a line to send.
        from http import client

        kind = client.HTTPSConnection if self._address.secure else client.HTTPConnection
        port = self._address.port or kind.default_port
        return kind(self._address.host, port, timeout=_TIMEOUT_SECONDS)
