"""The journal's file names and its hash chain. docs/journal.md explains both."""

from hashlib import sha256

from twice.formats import attributes as names

SUFFIX = ".jsonl"
# An empty file NAME.14.lost says that records were lost after line 14 of NAME.jsonl. Being
# empty, it can usually be made on a disk that has no room for a byte.
LOST_SUFFIX = ".lost"
# These stand in the place of NAME, before a dash, where no file's lines were lost.
SETTINGS_IGNORED = "settings"
SPANS_REFUSED = "refused"

# A line is HEAD, 64 hex digits, and a tail; the digits sit at a fixed place so that a line can
# carry its own hash and stay valid OTLP.
HEAD = (
    b'{"resourceSpans":[{"resource":{"attributes":[{"key":"%s","value":{"stringValue":"'
    % names.JOURNAL_HASH.encode()
)
HASH_LENGTH = 64


def chain(previous: bytes, tail: bytes) -> bytes:
    """A line's hash, from the hash of the line before it (empty for the first) and its tail."""
    return sha256(previous + tail).hexdigest().encode()


def loss_mark(stem: str, after_line: int = 0) -> str:
    return f"{stem}.{after_line}{LOST_SUFFIX}"
