"""`twice show`, and with it what the state samples must show."""

import re
import shutil
import subprocess

import pytest
from typer.testing import CliRunner

from tests.dashboard.browsing import TWICE
from tests.odd_threads import HOSTILE, SECRET
from twice_cli.commands import app


def show(*arguments):
    """The output with its spacing evened out, since lines wrap."""
    result = CliRunner().invoke(app, ["show", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return " ".join(result.output.split())


def in_order(output, *parts):
    return re.search(".*".join(map(re.escape, parts)), output)


def test_an_incident_is_told_from_its_story_to_its_checkpoints(demo_cases):
    assert in_order(
        show("refund-99", "--case", demo_cases / "unguarded"),
        "refund-99: incident, based on 2 effects The refund for return-99 was paid twice",
        "critical duplicate-effect",
        *("execute failed", "refund for return-99 unknown", "<< re-run: retry", "<< duplicate"),
        *("(42.00 USD) happened twice", "request execute unknown none", "logged at provider.csv"),
        "Question Refund 42.00 USD for return-99? Answer approved",
        "events: 1 entry appended, written by `execute`",
    )


STATE_SAMPLES = {
    "reducers": (
        set(),
        "plain: overwritten, written by `a`; later overwritten by `b` was 0 now 1",
        "plain: overwritten, written by `b` now 1",
        "summed: added to, written by `b` was 1 now 2",
    ),
    "reviewers": (
        set(),
        "risk: added to, written by `fraud_reviewer` and `policy_reviewer` was 0 now 3",
        "+ fraud risk is 1 + policy risk is 2",
    ),
    "reviewers-no-reducer": (
        {"ambiguous-write"},
        "`fraud_reviewer` and `policy_reviewer` wrote `risk` in the same step",
        "not applied: `policy_reviewer` wrote risk = 2",
    ),
    "pruning": (
        set(),
        *("trail entry added 5 messages by chat", "trail entry removed 3 messages by trim"),
        "messages: 3 messages removed, written by `trim`",
        "It is 1042. (later removed) assistant Would you like a new kettle or a refund? user",
    ),
    "echo": ({"events-echo"}, "`checks` copied the trail `events`", "| step 1: after `verify`"),
    "text": (
        set(),
        "The trail is `history` (a guess",
        "text: overwritten, written by `shout` was hello, world now HELLO, WORLD",
        "+ shouted unchanged: language",
    ),
    "trip": (
        set(),
        "Nothing was re-run. The thread made 8 executions of 4 nodes",
        "step 5:",
        "policy_clauses: 1 entry appended",
        "messages: 1 message appended",
        "budget_left: overwritten",
        "candidates: 1 entry appended",
        "verdict: overwritten, written by `check_policy` was fail now pass",
        "attempts: added to, written by `check_policy` was 1 now 2",
    ),
    "city-events": (
        {"tool-error"},
        "1 message appended and 1 message replaced",
        "`messages` user What is on tonight in Porto? (replaced by id) assistant calls",
        'find_events({"city": "Porto"}) returned: {"events"',
        'get_weather({"city": "Porto"}) failed, and was taken as a success: {"error"',
        'get_tickets({"event": "Jazz in the park"}) returned: {"left": 12}',
    ),
    "support": (
        set(),
        "Nothing was re-run.",
        "execution refund finished",
        "Stopped before `refund`; answered by resume",
        'Answer true Set {"approved": true}',
        "refunded: set, written by `refund` now 120.50",
    ),
    "support-miswired": (
        {"resume-ignored"},
        "arrived when nothing was waiting, and nothing ran",
        "not applied: a Command wrote approved = true",
    ),
}


@pytest.mark.parametrize("thread", STATE_SAMPLES)
def test_a_state_sample_shows_what_it_is_there_for(thread, demo_cases, reports):
    rules, *parts = STATE_SAMPLES[thread]
    assert STATE_SAMPLES.keys() == reports["state"].keys()
    assert {finding.rule for finding in reports["state"][thread].findings} == rules
    output = show(thread, "--case", demo_cases / "state")
    assert in_order(output, *parts), output


def test_nobody_is_paid_by_the_miswired_desk(demo_cases):
    assert "refunded" not in show("support-miswired", "--case", demo_cases / "state")


def test_a_long_wait_is_named_and_times_count_afresh_after_it(odd_case):
    assert in_order(show("waited", "--case", odd_case), "3 days later", "+0 ms invocation resume")


def test_a_fork_shows_the_branch_that_it_left_behind(odd_case):
    assert in_order(
        show("forked", "--checkpoints", odd_case / "checkpoints.sqlite"),
        "| step 2: after `send`, on side branch 1",
        "step 2: state edited",
        "was draft now edited",
    )


def test_a_long_thread_is_abridged_around_what_matters(odd_case):
    assert in_order(show("looped", "--case", odd_case), "left out", "<< duplicate", "left out")


def test_spans_alone_are_shown_with_their_gap(odd_case):
    output = show("waited", "--spans", odd_case / "journal")
    assert in_order(output, "1 gap in the evidence", "re-run: interrupt-resume")
    assert "Checkpoints the state" not in output


def test_control_characters_are_spelled_out_and_secrets_masked(odd_case):
    output = show(HOSTILE, "--case", odd_case)
    assert "\x1b" not in output
    assert r"\x1b[31m" in output
    assert "api_key: set" in output
    assert SECRET not in output


def test_an_unknown_thread_is_one_line_and_leaves_nothing_behind(odd_case, tmp_path):
    case = shutil.copytree(odd_case, tmp_path / "case", ignore=shutil.ignore_patterns("index"))
    before = sorted(case.rglob("*"))
    done = subprocess.run([*TWICE, "show", "waitd", "--case", case], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("twice: There is no thread 'waitd'")
    assert done.stderr.count("\n") == 1
    assert sorted(case.rglob("*")) == before
