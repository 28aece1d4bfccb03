"""The sample provider's client. It never retries, so every repeat comes from the graph."""

import json
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from http import HTTPStatus
from http.client import HTTPConnection

KEY_HEADER = "Idempotency-Key"
REPLAY_HEADER = "Idempotent-Replayed"


class ProviderUnavailable(ConnectionError):
    """The provider answered 503. A lost response is a ConnectionError too."""


class RequestRefused(ValueError):
    """The provider will not take this request, however often it is sent."""


@dataclass(frozen=True)
class Reply:
    id: str
    replayed: bool


@dataclass(frozen=True)
class Client:
    host: str
    port: int

    def refund(self, subject: str, amount: Decimal, currency: str, key: str | None = None) -> Reply:
        body = {"subject": subject, "amount": str(amount), "currency": currency}
        return self._post("/refunds", body, key)

    def notice(self, subject: str, key: str | None = None) -> Reply:
        return self._post("/notices", {"subject": subject}, key)

    def _post(self, path: str, body: dict[str, str], key: str | None) -> Reply:
        headers = {"Content-Type": "application/json"} | ({KEY_HEADER: key} if key else {})
        # Unlike urllib, http.client never sends a request to the environment's proxy.
        with closing(HTTPConnection(self.host, self.port, timeout=10)) as connection:
            connection.request("POST", path, json.dumps(body).encode(), headers)
            response = connection.getresponse()
            content = response.read()
        if response.status == HTTPStatus.OK:
            return Reply(json.loads(content)["id"], response.getheader(REPLAY_HEADER) == "true")
        unavailable = response.status == HTTPStatus.SERVICE_UNAVAILABLE
        error = ProviderUnavailable if unavailable else RequestRefused
        raise error(f"{response.status} {response.reason}")
