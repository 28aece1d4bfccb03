"""What a Redis command does when it is sent again."""

import re
from collections.abc import Iterator, Sequence
from hashlib import sha1
from typing import Literal, NamedTuple

from twice._capture.unread import notice
from twice.formats import attributes as names
from twice.formats.http.content import digest
from twice.formats.http.outgoing import template
from twice.formats.inference import vocabulary as v
from twice.formats.inference.fields import safe_fields
from twice.formats.inference.figures import CODES
from twice.formats.inference.names import read_name, words_of
from twice.formats.otlp import Attributes

# It changes nothing that lasts; leaves the same when repeated; adds each time; adds unless it
# finds its own mark; may add; or does what Twice cannot follow.
Nature = Literal["read", "same", "adds", "marks", "doubtful", "unread"]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_COUNTS = _words("""
    INCR INCRBY INCRBYFLOAT DECR DECRBY HINCRBY HINCRBYFLOAT ZINCRBY JSON.NUMINCRBY TS.INCRBY
    TS.DECRBY CMS.INCRBY
""")
ADDS = _COUNTS | _words("""
    RPUSH LPUSH RPUSHX LPUSHX LINSERT XADD PUBLISH SPUBLISH APPEND JSON.ARRAPPEND JSON.ARRINSERT
    JSON.STRAPPEND JSON.NUMMULTBY JSON.TOGGLE
""")
_SETS = _words("""
    SET SETNX MSET MSETNX GETSET SETRANGE SETBIT HSET HSETNX HMSET HDEL SADD SREM SMOVE ZADD ZREM
    LSET GEOADD PFADD RENAME RENAMENX COPY JSON.SET JSON.MSET JSON.MERGE JSON.DEL BF.ADD
""")
# They read, steer the connection, or leave the same and nothing that could be paid. What is in
# none of these lists, such as a pop or a module's own command, is only noticed.
_HARMLESS = re.compile(
    r"(?!.*(POP|STORE|GETDEL))(\w+\.)?("
    r".*(GET|RANGE|SCAN|LEN|CARD|EXISTS|MEMBER|COUNT|RANK|SCORE|TTL|INFO|SEARCH|KEYS|TYPE|LIST"
    r"|EXPIRE|PERSIST|DEL|REM|TRIM|SETEX|SUBSCRIBE|WATCH|RAND|_RO).*"
    r"|HVALS|LINDEX|LPOS|[SZ](INTER|UNION|DIFF)|XREAD|XPENDING|XACK|XGROUP|GEO(POS|DIST|HASH|RADIUS)"
    r"|BITPOS|VSIM|QUERY|AGGREGATE|CREATE|UNLINK|TOUCH|DUMP|OBJECT|MEMORY|TIME|DBSIZE|WAIT|SELECT"
    r"|MULTI|EXEC|DISCARD|COMMAND|PUBSUB|ROLE|QUIT|FLUSH.*)"
)
_GATHERS = _words("SADD ZADD")
_TESTS = _words("SETNX HSETNX SADD EXISTS HEXISTS SISMEMBER")
_EXPIRES = _words("EXPIRE PEXPIRE")
_SCRIPTS = _words("EVAL EVALSHA FCALL")
# Their first argument is no key.
_KEYLESS = _words("AUTH HELLO ACL CONFIG CLIENT SCRIPT FUNCTION MIGRATE ECHO PING")
_UPKEEP = frozenset(
    words_of(
        "lock mutex semaphore lease cache cached rate ratelimit limit limiter throttle rl quota"
        " bucket window metric stat stats hit miss heartbeat"
    )
)
# A customer may buy more of these, so only a count of 1 is a limiter's.
_ALLOWANCES = frozenset({"quota", "limit"})
_SAFE_IN_A_KEY = frozenset(
    (
        *(*v.ONE_OFF, *v.STANDING, *v.TELLING, *v.AMOUNT[0], *v.AMOUNT[1], *v.AMOUNT[2], *_UPKEEP),
        *words_of("balance point count stock event job task log audit outbox pending processed"),
    )
)
_CALL = re.compile(r"redis\.p?call\s*\(\s*(?:['\"]([\w.]+))?")
_BRANCH = re.compile(r"\bif\b")
_DAY = 86_400
_REMEMBERED = 4096

