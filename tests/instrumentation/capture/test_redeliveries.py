"""An input that arrives again, beside the schedules and new jobs that look like one."""

import itertools
import sqlite3
import subprocess
import time
import uuid
from contextlib import closing

import pytest

from tests.instrumentation.capture.undeclared import duplicates
from twice_audit.cases import find_case, open_case

MINUTE = 60 * 10**9
DAY = 1440 * MINUTE
CREDIT = {"customer": "c1", "amount": "5.00 USD"}
EARLY, LATE = "2026-03-01T09:00:00Z", "2026-03-01T09:05:00Z"


def arrivals(app, monkeypatch, inputs, minutes, body=CREDIT):
    """Each on a thread of its own, so many minutes after a midnight. Gives what is found."""
    clock = time.time_ns
    midnight = DAY - clock() % DAY + DAY
    for thread, (given, minute) in enumerate(zip(inputs, minutes, strict=True)):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time_ns", lambda at=midnight + minute * MINUTE: clock() + at)
            app.run(lambda _: app.post("/credits", body), given, str(thread))
    assert len(app.server.received) == len(inputs)
    return [(f["certainty"], *set(f["causes"])) for f in duplicates(app.audited())]


@pytest.mark.parametrize(
    ("job", "first", "second"),
    [
        ({"event_id": "e-1"}, {"attempt": 1}, {"attempt": 2}),
        ({"load_id": "L-4"}, {"deliveryCount": 1}, {"deliveryCount": 2}),
        ({"order": "A-1"}, {"received_at": EARLY}, {"received_at": LATE, "retries": 1}),
        (
            {"MessageId": "59a", "Body": "credit"},
            {"ReceiptHandle": "a", "attributes": {"ApproximateReceiveCount": "1"}},
            {"ReceiptHandle": "b", "attributes": {"ApproximateReceiveCount": "2"}},
        ),
    ],
)
def test_a_counter_or_a_time_of_receipt_hides_no_redelivery(app, monkeypatch, job, first, second):
    found = arrivals(app, monkeypatch, [job | first, job | second], (1, 2))
    assert found == [("confirmed", "redelivered")]


@pytest.mark.parametrize(
    ("job", "name"),
    [
        (CREDIT, "received_at"),
        ({"ticket_id": "T-5", "text": "yes"}, "received_at"),
        ({"order": "A-1"}, "delivery_date"),
    ],
)
def test_jobs_that_only_a_time_tells_apart_are_two(app, monkeypatch, job, name):
    assert not arrivals(app, monkeypatch, [job | {name: EARLY}, job | {name: LATE}], (1, 2))


@pytest.mark.parametrize(
    ("job", "minutes", "found"),
    [
        ({"event_id": "e-1"}, (-1, 1), [("confirmed", "redelivered")]),
        ({"order": "A-1"}, (-1, 3000), [("confirmed", "redelivered")]),
        (CREDIT, (1, 2), [("confirmed", "redelivered")]),
        (CREDIT, (58, 62), [("confirmed", "redelivered")]),
        (CREDIT, (1, 2, 3), [("confirmed", "redelivered")]),
        ({"customer": "c1"}, (1, 2), [("confirmed", "redelivered")]),
        (CREDIT, (1, 79), [("possible", "redelivered")]),
        (CREDIT, (1, 61, 121), []),
        (CREDIT, (1, 16, 31), []),
        (CREDIT, (0, 15), []),
        ({"plot_id": "P-17"}, (1, 61), []),
        (CREDIT, (1, 61, 63, 121), [("confirmed", "redelivered")]),
        (CREDIT, (1, 1441), []),
        ({"job_id": "hourly-credit"}, (1, 61), []),
    ],
)
def test_time_counts_only_where_a_schedule_could_send_the_input(
    app, monkeypatch, job, minutes, found
):
    assert arrivals(app, monkeypatch, [job] * len(minutes), minutes) == found


@pytest.mark.parametrize(("minutes", "found"), [((-1, 1), ["0", "1"]), ((-30, 30), [])])
def test_midnight_hides_no_second_payment_to_a_party(app, monkeypatch, minutes, found):
    arrivals(app, monkeypatch, [CREDIT] * 2, minutes)
    assert unclean(app) == found


@pytest.mark.parametrize(
    ("job", "minutes", "found"),
    [
        (CREDIT, (1, 61), ["0", "1"]),
        (CREDIT, (1381, 1621), ["0", "1"]),
        (CREDIT, (1, 1441, 1501, 2881), ["1", "2"]),
        (CREDIT, (0, 60), []),
        (CREDIT, (1, 61, 121, 301), []),
        (CREDIT, (1, 301, 1441, 1741), []),
        (CREDIT, (1, 1441), []),
        ({"job_id": "hourly-credit"}, (1, 61), []),
    ],
)
def test_one_wait_of_whole_hours_proves_no_schedule(app, monkeypatch, job, minutes, found):
    arrivals(app, monkeypatch, [job] * len(minutes), minutes)
    assert unclean(app) == found


