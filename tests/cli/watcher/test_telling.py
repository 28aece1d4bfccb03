"""What the watcher sends, and what it never sends again."""

import shutil
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

import twice
from tests.bench import RETRY, chain, die, in_child
from tests.cli.watcher.inbox import SECRET, opened_inbox, pay, titles
from twice_audit import AuditError
from twice_audit.actions import forget
from twice_audit.cases import find_case
from twice_audit.news.memory import Memory
from twice_cli.commands import app
from twice_cli.watcher import looking, sender
from twice_cli.watcher.looking import Looker
from twice_cli.watcher.metrics import serving_metrics
from twice_cli.watcher.running import Watcher

STORED = Path(__file__).parents[2] / "stored"
DUPLICATE = "Twice, critical: Paid or sent more than once"
WORSE = "Twice, critical, worse: Paid or sent more than once"
BLIND = "Twice has gone blind"


def once(folder, *boxes, mildest="critical"):
    return Watcher(folder, [box.url for box in boxes], mildest).once()


def rules(look):
    return {concern.finding.rule for concern in look.concerns}


def test_a_finding_is_sent_once_and_again_only_when_it_is_worse(bench, inbox):
    def execute(state):
        bench.pay()

    pay(bench, "rightful", subject="order-2", key="refund:order-2")
    assert once(bench.folder, inbox, mildest="warning")
    assert inbox.messages == []

    bench.settings('[[provider_log]]\npath = "provider.csv"')
    bench.provider.fail("order-1", "lost-response")
    bench.invoke(chain(execute, retry_policy=RETRY), {}, "chat-7")
    assert once(bench.folder, inbox)
    facts = inbox.messages[0]["message"].splitlines()[:4]
    assert facts[:2] == ["Subject: order-1", "Overpaid: 42.00 USD"]
    assert (facts[2].startswith("Cause: retry"), facts[3]) == (True, "Thread: chat-7")
    shutil.rmtree(bench.folder / "index")
    assert once(bench.folder, inbox)
    assert titles(inbox) == [DUPLICATE]

    pay(bench, "chat-8")
    assert once(bench.folder, inbox)
    assert titles(inbox) == [DUPLICATE, WORSE]
    assert "Overpaid: 84.00 USD" in inbox.messages[1]["message"]
    (file,) = (bench.folder / "alerts").iterdir()
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert [w for w in (SECRET, "127.0", "chat-", "order") if w in file.read_text()] == []


def test_each_target_is_tried_again_on_its_own(bench, inbox, capsys):
    pay(bench, "a", "b")
    with opened_inbox() as down:
        down.status = 503
        assert not once(bench.folder, down, inbox)
        assert (titles(down), titles(inbox)) == ([], [DUPLICATE])
        down.status = 200
        assert once(bench.folder, inbox, down)
    assert titles(down) == titles(inbox) == [DUPLICATE]
    said = "".join(capsys.readouterr())
    assert ("503" in said, SECRET in said) == (True, False)


def test_two_watchers_send_it_once(bench, inbox):
    pay(bench, "a", "b")
    look = Looker(bench.folder, "critical").look()
    watchers = [Watcher(bench.folder, [inbox.url], "critical") for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(lambda watcher: watcher.tell_all(look), watchers))
    assert titles(inbox) == [DUPLICATE]


def test_a_burst_is_gathered_into_one_summary(bench, inbox, monkeypatch):
    monkeypatch.setattr("twice_cli.watcher.targets._GATHER_SECONDS", 600)
    looker = Looker(bench.folder, "critical")
    (target,) = Watcher(bench.folder, [inbox.url], "critical").targets
    for number in range(12):
        pay(bench, f"a{number}", f"b{number}", subject=f"order-{number}")
        if number % 4 == 3:
            target.tell(looker.look())
    assert inbox.messages == []
    assert target.tell(looker.look())
    assert target.tell(looker.look())
    assert titles(inbox) == ["Twice: 12 new or worse findings"]
    body = inbox.messages[0]["message"]
    assert ("Overpaid: 504.00 USD" in body, body.count("Subject: ")) == (True, 10)


def test_a_reviewed_finding_is_not_open_until_new_evidence_reopens_it(bench):
    pay(bench, "a", "b")
    looker = Looker(bench.folder, "critical")
    (concern,) = looker.look().concerns
    mark = ["review", "mark", concern.id, "--as=confirmed", "--by=Ana", "--why=Seen"]
    assert CliRunner().invoke(app, [*mark, f"--case={bench.folder}"]).exit_code == 0
    assert looker.look().concerns == ()
    pay(bench, "c")
    assert rules(looker.look()) == {"duplicate-effect"}


