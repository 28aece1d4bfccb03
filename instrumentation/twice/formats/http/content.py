"""Bodies as named fields, and the digest that tells the same content sent again."""

import csv
import io
import json
import re
import sys
import zlib
from collections.abc import Iterable
from contextlib import suppress
from email.message import Message
from email.parser import BytesParser
from hashlib import sha256
from types import ModuleType
from urllib.parse import parse_qsl

from twice.formats.http.markup import TRUTHS, xml_fields
from twice.formats.otlp import name_prefix
from twice.formats.profiles.routes import fits

# A larger body is digested as it is, and a larger stream is not copied.
MAX_BODY = 8 * 2**20
# Naming each number of a vector would cost the app far more than sending it.
_LONGEST_NAMED_LIST = 100
# Of XML, CSV or JSON lines. A longer one is a file that is uploaded, and is digested as it is.
_LONGEST_DOCUMENT = 2**18

_FORM = re.compile(rb"[^=&\s]+=[^&]*(?:&[^&]*)*")
_SERVER_SENT_EVENT = re.compile(rb"(?:^data:.*\n?)+", re.MULTILINE)
_XML_LEAF = re.compile(r"<(?:\w+:)?(\w+)(?:\s[^<>]*+)?>([^<]*+)</")
_CONTENT_ID = re.compile(rb"^Content-ID:\s*<([^>\s]+)>", re.IGNORECASE | re.MULTILINE)
_INLINE_LINK = re.compile(rb"""cid:([^\s"'<>)]+)""")
_NEW_EACH_TIME = re.compile(r"(resent-)?(date|message-id)|dkim-signature|content-(type|id)")
_BROTLI = ("brotli", "brotlicffi")
_ZSTD = ("compression.zstd", "backports.zstd", "zstandard")
# Brotli takes no limit before 1.2. So few bytes unpack to two of its 16 MiB blocks at most.
_BROTLI_PIECE = 12


class Fields:
    """Values by dotted name, such as `amount.value` or `to.0`."""

    def __init__(self, pairs: Iterable[tuple[str, object]] = ()) -> None:
        self.pairs = list(pairs)

    def all(self, names: str) -> list[str]:
        """The values under the first of `names` that has any. A name may have wildcards."""
        for name in filter(None, names.split("|")):
            found = [
                str(value)
                for field, value in self.pairs
                if (field == name or ("*" in name and fits(name, field)))
                and isinstance(value, str | int)
                and value != ""
            ]
            if found:
                return found
        return []

    def get(self, names: str) -> str | None:
        return next(iter(self.all(names)), None)

    def under(self, name: str) -> "Fields":
        """What is inside one field, by its names there."""
        start = f"{name}."
        return Fields((f.removeprefix(start), v) for f, v in self.pairs if f.startswith(start))


def digest(pairs: Iterable[tuple[str, object]]) -> str:
    return sha256(ascii(sorted(map(ascii, pairs))).encode()).hexdigest()[:32]


def request_fields(body: bytes, content_type: str) -> list[tuple[str, object]]:
    """The declared type is often wrong: urllib calls any body a form."""
    declared = content_type.lower()
    if len(body) <= MAX_BODY:
        if (fields := _json_fields(body)) is not None:
            return fields
        if declared.startswith("multipart/"):
            return mime_fields(b"Content-Type: %s\r\n\r\n%s" % (content_type.encode(), body))
        if declared.startswith("message/"):
            return mime_fields(body)
        if len(body) <= _LONGEST_DOCUMENT and (fields := _document_fields(body, declared)):
            return fields
        if _FORM.fullmatch(body) and ("form" in declared or not declared):
            return form_fields(body.decode(errors="surrogateescape"))
    return [("", sha256(body).digest())] if body else []


def response_fields(body: bytes) -> Fields:
    """Of JSON, of XML, or of a stream of JSON events, the latest first."""
    if (fields := _json_fields(body)) is not None:
        return Fields(fields)
    if body.lstrip().startswith(b"<"):
        leaves = _XML_LEAF.findall(body.decode(errors="replace"))
        return Fields((name, TRUTHS.get(text, text)) for name, text in leaves)
    events = json_events(body)
    # The first event names the model, and the last few count its tokens.
    ends = reversed(events[:1] + events[-3:])
    return Fields(pair for event in ends for pair in _json_fields(event) or ())


def json_events(body: bytes) -> list[bytes]:
    """Those of a server-sent stream, or else its lines."""
    sent = (event[5:].replace(b"\ndata:", b"") for event in _SERVER_SENT_EVENT.findall(body))
    return [event for event in list(sent) or body.splitlines() if b"{" in event]


