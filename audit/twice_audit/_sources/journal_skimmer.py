"""A quicker way through some lines of a journal, which gives what `JournalFile` gives.

It takes shortcuts on each line that is laid out as Twice writes a thread's span, that is the next
link of its chain, and whose resource an earlier line had. Any other line is read the long way.

Quotes in a value are escaped, so no value can pass for one of the patterns here.
"""

import re
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from twice.formats import attributes as names
from twice.formats.journal import HASH_LENGTH, HEAD, chain
from twice_audit._sources.journal import Item, JournalFile, has_sound_numbers
from twice_audit._sources.spans.otlp import LATEST_TIME
from twice_audit.model.spans import Span

_HASH = slice(len(HEAD), len(HEAD) + HASH_LENGTH)
_CLOSING = b"]}]}]}\n"
# A start record ends with its attributes; an end record, with its time or its status.
_CLOSING_A_START = b"]}" + _CLOSING
_OPENING = re.compile(
    rb'"}},{"key":"%s","value":{"intValue":"\d+(?P<resource>[^\]]*\]},[^\[]*\[[^\[]*\[)'
    rb'{"traceId":"[^"]*","spanId":"(?P<span>[0-9a-f]{16})",[^\[]*,'
    rb'"startTimeUnixNano":"(?P<start>[1-9]\d{0,18})","attributes":\[{"key":'
    rb'(?P<attributes>)"%s","value":{"stringValue":"[^"]+"}},[^}]*}},'
    rb'{"key":"%s","value":{"stringValue":"(?P<id>\w+)"'
    % tuple(map(str.encode, (names.JOURNAL_LINE, names.THREAD, names.ID)))
)
_END_TIME = b'],"endTimeUnixNano":"'
_ENDING = re.compile(rb'([1-9]\d{0,18})"(?:,"status":{"code":2})?}' + re.escape(_CLOSING))
_NEXT = b',{"key":'
# These make a list of OTLP attributes into one flat object, which decodes straight to a Span.
_FLATTENING = (
    (b',"value":{"stringValue":', b":"),
    (b',"value":{"intValue":', b":"),
    (b',"value":{"boolValue":', b":"),
    (b',"value":{"arrayValue":{"values":[{"stringValue":', b":["),
    (b'},{"stringValue":', b","),
    (b"}]}}}" + _NEXT, b"],"),
    (b"}}" + _NEXT, b","),
)
# Last, so that no attribute can stand in for one of these.
_OWN_FIELDS = (
    b'"span_id":"%s","start":%s,"end":%s,"at":%s%d","chained":true,"tracer":null,"whole":%s}'
)
# Not strict, because OTLP writes its numbers as strings.
_decode = msgspec.json.Decoder(Span, strict=False).decode


class JournalSkimmer(JournalFile):
    """Holds all its lines at once. A start record whose end is among them is only verified."""

    def items(self) -> Iterator[Item]:
        lines = [
            (number, line, _OPENING.match(line, _HASH.stop), line.endswith(_CLOSING_A_START))
            for number, line in self._lines()
        ]
        ends = {found["id"]: at for at, _, found, is_start in lines if found and not is_start}
        started: set[bytes] = set()
        resource, place = None, msgspec.json.encode(f"{self._name}:")[:-1]
        for number, line, found, is_start in lines:
            hash, previous = line[_HASH], self._hash
            is_next = previous is not None and chain(previous, line[_HASH.stop : -1]) == hash
            if found and is_next and found["resource"] == resource and line.startswith(HEAD):
                id = found["id"]
                if is_start and ends.get(id, 0) > number:
                    started.add(id)
                    self._hash, self._read = hash, self._read + 1
                    continue
                if not is_start and (span := _ended(found, place, number, id in started)):
                    self._hash, self._read = hash, self._read + 1
                    self._track(span)
                    yield span
                    continue
            if text := self._text(line):
                for item in self._parse(number, text, whole=line.endswith(b"\n")):
                    if found and found["id"] in started and isinstance(item, Span):
                        item = replace(item, whole=True)
                    yield item
                resource = found["resource"] if found and is_next else None


def _ended(found: re.Match[bytes], place: bytes, number: int, whole: bool) -> Span | None:
    line = found.string
    stop = line.rfind(_END_TIME)
    if stop < 0 or not (ending := _ENDING.fullmatch(line, stop + len(_END_TIME))):
        return None
    flat = line[found.start("attributes") : stop] + _NEXT
    for nested, plain in _FLATTENING:
        flat = flat.replace(nested, plain)
    own = found["span"], found["start"], ending[1], place, number, b"true" if whole else b"false"
    try:
        span = _decode(b"{" + flat + _OWN_FIELDS % own)
    except (ValueError, RecursionError):
        return None
    is_in_range = max(span.start, span.end or 0) <= LATEST_TIME
    return span if is_in_range and has_sound_numbers(span) else None
