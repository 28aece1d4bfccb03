"""Targets on the audit's side. Each spoils some evidence, and runs the commands on it."""

import asyncio
import gzip
import hashlib
import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import msgspec
import psycopg
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.closing import command
from tests.fuzz import mutations as spoil
from tests.fuzz.samples import JOURNAL, chained, named, samples
from twice.formats.profiles import load_profiles
from twice_audit._collect.encodings import JSON, PROTOBUF
from twice_audit._collect.routes import Receiver
from twice_audit._collect.store import Store
from twice_audit._sources.spans.compacted import blocks

STORED = Path(__file__).parents[1] / "stored"
PAID_TWICE = {"declared", "undeclared"}
_VALUES = ("checkpoint", "metadata", "value")
# Each table's columns of values, and some of the rest.
_IN_POSTGRES = {
    "checkpoints": (["checkpoint", "checkpoint", "metadata"], ["parent_checkpoint_id"]),
    "checkpoint_blobs": (["blob"], ["channel", "version", "type"]),
    "checkpoint_writes": (["blob"], ["checkpoint_id", "task_id", "idx", "channel", "type"]),
}


def journals(random, folder):
    lines, way = samples()["case/journal"].splitlines(), random.random()
    is_damaged = way >= 0.7
    content = _damaged(random, lines) if is_damaged else chained(_of_spans(random, lines, most=30))
    (folder / "journal").mkdir()
    (folder / "journal" / JOURNAL).write_bytes(content)
    flags = _with(folder, "checkpoints") if is_damaged or random.random() < 0.5 else []
    flags += _with(folder, "provider-log") if way < 0.3 else []
    return _audit(random, folder, *flags, never_clean=PAID_TWICE if is_damaged else ())


def checkpoints(random, folder):
    (path := folder / "checkpoints.sqlite").write_bytes(whole := samples()["case/checkpoints"])
    way, never_clean = random.random(), ()
    if way < 0.1:
        path.write_bytes(spoil.of_bytes(random, whole))
    elif way < 0.2:
        _cut_values(random, path, "agent")
        never_clean = {"agent"}
    elif way < 0.6:
        _spoil_states(random, path)
    else:
        _spoil_rows(random, path, most=30)
    spans = _with(folder, "spans") if way > 0.2 and random.random() < 0.3 else []
    log = _with(folder, "provider-log") if way > 0.2 and random.random() < 0.3 else []
    return _audit(random, "--checkpoints", path, *spans, *log, never_clean=never_clean)


def postgres(url, random, _):
    """The same threads, as JSONB and a blob for each channel."""
    way, never_clean = random.random(), ()
    with psycopg.connect(url, autocommit=True) as db:
        for table in _IN_POSTGRES:
            db.execute(f"TRUNCATE {table}; INSERT INTO {table} TABLE sound_{table}")
        if way < 0.1:
            never_clean = {"agent"}
            for table in ("checkpoint_blobs", "checkpoint_writes"):
                cut = f"UPDATE {table} SET blob = substr(blob, 1, %s %% length(blob))"
                mine = "thread_id = 'agent' AND type = 'msgpack'"
                db.execute(f"{cut} WHERE {mine}", [random.randrange(10**4)])
        for _ in range(random.randint(1, 30) * (way >= 0.1)):
            _spoil_postgres_row(random, db)
    return _audit(random, "--checkpoints", url, never_clean=never_clean)


def _spoil_postgres_row(random, db):
    table = random.choice([*_IN_POSTGRES])
    values, others = _IN_POSTGRES[table]
    column = random.choice(values * 10 + others)
    is_json = column in ("checkpoint", "metadata")
    read = f"convert_to({column}::text, 'UTF8')" if is_json else column
    rows = db.execute(f"SELECT ctid::text, {read} FROM {table} ORDER BY ctid").fetchall()
    place, cell = rows[at := random.randrange(len(rows))]
    cell = _spoilt_cell(random, cell, rows[at - random.randint(0, 2)][1])
    given = "convert_from(%s, 'UTF8')::jsonb" if is_json else "%s"
    # The server keeps out what its types cannot hold.
    with suppress(psycopg.DatabaseError, UnicodeError):
        db.execute(f"UPDATE {table} SET {column} = {given} WHERE ctid = %s::tid", (cell, place))