_scripts: dict[str, str] = {}
# The paths of counters that were given a day or less to live: a rate limiter's windows.
_windows: set[str] = set()


class Command(NamedTuple):
    attributes: Attributes
    is_script: bool = False

    def outcome(self, reply: object) -> str:
        if isinstance(reply, Exception):
            return "unknown" if self.is_script else "refused"
        # A script that checks first says so, by custom, with 0.
        is_declined = self.attributes.get(names.RECEIPT) and reply in (0, b"0", "0")
        is_missing = self.attributes[names.VERB] in ("RPUSHX", "LPUSHX") and reply == 0
        return "refused" if is_declined or is_missing else "applied"


def remember_script(script: object) -> None:
    if len(_scripts) > _REMEMBERED:
        _scripts.clear()
    text = _text(script)
    _scripts[sha1(text.encode(errors="surrogateescape"), usedforsecurity=False).hexdigest()] = text


def read_commands(commands: Sequence[Sequence[object]]) -> Iterator[tuple[int, Command]]:
    """Each with its place among them. Of reads that are alike, only the first."""
    parsed = [_Parsed(command) for command in commands]
    if len(_windows) > _REMEMBERED:
        _windows.clear()
    _windows.update(each.path for each in parsed if each.opens_a_window)
    reads = set()
    for number, each in enumerate(parsed):
        nature = each.nature()
        if nature == "unread":
            notice("redis", each.verb)
            continue
        if nature != "read" or (each.verb, each.path) not in reads:
            yield number, each.command(nature)
        if nature == "read":
            reads.add((each.verb, each.path))