def test_a_daily_reminder_of_one_order_is_no_redelivery(app, monkeypatch):
    reminder = {"customer": "c1", "text": "Please pay"}
    assert not arrivals(app, monkeypatch, [{"order": "A-1"}] * 2, (1, 1441), reminder)


def unclean(app):
    return sorted(t["thread"] for t in app.audited()["threads"] if t["verdict"] != "clean")


def test_an_append_is_a_gap_once_its_input_comes_on_a_new_thread(app, tmp_path):
    def append(_):
        with (tmp_path / "payouts.csv").open("a") as file:
            file.write("5.00\n")

    jobs = [{"event_id": "e-1"}, {"event_id": "e-2"}, {"job": "backup"}, {"job": "backup"}]
    for thread, job in zip("abcd", jobs, strict=True):
        app.run(append, job, thread)
    assert unclean(app) == []
    app.run(append, jobs[0], "e")
    assert unclean(app) == ["a", "e"]
    with open_case(find_case(tmp_path)) as index:
        (gap,) = index.thread("e").run.gaps
    assert "on more than one thread" in gap.what


def test_a_program_that_is_only_asked_something_is_not_the_inputs_work(app):
    programs = {
        "asked": lambda state: subprocess.check_output(["uname", "-s"]),
        "told": lambda state: subprocess.check_output(["echo", state["order"]]),
        "unheard": lambda state: subprocess.call(["true"]),
    }
    for (name, program), thread in itertools.product(programs.items(), "ab"):
        app.run(lambda s, run=program: run(s) and None, {"order": f"{name}-17"}, name + thread)
    assert unclean(app) == ["tolda", "toldb", "unhearda", "unheardb"]


def test_a_value_made_up_under_an_unknown_name_hides_no_redelivery(app):
    def pay(state):
        app.post("/credits", CREDIT | state | {"lauf": f"r1a2b{uuid.uuid4().hex[:9]}"})

    for thread, order in zip("abcdd", ("A-1", "A-1", "A-2", "A-3", "A-3"), strict=True):
        app.run(pay, {"order": order}, thread)
    for thread, due in zip("ef", ("2026-03-01", "2026-04-01"), strict=True):
        app.run(lambda state, due=due: pay(state | {"due": due}), {"order": "A-4"}, thread)
    found = [(f["threads"], f["certainty"]) for f in duplicates(app.audited())]
    assert sorted(found) == [(["a", "b"], "confirmed"), (["d"], "confirmed")]
    assert unclean(app) == ["a", "b", "d"]


def test_a_counter_leaves_a_gap_until_the_references_are_named(app):
    numbers = itertools.count(1)

    def pay(state):
        app.post("/credits", CREDIT | state | {"voucher_no": f"V-{next(numbers)}"})

    for thread, order in zip("abc", ("A-1", "A-1", "A-2"), strict=True):
        app.run(pay, {"order": order}, thread)
    assert (unclean(app), duplicates(app.audited())) == (["a", "b"], [])
    named = app.audited('[[routes.fields]]\nroute = "POST */credits"\nreferences = ["order"]')
    assert "evidence-gap" not in {finding["rule"] for finding in named["findings"]}
    assert ["a", "b"] in [finding["threads"] for finding in duplicates(named)]


def test_nor_does_it_hide_a_call_that_a_model_repeats(app):
    def tool(who: str):
        app.post("/credits", CREDIT | {"saaja": who, "lauf": f"r{uuid.uuid4().hex[:9]}"})

    app.converse(tool, "pay", [{"who": "a"}], [{"who": "a"}], thread="again")
    app.converse(tool, "pay both", [{"who": "b"}], [{"who": "c"}], thread="two")
    assert unclean(app) == ["again"]


def test_a_balance_that_is_read_and_set_again_is_a_gap(app, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db", check_same_thread=False)) as db:
        db.executescript("CREATE TABLE cards (id, balance); INSERT INTO cards VALUES (1, 9)")

        def spend(state):
            ((balance,),) = db.execute("SELECT balance FROM cards")
            with db:
                db.execute("UPDATE cards SET balance = ? WHERE id = 1", [balance - state["spent"]])

        for thread, order, spent in zip("abcde", "11233", (2, 2, 2, 0, 0), strict=True):
            app.run(spend, {"order": order, "spent": spent}, thread)
    assert unclean(app) == ["a", "b"]
