"""HTTP, at the lowest level of each client."""

from twice._capture.http import aiohttp, http_client, httpcore, sdk_keys
from twice._patches import Patches


def install(patches: Patches) -> None:
    for client in (http_client, httpcore, aiohttp, sdk_keys):
        client.install(patches)
