"""A refresh of accounts gives what a first audit does, and works only on what changed."""

import random
import shutil
import sqlite3
from contextlib import closing

import pytest

import twice
from tests.audit.accounts.desk import POLICY, history, keep_ids, refund
from tests.audit.engine.contents import contents
from twice_audit._engine import accounts, pipeline
from twice_audit._index import linking
from twice_audit.cases import find_case


@pytest.fixture
def case(quarter, tmp_path):
    return shutil.copytree(quarter[0], tmp_path / "case", ignore=shutil.ignore_patterns("index"))


def keep_threads(whole, case, threads):
    shutil.copyfile(whole / "checkpoints.sqlite", case / "checkpoints.sqlite")
    with closing(sqlite3.connect(case / "checkpoints.sqlite")) as db, db:
        for table in ("checkpoints", "writes"):
            kept = ", ".join("?" * len(threads))
            db.execute(f"DELETE FROM {table} WHERE thread_id NOT IN ({kept})", threads)


def audited(case, index):
    pipeline.refresh(find_case(case), index)
    return contents(index)


@pytest.mark.parametrize("ids", [("source_id", "charge_id"), ("charge_id",), ()])
def test_threads_and_rows_may_come_and_go(quarter, case, tmp_path, monkeypatch, ids):
    monkeypatch.setattr(linking, "_AT_ONCE", 7)
    chance, export = random.Random(len(ids)), case / "provider.csv"
    keep_ids(export, *ids)
    head, *rows = export.read_text().splitlines(keepends=True)
    threads = [thread for each in quarter[1] for thread in each.threads]
    for step, share in enumerate((0.5, 1, 0.8)):
        keep_threads(quarter[0], case, chance.sample(threads, 40))
        export.write_text("".join([head, *rows[: int(share * len(rows))]]))
        kept = audited(case, tmp_path / "kept")
        assert kept["totals"].effects > 20
        assert kept == audited(case, tmp_path / str(step))


def test_a_new_conversation_has_only_its_own_order_worked_out(quarter, case, tmp_path, monkeypatch):
    again = next(each for each in quarter[1] if each.story == "second_conversation")
    threads = [thread for each in quarter[1] for thread in each.threads]
    keep_threads(quarter[0], case, [thread for thread in threads if thread != again.threads[1]])
    audited(case, tmp_path / "index")
    orders, books = set(), accounts.Books

    def noting(group, *rest):
        orders.update(call.order for call in group.calls)
        return books(group, *rest)

    monkeypatch.setattr(accounts, "Books", noting)
    keep_threads(quarter[0], case, threads)
    refreshed = audited(case, tmp_path / "index")
    assert orders == {again.order.id}
    assert refreshed == audited(case, tmp_path / "afresh")


def test_an_account_follows_the_journal_and_the_export_as_they_grow(desk, tmp_path):
    def declared(order, amount):
        with twice.effect("refund", order, key=f"{order}:{amount}", amount=amount, currency="USD"):
            return "Refunded"

    desk.chat([refund(70.0, "A-1001")], thread="unrecorded")
    assert desk.audit(history((70, 0)), POLICY) == []
    desk.pay = declared
    twice.instrument(journal=desk.folder / "journal")
    try:
        desk.chat([refund(60.0, "A-1001")], thread="recorded")
    finally:
        twice.uninstrument()
    export = history((70, 0), (60, 0))
    found = desk.audit(export, POLICY)
    assert found == [("exceeds-charge", "confirmed", "30+0"), ("split-under-limit", "confirmed")]
    assert desk.audit(export.replace(",100,", ",200,"), POLICY) == found[1:]
    kept = contents(desk.folder / "index" / "index.sqlite")
    assert kept == audited(desk.folder, tmp_path / "afresh")
