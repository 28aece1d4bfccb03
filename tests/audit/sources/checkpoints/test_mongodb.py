"""What MongoDB shares with SQLite is tested on both, in tests/audit/history."""

import subprocess
import sys
import traceback

import pytest
from langgraph.types import Command, interrupt
from pymongo import MongoClient

from tests import bench as benches
from tests.audit.history.graphs import CONFIG, Desk, chain, writes
from tests.audit.sources.checkpoints.stores import packed
from tests.mongodb import mongo_saver
from tests.postgres import PASSWORD
from twice_audit._case import find_case
from twice_audit._sources.checkpoints import open_store
from twice_audit.cases import open_case
from twice_audit.model.errors import AuditError

GATE = chain(gate=lambda _: interrupt("q"))


def test_a_case_gives_the_duplicate_and_packs_with_no_password(bench, mongodb, tmp_path):
    def pay(state):
        bench.pay()
        interrupt("approve?")

    with mongo_saver(mongodb.owner) as saver:
        for given in ({"item": "x" * 50_000}, Command(resume="yes")):
            benches.chain(pay).compile(saver).invoke(given, CONFIG)
    bench.settings(f'[evidence]\ncheckpoints = ["{mongodb.reader}"]')
    for folder in (bench.folder, packed(bench.folder, tmp_path)):
        with open_case(find_case(folder)) as index:
            report = index.thread("t")
            assert (report.verdict, report.run.gaps) == ("incident", ())
            with index.saved_state(report.run.history) as state:
                assert [approval.answer.data for approval in state.approvals()] == ["yes"]


@pytest.mark.parametrize(
    ("collection", "column"), [("checkpoints", "checkpoint"), ("checkpoint_writes", "value")]
)
def test_a_refresh_notices_one_byte_edited_in_place(bench, mongodb, collection, column):
    Desk(mongodb.reader, mongodb.owner).run(chain(note=writes(data="abc")))
    bench.settings(f'[evidence]\ncheckpoints = ["{mongodb.reader}"]')
    assert bench.audit().verdict == "clean"
    with MongoClient(mongodb.owner) as client:
        documents = client.get_default_database()[collection]
        row = documents.find_one()
        documents.update_one({"_id": row["_id"]}, {"$set": {column: b"\xc1" + row[column][1:]}})
    assert "unreadable-damaged" in {gap.name for gap in bench.audit().report.run.gaps}


def test_the_same_answer_given_to_each_question_is_not_reused(mongodb):
    inner = chain(one=lambda _: {"data": interrupt(1)}, two=lambda _: {"data": interrupt(2)})
    desk = Desk(mongodb.reader, mongodb.owner)
    desk.run(chain(inner=inner.compile()), {"risk": 0}, *[Command(resume="yes")] * 2)
    assert desk.history().reused_answers == ()


def test_the_savers_own_names_are_found_by_default_or_by_option(mongodb):
    login = mongodb.owner.rpartition("/")[0]
    names = {"checkpoint_collection_name": "saved", "writes_collection_name": "written"}
    by_option = "".join(f"&{name}={value}" for name, value in names.items())
    for url, options in (
        (login, {"db_name": "checkpointing_db"}),
        (mongodb.owner + by_option, names),
    ):
        with mongo_saver(mongodb.owner, **options) as saver:
            GATE.compile(saver).invoke({}, CONFIG)
        with open_store(url) as store:
            assert [len(store.read(thread).checkpoints) for thread in store.threads()] == [2]
            assert store.location.endswith(saver.db.name)
            assert PASSWORD not in store.location


@pytest.mark.parametrize(
    ("suffix", "message"),
    [
        ("", "no `checkpoints` and"),
        ("-wrong", "Authentication failed"),
        ("%zz", "cannot be read"),
        ("@x", "cannot be parsed"),
        ("/x", "cannot be parsed"),
    ],
)
def test_errors_are_one_line_with_no_password(mongodb, suffix, message):
    with pytest.raises(AuditError, match=message) as caught:
        open_store(mongodb.reader.replace(PASSWORD, PASSWORD + suffix))
    assert "\n" not in str(caught.value)
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))


def test_without_the_extra_it_says_how_to_install_it(mongodb):
    program = (
        "import sys; sys.modules['pymongo'] = None\n"
        "from twice_audit._sources.checkpoints import open_store; open_store(sys.argv[1])"
    )
    ran = subprocess.run([sys.executable, "-c", program, mongodb.reader], capture_output=True)
    assert b"AuditError: Reading MongoDB needs Twice's `mongodb` extra" in ran.stderr
