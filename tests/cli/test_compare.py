"""`twice compare` as its users call it."""

import pytest

from tests.closing import command


@pytest.fixture
def compare(demo_cases, monkeypatch):
    monkeypatch.chdir(demo_cases)

    def call(arguments, status=0):
        done = command("compare", *arguments.split())
        assert done.status == status, done.err
        return " ".join((done.err if status else done.out).split())

    return call


def test_one_thread_in_two_cases(compare):
    printed = compare("refund-99 --case unguarded --other-case guarded")
    for words in (
        "2 refunds in unguarded, against 1 in guarded.",
        "Overpaid: 42.00 USD in unguarded, against nothing in guarded.",
        "The refund has no key in unguarded, against the key `refund:refund-99` in guarded.",
        "Only guarded ran the node `notify`.",
        "7 checkpoints in unguarded, against 8 in guarded. The added one is for `notify`.",
        "+ notify ran once",
    ):
        assert words in printed


def test_two_threads_of_a_database_alone(compare):
    printed = compare("refund-17 refund-99 --checkpoints unguarded/checkpoints.sqlite")
    assert "Only refund-99 ran the node `human_gate`." in printed
    assert "There are no spans of refund-17" in printed
    assert "ran at least twice" in printed


def test_two_cases_by_rule(compare):
    printed = compare("--case unguarded --other-case guarded")
    assert "duplicate-effect 13 -> 0 Fixed" in printed
    # The demo has two lost answers. Its 503s prove nothing.
    assert "In 2 threads of guarded, the refund lost its answer" in printed


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("refund-99 --case guarded", "nothing to compare with"),
        ("refund-99 --case guarded --other-case state", "state: There is no thread 'refund-99'"),
        ("--case guarded --version x --other-version y", "code version 'x'. The versions are"),
        ("refund-99 --case guarded --version x", "not both"),
    ],
)
def test_a_wrong_call_says_what_to_change(compare, arguments, words):
    assert words in compare(arguments, status=2)
