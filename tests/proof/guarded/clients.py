"""Each sends one refund, and gives its id or raises one of FAILURES."""

import json
import smtplib
from contextlib import closing
from http.client import HTTPConnection, HTTPException

import aiohttp
import aiosmtplib
import httpx
import httpx2
import requests
import stripe
from mcp import ClientSession, MCPError
from mcp.client.streamable_http import streamable_http_client

from tests.proof.guarded.provider import LABEL

FAILURES = (
    *(OSError, HTTPException, httpx.HTTPError, aiohttp.ClientError, stripe.StripeError),
    *(aiosmtplib.SMTPException, httpx2.HTTPError, MCPError),
)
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


def _letter(values):
    text = f"Please refund {values['charge']}. {values.get('reason', '')}"
    return f"From: a@example.com\r\nTo: b@example.com\r\nSubject: Refund\r\n\r\n{text}\r\n"


def by_smtplib(provider, values, label, key):
    with closing(smtplib.SMTP("127.0.0.1", provider.mail.port, label.encode().hex())) as client:
        client.ehlo(), client.mail("a@example.com"), client.rcpt("b@example.com")
        status, said = client.data(_letter(values))
    if status != 250:
        raise ConnectionError(status)
    return json.loads(said)["id"]


async def by_aiosmtplib(provider, values, label, key):
    client = aiosmtplib.SMTP(
        hostname="127.0.0.1", port=provider.mail.port, local_hostname=label.encode().hex()
    )
    with closing(client):
        await client.connect()
        _, said = await client.sendmail("a@example.com", "b@example.com", _letter(values))
    return json.loads(said)["id"]


async def by_mcp(provider, values, label, key):
    try:
        async with (
            httpx2.AsyncClient(verify=False, trust_env=False, headers={LABEL: label}) as http,
            streamable_http_client(f"{provider.url}/mcp", http_client=http) as streams,
            ClientSession(*streams) as session,
        ):
            await session.initialize()
            result = await session.call_tool("refund", values)
    except ExceptionGroup as group:
        error = group
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        raise error from None
    if result.is_error:
        raise ConnectionError(result.content[0].text)
    return json.loads(result.content[0].text)["id"]


SYNC = {
    "stripe": stripe_sync,
    "http.client": http_client,
    "requests": by_requests,
    "httpx": httpx_sync,
    "mail": by_smtplib,
}
ASYNC = {
    "stripe on httpx": _stripe_async(stripe.HTTPXClient),
    "stripe on aiohttp": _stripe_async(stripe.AIOHTTPClient),
    "httpx async": httpx_async,
    "aiohttp": by_aiohttp,
    "mail": by_aiosmtplib,
    "MCP": by_mcp,
}
