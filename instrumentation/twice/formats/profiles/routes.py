"""Routes as people write them: "POST api.example.com/v1/orders/*/cancel"."""

import functools
import re
from collections.abc import Iterable

_WRITTEN = re.compile(r"\s*([A-Za-z*-]+)\s+(?:https?://)?([^/\s]*)(/.*?)?\s*")
# The journal keeps the port apart from the host, so a route goes without it.
_PORT = re.compile(r"^([^:]+):\d+$")
_SUBJECT = "{subject}"


class Route:
    """`*` stands for any text, and `{subject}` for the one segment that names the subject."""

    def __init__(self, method: str, host: str, path: str) -> None:
        self.method = method
        self.host = host
        self.path = path

    @classmethod
    def parse(cls, text: object) -> "Route":
        parts = isinstance(text, str) and _WRITTEN.fullmatch(text)
        if not parts or not (parts[2] or parts[3]) or parts[0].count(_SUBJECT) > 1:
            raise ValueError(
                f'{text!r} is not a route; write it like "POST api.example.com/v1/orders/*"'
            )
        method, host, path = parts.groups("")
        if host.endswith("*") and (host == "*" or not path):
            # This wildcard runs on into the path.
            path = f"*{path}"
        return cls(method, _PORT.sub(r"\1", host) or "*", path.partition("?")[0])

    def match(self, method: str, host: str, path: str) -> re.Match[str] | None:
        """A route that names no operation, after a #, stands for every operation at its path."""
        if not fits(self.method, method) or not fits(self.host, host):
            return None
        path = path if "#" in self.path else path.partition("#")[0]
        return _pattern(self.path.rstrip("/")).fullmatch(path.rstrip("/"))


def precision(routes: Iterable[Route], method: str, host: str, path: str) -> int:
    """How much the closest of these routes spells out of a request, or -1 if none matches."""
    matching = (route for route in routes if route.match(method, host, path))
    return max((len(f"{r.method}{r.host}{r.path}".replace("*", "")) for r in matching), default=-1)


def fits(wildcards: str, text: str) -> bool:
    return _pattern(wildcards).fullmatch(text) is not None


@functools.cache
def _pattern(wildcards: str) -> re.Pattern[str]:
    pattern = ".*".join(map(re.escape, re.split(r"\*+", wildcards)))
    return re.compile(pattern.replace(re.escape(_SUBJECT), "(?P<subject>[^/]+)"), re.IGNORECASE)
