"""Apps with databases of their own, and naming those beside a journal."""

import shutil

import pytest

import twice_audit
from tests.bench import chain
from twice_audit._case import find_case
from twice_audit._opening import open_index


def run_in(bench, database, order, thread="1", key=None):
    def pay(state):
        bench.send(order, key)
        if not key:
            raise RuntimeError("after paying")

    bench.database = bench.folder / database
    if key:
        bench.invoke(chain(pay), {"item": order}, thread)
    else:
        with pytest.raises(RuntimeError):
            bench.invoke(chain(pay), {"item": order}, thread)
    return bench.database


def threads(*folder, **evidence):
    with open_index(find_case(*folder, **evidence)) as index:
        return {each.thread: (each.invocations, each.checkpoints) for each in index.threads()}


def test_another_apps_thread_with_the_same_id_hides_no_restart(bench):
    run_in(bench, "b.sqlite", "order-b")
    ids = {finding.id for finding in bench.audit("1").report.findings}
    run_in(bench, "a.sqlite", "order-a", key="k")
    assert {finding.id for finding in bench.audit("1").report.findings} == ids
    run_in(bench, "b.sqlite", "order-b")
    assert "duplicate-effect" in bench.audit("1").rules
    assert bench.audit("1@a.sqlite").verdict == "clean"
    assert threads(bench.folder) == {"1": (2, 4), "1@a.sqlite": (1, 3)}


def test_databases_that_are_named_are_told_apart_from_their_copies(bench, tmp_path):
    one, other = (run_in(bench, name, name, key=name) for name in ("a.sqlite", "b.sqlite"))
    copy = shutil.copy(one, tmp_path / "copy.sqlite")
    assert threads(checkpoints=[one, copy]) == {"1": (0, 3)}
    assert len(twice_audit.audit(checkpoints=[one, other, copy]).to_dict()["threads"]) == 2


def test_a_database_that_moved_between_runs_holds_one_thread(bench):
    run_in(bench, "old.sqlite", "order-1").rename(bench.folder / "new.sqlite")
    run_in(bench, "new.sqlite", "order-1")
    assert threads(bench.folder) == {"1": (2, 4)}


def test_one_job_on_two_workers_with_their_own_databases_is_a_duplicate(bench):
    for name in ("a.sqlite", "b.sqlite"):
        run_in(bench, name, "order-1")
    assert list(threads(bench.folder)) == ["1"]
    assert "duplicate-effect" in bench.audit("1").rules


def test_naming_a_database_keeps_the_default_journal_for_its_threads(bench, tmp_path, monkeypatch):
    named = run_in(bench, "a.sqlite", "order-a", key="a")
    run_in(bench, "b.sqlite", "order-b", key="b")
    run_in(bench, "b.sqlite", "order-c", thread="2", key="c")
    (here := tmp_path / "here").mkdir()
    shutil.copytree(bench.folder / "journal", here / ".twice" / "journal")
    monkeypatch.chdir(here)
    assert threads(checkpoints=named) == {"1": (1, 3)}
    assert [path.name for path in (here / ".twice").iterdir()] == ["journal"]
