"""A refresh gives what a rebuild gives, and does no more than it must."""

import itertools
import os
import random
import sqlite3
import time
from contextlib import closing, suppress
from threading import Thread
from types import SimpleNamespace

import pytest
from langgraph.types import Command, interrupt

import twice
from tests.audit.engine.contents import contents
from tests.audit.engine.living_case import LivingCase
from tests.bench import chain, die, in_child
from twice_audit._case import find_case
from twice_audit._engine import pipeline, span_files, threads, workers
from twice_audit._index import writing
from twice_audit._index.reading import Index
from twice_audit._sources.provider_logs import tables
from twice_audit.model.errors import AuditError

# REFRESH_SEEDS=500 makes a long run of it.
SEEDS = range(int(os.environ["REFRESH_SEEDS"])) if "REFRESH_SEEDS" in os.environ else range(4, 10)


def paying(bench, subject):
    def pay(state):
        bench.pay(subject)

    return chain(pay)


def revision(path):
    with closing(Index(path)) as index:
        return index.revision()


def cut_short(case, path, share, monkeypatch):
    """Leaves what a first audit had kept after about that share of its steps."""
    keep, steps = writing.IndexWriter.keep, itertools.count()
    with closing(sqlite3.connect(path)) as db:
        [(last,)] = db.execute("SELECT count(*) + (SELECT count(*) FROM threads) FROM span_parts")

    def keeping(index):
        keep(index)
        if next(steps) >= share * last:
            raise InterruptedError

    writing.discard(path)
    with monkeypatch.context() as patched, suppress(InterruptedError):
        patched.setattr(writing, "KEEP_SECONDS", 0)
        patched.setattr(writing.IndexWriter, "keep", keeping)
        pipeline.refresh(case, path)


@pytest.mark.parametrize("seed", SEEDS)
def test_whatever_happens_a_refresh_gives_what_a_rebuild_gives(bench, tmp_path, monkeypatch, seed):
    """The refreshed index reads files in tiny parts, and now and then goes on from a killed one."""
    chance = random.Random(seed)
    case = LivingCase(bench, chance)
    clock = SimpleNamespace(time_ns=lambda: time.time_ns() + case.hours_later * 3600 * 10**9)
    monkeypatch.setattr(pipeline, "time", clock)
    monkeypatch.setattr(tables, "PART_ROWS", 2)
    part_bytes, happened = chance.choice([700, 5000, 20_000]), []
    for step in range(30):
        with monkeypatch.context() as small:
            small.setattr(span_files, "PART_BYTES", part_bytes)
            small.setattr(workers, "BATCH", 3)
            small.setattr(workers.Workers, "start_if_large", lambda *_: None)
            if step % 6 == 5:
                cut_short(find_case(bench.folder), tmp_path / "kept", chance.random(), monkeypatch)
            happened.append(case.change())
            if chance.random() < 0.3:
                case.export_log()
            pipeline.refresh(find_case(bench.folder), tmp_path / "kept")
        pipeline.refresh(find_case(bench.folder), tmp_path / str(step))
        kept, rebuilt = contents(tmp_path / "kept"), contents(tmp_path / str(step))
        for name in rebuilt:
            assert kept[name] == rebuilt[name], (name, happened)


def test_only_the_threads_that_changed_are_audited_again(bench, tmp_path, monkeypatch):
    for thread in "abc":
        bench.invoke(paying(bench, thread), {}, thread)
    case, path = find_case(bench.folder), tmp_path / "index"
    pipeline.refresh(case, path)
    first, audited, join = revision(path), [], threads.join_thread

    def noting(tree, history, *rest):
        audited.append(history.thread)
        return join(tree, history, *rest)

    monkeypatch.setattr(threads, "join_thread", noting)
    pipeline.refresh(case, path)
    assert (audited, revision(path)) == ([], first)
    bench.invoke(paying(bench, "a"), {}, "d")
    pipeline.refresh(case, path)
    assert audited == ["d"]
    assert revision(path) != first
    with closing(Index(path)) as index:
        verdicts = {each.thread: each.verdict for each in index.threads()}
    assert verdicts == {"a": "incident", "b": "at-risk", "c": "at-risk", "d": "incident"}


def test_a_key_collides_no_longer_once_its_first_user_is_gone(bench):
    for thread in "ab":

        def pay(state, subject=thread):
            with twice.effect("refund", subject, key="shared"):
                pass

        bench.invoke(chain(pay), {}, thread)
        twice.uninstrument()
        if thread == "a":
            (first,) = (bench.folder / "journal").iterdir()
        bench.instrument()
    assert "key-collision" in bench.audit("b").rules
    aside = first.rename(bench.folder / "aside")
    assert "key-collision" not in bench.audit("b").rules
    aside.rename(first)
    assert "key-collision" in bench.audit("b").rules


def test_a_parked_threads_key_expires_with_no_new_evidence(bench, monkeypatch):
    def pay(state):
        with twice.effect("refund", "order-1", key="k", provider="stripe"):
            pass
        interrupt("approve?")

    bench.invoke(chain(pay), {})
    for hours, is_unsafe in ((0, False), (25, True), (23, False)):
        now = time.time_ns() + hours * 3600 * 10**9
        monkeypatch.setattr(pipeline, "time", SimpleNamespace(time_ns=lambda now=now: now))
        assert ("unsafe-to-resume" in bench.audit().rules) == is_unsafe


