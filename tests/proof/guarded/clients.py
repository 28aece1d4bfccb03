"""Each sends one refund, and gives its id or raises one of FAILURES."""

import json
from contextlib import closing
from http.client import HTTPConnection, HTTPException

import aiohttp
import httpx
import requests
import stripe

from tests.proof.guarded.provider import LABEL

FAILURES = (OSError, HTTPException, httpx.HTTPError, aiohttp.ClientError, stripe.StripeError)
PATH = "/refunds"


def _headers(label, key):
    return {LABEL: label, **({"Idempotency-Key": key} if key else {})}


def _stripe(provider, transport):
    transport._sleep_time_seconds = lambda *_: 0
    addresses = {"api": provider.url}
    return stripe.StripeClient(
        "sk_test_1", base_addresses=addresses, http_client=transport, max_network_retries=1
    )


def _options(label, key):
    return {"headers": {LABEL: label}, **({"idempotency_key": key} if key else {})}


def stripe_sync(provider, values, label, key):
    with requests.Session() as session:
        client = _stripe(provider, stripe.RequestsClient(session=session))
        return client.v1.refunds.create(values, _options(label, key)).id


def _stripe_async(transport_class):
    async def send(provider, values, label, key):
        transport = transport_class(verify_ssl_certs=False)
        try:
            refunds = _stripe(provider, transport).v1.refunds
            return (await refunds.create_async(values, _options(label, key))).id
        finally:
            await transport.close_async()

    return send


def http_client(provider, values, label, key):
    headers = {"Content-Type": "application/json", **_headers(label, key)}
    with closing(HTTPConnection("127.0.0.1", provider.port)) as connection:
        connection.request("POST", PATH, json.dumps(values), headers)
        response = connection.getresponse()
        if response.status != 200:
            raise ConnectionError(response.status)
        return json.load(response)["id"]


def by_requests(provider, values, label, key):
    response = requests.post(provider.url + PATH, json=values, headers=_headers(label, key))
    response.raise_for_status()
    return response.json()["id"]


def httpx_sync(provider, values, label, key):
    with httpx.Client(verify=False, trust_env=False) as client:
        response = client.post(provider.url + PATH, json=values, headers=_headers(label, key))
    return response.raise_for_status().json()["id"]


async def httpx_async(provider, values, label, key):
    async with httpx.AsyncClient(verify=False, trust_env=False) as client:
        response = await client.post(provider.url + PATH, json=values, headers=_headers(label, key))
    return response.raise_for_status().json()["id"]


async def by_aiohttp(provider, values, label, key):
    async with (
        aiohttp.ClientSession(raise_for_status=True) as session,
        session.post(provider.url + PATH, json=values, headers=_headers(label, key)) as response,
    ):
        return (await response.json())["id"]


SYNC = {
    "stripe": stripe_sync,
    "http.client": http_client,
    "requests": by_requests,
    "httpx": httpx_sync,
}
ASYNC = {
    "stripe on httpx": _stripe_async(stripe.HTTPXClient),
    "stripe on aiohttp": _stripe_async(stripe.AIOHTTPClient),
    "httpx async": httpx_async,
    "aiohttp": by_aiohttp,
}
