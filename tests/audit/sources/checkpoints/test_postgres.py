"""What PostgreSQL shares with SQLite is tested on both, in tests/audit/history."""

import traceback

import psycopg
import pytest
from langgraph.types import Command, interrupt
from psycopg.conninfo import make_conninfo

from tests.audit.history.graphs import Desk, chain
from tests.postgres import PASSWORD
from twice_audit._sources.checkpoints import open_store
from twice_audit.model.errors import AuditError

GATE = chain(gate=lambda _: interrupt("q"))


@pytest.mark.parametrize(
    "spell", [str, make_conninfo, lambda url: url.replace("ql:", "ql+psycopg:")]
)
def test_reads_by_any_spelling_of_the_address_and_shows_no_password(postgres, spell):
    Desk(postgres.reader, postgres.owner).run(GATE)
    with open_store(spell(postgres.reader)) as store:
        assert [len(store.read(thread).checkpoints) for thread in store.threads()] == [2]
        assert store.location == postgres.reader.replace(f":{PASSWORD}", "")


@pytest.mark.parametrize("table", ["checkpoints", "checkpoint_writes", "checkpoint_blobs"])
@pytest.mark.parametrize("change", ["UPDATE {} SET type = 'other'", "DELETE FROM {}"])
def test_the_version_changes_when_a_person_changes_a_row(postgres, table, change):
    Desk(postgres.reader, postgres.owner).run(GATE)
    with open_store(postgres.reader) as store, psycopg.connect(postgres.owner) as db:
        threads = list(store.threads())
        before = store.versions(threads)
        one = f"{change.format(table)} WHERE ctid = (SELECT min(ctid) FROM {table})"
        assert db.execute(one).rowcount == 1
        db.commit()
        assert store.versions(threads) != before


def test_the_version_changes_when_a_row_is_replaced(postgres):
    desk = Desk(postgres.reader, postgres.owner).run(GATE)
    with open_store(postgres.reader) as store:
        before = store.versions(list(store.threads()))
        assert store.versions(list(store.threads())) == before
        desk.run(GATE, None)
        assert store.versions(list(store.threads())) != before


def test_an_answer_that_a_restore_puts_before_its_question_was_not_used_again(postgres):
    gate = chain(gate=lambda _: {"risk": interrupt("q")})
    desk = Desk(postgres.reader, postgres.owner).run(gate, {"risk": 0}, Command(resume=1))
    before = desk.history()
    with psycopg.connect(postgres.owner) as db:
        db.execute(
            "CREATE TEMP TABLE dump AS SELECT * FROM checkpoint_writes "
            "ORDER BY task_id NOT LIKE '00000000-%', age(xmin) DESC, ctid"
        )
        db.execute("TRUNCATE checkpoint_writes")
        db.execute("INSERT INTO checkpoint_writes SELECT * FROM dump")
    assert desk.history() == before
    assert not before.reused_answers


@pytest.mark.parametrize(
    ("suffix", "message"),
    [
        ("", "no `checkpoints` table"),
        ("-wrong", "authentication failed"),
        ("%zz", "cannot be parsed"),
    ],
)
def test_errors_are_one_line_with_no_password(postgres, suffix, message):
    with pytest.raises(AuditError, match=message) as caught:
        open_store(postgres.reader.replace(PASSWORD, PASSWORD + suffix))
    assert "\n" not in str(caught.value)
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))
