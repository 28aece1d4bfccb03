"""Recording requests on the wire. Each transport is wrapped when the app imports it."""

from twice._capture import aiohttp, http_client, httpcore, pools, sdk_keys, smtplib
from twice._patches import Patches


def install(patches: Patches) -> None:
    for transport in (http_client, httpcore, aiohttp, smtplib, sdk_keys, pools):
        transport.install(patches)
