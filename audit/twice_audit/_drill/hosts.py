"""Which hosts a drill may write to."""

import ipaddress
import re
import socket
from contextlib import suppress

from twice_audit.model.errors import AuditError

CANNOT_BLOCK = (
    "The drill runs your code for real, many times. It stops at any write that it sees to a host "
    "that is neither loopback nor allowed. It cannot block reads, model calls, gRPC, Kafka, "
    "files, other programs, or what a loopback server passes on."
)
_NAME = re.compile(r"[\w.-]+")


def allowed_host(written: str) -> str:
    """The host as capture spells it."""
    host = _plain(written)
    if not (_NAME.fullmatch(host) or _address(host)):
        raise AuditError(
            "An allowed host is a name or an address, with no scheme, port or wildcard, "
            "such as sandbox.example.com."
        )
    return host


def may_write(host: str, allowed: frozenset[str]) -> bool:
    """Goes by the name alone: what it resolves to could change before the request leaves."""
    host = _plain(host)
    if host == "localhost" or host in allowed:
        return True
    address = _address(host)
    return address is not None and (getattr(address, "ipv4_mapped", None) or address).is_loopback


def may_connect(host: str, allowed: frozenset[str]) -> bool:
    """The same for a socket's peer, which is known only by its address."""
    if may_write(host, allowed):
        return True
    for name in allowed:
        with suppress(OSError):
            if any(found[4][0] == host for found in socket.getaddrinfo(name, None)):
                return True
    return False


def _plain(host: str) -> str:
    return host.strip().lower().strip("[]").removesuffix(".")


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
