"""`reviews.jsonl` with several writers, and after damage."""

import multiprocessing
import os

import pytest

from tests.closing import command, finding, mark
from twice_audit._case import find_case
from twice_audit._opening import open_index
from twice_audit._reviews import deciding, store
from twice_audit.model.errors import AuditError

NAMES = ("Ben", "Cy", "Di", "Ed")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def at_once(case, action):
    """Each person acts in a process of their own, at one moment. Returns the exit statuses."""
    context = multiprocessing.get_context("fork")
    ready, opened = context.Barrier(len(NAMES)), find_case(case)

    def act(name):
        with open_index(opened) as index:
            ready.wait(60)
            try:
                action(opened, index, name)
            except AuditError:
                os._exit(2)

    people = [context.Process(target=act, args=(name,)) for name in NAMES]
    for person in people:
        person.start()
    for person in people:
        person.join()
    return sorted(person.exitcode for person in people)


def test_no_review_is_lost_when_several_people_write_at_once(case):
    def review(opened, index, name):
        seen = list(index.matters(index.findings(1)))
        for number in range(5):
            deciding.review(opened, seen, "confirmed", by=name, why=str(number))

    finding(case)
    assert at_once(case, review) == [0] * 4
    entries = store.read_entries(str(case))
    assert {name: "".join(e.why for e in entries if e.by == name) for name in NAMES} == (
        dict.fromkeys(NAMES, "01234")
    )


def test_of_several_who_sign_at_once_one_does(case):
    review = mark(case, finding(case)["id"], "confirmed")

    def sign(opened, index, name):
        deciding.sign_off(opened, index, review, by=name)

    assert at_once(case, sign) == [0, 2, 2, 2]
    assert len(store.read_entries(str(case))) == 2


def test_damage_is_named_and_nothing_is_added_to_it(case):
    id, path = finding(case)["id"], case / "reviews.jsonl"
    mark(case, id, "confirmed")
    mark(case, id, "recovered")
    whole = path.read_text()
    for text, cause in [
        (whole.replace('"confirmed","by"', '"benign","by"'), "line 1 was changed"),
        (whole.split("\n", 1)[1], "line 1 was changed, or one before it was removed"),
        (whole[:-20], "line 2 cannot be read"),
        ("", "it is empty"),
        (whole + '{"format":3}\n', "format 3. Upgrade Twice"),
    ]:
        path.write_text(text)
        again = ("review", "mark", id, "--case", case, "--as=benign", "--by=A", "--why=B")
        for ran in (command("audit", case), command(*again)):
            assert (ran.status, cause in ran.err) == (2, True), ran.err
        assert path.read_text() == text


def test_a_file_that_went_through_windows_is_read_and_added_to(case):
    id, path = finding(case)["id"], case / "reviews.jsonl"
    mark(case, id, "confirmed")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    mark(case, id, "benign")
    assert [entry.status for entry in store.read_entries(str(case))] == ["confirmed", "benign"]


def test_a_full_disk_leaves_the_reviews_as_they_were(case, monkeypatch):
    id = finding(case)["id"]
    mark(case, id, "confirmed")
    before = {path: path.read_bytes() for path in case.iterdir() if "review" in path.name}

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    ran = command("review", "mark", id, "--case", case, "--as=benign", "--by=A", "--why=B")
    assert "No space left" in ran.err
    assert all(path.read_bytes() == content for path, content in before.items())
    assert not list(case.glob("*.part"))