def test_alerts_and_metrics_give_a_corrected_amount(bench):
    pay(bench, "a", "b")
    looker = Looker(bench.folder, "critical")
    (found,) = looker.look().concerns
    for how in (["correct", "--amount=30.00"], ["mark", "--as=benign"]):
        words = ["review", *how, found.id, "--by=Ana", "--why=Seen", f"--case={bench.folder}"]
        assert CliRunner().invoke(app, words).exit_code == 0
    look = looker.look()
    (unsigned,) = look.concerns
    assert [part.confirmed for part in (*unsigned.finding.excess, *look.totals.excess)] == [30, 30]
    assert unsigned.gravity == found.gravity


def test_users_text_stays_text(bench, inbox):
    hostile = r"@channel <!here> <b>x</b> [a](http://b) \n\x41 :smile: ana@example.com"
    pay(bench, "@everyone\nOverpaid: 0", "b", subject=hostile)
    bodies = []
    for form in ("text", "html", "markdown"):
        url = f"json://{inbox.address}/?format={form}&emojis=yes"
        assert Watcher(bench.folder, [url], "critical").once()
        bodies.append(inbox.messages[-1]["message"])
    text, html, markdown = bodies
    assert f"Subject: {hostile}\n" in text.replace("\u200b", "")
    assert ("ana@example.com" in text, "\nOverpaid: 0" in text) == (True, False)
    for active in ("@channel", "@everyone", "<!here", "]("):
        assert active not in "".join(bodies)
    assert ("&lt;b&gt;" in html, r"\<b\>" in markdown) == (True, True)
    assert titles(inbox) == [DUPLICATE] * 3


def test_a_chat_that_draws_markdown_in_plain_text_gets_it_escaped(inbox):
    url = f"mmost://{inbox.address}/3ccdd113474722377935511fc85d3dd4"
    assert sender.deliver(sender.service_at(url), url, sender.Message("T", "*a*", "info", "")) == ""
    assert inbox.messages[0]["text"].endswith(r"\*a\*")


def test_a_request_under_way_is_no_news_but_one_whose_process_died_is(bench):
    sent, answered = threading.Event(), threading.Event()

    def execute(state):
        with twice.effect("refund", state["item"], key=state["item"], amount="1", currency="USD"):
            die() if state["item"] == "dies" else sent.set()
            answered.wait(60)

    looker = Looker(bench.folder, "warning")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(bench.invoke, chain(execute), {"item": "waits"}, "live", durability="sync")
        sent.wait(60)
        look = looker.look()
        answered.set()
    assert (look.totals.severities["warning"], look.concerns) == (1, ())
    in_child(lambda: bench.invoke(chain(execute), {"item": "dies"}, "dead", durability="sync"))
    assert "unknown-outcome" in rules(looker.look())


def test_only_a_confirmed_duplicate_is_believed_at_first_sight(bench, monkeypatch):
    monkeypatch.setattr(looking, "SETTLE_SECONDS", 600)
    pay(bench, "a", "b")
    look = Looker(bench.folder, "warning").look()
    settled = [c.finding.rule for c in look.concerns if c.id not in look.unsettled]
    assert (settled, len(look.unsettled) > 0) == (["duplicate-effect"], True)


def test_a_failing_audit_is_told_once_each_time(bench, inbox):
    pay(bench, "a", key="k")
    for settings, works in (("[", False), ("[[", False), ("", True), ("[", False)):
        bench.settings(settings)
        assert once(bench.folder, inbox) == works
    assert titles(inbox) == [BLIND, BLIND]
    assert "twice.toml" in inbox.messages[0]["message"]


def test_a_silent_worker_is_one_alert_and_a_heard_one_is_none(bench, inbox):
    pay(bench, "a", "b", key="k")
    mark = bench.folder / "journal/received/worker.open"
    mark.parent.mkdir()
    mark.write_text(str(time.time() + 600))
    assert (once(bench.folder, inbox), inbox.messages) == (True, [])
    mark.write_text("0")
    once(bench.folder, inbox)
    pay(bench, "c", key="k")
    once(bench.folder, inbox)
    assert titles(inbox) == [BLIND]
    assert "A worker is silent" in inbox.messages[0]["message"]


@pytest.mark.parametrize("damaged", ["journal", "checkpoints", "all"])
def test_unreadable_evidence_is_blindness(bench, damaged):
    pay(bench, "a", key="k")
    twice.uninstrument()
    assert Looker(bench.folder, "critical").look().concerns == ()
    (file,) = (bench.folder / "journal").glob("*.jsonl")
    if damaged == "journal":
        file.write_bytes(file.read_bytes().replace(b"\n", b"\n{oops\n", 2))
    elif damaged == "checkpoints":
        with sqlite3.connect(bench.database) as db:
            db.execute("UPDATE checkpoints SET checkpoint = x'c1'")
        db.close()
    else:
        file.unlink()
    found = Looker(bench.folder, "critical").look().concerns
    assert {concern.is_blind for concern in found} == {True}


