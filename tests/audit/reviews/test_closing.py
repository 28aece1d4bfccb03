"""Correcting an amount, and signing off the whole case."""

import shutil

import pytest

from tests.closing import audited, command, finding, mark, refund, succeeds


def correct(case, amount, *, id=None, why="Part was for postage."):
    id = id or finding(case)["id"]
    return command(
        "review", "correct", id, "--case", case, "--by=Ana", "--why", why, "--amount", amount
    )


def sign_case(case, by="Ben", *flags):
    return command("review", "sign-case", "--case", case, "--by", by, *flags)


def written(case, suffix):
    succeeds("report", case, "--out", case.parent / f"report{suffix}")
    return (case.parent / f"report{suffix}").read_text()


def test_every_sum_follows_a_correction_and_later_reviews_keep_it(case):
    assert correct(case, "30").status == 0
    audit = audited(case)
    assert audit["totals"]["excess"] == finding(case)["excess"]
    assert audit["totals"]["excess"]["USD"]["confirmed"] == "30.00"
    assert [audit["bridge"]["USD"][n] for n in ("rightful", "outstanding")] == ["54.00", "30.00"]
    assert "Overpaid: 30.00 USD" in command("audit", case).said
    assert "Recover or write off 30.00 USD" in written(case, ".md")

    mark(case, finding(case)["id"], "recovered")
    assert audited(case)["totals"]["recovered"] == {"USD": "30.00"}
    assert "corrected by Ana: Part was for postage." in written(case, ".html")
    assert correct(case, "as-found").status == 0
    assert audited(case)["bridge"]["USD"]["outstanding"] == "12.00"


def test_a_corrected_finding_says_so_wherever_it_is_told(case):
    correct(case, "30")
    told = "was paid twice. A review corrected what was overpaid from 42.00 USD to 30.00 USD."
    found = finding(case)
    printed = (
        *(command("audit", case, "--format", each) for each in ("text", "csv", "junit")),
        command("show", found["threads"][0], "--case", case),
    )
    documents = (written(case, suffix) for suffix in (".html", ".md"))
    for text in (found["message"], *(each.said for each in printed), *documents):
        flowed = " ".join(text.split())
        assert (told in flowed, "42.00 USD too much" in flowed) == (True, False)


def test_an_amount_may_be_typed_as_it_is_shown(case):
    assert "1,280.00 USD is more than" in correct(case, "1,280.00 USD").said
    assert "is not an amount" in correct(case, "1,280").said


def test_a_correction_to_nothing_excuses_no_finding(case):
    correct(case, "0")
    assert audited(case)["totals"]["excess"] == {}
    assert command("audit", case).status == 1


@pytest.mark.parametrize(
    ("amount", "why", "message"),
    [
        ("84.01", "Typo.", "more than the 84.00 USD that was paid"),
        ("-5", "Typo.", "is not an amount"),
        ("30 EUR", "Typo.", "is in USD, not EUR"),
        ("30", " ", "The reason is missing"),
        ("as-found", "Undo.", "no correction to end"),
    ],
)
def test_a_correction_that_cannot_be_right_is_refused(case, amount, why, message):
    ran = correct(case, amount, why=why)
    assert ran.status == 2
    assert message in ran.said
    assert not (case / "reviews.jsonl").exists()


def test_new_evidence_ends_a_correction_and_says_so_in_plain_words(case, bench):
    correct(case, "30")
    refund(bench, "b", "order-1")
    assert audited(case)["totals"]["excess"]["USD"]["confirmed"] == "84.00"
    said = command("audit", case).said
    assert "it happened 3 times, not twice" in said
    assert "the overpaid amount went from 42.00 USD to 84.00 USD" in said


@pytest.mark.parametrize("rule", ["duplicate-effect", "missing-key"])
def test_the_draft_asks_for_no_money_that_came_back(case, rule):
    mark(case, finding(case, rule)["id"], "recovered")
    assert "] Recover" not in written(case, ".md")
    assert audited(case)["bridge"]["USD"]["outstanding"] == "0.00"


def test_a_notes_line_break_is_never_spelled_out(case):
    id = finding(case)["id"]
    mark(case, id, "confirmed", why="Rang them.\r\nThey will pay.")
    listed = succeeds("review", "list", id, "--case", case).said
    for text in (listed, command("audit", case).said, written(case, ".md"), written(case, ".html")):
        assert "Rang them. They will pay." in text
        assert "them.\\" not in text
    assert "Rang them.<br>They will pay." in written(case, ".html")


def test_only_a_second_person_signs_the_case_off_and_only_once(case):
    mark(case, finding(case)["id"], "confirmed")
    assert "someone else must sign it off" in sign_case(case, " ANA").said
    assert "1 review with no sign-off" in sign_case(case).said
    assert "Ben has signed this case off already" in sign_case(case, "Cy").said
    assert "Ben signed the case off" in written(case, ".html")


def test_a_sign_off_outlives_a_move_and_a_new_index(case, tmp_path_factory):
    sign_case(case)
    moved = shutil.copytree(case, tmp_path_factory.mktemp("moved") / "case")
    shutil.rmtree(moved / "index")
    assert audited(moved)["sign_off"]["holds"]
    assert audited(moved, "--from=2001-01-01")["sign_off"]["holds"]


def test_a_later_review_or_new_evidence_ends_a_sign_offs_cover(case, bench):
    sign_case(case)
    mark(case, finding(case)["id"], "confirmed")
    assert audited(case)["sign_off"]["changed"] == ["reviews"]
    assert "That no longer covers it: its reviews have changed" in written(case, ".html")
    assert sign_case(case).status == 0
    refund(bench, "b", "order-2", key="refund:order-2")
    assert audited(case)["sign_off"]["changed"] == ["threads", "payments"]


def test_a_periods_sign_off_covers_no_more_and_stands_through_later_evidence(case, bench):
    assert "no thread and no provider record" in sign_case(case, "Ben", "--to=2001-01-01").said
    refund(bench, "b", "order-2")
    assert audited(case)["sign_off"] is None
    assert audited(case, "--to=2001-01-01")["sign_off"]["holds"]
