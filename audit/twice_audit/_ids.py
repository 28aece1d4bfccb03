"""Ids that come from what a thing is, so that they survive new evidence."""

from hashlib import blake2b


def stable_id(*parts: object) -> str:
    text = "\x1f".join(map(str, parts))
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).hexdigest()
