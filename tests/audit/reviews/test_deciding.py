"""Marking and signing off, from the command line."""

import csv
import shlex
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from tests.closing import LOG, audited, command, finding, mark, refund, succeeds
from twice_audit._case import find_case
from twice_audit._opening import open_index
from twice_audit._reviews import deciding


def sign(case, review, by="Ben"):
    return command("review", "sign", review, "--case", case, "--by", by)


def group(case, rule):
    lines = succeeds("review", "list", "--case", case).out.splitlines()
    return next(line.split()[0] for line in lines if f" {rule} " in line)


def recovered(case):
    return audited(case)["totals"]["recovered"]


def test_a_review_says_who_when_and_why_and_a_second_person_signs_it(case):
    id = finding(case)["id"]
    made = succeeds(
        "review", "mark", id, "--case", case, "--as=confirmed", "--by=Ana", "--why=Seen"
    )
    assert "Waiting for a sign-off" in succeeds("review", "list", "--case", case).out
    advice = made.out.splitlines()[-1].partition(": twice ")[2]
    succeeds(*shlex.split(advice.replace("NAME", "Ben")))

    review = finding(case)["review"]
    assert (review["status"], review["by"], review["why"]) == ("confirmed", "Ana", "Seen")
    assert datetime.now(UTC) - datetime.fromisoformat(review["at"]) < timedelta(minutes=5)
    assert review["signed_off"]["by"] == "Ben"
    assert "Waiting for a sign-off" not in succeeds("review", "list", "--case", case).out
    assert "Signed off by Ben" in succeeds("show", "a", "--case", case).said
    rows = csv.DictReader(command("audit", case, "--format=csv").out.splitlines())
    assert [(r["review"], r["signed_off_by"]) for r in rows if r["id"] == id] == [
        ("confirmed", "Ben")
    ]


def test_nobody_signs_off_their_own_review_or_one_that_is_signed_or_overtaken(case):
    id = finding(case)["id"]
    first = mark(case, id, "confirmed", by="Ana María")
    for name in ("Ana María", " ana  MARI\u0301A", "Ana\u200b María"):
        assert "someone else must sign it off" in sign(case, first, name).err
    second = mark(case, id, "benign")
    assert "no longer stands" in sign(case, first).err
    assert sign(case, second).status == 0
    assert "Ben has signed this review off already" in sign(case, second, "Cy").err
    assert "There is no review" in sign(case, "nothing").err


def test_a_later_review_says_whose_it_replaces_and_both_are_kept(case):
    id = finding(case)["id"]
    first = mark(case, id, "confirmed", why="First look")
    sign(case, first)
    before = (case / "reviews.jsonl").read_bytes()
    flags = ("--case", case, "--as=benign", "--by=Cy", "--why=Second look")
    assert f"place of {first} (confirmed, by Ana)" in succeeds("review", "mark", id, *flags).out

    assert (case / "reviews.jsonl").read_bytes().startswith(before)
    assert finding(case)["review"]["signed_off"] is None
    history = succeeds("review", "list", id, "--case", case).said.partition("oldest first")[2]
    assert history.index("First look") < history.index("Second look")


def test_only_benign_findings_stop_failing_the_audit(case):
    duplicate, keyless = finding(case)["id"], finding(case, "missing-key")["id"]
    for status, expected in (("confirmed", 1), ("recovered", 1), ("written-off", 1), ("benign", 0)):
        sign(case, mark(case, duplicate, status))
        assert command("audit", case, "--fail-on=critical").status == expected
    assert command("audit", case).status == 1
    mark(case, keyless, "benign")
    assert command("audit", case).status == 0
    assert audited(case)["totals"]["excess"]["USD"]["confirmed"] == "42.00"


def test_one_persons_benign_does_not_excuse_a_critical_finding(case, tmp_path):
    def draft():
        succeeds("report", case, "--out", tmp_path / "draft.md")
        return (tmp_path / "draft.md").read_text()

    review = mark(case, finding(case)["id"], "benign")
    assert command("audit", case, "--fail-on=critical").status == 1
    assert "Recover or write off 42.00 USD" in draft()
    assert "A critical finding counts until it is" in draft()
    sign(case, review)
    assert command("audit", case, "--fail-on=critical").status == 0
    assert "Recover or write off" not in draft()
    mark(case, finding(case)["id"], "benign", by="Cy")
    assert command("audit", case, "--fail-on=critical").status == 1


def test_a_benign_finding_does_not_hide_a_gap_in_its_thread(case):
    (case / "twice.toml").write_text(LOG)
    (case / "checkpoints.sqlite").unlink()
    findings = audited(case)["findings"]
    for each in findings:
        if each["severity"] != "info":
            sign(case, mark(case, each["id"], "benign"))
    assert command("audit", case).status == 3
    mark(case, group(case, "evidence-gap"), "benign")
    assert command("audit", case).status == 0


def test_a_group_stands_for_the_findings_that_were_in_it(bench, case):
    refund(bench, "b", "order-2", "lost-response")
    mark(case, group(case, "duplicate-effect"), "recovered")
    assert recovered(case) == {"USD": "84.00"}
    assert "Recovered: 84.00 USD" in command("audit", case).out
    refund(bench, "c", "order-3", "lost-response")
    assert finding(case, subject="order-3")["review"] is None


def test_money_counts_once_for_an_effect_however_many_findings_claim_it(case):
    mark(case, finding(case)["id"], "recovered")
    mark(case, finding(case, "missing-key")["id"], "recovered")
    assert recovered(case) == {"USD": "42.00"}


