"""Ways to spoil a sample: its bytes, or its structure, so that it still parses."""

import csv
import gzip
import io
import json
import re
import zipfile
from functools import cache, partial

import brotli
import msgspec
import zstandard
from msgspec import Raw

PACKERS = {
    "gzip": partial(gzip.compress, mtime=0),
    "br": partial(brotli.compress, quality=1),
    "zstd": zstandard.compress,
}
# At this length a reader whose time is quadratic passes its cap, and a linear one does not.
LONG = 200_000
TEXTS = [
    *("", " ", "0", "-1", "-0", "1.5", "0.001", "NaN", "sNaN", "Infinity", "1e400", "1e999999999"),
    *(
        "1e-999999999",
        "1e999999",
        "1e2000",
        "1e-2000",
        "9" * 27,
        "9" * 19,
        "9" * 30,
        "9" * 5000,
        str(2**63 - 1),
        "²",
        "٣",
        "1_0",
        "0x10",
    ),
    *(
        "0001-01-01T00:00:00+23:59",
        "9999-12-31T23:59:59-23:59",
        "2026-02-30",
        "2262-04-11T23:47:16.854775+00:00",
        "1677-09-22T00:00:00+00:00",
        "24:00:00",
        "EST",
    ),
    *("\0", "a\nb", "\x1b[31m", "[/x]", "%s{0}", "'\"\\", "é😀", "\ud800", "x" * 3000, "..", "*"),
    *("|", ":", "a|b:c", "=", "a=", "=b", "[]", "{}", "[0]", "[[]]", "null", '"', "[" * 3000),
    *("__start__", "__interrupt__", "__resume__", "__error__", "branch:to:", "XXX", "JPY"),
]
NUMBERS = [0, 1, -1, 2, 10**6, 2**31, 2**53, 7 * 2**60, 2**63 - 1, -(2**63), 2**64 - 1]
NUMBERS += [0.5, 1e308, 1e-320]
VALUES = [None, True, False, [], {}, [None], [[]], [{}], {"": None}, ["a", 1], *NUMBERS[:3], "a"]
_ONLY_JSON = [
    *(b"NaN", b"-Infinity", b"1e999", b"1e999999999", b"9" * 30, b"9" * 5000, b'"\xff"'),
    *(b"[" * n + b"]" * n for n in (150, 900, 50_000)),
    *(b'{"a":' * n + b"0" + b"}" * n for n in (150, 900)),
]
_ONLY_MSGPACK = [
    *(b"\x91" * n + b"\x00" for n in (150, 400, 900, 50_000)),
    *(b"\x81\xa1a" * n + b"\x00" for n in (150, 400, 900)),
    # Bad UTF-8, a list that claims 4 billion items, bytes, a time, and keys that are no text.
    *(b"\xa1\xff", b"\xdd\xff\xff\xff\xff", b"\xc4\x01\xff", b"\xd6\xff\x00\x00\x00\x01"),
    *(b"\x82\x01\x02\xa1a\x02", b"\x81\x91\x01\x02", b"\x81\xc0\x02", b"\x81\xc4\x01a\x02"),
]
_MARKS = [b"\xef\xbb\xbf", b'\\"', *(bytes([mark]) for mark in b"\0\n\r\xff\"'\\,;{}[]()<&#")]
_ATTRIBUTE = re.compile(
    rb'"key": ?"([\w.]+)", ?"value": ?(?:{"(?:arrayValue": ?{"values": ?\[{")?\w+": ?)?'
    rb'("(?:[ !#-\[\]-~]++|\\["\\n])*+")'
)
_PIECE = re.compile(rb"\w+|\s+|.", re.DOTALL)


class Extension(list):
    """A msgpack extension, opened: its code and its value."""


_FOR_MSGPACK = [
    *map(Raw, _ONLY_MSGPACK),
    *(float("nan"), float("inf")),
    *(Extension([0, ["decimal", "Decimal", text]]) for text in ("sNaN", "1e999999", "1e-999999")),
]


def of_bytes(random, data):
    at = random.randrange(len(data) + 1)
    stop = at + random.choice((1, 1, 2, 8, 100, 2000))
    other = random.randrange(len(data) + 1)
    put = random.choice(
        [
            b"",
            random.randbytes(len(data[at:stop])),
            bytes(len(data[at:stop])),
            random.choice(_MARKS),
            data[at:stop] * 2,
            data[other : other + stop - at],
        ]
    )
    return data[:at] if random.random() < 0.1 else data[:at] + put + data[stop:]


def of_pieces(random, data, donor=b""):
    """Drops, swaps or borrows words and signs."""
    pieces = _PIECE.findall(data)
    given = _PIECE.findall(donor) or pieces or [b""]
    at, other = random.randrange(len(pieces) + 1), random.randrange(len(given))
    put = [[], given[other : other + random.randint(1, 6)], [_utf8(random.choice(TEXTS))]]
    pieces[at : at + random.choice((0, 1, 1, 3))] = random.choice(put)
    return b"".join(pieces)


