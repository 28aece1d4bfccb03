"""Reading a response for the guard, and leaving it for the app as if it had not been read.

Each function returns the body, or None if it is cut short or longer than the guard keeps. An error
in reading reaches the app where the app would have met it.
"""

import io
from collections import deque
from collections.abc import AsyncIterator, Iterator
from typing import Any

from twice.formats.claims import MAX_ANSWER


def read_ahead(response: Any) -> bytes | None:
    """Of `http.client`."""
    if response.fp is None:
        return b""
    file, body = _Rewound(response.fp), None
    # A second response does the reading, so that the app's own keeps its place.
    reader = response.__new__(type(response))
    vars(reader).update(vars(response), fp=file)
    try:
        body = reader.read(MAX_ANSWER + 1)
    except Exception as error:
        file.error = error if isinstance(error, OSError) else None
    is_whole = not reader.length
    reader.fp = None
    response.fp = io.BufferedReader(file.rewound())
    return body if is_whole else None


class _Rewound(io.RawIOBase):
    """A socket's file, which keeps what is read until it is `rewound`, and then gives it again."""

    def __init__(self, file: Any) -> None:
        self._file, self._kept, self._is_rewound = file, io.BytesIO(), False
        self.error: Exception | None = None

    def rewound(self) -> "_Rewound":
        self._kept.seek(0)
        self._is_rewound = True
        return self

    def read(self, size: int | None = -1) -> bytes:
        body = bytearray()
        # In pieces, so that nothing is lost with an error.
        while len(body) != size and (piece := self._file.read1((size or 0) - len(body))):
            self._kept.write(piece)
            body += piece
        return bytes(body)

    def readinto(self, buffer: Any) -> int:
        if count := self._kept.readinto(buffer):
            return count
        if self.error:
            raise self.error
        return int(self._file.readinto1(buffer))

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return int(self._file.fileno())

    def close(self) -> None:
        if self._is_rewound:
            super().close()
            self._file.close()


class AheadStream:
    """In place of the stream of one of httpcore's responses."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._chunks: deque[bytes] = deque()
        self._size = 0
        self._rest: Any = None
        self._error: Exception | None = None

    def read(self) -> bytes | None:
        self._rest = iter(self._stream)
        try:
            if any(map(self._overflows_with, self._rest)):
                return None
        except Exception as error:
            self._error = error
        return None if self._error else b"".join(self._chunks)

    async def aread(self) -> bytes | None:
        self._rest = aiter(self._stream)
        try:
            async for chunk in self._rest:
                if self._overflows_with(chunk):
                    return None
        except Exception as error:
            self._error = error
        return None if self._error else b"".join(self._chunks)

    def _overflows_with(self, chunk: bytes) -> bool:
        self._chunks.append(chunk)
        self._size += len(chunk)
        return self._size > MAX_ANSWER

    def _read_before(self) -> Iterator[bytes]:
        while self._chunks:
            yield self._chunks.popleft()
        if self._error:
            raise self._error

    def __iter__(self) -> Iterator[bytes]:
        yield from self._read_before()
        yield from self._rest

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self._read_before():
            yield chunk
        async for chunk in self._rest:
            yield chunk

    def close(self) -> None:
        self._stream.close()

    async def aclose(self) -> None:
        await self._stream.aclose()


async def read_ahead_async(reader: Any) -> bytes | None:
    """Of aiohttp, whose reader keeps its own error."""
    body = bytearray()
    try:
        while len(body) <= MAX_ANSWER and (chunk := await reader.readany()):
            body += chunk
    except Exception:
        return None
    if body:
        # What `unread_data` does, without its warning.
        reader._buffer.appendleft(bytes(body))
        reader._size += len(body)
        reader._cursor -= len(body)
    return bytes(body)