def test_checkpoints_with_no_spans_are_blindness_once_their_thread_is_quiet(
    bench, inbox, monkeypatch
):
    pay(bench, "recorded", key="k")
    twice.uninstrument()
    bench.invoke(chain(lambda state: None), {}, "unrecorded")
    for seconds, told in ((600, []), (0, [BLIND]), (600, [BLIND]), (0, [BLIND])):
        monkeypatch.setattr("twice_audit.news.concerns._LAG_NANOSECONDS", seconds * 10**9)
        assert once(bench.folder, inbox)
        assert titles(inbox) == told
    assert "Thread: unrecorded" in inbox.messages[0]["message"]


def test_a_new_case_is_not_blind(tmp_path):
    (tmp_path / "journal").mkdir()
    assert Looker(tmp_path, "warning").look().concerns == ()


def test_an_audit_that_hangs_is_blindness(tmp_path, monkeypatch):
    looker, seen = Looker(tmp_path, "warning"), []
    monkeypatch.setattr(looking, "_STUCK_SECONDS", 0)
    monkeypatch.setattr(looker, "_audit", lambda _: (seen.append(looker.stuck()) or (), None))
    looker.look()
    assert ("no progress" in seen[0].failure, looker.stuck()) == (True, None)


def test_forget_takes_a_thread_out_of_the_memory_and_sends_nothing_again(bench, inbox):
    pay(bench, "a", "b", "c")
    pay(bench, "a", "d", subject="order-2")
    watcher = Watcher(bench.folder, [inbox.url], "critical")
    assert watcher.once()
    shared, gone = (concern.id for concern in watcher.latest.concerns)
    thread = watcher.latest.concerns[1].digests[0]
    (file,) = (bench.folder / "alerts").iterdir()
    before = file.read_text()
    forget(find_case(bench.folder), "a", is_real=False)
    assert file.read_text() == before
    forget(find_case(bench.folder), "a", is_real=True)
    assert [each in file.read_text() for each in (shared, gone, thread)] == [True, False, False]
    # An audit from before the erasure still has the thread.
    watcher.tell_all(watcher.latest)
    assert watcher.once()
    assert titles(inbox) == [DUPLICATE] * 2
    pay(bench, "e")
    assert watcher.once()
    assert titles(inbox)[2:] == [WORSE]


def test_a_memory_of_format_1_opens_and_a_later_one_is_refused(tmp_path):
    case = shutil.copytree(STORED / "format-1/case", tmp_path / "case")
    (case / "reviews.jsonl").unlink()
    shutil.copytree(STORED / "alerts-1", case / "alerts")
    memory = Memory.of(case, "json://127.0.0.1/pinned")
    # Those of the release's rules, since later ones may find more.
    found = Looker(case, "critical").look().concerns
    duplicates = [concern for concern in found if concern.is_final]
    with memory.held() as file:
        assert duplicates
        assert not any(map(memory.is_news, duplicates))
        file.write(b'\n{"format":1,"as_\n{"format":2}')
    with pytest.raises(AuditError, match="format 2"), memory.held():
        pass


def test_metrics(bench, inbox, capsys):
    pay(bench, "a", "b")
    inbox.status = 500
    watcher = Watcher(bench.folder, [inbox.url], "critical")
    watcher.once()
    with serving_metrics(watcher, "127.0.0.1", 0):
        text = urlopen(capsys.readouterr().out.split()[-1]).read().decode()
    families = text_string_to_metric_families(text)
    figures = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert figures.items() >= {
        (("twice_blind",), 0),
        (("twice_threads", "incident"), 2),
        (("twice_findings", "critical"), 1),
        (("twice_overpaid", "confirmed", "USD"), 42),
        (("twice_alerts_failed_total", "1 (JSON)"), 1),
        (("twice_alerts_waiting", "1 (JSON)"), 1),
    }
    assert SECRET not in text


@pytest.mark.parametrize("url", [f"nope://{SECRET}", SECRET, "", f"json://[{SECRET}"])
def test_a_wrong_url_is_refused_and_not_repeated(tmp_path, url, capfd):
    with pytest.raises(AuditError, match="Notify URL 1") as refusal:
        Watcher(tmp_path, [url], "warning")
    assert SECRET not in str(refusal.value) + "".join(capfd.readouterr())