def stretched(random, data, length=LONG):
    """With a short stretch said very many times, which finds what takes more than linear time."""
    pieces = _PIECE.findall(data) or [b"a"]
    at = random.randrange(len(pieces))
    unit = b"".join(pieces[at : at + random.choice((1, 1, 2, 3, 4, 6, 10, 16))])
    unit = random.choice([unit, unit, unit, unit[:1], *random.sample(_MARKS, 2), b" "])
    rest = random.choice([b"".join(pieces[at:])] * 3 + [b"", b"\n."])
    return b"".join(pieces[:at]) + unit * (length // len(unit) + 1) + rest


def of_value(random, value, odd=(), donors=()):
    """Changes one place in it, and returns it. `odd` is what only its format can hold."""
    root = [value]
    places = list(_places(root))
    holder, key = random.choice(places)
    old, way = holder[key], random.random()
    others = [each[at] for each, at in (*places, *_places(list(donors)))]
    if way < 0.07 and holder is not root:
        del holder[key]
    elif way < 0.12 and isinstance(holder, list) and holder is not root:
        holder.insert(random.randrange(len(holder)), _copy(old))
    elif way < 0.15 and isinstance(holder, dict):
        holder[_sendable(random.choice(TEXTS))] = holder.pop(key)
    elif way < 0.16:
        # Each name below it begins with this one.
        holder[key] = {"k" * (LONG // 2): {f"k{n}": n for n in range(LONG // 20)}}
    elif way < 0.3:
        holder[key] = _copy(random.choice([*VALUES, *odd]))
    elif way < 0.35:
        holder[key] = _copy(random.choice(others))
    elif way < 0.6:
        # An id for an id makes cycles, twins and strangers.
        holder[key] = _copy(random.choice([each for each in others if _is_like(each, old)]))
    else:
        holders = [(h, k) for h, k in places if type(h[k]) in (str, int, float) and k != "key"]
        holder, key = random.choice(holders or places)
        holder[key] = _odd_like(random, holder[key])
    return root[0]


def of_json(random, text, donors=()):
    try:
        value = of_value(random, json.loads(text), [*map(Raw, _ONLY_JSON)], donors)
        return msgspec.json.encode(_each(value, _for_json))
    except (ValueError, RecursionError):
        return of_bytes(random, text)


def of_msgpack(random, data, donors=()):
    try:
        return _packed(of_value(random, unpacked(data), _FOR_MSGPACK, donors))
    except (msgspec.DecodeError, ValueError, TypeError, LookupError, RecursionError):
        return of_bytes(random, data)


def unpacked(data):
    return msgspec.msgpack.decode(data, ext_hook=_opened)


def of_attribute(random, text):
    """Changes one attribute wherever it has that value, so that spans still agree with another."""
    by_name = {}
    for found in _ATTRIBUTE.finditer(text):
        by_name.setdefault(found[1], []).append(found)
    if not by_name:
        return text
    chosen = random.choice(random.choice(list(by_name.values())))
    old = json.loads(chosen[2])
    new = random.choice([*NUMBERS, 10**30]) if b"intV" in chosen[0] else _odd_like(random, old)
    return text.replace(chosen[0], chosen[0].removesuffix(chosen[2]) + json.dumps(new).encode())


def of_all_copies(random, values):
    """The same for msgpack values, in each of which a state's leaf is saved again."""
    trees = list(map(unpacked, values))
    leaves = {h[k]: 0 for h, k in _places(trees) if type(h[k]) in (str, float) and h[k] != ""}
    old = random.choice(list(leaves))
    new = _odd_like(random, old) if random.random() < 0.7 else random.choice(_FOR_MSGPACK + VALUES)
    new = _sendable(new) if isinstance(new, str) else new
    return [_packed(_each(tree, lambda each: new if each == old else each)) for tree in trees]


def of_table(random, data):
    rows = list(csv.reader(io.StringIO(data.decode(errors="replace").replace("\r", ""))))
    if row := random.choice(rows or [[]]):
        at = random.randrange(len(row))
        row[at] = _odd_like(random, row[at])
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return _utf8(text.getvalue())


def members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


@cache
def bomb(encoding="gzip"):
    """2 GiB of spaces in 2 MB at most."""
    spaces = b" " * 2**22
    if encoding != "br":
        return PACKERS[encoding](spaces) * 512
    # A stream cannot be repeated, but a block that ends on a byte can.
    packer = brotli.Compressor(quality=2)
    first, _, later = (packer.process(spaces) + packer.flush() for _ in range(3))
    return first + later * 511 + packer.finish()


def _odd_like(random, old):
    if not isinstance(old, str):
        return random.choice(NUMBERS)
    way = random.random()
    if old[:1] in ("[", "{") and way < 0.7:
        return of_json(random, _utf8(old)).decode(errors="replace")
    if "=" in old and way < 0.7:
        return f"{old.partition('=')[0]}={random.choice(TEXTS)}"
    if old.isdecimal() and way < 0.7:
        return str(random.choice(NUMBERS[:-3]))
    if way < 0.06:
        return stretched(random, _utf8(old)).decode(errors="replace")
    if way < 0.3:
        return of_pieces(random, _utf8(old)).decode(errors="replace")
    return random.choice(TEXTS)


def _places(holder):
    for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def _is_like(value, old):
    return type(value) is type(old) and (not isinstance(old, str) or len(value) == len(old))


def _each(value, change):
    if isinstance(value, dict):
        return {key: _each(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return change(type(value)(_each(item, change) for item in value))
    return change(value)


def _copy(value):
    return _each(value, lambda each: each)


def _for_json(value):
    """msgspec would refuse half a surrogate pair, and write NaN as null."""
    return Raw(json.dumps(value)) if isinstance(value, str | float) else value


def _opened(code, inner):
    return Extension([code, unpacked(inner)])


def _packed(value):
    def close(each):
        if isinstance(each, Extension):
            return msgspec.msgpack.Ext(each[0], msgspec.msgpack.encode(each[1]))
        return each

    return msgspec.msgpack.encode(_each(value, close))


def _sendable(text):
    return text.encode(errors="replace").decode()


def _utf8(text):
    return text.encode(errors="surrogatepass")
