import json
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.audit.history.graphs import Desk, chain, says
from twice_audit._history.history import read_histories
from twice_audit._history.state import ThreadState
from twice_audit._settings import StateSettings
from twice_audit._sources.checkpoints import open_store
from twice_audit.model.errors import AuditError

# Copies thread "t" once for each line that it is sent, and keeps its log open.
WRITER = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
for name in sys.stdin:
    db.execute("INSERT INTO checkpoints SELECT ?, checkpoint_ns, checkpoint_id,"
        " parent_checkpoint_id, type, checkpoint, metadata FROM checkpoints WHERE thread_id = 't'",
        (name.strip(),))
    print(flush=True)
"""


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "odd ?#%41 é.sqlite"
    Desk(path).run(chain(a=says("a"), b=says("b")))
    return path


@pytest.fixture
def writer(path):
    command = [sys.executable, "-c", WRITER, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield process
        process.kill()


def add_thread(writer, name):
    writer.stdin.write(f"{name}\n".encode())
    writer.stdin.flush()
    writer.stdout.readline()


def execute(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def histories(path):
    with open_store(str(path)) as store:
        found = store.read_versioned(list(store.threads()))
        return {
            stored.thread: read_histories([stored], StateSettings())[0].made()
            for _, stored in found
        }


def files(path):
    return {file.name: file.read_bytes() for file in path.parent.iterdir()}


@pytest.mark.parametrize("condition", ["closed", "live", "killed", "lone-wal"])
def test_reads_everything_and_changes_no_byte(path, writer, condition):
    add_thread(writer, "u")
    if condition == "closed":
        writer.stdin.close()
        writer.wait()
    elif condition != "live":
        writer.kill()
        writer.wait()
    if condition == "lone-wal":
        path.with_name(f"{path.name}-shm").unlink()
    before = files(path)
    assert {t: len(h.checkpoints) for t, h in histories(path).items()} == {"t": 4, "u": 4}
    assert files(path) == before


def versions(store):
    threads = list(store.threads())
    return dict(zip(threads, store.versions(threads), strict=True))


@pytest.mark.parametrize("is_indexed", [True, False])
@pytest.mark.parametrize("size", [10, 100_000])
@pytest.mark.parametrize(
    ("table", "column"),
    [("checkpoints", "checkpoint"), ("checkpoints", "metadata"), ("writes", "value")],
)
def test_a_version_changes_with_any_byte(path, writer, table, column, size, is_indexed):
    add_thread(writer, "u")
    seen = []
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        if not is_indexed:
            db.executescript(
                f"CREATE TABLE bare AS SELECT * FROM {table}; DROP TABLE {table};"
                f"ALTER TABLE bare RENAME TO {table}"
            )
        for last in (b"a", b"b"):
            db.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = 2", (bytes(size) + last,))
            with open_store(str(path)) as store:
                seen.append(versions(store))
    assert [seen[0][thread] == seen[1][thread] for thread in "tu"] == [False, True]


@pytest.mark.parametrize(
    "edit",
    [
        "writes SET idx = idx",
        "writes SET value = NULL",
        "writes SET value = 7",
        "writes SET value = zeroblob(9000)",
        f"writes SET value = x'00c1{'ff' * 40}00'",
        "writes SET channel = 'a\"],[\\é' || char(0, 31)",
        "writes SET channel = CAST(channel AS BLOB)",
        "writes SET type = NULL, idx = 'seven'",
        "checkpoints SET metadata = CAST(metadata AS TEXT), parent_checkpoint_id = ''",
        "checkpoints SET metadata = zeroblob(9000)",
    ],
    ids=lambda edit: edit[:40],
)
def test_rows_that_come_with_their_version_are_the_same_rows(path, edit):
    execute(path, f"UPDATE {edit} WHERE rowid = 1")
    with open_store(str(path)) as store:
        threads = ["unknown", "t"]
        apart = zip(store.versions(threads), store.read_many(threads), strict=True)
        assert list(store.read_versioned(threads)) == list(apart)


def test_notices_a_writer_that_starts_later(path, writer):
    with open_store(str(path)) as store:
        before = versions(store)
        add_thread(writer, "u")
        after = versions(store)
        assert (after["t"], len(store.read("u").checkpoints)) == (before["t"], 4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "does not exist"),
        (lambda path: path.mkdir(), "is not a file"),
        (lambda path: path.touch(), "is empty"),
        (lambda path: path.write_text("id,amount\n" * 50), "not a readable SQLite"),
        (lambda path: execute(path, "CREATE TABLE other (a)"), "no `checkpoints` table"),
        (lambda path: execute(path, "CREATE TABLE checkpoints (epoch)"), "not LangGraph's"),
    ],
)
def test_refuses_what_is_not_a_checkpoint_database(tmp_path, make, message):
    make(tmp_path / "x")
    before = list(tmp_path.iterdir())
    with pytest.raises(AuditError, match=message):
        open_store(str(tmp_path / "x"))
    assert list(tmp_path.iterdir()) == before


def test_reads_tables_that_have_no_index(path):
    expected = histories(path)
    for table in ("checkpoints", "writes"):
        copy = f"CREATE TABLE c AS SELECT * FROM {table}; DROP TABLE {table}"
        execute(path, f"{copy}; ALTER TABLE c RENAME TO {table}")
    assert histories(path) == expected


@pytest.mark.parametrize("content", ["x'c1'", "NULL", "7", f"x'81a176{'91' * 100_000}00'"], ids=len)
def test_a_damaged_row_is_a_gap(path, content):
    execute(path, f"UPDATE checkpoints SET checkpoint = {content} WHERE rowid = 3")
    history = histories(path)["t"]
    assert [gap.name for gap in history.gaps] == ["unreadable-damaged"]
    assert ([entry.text for entry in history.trail], history.rewrites) == (["a", "b"], ())


def test_pruned_history_is_a_gap_and_writes_in_flight_are_not(path):
    execute(path, "DELETE FROM checkpoints WHERE rowid > 2")
    assert histories(path)["t"].gaps == ()
    execute(path, "DELETE FROM checkpoints WHERE rowid = 1")
    assert [gap.name for gap in histories(path)["t"].gaps] == ["unsaved-steps"]


def test_a_damaged_page_never_passes_for_a_whole_thread(path, writer, tmp_path):
    for number in range(40):
        add_thread(writer, f"u{number}")
    writer.stdin.close()
    writer.wait()
    content = path.read_bytes()
    for start in range(4096, len(content), 4096):
        (tmp_path / "copy").write_bytes(content[:start] + bytes(4096) + content[start + 4096 :])
        found = histories(tmp_path / "copy")
        assert len(found) == 41
        assert all(history.gaps or len(history.checkpoints) == 4 for history in found.values())


def test_no_damage_to_a_value_crashes_the_reader(path, tmp_path):
    chance = random.Random(1)

    def spoil(content):
        content = bytearray(content)
        if content and chance.random() < 0.4:
            content[chance.randrange(len(content))] = chance.randrange(256)
        return bytes(content)

    for _ in range(60):
        copy = shutil.copy(path, tmp_path / "copy")
        with closing(sqlite3.connect(copy, isolation_level=None)) as connection:
            connection.create_function("spoil", 1, spoil)
            connection.execute("UPDATE writes SET value = spoil(ifnull(value, x''))")
            connection.execute("UPDATE checkpoints SET checkpoint = spoil(checkpoint)")
        with open_store(str(copy)) as store:
            stored = store.read("t")
            state = ThreadState(stored, read_histories([stored], StateSettings())[0].made())
            assert len([state.step(row.checkpoint.id) for row in state.tree()]) == 4
            assert len(state.trail_steps()) == 4


def test_reads_the_schema_of_2024(tmp_path):
    message = {"lc": 1, "type": "constructor", "id": ["langchain", "AIMessage"]}
    values = {"messages": [message | {"kwargs": {"content": "hello"}}]}
    body = json.dumps({"v": 1, "ts": "2024-06-14T09:14:45+00:00", "channel_values": values})
    execute(
        tmp_path / "old",
        "CREATE TABLE checkpoints (thread_id, thread_ts, parent_ts, checkpoint, metadata);"
        f"""INSERT INTO checkpoints VALUES ('t', 'a', NULL, '{body}', '{{"step": -1}}')""",
    )
    with Desk(tmp_path / "old").state() as state:
        (said,) = state.conversations()[0].messages
    assert (said.role, said.content.data) == ("assistant", "hello")
