"""What a pack holds, and that it is a case."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from langgraph.checkpoint.postgres import PostgresSaver

from tests.audit.packs.packs import concluded, every_byte, members, named, pack
from tests.audit.reconcile.exports import stripe_list, stripe_refund
from tests.bench import RETRY, chain, config
from tests.closing import LOG, audited, command, finding, mark, refund, succeeds


def about(document, *threads):
    return [f for f in document["findings"] if set(f["threads"]) & set(threads)]


def test_it_holds_the_reports_the_evidence_and_a_digest_of_each(case, files):
    manifest = json.loads(files.pop("manifest.json"))
    assert manifest["files"] == {n: hashlib.sha256(c).hexdigest() for n, c in files.items()}
    assert {"report.html", "workpaper.xlsx", "incident.md", "twice.toml"} < files.keys()
    assert {"twice", "python"} < manifest["versions"].keys()
    for original in (case / "provider.csv", case / "reviews.jsonl", *case.glob("journal/*.jsonl")):
        assert files[named(files, original.name)] == original.read_bytes()


def test_the_zip_and_its_folder_audit_as_the_case_does_and_are_not_written_to(
    case, whole, tmp_path
):
    shutil.unpack_archive(whole, tmp_path)
    before = sorted(tmp_path.rglob("*"))
    assert audited(whole) == audited(tmp_path) == audited(case)
    assert "paid twice" in succeeds("show", "lost", "--case", whole).said
    succeeds("verify", tmp_path)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_pack_gives_reports_but_takes_no_review_and_makes_no_pack(case, whole, tmp_path):
    succeeds("report", whole, "--out", tmp_path / "again.html")
    assert (tmp_path / "again.html").read_bytes() == members(whole)["report.html"]
    flags = ("--case", whole, "--as=benign", "--by=A", "--why=B")
    assert "cannot be changed" in command("review", "mark", finding(case)["id"], *flags).err
    assert "a pack already" in command("report", whole, "--out", tmp_path / "again.zip").err


def test_a_thread_brings_the_one_that_paid_the_same_subject_and_no_other(case, tmp_path):
    out = tmp_path / "some.zip"
    assert "It also holds second" in succeeds("report", case, "--thread=first", "--out", out).out
    packed = audited(out)
    assert [thread["thread"] for thread in packed["threads"]] == ["first", "second"]
    assert packed["findings"] == about(audited(case), "first", "second")
    assert packed["totals"]["excess"] == {"USD": {"confirmed": "42.00", "possible": "0.00"}}
    assert "withholds" in succeeds("verify", out).out

    assert [text for text in (b"private", b"order-1") if text in every_byte(out)] == []


def test_a_masked_pack_has_the_cases_conclusions_and_control_totals(case, tmp_path):
    out = pack(case, name="masked.zip")
    assert concluded(out) == concluded(case)
    assert "It is masked" in succeeds("verify", out).said
    assert "Only a pack" in command("report", case, "--out", tmp_path / "r.md", "--unmasked").err


def test_a_masked_pack_has_no_personal_column_of_a_log(bench):
    refund(bench, "a", "order-1", "lost-response")
    personal = {"description": "For Ann Smith", "metadata": {"buyer": "ann@example.com"}}
    refunds = (stripe_refund(f"re_00000{n}", "ch_1") | personal for n in (1, 2))
    (bench.folder / "list.json").write_text(stripe_list(*refunds))
    bench.settings('[[provider_log]]\npath = "list.json"')
    out = pack(bench.folder)
    assert [text for text in (b"Smith", b"ann@") if text in every_byte(out)] == []
    assert concluded(out) == concluded(bench.folder)


@pytest.mark.parametrize(
    "name", ["unguarded", "guarded", "state", "controls", "undeclared", "quarter"]
)
def test_masking_changes_nothing_in_the_audits_of_the_samples(demo_cases, tmp_path, name):
    succeeds("report", demo_cases / name, "--out", tmp_path / "p.zip")
    assert concluded(tmp_path / "p.zip") == concluded(demo_cases / name)


def test_no_file_about_a_thread_has_a_byte_of_any_other(bench, tmp_path):
    def run(thread, subject, amount, key=None):
        def pay(state):
            bench.pay(subject, key, amount)
            return {"notes": [f"note of {thread}"]}

        bench.provider.fail(subject, "lost-response")
        bench.invoke(chain(pay, retry_policy=RETRY), {"item": subject}, thread)

    run("t-1-MARK", "MARK-order", "7777.77")
    run("t-1", "order-1", "42.00")
    run("t-10-MARK", "MARK-keyed", "7777.77", "MARK-key")
    rows = (f"re_MARK,MARK-day,refund,{s},7777.77,USD,,\n" for s in ("MARK-order", "MARK-nobody"))
    bench.log.write_text(bench.log.read_text() + "".join(rows))
    bench.settings(LOG)
    found = audited(bench.folder)["findings"]
    twins = [f["id"] for f in found if f["rule"] == "duplicate-effect"]
    (gap,) = (f["id"] for f in found if not f["threads"])
    mark(bench.folder, twins[0], "recovered", twins[1], why="Both, with MARK-order")
    mark(bench.folder, gap, "confirmed", why="It is MARK-nobody's")
    mark(bench.folder, finding(bench.folder, "missing-key")["id"], "confirmed", why="Its own")

    for name, *flags in (["r.html"], ["r.xlsx"], ["r.md"], ["r.zip"], ["raw.zip", "--unmasked"]):
        out = tmp_path / name
        succeeds("report", bench.folder, "--thread=t-1", "--out", out, *flags)
        written = every_byte(out)
        # The others' amount, and every sum that it is part of.
        theirs = (b"MARK", b"777.77", b"819.77", b"333.31", b"417.31", b"3 threads")
        assert [text for text in theirs if text in written] == [], name
        assert b"order-1" in written
    assert b"Its own" in written
    assert gap in {f["id"] for f in audited(out)["findings"]}
    succeeds("verify", out)


def test_another_apps_thread_with_the_same_id_stays_out(bench, tmp_path, monkeypatch):
    for app in "ab":
        bench.database = bench.folder / f"{app}.sqlite"
        refund(bench, "1", f"sale-{app}", "lost-response")
    assert concluded(pack(bench.folder)) == concluded(bench.folder)
    for thread, held in (("1", [True, False]), ("1@b.sqlite", [False, True])):
        written = every_byte(out := pack(bench.folder, thread))
        assert [b"sale-a" in written, b"sale-b" in written] == held
        assert finding(out, subject="sale-a" if held[0] else "sale-b")
        succeeds("verify", out)

    shutil.copytree(bench.folder / "journal", tmp_path / ".twice" / "journal")
    monkeypatch.chdir(tmp_path)
    succeeds("report", "--checkpoints", bench.folder / "a.sqlite", "--out", "named.zip")
    assert b"sale-b" not in every_byte(tmp_path / "named.zip")
    assert finding(tmp_path / "named.zip", subject="sale-a")


def test_the_record_of_a_lost_response_goes_with_its_thread(bench):
    """The app never saw that record's id, and the export does not have the app's subject."""
    refund(bench, "a", "order-1", "lost-response")
    refund(bench, "b", "order-2", key="k")
    refunds = (("re_000001", "ch_1"), ("re_000002", "ch_1"), ("re_000003", "ch_2"))
    (bench.folder / "list.json").write_text(stripe_list(*(stripe_refund(*r) for r in refunds)))
    bench.settings('[[provider_log]]\npath = "list.json"')
    out = pack(bench.folder, "a")
    assert finding(out)["certainty"] == "confirmed"
    assert audited(out)["findings"] == about(audited(bench.folder), "a")
    succeeds("verify", out)


def test_what_only_other_threads_could_show_is_a_gap_in_the_pack(bench):
    """Two threads may each have made one record. Alone, `a` would seem to have."""
    for thread in "ab":
        refund(bench, thread, f"order-{thread}", "lost-response")
    (bench.folder / "list.json").write_text(stripe_list(stripe_refund("re_9", "ch_9")))
    bench.settings('[[provider_log]]\npath = "list.json"')
    out = pack(bench.folder, "a")
    departures = json.loads(members(out)["manifest.json"])["departures"]
    gaps = " ".join(f["message"] for f in audited(out)["findings"] if f["rule"] == "evidence-gap")
    assert departures
    assert all(departure in gaps for departure in departures)
    assert departures[0] in succeeds("verify", out).said


def test_a_journal_that_was_damaged_before_packing_is_said_to_fail(bench, tmp_path):
    refund(bench, "a", "order-1")
    (journal,) = bench.folder.glob("journal/*.jsonl")
    journal.write_bytes(journal.read_bytes().replace(b"42.00", b"41.00", 1))
    ran = succeeds("report", bench.folder, "--out", tmp_path / "p.zip")
    assert "`twice verify` will fail" in ran.out
    assert "hash chain breaks" in command("verify", tmp_path / "p.zip").said


@pytest.mark.parametrize("damage", ["row", "checkpoint", "no database"])
def test_evidence_with_gaps_makes_a_pack_that_verifies_and_has_them(bench, damage):
    refund(bench, "a", "order-1", "lost-response")
    bench.settings(LOG)
    if damage == "row":
        bench.log.write_text(bench.log.read_text() + "re_9,soon,refund,order-1,42.00,USD,,\n")
    elif damage == "checkpoint":
        with closing(sqlite3.connect(bench.database)) as db, db:
            db.execute("UPDATE checkpoints SET checkpoint = x'c1' WHERE rowid = 2")
    else:
        bench.database.unlink()
    for out in (pack(bench.folder), pack(bench.folder, "a", name="a.zip")):
        assert "reports, written again, are the same" in succeeds("verify", out).said
        assert "evidence-gap" in {f["rule"] for f in audited(out)["findings"]}


def test_checkpoints_from_postgresql_are_packed_without_its_address(bench, postgres):
    def pay(state):
        bench.pay()
        return {"notes": ["paid"]}

    bench.provider.fail("order-1", "lost-response")
    with PostgresSaver.from_conn_string(postgres.owner) as saver:
        saver.setup()
        chain(pay, retry_policy=RETRY).compile(saver).invoke({"notes": []}, config("a"))
    bench.settings(f'[evidence]\ncheckpoints = ["{postgres.reader}"]\n{LOG}')
    out = pack(bench.folder)
    assert concluded(out) == concluded(bench.folder)
    assert b"postgres" not in members(out)["twice.toml"]
    succeeds("verify", out)


def test_settings_that_decide_findings_go_with_it(bench):
    refund(bench, "a", "order-1", key="k")
    period = "complete_from = 2020-01-01\ncomplete_to = 2100-01-01\n"
    policy = '[[approval]]\nkind = "refund"\ngate = "gate"\nabove = 9.99\ncurrency = "USD"\n'
    bench.log.write_text(bench.log.read_text().splitlines()[0])
    bench.settings(LOG + period + policy)
    rules = {f["rule"]: f["severity"] for f in audited(pack(bench.folder, "a"))["findings"]}
    assert rules == {"unapproved-effect": "critical", "not-at-provider": "critical"}
