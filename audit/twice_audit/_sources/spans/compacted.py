"""Format 2 of the journal: blocks of compressed lines, and what stands for an erased line.

A block gives back its lines byte for byte, so it carries spans and attributes that it knows nothing
of, and they keep their numbers and their hashes.
"""

import base64
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from twice.formats import attributes as names
from twice.formats.journal import HASH_LENGTH, HEAD, REMOVED, chain

FORMAT = 2
# Spans shrink to a tenth or a fiftieth. Only padding gets near zlib's best, a thousandth.
MAX_EXPANSION = 300
HASH = slice(len(HEAD), len(HEAD) + HASH_LENGTH)
LINK = re.compile(re.escape(HEAD) + b"([0-9a-f]{%d})" % HASH_LENGTH)
# A journal's first hash is within these, even after a byte-order mark.
OPENING_BYTES = HASH.stop + 3
# What cannot be given back is a line that cannot be read, and so a gap.
DAMAGED = b"damaged\n"

_BLOCK_BYTES = 2**20
_FORMAT = b'"}},{"key":"%s","value":{"intValue":"%d"}},' % (names.JOURNAL_FORMAT.encode(), FORMAT)
_ERASED = _FORMAT + b'{"key":"twice.journal.seal","value":{"stringValue":"'
_RECORD = b'"}},{"key":"%s","value":{"stringValue":"' % REMOVED.encode()
_BLOCK = _FORMAT + b'{"key":"twice.journal.block","value":{"stringValue":"'
_CLOSING = b'"}}]}}]}'
_PLACE = re.compile(rb"(\d{1,12}) (\d{1,12}) ([01]) (\d{1,18}) ")
# Lets a file of one thread shrink as a long one does. Stored blocks need these very bytes.
_PRIMER = (Path(__file__).parent / "compacted_primer.txt").read_bytes().rstrip()
# Before each line of a block: its hash follows from the line before and is left out, or not.
_CHAINED, _VERBATIM = b"+", b"="


class _Block(NamedTuple):
    first_line: int
    last_line: int
    is_last: int
    # At a collector, how many bytes of its worker's file the blocks stand for; else 0.
    received: int
    content: bytes


def is_block(line: bytes) -> bool:
    """It may follow a byte-order mark."""
    return _BLOCK in line[HASH.stop : HASH.stop + len(_BLOCK) + 3]


def is_erased(line: bytes) -> bool:
    return line.startswith(_ERASED, HASH.stop)


def is_sealed(line: bytes, previous: bytes) -> bool:
    """Whether it stands for erased lines that followed the line with this hash."""
    seal, _, rest = line[HASH.stop + len(_ERASED) :].partition(_RECORD)
    return is_erased(line) and seal == _seal(previous, line[HASH], rest)


def erased(previous: bytes | None, hash: bytes, record: str, spans: bytes = b"") -> bytes:
    """Stands in the chain for the lines after `previous`, up to the one that had `hash`.

    With no `previous` it breaks the chain, as they did. `record` names the removal's file.
    """
    rest = b'"}}]},"scopeSpans":[{"spans":[%s]}]}]}\n' % spans if spans else _CLOSING + b"\n"
    rest = record.encode() + rest
    seal = b"" if previous is None else _seal(previous, hash, rest)
    return HEAD + hash + _ERASED + seal + _RECORD + rest


def blocks(lines: Iterable[bytes], received: int = 0) -> Iterator[bytes]:
    """Each of the lines ends in a newline."""
    held: list[bytes] = []
    first = 1
    size = 0
    for line in lines:
        if size >= _BLOCK_BYTES:
            yield _block(held, first, 0, received)
            first, held, size = first + len(held), [], 0
        held.append(line)
        size += len(line)
    if held:
        yield _block(held, first, 1, received)


def expanded(lines: Iterable[bytes]) -> Iterator[bytes]:
    """The lines of a file, with each block's in its place."""
    # The line with which the next block must begin; 1 if none is due.
    due = 1
    for line in lines:
        if not is_block(line):
            yield line
        elif (block := _parsed(line)) and (content := _content(block)):
            if block.first_line != due:
                yield DAMAGED
            yield from content
            due = 1 if block.is_last else block.last_line + 1
        else:
            yield DAMAGED
    if due != 1:
        yield DAMAGED


def received_extent(file: IO[bytes]) -> tuple[int, int]:
    """How many bytes of a worker's file the blocks at the start stand for, and their own size."""
    file.seek(0)
    received = taken = 0
    if is_block(file.read(HASH.stop + len(_BLOCK))):
        with open(file.fileno(), "rb", closefd=False) as buffered:
            buffered.seek(0)
            while (block := _parsed(line := buffered.readline())) and block.received:
                received, taken = block.received, taken + len(line)
    return received, taken


def _seal(previous: bytes, hash: bytes, rest: bytes) -> bytes:
    return chain(previous, hash + rest.rstrip())[:16]


def _block(lines: list[bytes], first: int, is_last: int, received: int) -> bytes:
    parts, previous = [], b""
    for line in lines:
        tail = line[HASH.stop :]
        follows = line.startswith(HEAD) and chain(previous, tail[:-1]) == line[HASH]
        parts.append(_CHAINED + tail if follows else _VERBATIM + line)
        previous = line[HASH]
    plain = b"".join(parts)
    for strategy in (zlib.Z_DEFAULT_STRATEGY, zlib.Z_HUFFMAN_ONLY):
        packer = zlib.compressobj(6, strategy=strategy, zdict=_PRIMER)
        if len(packed := packer.compress(plain) + packer.flush()) * MAX_EXPANSION > len(plain):
            break
    # A journal is known by the hash that it begins with.
    link = LINK.search(b"".join(lines[:4]), endpos=OPENING_BYTES)
    hash = link[1] if link else b"-" * HASH_LENGTH
    place = b"%d %d %d %d " % (first, first + len(lines) - 1, is_last, received)
    return HEAD + hash + _BLOCK + place + base64.b64encode(packed) + _CLOSING + b"\n"


def _parsed(line: bytes) -> _Block | None:
    rest = line.partition(_BLOCK)[2].rstrip()
    if not ((place := _PLACE.match(rest)) and rest.endswith(_CLOSING)):
        return None
    first, last, is_last, received = map(int, place.groups())
    return _Block(first, last, is_last, received, rest[place.end() : -len(_CLOSING)])


def _content(block: _Block) -> list[bytes]:
    """None of it, if any is wrong."""
    unpacker = zlib.decompressobj(zdict=_PRIMER)
    try:
        packed = base64.b64decode(block.content, validate=True)
        plain = unpacker.decompress(packed, len(packed) * MAX_EXPANSION + 1)
    except (ValueError, zlib.error):
        return []
    lines, previous = [], b""
    for part in plain.split(b"\n")[:-1] if unpacker.eof else ():
        text = part[1:]
        line = HEAD + chain(previous, text) + text if part.startswith(_CHAINED) else text
        lines.append(line := line + b"\n")
        previous = line[HASH]
    return lines if len(lines) == block.last_line - block.first_line + 1 else []