class _Parsed:
    def __init__(self, command: Sequence[object]) -> None:
        self.verb = _text(command[0]).upper().partition(" ")[0]
        self._script = ""
        rest = list(command[1:])
        if self.verb in _SCRIPTS:
            source, count, *rest = rest
            self._script = _text(source) if self.verb == "EVAL" else _scripts.get(_text(source), "")
            rest = rest if int(_text(count)) else ["", *rest]
            self.verb = "EVAL" if self.verb == "EVALSHA" else self.verb
        self._key = _text(rest[0]) if rest and self.verb not in _KEYLESS else ""
        self._values = rest[1:]
        parts = self._key.split(":")
        if self.verb.startswith("HINCRBY"):
            parts.append(_text(self._values[0]))
        self._ids: list[tuple[str, object]] = []
        self._shown: list[str] = []
        for number, part in enumerate(parts):
            is_word = template("", f"/{part}") == f"/{part}" and "/" not in part
            if is_word and (not number or self._is_no_persons_name(part)):
                self._shown.append(part)
            elif part in CODES:
                self._ids.append(("currency", part))
                self._shown.append("{id}")
            else:
                before = self._shown[-1] if self._shown and self._shown[-1] != "{id}" else "key"
                # A name that reads like a word may be a person's, so only its digest is kept.
                self._ids.append((f"path.{before}.id", part.encode() if is_word else part))
                self._shown.append("{id}")
        self.path = "/" + "/".join(self._shown)

    def _is_no_persons_name(self, part: str) -> bool:
        """It is a known word, or names one of the fields, as `rebates` does `rebate_id`."""
        if _SAFE_IN_A_KEY.issuperset(words_of(part)):
            return True
        field = re.compile(rf'(?:^|"){re.escape(part.removesuffix("s"))}_?id(?:$|":)', re.I)
        return self.verb in ADDS and any(field.search(_text(each)) for each in self._values[:64])

    @property
    def opens_a_window(self) -> bool:
        if self.verb not in _EXPIRES or not (ttl := _text(self._values[0])).isdecimal():
            return False
        return int(ttl) <= _DAY * (1000 if self.verb == "PEXPIRE" else 1)

    def nature(self) -> Nature:
        upkeep = _UPKEEP.intersection(words_of(self._key.replace(":", " ")))
        is_upkeep = bool(upkeep)
        is_money = bool({"credit", "balance", "refund"}.intersection(words_of(self.path)))
        if self.verb in _SCRIPTS:
            return "read" if is_upkeep and not is_money else self._of_script()
        options = {_text(each).upper() for each in self._values[:5] if len(_text(each)) < 5}
        if self.verb in _COUNTS or (self.verb == "ZADD" and "INCR" in options):
            is_window = self.path in _windows and self._step() == "1"
            is_bought = is_money or (upkeep <= _ALLOWANCES and self._step() != "1")
            return "read" if is_window or (is_upkeep and not is_bought) else "adds"
        if self.verb in _SETS:
            expires = self.verb == "SET" and options & {"EX", "PX", "EXAT", "PXAT"}
            return "read" if is_upkeep or expires else "same"
        if self.verb in ADDS:
            return "adds"
        return "read" if is_upkeep or _is_harmless(self.verb) else "unread"

    def _of_script(self) -> Nature:
        called = {name.upper() for name in _CALL.findall(self._script)}
        if not self._script or "" in called:
            return "doubtful"
        if called & ADDS == {"INCR"} and called & _EXPIRES:
            return "read"
        if called & ADDS and _BRANCH.search(self._script):
            return "marks" if called & _SETS and called & _TESTS else "doubtful"
        if called & ADDS:
            return "adds"
        if not all(name in _SETS or _is_harmless(name) for name in called):
            return "unread"
        return "same" if called & _SETS else "read"

    def command(self, nature: Nature) -> Command:
        attributes: Attributes = {names.VERB: self.verb, names.PATH: self.path, names.ROLE: "read"}
        if nature != "read":
            said = [self.verb, self._script, self._key, *map(_text, self._values)]
            content = digest((str(place), part) for place, part in enumerate(said))
            fields = safe_fields([*self._ids, *self._named_values()])
            attributes = {
                **attributes,
                names.ROLE: "effect",
                names.KEYLESS: nature != "marks",
                names.KEY: f"script:{content[:12]}" if nature == "marks" else None,
                names.IDEMPOTENT: nature == "same" or None,
                names.RECEIPT: nature == "doubtful" or None,
                names.CONTENT: content,
                names.FIELDS: fields,
                names.ROW_KEY: _own_ids(fields) if self.verb in _GATHERS else None,
            }
        return Command(attributes, self.verb in _SCRIPTS)

    def _step(self) -> str:
        if self.verb in ("INCR", "DECR") or not self._values:
            return "1"
        return _text(self._values[0 if self.verb == "ZINCRBY" else -1])

    def _named_values(self) -> Iterator[tuple[str, object]]:
        values = [_text(value) for value in self._values]
        if self.verb == "ZADD" and len(values) == 2:
            del values[0]
        if self.verb in _COUNTS and self.verb != "ZINCRBY":
            counted = next((part for part in reversed(self._shown) if part != "{id}"), "")
            step = f"-{self._step()}".removeprefix("--") if "DECR" in self.verb else self._step()
            yield "count" if self._step() == "1" else f"{counted}_change", step
        elif self.verb in ("XADD", "HSET", "HMSET"):
            start = _first_field(values) if self.verb == "XADD" else 0
            yield from zip(values[start::2], values[start + 1 :: 2], strict=False)
        elif len(values) == 1:
            yield "" if values[0].startswith(('{"', "{\n")) else "item", values[0]
        else:
            yield "items", values


def _own_ids(fields: Sequence[str] | None) -> str | None:
    """A set's member is a new one at each try if it has an id that is."""
    named = (field.partition("=")[0] for field in fields or ())
    return ",".join(n for n in named if read_name(n).meaning in ("bare-id", "fresh")) or None


def _is_harmless(verb: str) -> bool:
    return verb in _KEYLESS or bool(_HARMLESS.fullmatch(verb))


def _first_field(values: list[str]) -> int:
    """Where XADD's options and id end."""
    for number, value in enumerate(values):
        is_bound = number and values[number - 1].upper() in ("MAXLEN", "MINID", "LIMIT", "~", "=")
        if re.fullmatch(r"\*|\d+(-(\d+|\*))?", value) and not is_bound:
            return number + 1
    return 0


def _text(value: object) -> str:
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value).decode(errors="backslashreplace")
    return str(value)
