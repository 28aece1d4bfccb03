"""What PostgreSQL shares with SQLite is tested on both, in tests/audit/history."""

import traceback

import pytest
from langgraph.types import interrupt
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
        assert [len(store.read(thread).checkpoints) for thread, _ in store.fingerprints()] == [2]
        assert store.location == postgres.reader.replace(f":{PASSWORD}", "")


def test_the_fingerprint_changes_when_a_row_is_replaced(postgres):
    desk = Desk(postgres.reader, postgres.owner).run(GATE)
    with open_store(postgres.reader) as store:
        before = list(store.fingerprints())
        assert list(store.fingerprints()) == before
        desk.run(GATE, None)
        assert list(store.fingerprints()) != before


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
