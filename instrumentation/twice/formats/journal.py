"""The journal's file names and its hash chain. docs/journal.md explains both."""

import sys
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from twice.formats import attributes as names

if sys.platform != "win32":
    import fcntl

SUFFIX = ".jsonl"
# An empty file NAME.14.lost says that records were lost after line 14 of NAME.jsonl. Being
# empty, it can usually be made on a disk that has no room for a byte.
LOST_SUFFIX = ".lost"
# These stand in the place of NAME, before a dash, where no file's lines were lost.
SETTINGS_IGNORED = "settings"
SPANS_REFUSED = "refused"
# An empty NAME.jsonl.sent stands beside a file that a collector has to its end. In a folder that
# has FORWARDED, a file without one is still to be sent.
SENT_SUFFIX = ".sent"
FORWARDED = ".forwarded"

# Resource attributes of the lines that tie files together. Each value is a file's NAME.
FILE = "twice.journal.file"
PREVIOUS = "twice.journal.previous"
NEXT = "twice.journal.next"
REMOVED = "twice.journal.removed"

# A line is HEAD, 64 hex digits, and a tail; the digits sit at a fixed place so that a line can
# carry its own hash and stay valid OTLP.
HEAD = (
    b'{"resourceSpans":[{"resource":{"attributes":[{"key":"%s","value":{"stringValue":"'
    % names.JOURNAL_HASH.encode()
)
HASH_LENGTH = 64
_NUMBER = b'"}},{"key":"' + names.JOURNAL_LINE.encode() + b'","value":{"intValue":"%d"}},'
_SCOPE = b']},"scopeSpans":[{"scope":{"name":"twice"},"spans":['


def chain(previous: bytes, tail: bytes) -> bytes:
    """A line's hash, from the hash of the line before it (empty for the first) and its tail."""
    return sha256(previous + tail).hexdigest().encode()


def chained_line(previous: bytes, number: int, resource: bytes, span: bytes) -> tuple[bytes, bytes]:
    """A line's hash, and the line. `resource` is a list of attributes without its brackets."""
    tail = b"".join((_NUMBER % number, resource, _SCOPE, span, b"]}]}]}"))
    digest = chain(previous, tail)
    return digest, b"".join((HEAD, digest, tail, b"\n"))


def loss_mark(stem: str, after_line: int = 0) -> str:
    return f"{stem}.{after_line}{LOST_SUFFIX}"


def is_abandoned(path: Path) -> bool:
    """Whether a file's writer has closed it or died. False where that cannot be told."""
    with suppress(OSError):
        # An empty one may be about to be locked.
        return bool(path.stat().st_size) and is_unlocked(path)
    return False


def is_unlocked(path: Path) -> bool:
    if sys.platform != "win32":
        with suppress(OSError), path.open("rb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return True
    return False