def spans(random, folder):
    name = random.choice([name for name in samples() if name.startswith("spans/")])
    content, way = samples()[name], random.random()
    if way < 0.8:
        content = b"\n".join(_of_spans(random, content.splitlines(), most=10))
    elif way < 0.85:
        content = spoil.stretched(random, content)
    elif way < 0.99:
        content = spoil.of_bytes(random, random.choice([bytes, _gzipped])(content))
    else:
        content = spoil.bomb()
    (folder / "spans.json").write_bytes(content)
    (database := folder / "db.sqlite").write_bytes(samples()[f"traced/{name.split('/')[1]}"])
    flags = ["--checkpoints", database] * (way >= 0.8 or random.random() < 0.5)
    never_clean = {"unguarded"} if way >= 0.8 else ()
    return _audit(random, "--spans", folder / "spans.json", *flags, never_clean=never_clean)


def exports(random, folder):
    if random.random() < 0.1:
        return _spoilt_record(random, folder)
    name = random.choice([name for name in samples() if name.startswith("exports/")])
    content = samples()[name]
    for _ in range(random.randint(1, 3)):
        content = _of_file(random, name, content)
    (path := folder / Path(name).name).write_bytes(content)
    return _audit(random, "--spans", STORED / "format-1/case/journal", "--provider-log", path)


def _spoilt_record(random, folder):
    """A payment whose time or sum cannot be read was made all the same."""
    rows = [line.split(",") for line in samples()["exports/plain.csv"].decode().splitlines()]
    place = rows[0].index(random.choice(["created", "amount", "currency"]))
    random.choice(rows[1:])[place] = random.choice(spoil.TEXTS)
    (path := folder / "log.csv").write_text("\n".join(map(",".join, rows)), errors="surrogatepass")
    return _audit(random, *_with(folder, "spans"), "--provider-log", path, never_clean=PAID_TWICE)


def packs(random, folder):
    whole = random.choice(sorted(STORED.glob("*/pack.zip"))).read_bytes()
    files, path = spoil.members(whole), folder / "pack.zip"
    if random.random() < 0.2:
        # The directory is at its end.
        at = random.choice([0, len(whole) - 1000])
        path.write_bytes(whole[:at] + spoil.of_bytes(random, whole[at:]))
        return _outcome(_ran("verify", path))
    read = [name for name in files if not name.endswith((".md", ".html", ".xlsx"))]
    name = random.choice([*read, "manifest.json", "workpaper.xlsx"])
    if name.endswith(".sqlite"):
        (database := folder / "packed.sqlite").write_bytes(before := files[name])
        _spoil_rows(random, database, most=3)
        files[name] = database.read_bytes()
    elif random.random() < 0.05:
        files[random.choice(["../x", f"{name}/x", "x" * 300, "evidence", "é\n"])] = before = b"x"
    else:
        files[name] = _of_file(random, name, before := files[name])
    is_sealed = name == "manifest.json" or random.random() < 0.9
    if is_sealed and name != "manifest.json":
        old, new = (hashlib.sha256(each).hexdigest().encode() for each in (before, files[name]))
        files["manifest.json"] = files["manifest.json"].replace(old, new)
    path.write_bytes(spoil.zipped(files))
    if is_sealed and random.random() < 0.5:
        return _audit(random, path)
    ran = _ran("verify", path)
    is_altered = files != spoil.members(whole) and name != "manifest.jws"
    assert ran.status or is_sealed or not is_altered, "an altered pack was verified"
    return _outcome(ran)


def collector(random, folder):
    """Whatever it takes in, the case can still be audited."""
    receiver = Receiver(store := Store(folder), None, load_profiles({}, {}))
    with closing(store):
        statuses = [asyncio.run(_post(receiver, *_delivery(random))) for _ in range(6)]
    assert set(statuses) <= {200, 400, 409, 413}, statuses
    ran = _ran("audit", folder, "--format=json")
    assert ran.status != 2 or "holds no thread" in ran.err, ran.err
    return "result" if 200 in statuses else "refusal"


