import sqlite3
from contextlib import closing

import pytest

from tests.bench import chain
from twice_audit import AuditError
from twice_audit._case import find_case
from twice_audit.cases import open_case


def empty(database):
    with closing(sqlite3.connect(database)) as db, db:
        db.execute("DELETE FROM checkpoints")


@pytest.mark.parametrize(
    ("lose", "told"), [(lambda path: path.unlink(), "does not exist"), (empty, "been deleted")]
)
def test_checkpoints_that_have_gone_since_the_audit_are_said_to_have(bench, lose, told):
    def note(_):
        return {}

    bench.invoke(chain(note), {"item": "a"})
    case = find_case(bench.folder)
    with open_case(case) as index:
        history = index.thread("t").run.history
        lose(bench.database)
        with pytest.raises(AuditError, match=told), index.saved_state(history):
            pass


def test_a_field_is_listed_as_written_whoever_wrote_it(demo_cases):
    case = find_case(demo_cases / "state")
    with open_case(case) as index:
        history = index.thread("support").run.history
        with index.saved_state(history) as state:
            written = state.fields_written(history.checkpoints[-1])
    assert set(written) == {"approved", "refunded", "events"}


def test_a_thread_that_is_in_two_databases_is_read_from_both(bench):
    def note(state):
        return {"notes": [state["item"]]}

    for item in ("first", "second"):
        bench.database = bench.folder / f"{item}.sqlite"
        bench.invoke(chain(note), {"item": item})
    case = find_case(bench.folder)
    with open_case(case) as index:
        history = index.thread("t").run.history
        with index.saved_state(history) as state:
            ends = [found.id for found in history.checkpoints if found.step == 1]
            assert [state.value(end, "notes").data for end in ends] == [["first"], ["second"]]