@pytest.mark.parametrize("back", ["30.00", "42.00"])
def test_money_that_came_back_stays_counted_until_an_amount_says_otherwise(case, back):
    id = finding(case)["id"]
    mark(case, id, "recovered", "--amount", f"usd {back}")
    for status in ("confirmed", "benign", "written-off"):
        mark(case, id, status)
        assert recovered(case) == {"USD": back}
    mark(case, id, "confirmed", "--amount", "0")
    assert recovered(case) == {}


@pytest.mark.parametrize(("folder", "readers"), [(0o755, 0o400), (0o2775, 0o440)])
def test_reviews_are_their_owners_alone_unless_the_folder_is_a_groups(case, folder, readers):
    case.chmod(folder)
    mark(case, finding(case)["id"], "confirmed")
    assert (case / "reviews.jsonl").stat().st_mode & 0o444 == readers


def test_a_bad_call_names_its_cause_and_writes_nothing(case):
    id = finding(case)["id"]
    for changed, cause in [
        ({"--by": " "}, "Who reviewed it is missing"),
        ({"--why": ""}, "The reason is missing"),
        ({"--why": "x" * 5001}, "longer than 5,000"),
        ({"--amount": "42,00"}, "decimal point"),
        ({"--amount": "0"}, "above zero"),
        ({"--amount": "42.01"}, "not within the 42.00 USD"),
        ({"--amount": "1 EUR"}, "not within the 42.00 USD"),
        ({"--amount": "1", "--as": "benign"}, "An amount goes only with"),
    ]:
        flags = {"--case": case, "--as": "recovered", "--by": "Ana", "--why": "Paid"} | changed
        ran = command("review", "mark", id, *(f"{flag}={v}" for flag, v in flags.items()))
        assert (ran.status, cause in ran.err) == (2, True), ran.err
    assert not (case / "reviews.jsonl").exists()


def test_evidence_with_no_case_folder_has_nowhere_to_keep_a_review(case, tmp_path):
    evidence = ("--spans", case / "journal", "--provider-log", case / "provider.csv")
    call = ("review", "mark", finding(case)["id"], "--as=benign", "--by=Ana", "--why=Test")
    assert "an empty folder will do" in command(*call, *evidence).err
    (empty := tmp_path / "empty").mkdir()
    succeeds(*call, *evidence, "--case", empty)
    assert audited(empty, *evidence)["totals"]["reviews"] == {"benign": 1}


def test_reviews_survive_a_rebuilt_index_a_move_and_unrelated_evidence(bench, case, tmp_path):
    sign(case, mark(case, finding(case)["id"], "recovered"))
    before = finding(case)["review"]
    refund(bench, "b", "order-2")
    shutil.rmtree(case / "index")
    moved = shutil.copytree(case, tmp_path / "moved")
    assert finding(case)["review"] == finding(moved)["review"] == before


def test_new_evidence_reopens_a_finding_and_it_fails_the_audit_again(bench, case):
    review = mark(case, finding(case)["id"], "benign")
    sign(case, review)
    assert command("audit", case, "--fail-on=critical").status == 0
    refund(bench, "b", "order-1")

    reopened = finding(case)["review"]
    assert (reopened["status"], reopened["marked"]) == ("reopened", "benign")
    assert "the overpaid amount went from 42.00 USD to 84.00 USD" in reopened["changes"]
    assert command("audit", case, "--fail-on=critical").status == 1


def test_a_review_that_new_evidence_has_reopened_cannot_be_signed(bench, case):
    review = mark(case, finding(case)["id"], "benign")
    refund(bench, "b", "order-1")
    assert "no longer stands" in sign(case, review).err


def test_a_providers_log_that_confirms_a_possible_duplicate_reopens_it(case):
    (case / "twice.toml").write_text("")
    mark(case, finding(case)["id"], "benign")
    (case / "twice.toml").write_text(LOG)
    assert "the certainty went from possible to confirmed" in finding(case)["review"]["changes"]


def test_what_came_back_is_not_asked_for_again_when_its_finding_reopens(bench, case, tmp_path):
    mark(case, finding(case)["id"], "recovered")
    refund(bench, "b", "order-1")
    assert recovered(case) == {"USD": "42.00"}
    succeeds("report", case, "--out", tmp_path / "draft.md")
    assert "Recover or write off 42.00 USD" in (tmp_path / "draft.md").read_text()


def test_a_review_is_of_what_its_reviewer_saw(bench, case):
    opened = find_case(case)
    with open_index(opened) as index:
        seen = list(index.matters(index.findings(1)))
    refund(bench, "b", "order-1")
    deciding.review(opened, seen, "benign", by="Ana", why="From a page that was open all day")
    assert finding(case)["review"]["status"] == "reopened"


def test_a_finding_that_is_no_longer_made_keeps_its_history(bench, case):
    id = finding(case)["id"]
    mark(case, id, "recovered", why="Paid back in March")
    header, _, second = bench.log.read_text().splitlines()
    bench.log.write_text(f"{header}\n{second}\n")
    assert recovered(case) == {}
    said = succeeds("review", "list", id, "--case", case).said
    assert "no longer gives this finding" in said
    assert "Paid back in March" in said


def test_a_reviewers_text_cannot_drive_a_terminal_or_a_spreadsheet(case):
    id, why = finding(case)["id"], "=1+1 [bold]\x1b[2J\n\u2028more"
    mark(case, id, "confirmed", by="@Ana\x1b[31m", why=why)
    assert finding(case)["review"]["why"] == why
    for call in (("audit", case), ("review", "list", id, "--case", case)):
        out = command(*call).out
        assert "\x1b" not in out
        assert "[bold]" in out
    assert "'=1+1" in command("audit", case, "--format=csv").out