def _delivery(random):
    way, headers = random.random(), {"content-type": JSON}
    own = samples()["case/journal"].splitlines()
    if way < 0.25:
        lines = own[: random.randrange(1, 30)]
        body = chained(_of_spans(random, lines, most=3)) if way < 0.12 else _damaged(random, lines)
        offset = random.choice([0] * 30 + [1, 2**63, *spoil.TEXTS[:12]])
        path = f"/v1/journals/2026-{random.randrange(9)}.jsonl?offset={offset}&progress=ended"
        return path, headers, body
    lines = random.choice([own, *(s.splitlines() for s in named("spans/") if b"\n" in s)])
    at = random.randrange(len(lines))
    groups = [group for line in lines[at : at + 8] for group in json.loads(line)["resourceSpans"]]
    body = json.dumps({"resourceSpans": groups}).encode()
    for _ in range(random.randint(1, 3)):
        body = spoil.of_json(random, body)
    if way < 0.5:
        with suppress(json_format.ParseError, ValueError, TypeError, SystemError):
            body = _as_protobuf(body)
            headers["content-type"] = PROTOBUF
    if random.random() < 0.2:
        body = spoil.bomb() if random.random() < 0.03 else _gzipped(body)
        headers["content-encoding"] = "gzip"
    return "/v1/traces", headers, spoil.of_bytes(random, body) if random.random() < 0.2 else body


def _as_protobuf(text):
    """Hex reads as base64 too, and makes ids half as long again."""
    request = json_format.Parse(text, ExportTraceServiceRequest(), ignore_unknown_fields=True)
    for span in (s for g in request.resource_spans for c in g.scope_spans for s in c.spans):
        span.trace_id, span.span_id = span.trace_id[:16], span.span_id[:8]
        span.parent_span_id = span.parent_span_id[:8]
    return request.SerializeToString()


async def _post(app, target, headers, body):
    path, _, query = target.partition("?")
    sent = []

    async def receive():
        return {"type": "http.request", "body": body}

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": "POST", "path": path, "query_string": query.encode()}
    scope["headers"] = [(name.encode(), value.encode()) for name, value in headers.items()]
    await app(scope, receive, send)
    return sent[0]["status"]


def _gzipped(content):
    return gzip.compress(content, 1, mtime=0)


