"""One way to send a request with each client. Each returns the status and the body as read."""

import asyncio
import http.client
import ssl
import urllib.error
import urllib.request
from contextlib import closing
from urllib.parse import urlsplit

import aiohttp
import httpx
import httpx2
import requests
import urllib3


def trusting(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if authority:
        context.load_verify_locations(authority)
    return context


def with_requests(method, url, body, headers, authority):
    with requests.Session() as session:
        session.trust_env = False
        response = session.request(
            method, url, data=body, headers=headers, verify=authority or True
        )
    return response.status_code, response.content


def with_urllib3(method, url, body, headers, authority):
    with urllib3.PoolManager(ssl_context=trusting(authority), retries=False) as pool:
        response = pool.request(method, url, body=body, headers=headers)
    return response.status, response.data


def with_urllib(method, url, body, headers, authority):
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trusting(authority))
    )
    try:
        with opener.open(urllib.request.Request(url, body, headers, method=method)) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


def with_http_client(method, url, body, headers, authority):
    url = urlsplit(url)
    if url.scheme == "https":
        connection = http.client.HTTPSConnection(url.netloc, context=trusting(authority))
    else:
        connection = http.client.HTTPConnection(url.netloc)
    with closing(connection):
        connection.request(method, f"{url.path}?{url.query}".rstrip("?"), body, headers)
        response = connection.getresponse()
        return response.status, response.read()


def with_httpx(library):
    def send(method, url, body, headers, authority):
        with library.Client(verify=trusting(authority), trust_env=False) as client:
            response = client.request(method, url, content=body, headers=headers)
        return response.status_code, response.content

    return send


def with_async_httpx(library):
    async def send(method, url, body, headers, authority):
        async with library.AsyncClient(verify=trusting(authority), trust_env=False) as client:
            response = await client.request(method, url, content=_async(body), headers=headers)
        return response.status_code, response.content

    return lambda *args: asyncio.run(send(*args))


def with_aiohttp(method, url, body, headers, authority):
    async def send():
        options = {"data": _async(body), "headers": headers, "ssl": trusting(authority)}
        async with aiohttp.ClientSession() as session, session.request(method, url, **options) as r:
            return r.status, await r.read()

    return asyncio.run(send())


def _async(body):
    async def pieces():
        for piece in body:
            yield piece

    return body if body is None or isinstance(body, bytes) else pieces()


CLIENTS = {
    "requests": with_requests,
    "urllib3": with_urllib3,
    "urllib": with_urllib,
    "http.client": with_http_client,
    "httpx": with_httpx(httpx),
    "httpx2": with_httpx(httpx2),
    "httpx-async": with_async_httpx(httpx),
    "httpx2-async": with_async_httpx(httpx2),
    "aiohttp": with_aiohttp,
}