def form_fields(text: str) -> list[tuple[str, object]]:
    pairs = parse_qsl(text, keep_blank_values=True, errors="surrogateescape")
    return [(name.replace("[", ".").replace("]", ""), value) for name, value in pairs]


def mime_fields(message: bytes) -> list[tuple[str, object]]:
    """A mail or a multipart form, without what its library makes up afresh each time."""
    inline_ids = set(_CONTENT_ID.findall(message))
    parts = BytesParser().parsebytes(message).walk()
    return [field for part in parts for field in _part_fields(part, inline_ids)]


def decompressed(body: bytes, encoding: str) -> bytes:
    """Cut one byte past MAX_BODY. As it is, if the client has unpacked it or nothing here can."""
    encoding = encoding.strip().lower()
    # Each library has errors of its own.
    with suppress(Exception):
        if encoding in ("gzip", "x-gzip", "deflate"):
            return _inflated(body, encoding) or body
        if encoding == "br":
            return _from_brotli(body) or body
        if encoding == "zstd":
            with _imported(_ZSTD).open(io.BytesIO(body)) as file:
                return io.BufferedReader(file).read(MAX_BODY + 1) or body
    return body


def _inflated(body: bytes, encoding: str) -> bytes | None:
    # Some servers send "deflate" with no header.
    is_bare = encoding == "deflate" and int.from_bytes(body[:2]) % 31 != 0
    unpacker = zlib.decompressobj(-zlib.MAX_WBITS if is_bare else zlib.MAX_WBITS | 32)
    unpacked = unpacker.decompress(body, MAX_BODY + 1)
    # With no header, plain text may pass for the start of a stream.
    return unpacked if unpacker.eof or not is_bare or len(unpacked) > MAX_BODY else None


def _from_brotli(body: bytes) -> bytes | None:
    unpacker, unpacked = _imported(_BROTLI).Decompressor(), bytearray()
    for start in range(0, len(body), _BROTLI_PIECE):
        unpacked += unpacker.process(body[start : start + _BROTLI_PIECE])[: MAX_BODY + 1]
        if len(unpacked) > MAX_BODY:
            return bytes(unpacked[: MAX_BODY + 1])
    return bytes(unpacked) if unpacker.is_finished() else None


def _imported(libraries: tuple[str, ...]) -> ModuleType:
    """A client that asks for an encoding has imported its library."""
    return next(sys.modules[name] for name in libraries if sys.modules.get(name))


def _json_fields(body: bytes) -> list[tuple[str, object]] | None:
    try:
        # No amount passes through a float.
        return _flattened("", json.loads(body, parse_float=str), [])
    except (ValueError, RecursionError):
        return None


def _document_fields(body: bytes, declared: str) -> list[tuple[str, object]] | None:
    if body.startswith(b"{"):
        lines = (line for line in body.splitlines() if line.strip())
        return _json_fields(b"[%s]" % b",".join(lines))
    if "csv" in declared:
        with suppress(csv.Error, ValueError):
            names, *rows = csv.reader(io.StringIO(body.decode("utf-8-sig"), newline=""))
            # Without a header, the first row's values would be kept as names.
            if len(set(names)) == len(names) and all(map(str.isidentifier, names)):
                records = [dict(zip(names, row, strict=True)) for row in rows if row]
                return _flattened("", records, []) if records else None
    return None if "html" in declared else xml_fields(body)


def _flattened(
    name: str, value: object, pairs: list[tuple[str, object]]
) -> list[tuple[str, object]]:
    """Adds to `pairs`. A generator would hand each value up through every level above it."""
    if isinstance(value, list) and len(value) > _LONGEST_NAMED_LIST:
        pairs.append((name, json.dumps(value, sort_keys=True, ensure_ascii=False)))
    elif value and isinstance(value, dict | list):
        prefix = name_prefix(name)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _flattened(f"{prefix}{key}", item, pairs)
    else:
        pairs.append((name, value))
    return pairs


def _part_fields(part: Message, inline_ids: set[bytes]) -> list[tuple[str, object]]:
    payload = part.get_payload(decode=True)
    content = payload if isinstance(payload, bytes) else b""
    name = str(part.get_param("name", "", "content-disposition"))
    if name and (file := part.get_filename()):
        # A document that is made again has a new date in it, so it counts as free text does.
        return [(f"{name}.filename", file), (f"{name}.content", sha256(content).digest())]
    if name:
        return [(name, content.decode(errors="surrogateescape"))]
    content = _INLINE_LINK.sub(lambda link: b"cid:" if link[1] in inline_ids else link[0], content)
    headers = (
        (header.lower(), " ".join(str(value).split()))
        for header, value in part.items()
        if not _NEW_EACH_TIME.fullmatch(header.lower())
    )
    return [(name, (part.get_content_type(), digest(headers), sha256(content).digest()))]