def _of_spans(random, lines, most):
    if random.random() < 0.4:
        return _of_lines(random, lines, most)
    text = b"\n".join(lines)
    for _ in range(random.randint(1, most // 2)):
        text = spoil.of_attribute(random, text) if len(text) < 10 * spoil.LONG else text
    return text.split(b"\n")


def _of_lines(random, lines, most):
    """Of JSON Lines, which stay well formed."""
    lines = list(lines)
    for _ in range(random.randint(1, most)):
        at, donors = random.randrange(len(lines)), []
        with suppress(ValueError, RecursionError):
            donors.append(json.loads(lines[at - random.randint(0, min(at, 4))]))
        lines[at] = spoil.of_json(random, lines[at], donors)
    return lines


def _damaged(random, lines):
    """As a disk or a copy leaves a journal, compacted or not."""
    lines, at = [line + b"\n" for line in lines], random.randrange(len(lines))
    way = random.random()
    if way < 0.4:
        lines[at : at + random.choice([1, 2, 9])] = random.choice([[], [random.choice(lines)]])
        return b"".join(lines)
    if way < 0.5:
        return spoil.stretched(random, b"".join(lines))
    return spoil.of_bytes(random, b"".join(blocks(lines) if way < 0.65 else lines))


def _of_file(random, name, content):
    way = random.random()
    if way < 0.1:
        return spoil.of_bytes(random, content)
    if name.endswith(".xlsx") and content.endswith(bytes(4)):
        with suppress(Exception):
            parts = spoil.members(content)
            part = random.choice([*parts, *(each for each in parts if "sheet" in each)] * 2)
            change = spoil.stretched if way < 0.2 else spoil.of_pieces
            return spoil.zipped(parts | {part: change(random, parts[part])})
    if way < 0.2:
        return spoil.stretched(random, content)
    if name.endswith(".jsonl") and content.strip():
        return chained(_of_lines(random, content.splitlines(), most=3))
    if name.endswith(".json"):
        return spoil.of_json(random, content)
    is_a_table = name.endswith(".csv") and way > 0.4 and len(content) < 10_000
    return (spoil.of_table if is_a_table else spoil.of_pieces)(random, content)


def _spoil_rows(random, path, most):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("PRAGMA synchronous = OFF")
        for _ in range(random.randint(1, most)):
            table = random.choice(["checkpoints", "writes"])
            found = db.execute(f"SELECT rowid, * FROM {table}")
            columns, rows = [column[0] for column in found.description], found.fetchall()
            row = rows[at := random.randrange(len(rows))]
            values = [n for n, name in enumerate(columns) if name in _VALUES]
            place = random.choice([*values * 20, *range(1, len(columns))])
            cell = _spoilt_cell(random, row[place], rows[at - random.randint(0, 2)][place])
            with suppress(sqlite3.IntegrityError, UnicodeError, OverflowError):
                change = f"UPDATE {table} SET {columns[place]} = ? WHERE rowid = ?"
                db.execute(change, (cell, row[0]))


def _spoilt_cell(random, cell, neighbour):
    if not isinstance(cell, bytes) or random.random() < 0.02:
        odd = random.choice([*spoil.TEXTS, *spoil.NUMBERS, None, b"\xff", "json", "pickle"])
        return random.choice([neighbour, odd])
    if random.random() < 0.1:
        return spoil.of_bytes(random, cell)
    if cell.startswith(b'{"'):
        return spoil.of_json(random, cell)
    try:
        donors = [spoil.unpacked(neighbour)]
    except (msgspec.DecodeError, ValueError, TypeError, RecursionError):
        donors = []
    return spoil.of_msgpack(random, cell, donors)


def _spoil_states(random, path):
    with closing(sqlite3.connect(path)) as db, db:
        for (thread,) in db.execute("SELECT DISTINCT thread_id FROM writes ORDER BY 1").fetchall():
            cells = _cells(db, thread)
            with suppress(RecursionError, TypeError):
                spoilt = spoil.of_all_copies(random, list(cells.values()))
                _put(db, dict(zip(cells, spoilt, strict=True)))


def _cut_values(random, path, thread):
    """What is cut short never decodes, so there is no doubt that it is damaged."""
    with closing(sqlite3.connect(path)) as db, db:
        cells = [each for each in _cells(db, thread).items() if random.random() < 0.5]
        _put(db, {place: cell[: random.randrange(len(cell))] for place, cell in cells})


def _cells(db, thread):
    return {
        (table, column, row): cell
        for table, column in (("checkpoints", "checkpoint"), ("writes", "value"))
        for row, cell in db.execute(
            f"SELECT rowid, {column} FROM {table} WHERE thread_id = ? AND type = 'msgpack'",
            (thread,),
        )
    }


def _put(db, cells):
    for (table, column, row), cell in cells.items():
        db.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (cell, row))


def _with(folder, flag):
    """The sound evidence that goes with what was spoilt."""
    name = {"checkpoints": "case/checkpoints", "spans": "case/journal"}.get(flag)
    (path := folder / f"sound-{flag}").write_bytes(samples()[name or "exports/plain.csv"])
    return [f"--{flag}", path]


def _audit(random, *evidence, never_clean=()):
    ran = _ran("audit", *evidence, "--format=json")
    if ran.status == 2:
        return "refusal"
    audit = json.loads(ran.out)
    has_own_gap = any(f["rule"] == "evidence-gap" and not f["threads"] for f in audit["findings"])
    clean = {each["thread"] for each in audit["threads"] if each["verdict"] == "clean"}
    assert has_own_gap or clean.isdisjoint(never_clean), "a thread that paid twice is clean"
    assert ran.status or not never_clean, "a case that paid twice passes"
    if random.random() < 0.3:
        thread = random.choice(audit["threads"] or [{}]).get("thread", "")
        where = evidence if str(evidence[0]).startswith("--") else ("--case", *evidence)
        _ran(*random.choice([("audit", *evidence), ("show", *where, "--", thread)]))
    return "result"


def _ran(*arguments):
    ran = command(*arguments)
    assert "Traceback (most" not in ran.err, ran.err
    assert ran.status != 2 or ran.err.startswith("twice: "), ran.err
    return ran


def _outcome(ran):
    return "refusal" if ran.status == 2 else "result"
