"""Evidence with its secrets and personal data replaced, in the shape that it had.

An audit compares values, so each becomes a stand-in that is equal where the values were. The key
that makes the stand-ins is thrown away, and so no guess at a value can be tested against one.
"""

import ast
import json
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec.structs import replace

from twice_audit._history.channels import is_field
from twice_audit._history.messages import hides_failure, is_message
from twice_audit._masking import HIDDEN, is_secret_name, mask
from twice_audit._sources.checkpoints.rows import Blob, StoredThread, Unreadable
from twice_audit._sources.checkpoints.values import DELTA_SNAPSHOT, NUMPY, SECRET_TYPES

_PERSONAL = re.compile(
    r"(?:(?:first|last|full|given|family|sur|customer|holder|payer|shopper|recipient)[ _-]?name"
    r"|(?:^|billing|shipping|postal|street|home|customer|ip)[ _-]?address|street"
    r"|(?:phone|mobile|passport)(?:[ _-]?number)?|birth[ _-]?(?:date|day)?|^dob|account[ _-]?number"
    r")$",
    re.IGNORECASE,
)
# Modules whose values are built from parts that would make no sense if one were replaced.
_ATOMIC = ("decimal", "uuid", "datetime")
_LONGEST_LITERAL = 100_000
_UNREADABLE = (Unreadable, msgspec.MsgspecError, ValueError, TypeError, LookupError, RecursionError)


class _Extension:
    """msgspec's own cannot be the key of a dict."""

    def __init__(self, code: int, content: bytes | memoryview) -> None:
        self.code, self.content = code, bytes(content)


_unpack = msgspec.msgpack.Decoder(ext_hook=_Extension).decode
_pack = msgspec.msgpack.Encoder(enc_hook=lambda e: msgspec.msgpack.Ext(e.code, e.content)).encode
_CODECS: dict[str, tuple[Callable[[bytes], Any], Callable[[Any], bytes]]] = {
    "msgpack": (_unpack, _pack),
    "json": (msgspec.json.decode, msgspec.json.encode),
}


