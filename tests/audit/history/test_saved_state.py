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

    bench.invoke(chain(note), {"item": "first"})
    moved = bench.folder / "moved.sqlite"
    with closing(sqlite3.connect(bench.database)) as old, closing(sqlite3.connect(moved)) as new:
        old.backup(new)
        latest = "SELECT max(checkpoint_id) FROM checkpoints"
        new.execute(f"DELETE FROM checkpoints WHERE checkpoint_id < ({latest})")
        new.commit()
    bench.database = moved
    bench.invoke(chain(note), {"item": "second"})
    case = find_case(bench.folder)
    with open_case(case) as index:
        history = index.thread("t").run.history
        with index.saved_state(history) as state:
            inputs = [found.id for found in history.checkpoints if found.step in (0, 3)]
            assert [state.value(each, "item").data for each in inputs] == ["first", "second"]


def test_threads_of_two_apps_with_one_id_each_show_their_own_state(bench):
    def note(state):
        return {"notes": [state["item"]]}

    def other(state):
        return note(state)

    for item, node in (("first", note), ("second", other)):
        bench.database = bench.folder / f"{item}.sqlite"
        bench.invoke(chain(node), {"item": item})
    shown = {}
    with open_case(find_case(bench.folder)) as audited:
        for summary in audited.threads():
            history = audited.thread(summary.thread).run.history
            with audited.saved_state(history) as state:
                shown[summary.thread] = state.value(history.checkpoints[-1].id, "notes").data
    assert shown == {"t": ["first"], "t@second.sqlite": ["second"]}
