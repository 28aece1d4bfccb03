"""A file of spans as its JSON documents: one on each line, or some that run over many."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from twice.formats.journal import HEAD
from twice_audit._sources.spans.compacted import MAX_EXPANSION, expanded, is_block
from twice_audit._sources.spans.jaeger import JaegerSpan
from twice_audit._sources.spans.otlp import Fields, Group, RawSpan
from twice_audit.model.errors import AuditError

MAX_DOCUMENT_BYTES = 256 * 2**20
_ALWAYS_UNPACKED = 8 * 2**20
_GZIP = b"\x1f\x8b"
_OPENING_BYTES = 2**20
# The first line ends in a carriage return alone.
_CR_ONLY = re.compile(rb"[^\r\n]*+\r++[^\n]")


class _Document(Struct, gc=False, rename="camel"):
    resource_spans: list[Group] | None = None
    # Tempo's name for them.
    batches: list[Group] | None = None
    # Jaeger's own.
    spans: list[JaegerSpan] | None = None
    # What the query APIs of Tempo and Jaeger wrap a trace in.
    trace: "_Document | None" = None
    result: "_Document | None" = None
    data: "list[_Document] | None" = None
    # The Collector's file exporter puts every signal in one file.
    resource_metrics: Raw = Raw()
    resource_logs: Raw = Raw()

    def contents(self) -> list[tuple[Fields, list[RawSpan]]]:
        groups = self.batches if self.resource_spans is None else self.resource_spans
        if groups is not None:
            return [(g.resource.fields() if g.resource else {}, g.spans()) for g in groups]
        if self.spans is not None:
            return [({}, [span.as_otlp() for span in self.spans])]
        if inner := self.trace or self.result:
            return inner.contents()
        if self.data is None and not (self.resource_metrics or self.resource_logs):
            raise ValueError("it has no `resourceSpans`")
        return [part for trace in self.data or () for part in trace.contents()]


# Not strict, because OTLP writes its 64-bit numbers as strings.
_DECODER = msgspec.json.Decoder(_Document | list[_Document], strict=False)


def decode(text: bytes) -> list[tuple[Fields, list[RawSpan]]]:
    """Each resource's attributes and spans. Raises ValueError or RecursionError."""
    found = []
    for value in _DECODER.decode_lines(text):
        for document in value if isinstance(value, list) else (value,):
            found += document.contents()
    return found


class Stretch(Struct, frozen=True):
    """Some whole lines of a file that `can_be_split`, by the offsets of their bytes."""

    start: int
    stop: int
    lines_before: int


def can_be_split(path: Path) -> bool:
    """Whether its lines can be read without those before them."""
    with opened(path) as (file, _):
        if isinstance(file, gzip.GzipFile):
            return False
        opening = file.read(_OPENING_BYTES)
    if _CR_ONLY.match(opening) or is_block(opening):
        return False
    opening = opening.removeprefix(codecs.BOM_UTF8).lstrip()
    first_line, is_whole, _ = opening.partition(b"\n")
    return bool(is_whole) and not _runs_on(first_line)


def lines_of(path: Path, stretch: Stretch | None = None) -> Iterator[tuple[int, bytes]]:
    """Numbered lines. JSON that is laid out for reading comes as one, to the end of the file."""
    return enumerate(expanded(_stored(path, stretch)), stretch.lines_before + 1 if stretch else 1)


def _stored(path: Path, stretch: Stretch | None) -> Iterator[bytes]:
    with opened(path) as (file, most):
        number = read = 0
        begun = False
        if stretch:
            file.seek(stretch.start)
            file = BytesIO(file.read(stretch.stop - stretch.start))
            number, begun = stretch.lines_before, True
        elif file.seekable():
            is_cr_only = _CR_ONLY.match(file.read(_OPENING_BYTES))
            file.seek(0)
            file = _AnyLineEnd(file) if is_cr_only else file
        while line := file.readline(min(MAX_DOCUMENT_BYTES, most - read) + 1):
            number += 1
            read += len(line)
            if not begun and line.removeprefix(codecs.BOM_UTF8).strip():
                begun = True
                if _runs_on(line):
                    line += (rest := file.read(min(MAX_DOCUMENT_BYTES, most) + 1))
                    read += len(rest)
            if read > most:
                raise AuditError(
                    f"{path} unpacks to over {MAX_EXPANSION} times its size, the limit for a "
                    "gzipped file. If it does hold spans, unpack it first."
                )
            if len(line) > MAX_DOCUMENT_BYTES:
                raise AuditError(
                    f"{path}, line {number} begins a document of over {MAX_DOCUMENT_BYTES >> 20} "
                    "MiB, the limit for one. Export it in parts, or as JSON Lines."
                )
            yield line


class _AnyLineEnd(BufferedIOBase):
    def __init__(self, file: Any) -> None:
        self._text = TextIOWrapper(file, "latin-1")

    def read(self, size: int | None = -1, /) -> bytes:
        return self._text.read(size).encode("latin-1")

    def readline(self, size: int | None = -1, /) -> bytes:
        return self._text.readline(-1 if size is None else size).encode("latin-1")


def _runs_on(first_line: bytes) -> bool:
    return first_line.rstrip().endswith((b"{", b"[", b",")) and HEAD not in first_line


@contextmanager
def opened(path: Path) -> Iterator[tuple[BufferedIOBase, int]]:
    """The file's content, and how many bytes of it may be read."""
    try:
        with path.open("rb") as file:
            if file.peek(2).startswith(_GZIP):
                most = max(path.stat().st_size * MAX_EXPANSION, _ALWAYS_UNPACKED)
                yield gzip.GzipFile(fileobj=file), most
            else:
                yield file, 2**63
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise AuditError(f"{path} is gzipped, and damaged or cut short. Copy it again.") from error
    except OSError as error:
        raise AuditError(f"{path} cannot be read: {error.strerror}.") from error