def test_a_key_expires_though_an_earlier_key_of_its_effect_had(bench, monkeypatch):
    def park(thread):
        def pay(state):
            with twice.effect("refund", "order-1", key=thread, provider="stripe"):
                pass
            interrupt("approve?")

        bench.invoke(chain(pay), {}, thread)
        return chain(pay)

    def has_lapsed(at):
        monkeypatch.setattr(pipeline, "time", SimpleNamespace(time_ns=lambda: at + 86_400 * 10**9))
        return bench.audit("a").report.effects[0].key_lapsed

    graph = park("a")
    assert has_lapsed(between := time.time_ns())
    bench.invoke(graph, Command(resume="yes"), "a")
    park("b")
    assert [has_lapsed(between), has_lapsed(time.time_ns())] == [False, True]


def test_damage_falls_on_a_thread_that_was_at_work_since_an_earlier_part(bench, monkeypatch):
    def busy(state):
        for thread in "bc":
            other = Thread(target=bench.invoke, args=(chain(lambda state: None), {}, thread))
            other.start()
            other.join()

    bench.invoke(chain(busy), {}, "a")
    (file,) = (bench.folder / "journal").iterdir()
    lines = file.read_bytes().splitlines(keepends=True)
    own = b'"gen_ai.conversation.id","value":{"stringValue":"c"}'
    lines.insert(max(n for n, line in enumerate(lines) if own in line), b"junk\n")
    file.write_bytes(b"".join(lines))
    monkeypatch.setattr(span_files, "PART_BYTES", len(file.read_bytes()) // 6)
    verdicts = [bench.audit(thread).verdict for thread in "abc"]
    assert verdicts == ["inconclusive", "clean", "inconclusive"]


@pytest.mark.parametrize("before", ["nothing", "an audit", "an audit under other settings"])
@pytest.mark.parametrize("stage", ["Auditing threads", "Counting effects", "Summing up"])
def test_an_audit_that_is_killed_leaves_an_index_for_the_next(
    bench, tmp_path, monkeypatch, stage, before
):
    # So that pages are written before the commit.
    monkeypatch.setattr(writing, "_CACHE_KIB", 1)
    monkeypatch.setattr(writing, "KEEP_SECONDS", 0)
    bench.invoke(paying(bench, "a"), {}, "a")
    case, path = find_case(bench.folder, provider_logs=[bench.log]), tmp_path / "index"
    if before != "nothing":
        pipeline.refresh(case if before == "an audit" else find_case(bench.folder), path)
        old = contents(path)
    bench.invoke(paying(bench, "a"), {}, "b")
    assert (
        in_child(lambda: pipeline.refresh(case, path, lambda at, *_: at == stage and die())) == -9
    )
    if before == "nothing":
        with pytest.raises(AuditError, match="cut short"):
            Index(path)
    else:
        assert contents(path) == old
    for _ in range(2):
        bench.invoke(paying(bench, "a"), {}, "a")
        pipeline.refresh(case, path)
        pipeline.refresh(case, rebuilt := tmp_path / f"rebuilt-{_}")
        assert contents(path) == contents(rebuilt)
    assert not list(tmp_path.glob("index.next*"))


@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_a_killed_audit_keeps_its_threads_unless_they_change(
    bench, tmp_path, monkeypatch, is_rebuilt
):
    for thread in "abcde":
        bench.invoke(paying(bench, thread), {}, thread)
    case, path = find_case(bench.folder), tmp_path / "index"
    if is_rebuilt:
        pipeline.refresh(find_case(bench.folder, provider_logs=[bench.log]), path)
    monkeypatch.setattr(writing, "KEEP_SECONDS", 0)
    monkeypatch.setattr(workers, "BATCH", 1)
    audited, fatal, join = [], ["d"], threads.join_thread

    def noting(tree, history, *rest):
        if history.thread in fatal:
            die()
        audited.append(history.thread)
        return join(tree, history, *rest)

    monkeypatch.setattr(threads, "join_thread", noting)
    assert in_child(lambda: pipeline.refresh(case, path)) == -9
    fatal.clear()
    with closing(sqlite3.connect(bench.database)) as database, database:
        database.execute("DELETE FROM writes WHERE thread_id = 'b'")
    pipeline.refresh(case, path)
    assert audited == ["b", "d", "e"]
    pipeline.refresh(case, tmp_path / "rebuilt")
    assert contents(path) == contents(tmp_path / "rebuilt")


def test_the_old_audit_can_be_read_all_through_a_refresh(bench, tmp_path):
    bench.invoke(paying(bench, "a"), {}, "a")
    case, path = find_case(bench.folder), tmp_path / "index"
    pipeline.refresh(case, path)
    before, seen = contents(path), []
    bench.invoke(paying(bench, "a"), {}, "b")
    pipeline.refresh(case, path, lambda *_: seen.append(contents(path)))
    assert len(seen) >= 4
    assert all(each == before for each in seen)
    assert contents(path)["totals"].threads == 2
