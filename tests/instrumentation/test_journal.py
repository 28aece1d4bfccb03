"""The journal under kills, forks, threads, signals and a full disk."""

import os
import resource
import shutil
import signal
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import twice
from tests.bench import chain, config, die, in_child
from tests.instrumentation.journals import ended, records
from twice import _journal
from twice_audit._sources.journal import Damage, JournalFile


def declare(subject="s"):
    with twice.effect("notice", subject):
        pass


def damage(folder):
    files = folder.glob("*.jsonl")
    return [
        item for f in files for item in JournalFile(f, [], named=False) if isinstance(item, Damage)
    ]


def test_a_request_is_synced_before_it_leaves_and_a_node_is_not(bench, monkeypatch):
    synced = []
    monkeypatch.setattr(_journal, "_sync", lambda fd: synced.append(len(bench.provider.received)))

    def pay(state):
        assert not synced
        bench.pay()

    bench.invoke(chain(pay), {})
    assert set(synced) == {0}


def test_a_kill_leaves_the_start_record(tmp_path):
    def killed():
        with twice.effect("refund", "order-1"):
            die()

    twice.instrument(tmp_path)
    assert in_child(killed) == -signal.SIGKILL
    assert ([r["name"] for r in records(tmp_path)], ended(tmp_path)) == (["effect refund"], [])


def test_many_threads_keep_one_chain(tmp_path):
    twice.instrument(tmp_path)
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(declare, range(400)))
    assert (len(ended(tmp_path)), len(list(tmp_path.iterdir())), damage(tmp_path)) == (400, 1, [])


def test_children_forked_beside_a_busy_thread_get_their_own_files(tmp_path):
    twice.instrument(tmp_path)
    declare()
    stop = threading.Event()

    def busy():
        while not stop.is_set():
            declare()

    def child():
        signal.alarm(20)
        declare("child")

    thread = threading.Thread(target=busy)
    thread.start()
    try:
        statuses = [in_child(child) for _ in range(10)]
    finally:
        stop.set()
        thread.join()
    spans = ended(tmp_path)
    assert (statuses, len(list(tmp_path.iterdir())), damage(tmp_path)) == ([0] * 10, 11, [])
    assert len({span["spanId"] for span in spans}) == len(spans)


def test_a_signal_handler_may_record_in_the_middle_of_a_write(tmp_path, monkeypatch):
    twice.instrument(tmp_path)
    hash_line = _journal.chained_line

    def interrupted(*parts):
        monkeypatch.setattr(_journal, "chained_line", hash_line)
        os.kill(os.getpid(), signal.SIGUSR1)
        return hash_line(*parts)

    monkeypatch.setattr(_journal, "chained_line", interrupted)
    before = signal.signal(signal.SIGUSR1, lambda *_: declare("handler"))
    try:
        declare()
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert (len(ended(tmp_path)), damage(tmp_path)) == (2, [])


def limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


def test_a_disk_that_fills_in_mid_node_spares_the_graph_and_leaves_a_gap(bench):
    def pay(state):
        limit_files(0)
        bench.pay(key="k")
        limit_files(resource.RLIM_INFINITY)

    assert in_child(lambda: chain(pay).compile().invoke({}, config())) == 0
    assert bench.paid() == 1
    assert bench.audit().verdict == "inconclusive"


def test_a_short_write_goes_again_into_a_new_file(tmp_path):
    def run():
        limit_files(3000)
        for number in range(5):
            declare(number)

    twice.instrument(tmp_path)
    assert in_child(run) == 0
    spans = [s for f in tmp_path.iterdir() for s in JournalFile(f, [], named=False)]
    assert len([span for span in spans if not isinstance(span, Damage)]) == 10


def test_a_journal_that_cannot_be_made_costs_one_warning(tmp_path, caplog):
    (tmp_path / "file").touch()
    twice.instrument(tmp_path / "file" / "journal")
    for _ in range(3):
        declare()
    assert [record.levelname for record in caplog.records] == ["WARNING"]


def replace_with_a_copy(file):
    shutil.copy(file, file.with_name("copy")).replace(file)


LOSSES = {
    "folder deleted": lambda file: shutil.rmtree(file.parent),
    "folder moved": lambda file: file.parent.rename(file.parent.with_name("old")),
    "file deleted": lambda file: file.unlink(),
    "file emptied": lambda file: file.write_bytes(b""),
    "file replaced": replace_with_a_copy,
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("call", ["invoke", "ainvoke"])
def test_a_file_taken_from_a_live_app_is_a_gap_and_later_work_is_kept(bench, loss, call):
    def pay(state):
        bench.pay()

    getattr(bench, call)(chain(pay), {}, "before")
    LOSSES[loss](*(bench.folder / "journal").iterdir())
    for thread in ("a", "b"):
        getattr(bench, call)(chain(pay), {}, thread)
    with bench.index("spans") as index:
        assert any("lost a file" in gap.message for gap in index.case_gaps())
        assert index.thread("a").verdict == index.thread("b").verdict == "incident"


def test_a_thread_at_work_while_its_file_is_deleted_is_not_clean(bench):
    def pay(state):
        bench.pay(key="k")
        shutil.rmtree(bench.folder / "journal")

    bench.invoke(chain(pay), {})
    assert bench.audit().verdict == "inconclusive"


def test_a_folder_deleted_after_its_last_record_stays_deleted(bench):
    def idle(state):
        pass

    bench.invoke(chain(idle), {})
    shutil.rmtree(bench.folder / "journal")
    twice.uninstrument()
    assert not (bench.folder / "journal").exists()


@pytest.mark.parametrize(
    ("settings", "gaps"),
    [("[routes", 1), ("[route]\nreads = []", 1), ("[routes]\nreads = 7", 1), ("[routes]", 0)],
)
def test_settings_that_were_ignored_are_a_gap_once_they_are_corrected(bench, settings, gaps):
    def pay(state):
        bench.pay(key="k")

    bench.settings(settings)
    bench.invoke(chain(pay), {})
    bench.settings("")
    with bench.index() as index:
        assert ["twice.toml" in gap.message for gap in index.case_gaps()] == [True] * gaps


@pytest.mark.parametrize(
    ("case", "folders", "files"),
    [(0o755, 0o700, 0o600), (0o1777, 0o700, 0o600), (0o750, 0o750, 0o640), (0o2775, 0o770, 0o660)],
    ids=oct,
)
def test_what_is_written_is_private_unless_its_folder_is_a_groups(tmp_path, case, folders, files):
    tmp_path.chmod(case)
    umask = os.umask(0)
    try:
        twice.instrument(tmp_path / "new" / "journal")
        twice.Ledger(tmp_path / "ledger.sqlite").once("k", declare)
    finally:
        os.umask(umask)
    modes = [
        (path.is_dir(), stat.S_IMODE(path.stat().st_mode) & 0o777) for path in tmp_path.rglob("*")
    ]
    assert sorted(modes) == [(False, files)] * 2 + [(True, folders)] * 2
