"""Rotation, pruning and forgetting beside writers, a collector and audits, and under kills."""

import itertools
import os
import shutil
import signal
import threading

import pytest

import twice
from tests.audit.prune.cases import LATER, alarms, forget, holders, journal_text, prune, verdicts
from tests.bench import chain, die, in_child
from tests.closing import audited, finding, mark, refund
from tests.collect.collecting import contents, until
from twice import _journal
from twice_audit import actions
from twice_audit._case import find_case
from twice_audit._opening import open_index


@pytest.fixture
def small_files(monkeypatch):
    monkeypatch.setattr(_journal, "FULL_BYTES", 20_000)


def pays(bench, *numbers):
    for number in numbers:
        refund(bench, f"t{number}", f"order-{number}", key=f"refund:{number}")


def in_order(folder):
    return sorted(folder.glob("2*.jsonl"), key=lambda file: file.stat().st_mtime_ns)


def killed_at(step, action):
    """Kills it just before its nth change to the disk. Whether it got that far."""

    def run():
        count = itertools.count()

        def dying(call):
            return lambda *args, **more: die() if next(count) == step else call(*args, **more)

        for name in ("replace", "unlink", "fsync", "fdatasync"):
            setattr(os, name, dying(getattr(os, name)))
        _journal._sync = os.fdatasync
        action()

    status = in_child(run)
    assert status in (0, -signal.SIGKILL)
    return bool(status)


def test_rotation_is_no_gap_and_any_missing_file_is(small_files, bench):
    pays(bench, *range(6))
    twice.uninstrument()
    files = in_order(bench.folder / "journal")
    assert len(files) >= 4
    assert alarms(bench.folder) == []
    for is_compacted in (False, True):
        for file in files:
            shutil.rmtree(bench.folder / "seen")
            file.rename(aside := bench.folder / "aside")
            assert any(file.name in f["message"] for f in audited(bench.folder)["findings"])
            aside.rename(file)
        prune(bench.folder, *[LATER] * is_compacted)
        assert alarms(bench.folder) == []


def test_an_async_app_rotates_too_and_so_does_a_quiet_one(monkeypatch, bench):
    async def note(state):
        pass

    monkeypatch.setattr(_journal, "FULL_SECONDS", 0)
    bench.ainvoke(chain(note), {})
    until(lambda: len(in_order(bench.folder / "journal")) > 1)
    twice.uninstrument()
    assert (verdicts(bench.folder), alarms(bench.folder)) == ({"t": "clean"}, [])


def test_a_kill_during_a_rotation_is_no_loss(small_files, tmp_path):
    def write(folder):
        twice.instrument(folder / "journal")
        for _ in range(4):
            chain(lambda state: None).compile().invoke({}, {"configurable": {"thread_id": "t"}})

    for step in itertools.count():
        was_killed = killed_at(step, lambda: write(tmp_path / str(step)))  # noqa: B023
        if step and not was_killed:
            break
        if step:
            assert ("evidence-gap",) not in alarms(tmp_path / str(step))
    assert step > 3


@pytest.mark.parametrize("command", ["prune", "forget"])
def test_a_kill_at_any_step_leaves_a_true_audit_and_the_command_finishes(case, tmp_path, command):
    def run():
        if command == "prune":
            actions.prune(find_case(case), 2**62, is_real=True)
        else:
            actions.forget(find_case(case), "alice-7", is_real=True)

    mark(case, finding(case)["id"], "confirmed", why="Unlike alice-7.")
    before, copy = alarms(case), shutil.copytree(case, tmp_path / "copy")
    for step in itertools.count():
        if not killed_at(step, run):
            break
        assert alarms(case) == before
        run()
        assert alarms(case) == before
        assert "alice-7" not in verdicts(case)
        assert not list(case.rglob(".twice-*.part"))
        if command == "forget":
            assert holders(case, "alice") == []
        shutil.rmtree(case)
        shutil.copytree(copy, case)
    assert step > 5


def test_beside_a_writer_a_collector_and_audits(small_files, collector, bench):
    case, journal = collector.case, bench.folder / "journal"
    stop, gaps = threading.Event(), []

    def write():
        twice.instrument(journal, forward=collector.url)
        for number in range(24):
            chain(lambda state: bench.pay(f"order-{number}", key=str(number))).compile().invoke(  # noqa: B023
                {}, {"configurable": {"thread_id": f"t{number}"}}
            )
        twice.uninstrument()

    def audit():
        while not stop.is_set():
            with open_index(find_case(case)) as index:
                gaps.extend(f.what for f in index.findings() if "at work" not in f.what)

    writer, auditor = threading.Thread(target=write), threading.Thread(target=audit)
    writer.start()
    until(lambda: len(collector.files()) > 2)
    auditor.start()
    try:
        actions.forget(find_case(case), "t0", is_real=True)
        while writer.is_alive():
            for folder in (case, bench.folder):
                actions.prune(find_case(folder), is_real=True)
    finally:
        writer.join()
        stop.set()
        auditor.join()
    prune(case)
    assert not [gap for gap in gaps if any(w in gap for w in ("chain", "since an", "be read"))]
    assert verdicts(case) == {f"t{number}": "clean" for number in range(1, 24)}
    assert alarms(case) == alarms(bench.folder) == []


def test_a_file_that_is_not_yet_forwarded_is_left_and_one_sent_again_adds_nothing(collector, bench):
    case, journal = collector.case, bench.folder / "journal"
    twice.instrument(journal, forward=collector.url)
    pays(bench, 1, 2)
    twice.uninstrument()
    (sent,) = journal.glob("*.sent")
    sent.unlink()
    original = contents(journal)
    assert "still being written or forwarded" in prune(bench.folder)
    assert contents(journal) == original
    forget(case, "t1")
    received = journal_text(case)
    twice.instrument(journal, forward=collector.url)
    until(sent.exists)
    assert journal_text(case) == received


def test_a_worker_that_was_given_up_can_still_send_the_rest(collector, bench):
    pays(bench, 1, 2)
    twice.uninstrument()
    ((name, content),) = contents(bench.folder / "journal").items()
    half = content.index(b"\n", len(content) // 3) + 1
    collector.post(content[:half], f"/v1/journals/{name}?offset=0&progress=current")
    next(collector.received.glob("*.open")).unlink()
    assert "compact 1 file" in prune(collector.case)
    collector.post(content, f"/v1/journals/{name}?offset=0&progress=ended")
    assert journal_text(collector.case) == content