class Masker:
    """`known` are the names that the audit itself goes by, such as subjects. They stay."""

    def __init__(self, known: Iterable[str]) -> None:
        self._key = os.urandom(32)
        self._kept: set[str] = set()
        for name in known:
            mask(self._keep(name), hide=self._keep)
        # Each checkpoint holds the whole conversation again.
        self.text = lru_cache(maxsize=4096)(self._text)

    def thread(self, stored: StoredThread) -> StoredThread:
        def of_channel(blob: Blob, channel: str) -> Blob:
            return self._blob(blob, lambda value: self._channel(value, channel))

        checkpoints = [
            replace(
                row,
                body=self._blob(row.body, self._checkpoint),
                metadata=self._blob(row.metadata, self.value),
            )
            for row in stored.checkpoints
        ]
        writes = [replace(row, value=of_channel(row.value, row.channel)) for row in stored.writes]
        blobs = {key: of_channel(blob, key[1]) for key, blob in stored.blobs.items()}
        return replace(stored, checkpoints=checkpoints, writes=writes, blobs=blobs)

    def value(self, value: Any, name: str = "", hidden: bool = False) -> Any:
        """Under a telling name, every part of it is `hidden`."""
        hidden = hidden or _is_telling(name[-40:])
        if value is None or isinstance(value, bool) or value == "":
            return value
        if isinstance(value, dict):
            return self._fields(value, hidden)
        if isinstance(value, list | tuple):
            return type(value)(self.value(item, name, hidden) for item in value)
        if isinstance(value, _Extension):
            return self._extension(value, name, hidden)
        if isinstance(value, bytes):
            return self._digest(value)
        masked = self._stand_in(str(value)) if hidden else self.text(str(value), name)
        return value if masked == str(value) else masked

    def attribute(self, name: str, value: Any) -> Any:
        """Of a span. Twice's own hold no state, and OTLP's numbers must stay numbers."""
        is_safe = name.startswith("twice.") or (isinstance(value, dict) and "intValue" in value)
        return value if is_safe else self.value(value, name)

    def _checkpoint(self, body: Any) -> Any:
        """The rest is LangGraph's bookkeeping, in which a node's name could pass for a secret's."""
        values = {c: self._channel(v, c) for c, v in body.get("channel_values", {}).items()}
        sends = {key: self.value(body[key]) for key in body.keys() & {"pending_sends"}}
        return {**body, "channel_values": values, **sends}

    def _channel(self, value: Any, channel: str) -> Any:
        # Older nodes wrote their name to a channel of that name.
        return self.value(value, channel if is_field(channel) and value != channel else "")

    def _fields(self, fields: dict[Any, Any], hidden: bool) -> Any:
        if "lc" in fields and isinstance(path := fields.get("id"), list) and path:
            # Before msgpack, an object was JSON that named its constructor.
            if path[-1] in SECRET_TYPES:
                return HIDDEN
            if hidden or path[0] in _ATOMIC:
                return self._stand_in(repr(fields)) if hidden else fields
        masked = {
            self.value(key): self.value(item, key if isinstance(key, str) else "", hidden)
            for key, item in fields.items()
        }
        if "tool_call_id" in fields and is_message(fields) and hides_failure(fields):
            quoted = masked | {"content": self._as_quoted(fields["content"])}
            return quoted if hides_failure(quoted) else masked
        return masked

    def _as_quoted(self, content: Any) -> Any:
        """A finding quotes a failed tool's result and takes its id from that, so it reads alike."""
        if isinstance(content, list):
            return list(map(self._as_quoted, content))
        if isinstance(content, dict) and "text" in content:
            return self.value(content) | {"text": self._as_quoted(content["text"])}
        return (
            mask(content, hide=self._stand_in) if isinstance(content, str) else self.value(content)
        )

    def _extension(self, extension: _Extension, name: str, hidden: bool) -> Any:
        code = extension.code
        try:
            parts = _unpack(extension.content)
            if code == DELTA_SNAPSHOT:
                parts = self.value(parts, name, hidden)
            elif code == NUMPY or str(parts[0]).partition(".")[0] in _ATOMIC:
                return self._stand_in(extension.content.hex()) if hidden else extension
            elif parts[1] in SECRET_TYPES:
                return HIDDEN
            else:
                parts[2:] = [self.value(parts[2], name, hidden), *self.value(parts[3:])]
            return _Extension(code, _pack(parts))
        except _UNREADABLE:
            return _Extension(code, b"\xc1" + self._digest(extension.content))

    def _blob(self, blob: Blob, masked: Callable[[Any], Any]) -> Blob:
        """What cannot be read cannot be masked, so it is left out, and is still unreadable."""
        content = b""
        with suppress(*_UNREADABLE, AttributeError):
            content = bytes(blob.load())
            decode, encode = _CODECS[blob.type]
            return Blob(blob.type, encode(masked(decode(content))))
        # A pickle is told by its first byte. The other begins no value in any format.
        head = b"\x80" if content[:1] == b"\x80" and blob.type == "json" else b"\xc1"
        return Blob(blob.type, content and head + self._digest(content))

    def _text(self, text: str, name: str) -> str:
        """A tool's result is often JSON or a dict's `repr`, and must still parse afterwards."""
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if text.startswith(("{'", "[{'")) and len(text) <= _LONGEST_LITERAL:
                masked = self.value(parsed := ast.literal_eval(text))
                return text if masked == parsed else repr(masked)
            if text.startswith(("{", "[")):
                masked = self.value(parsed := json.loads(text))
                return text if masked == parsed else json.dumps(masked)
        return mask(text, name, self._stand_in)

    def _stand_in(self, text: str) -> str:
        if text.casefold() in self._kept:
            return text
        return f"{HIDDEN}{self._digest(text.encode(errors='surrogatepass')).hex()}{HIDDEN}"

    def _digest(self, content: bytes) -> bytes:
        return blake2b(content, key=self._key, digest_size=8).digest()

    def _keep(self, text: str) -> str:
        self._kept.add(text.casefold())
        return text


@lru_cache(maxsize=4096)
def _is_telling(name: str) -> bool:
    return is_secret_name(name) or _PERSONAL.search(name) is not None
