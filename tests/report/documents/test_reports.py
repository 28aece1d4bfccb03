"""`twice report`: the page, the workpaper and the draft."""

import io
import os
import re
import zipfile
from datetime import datetime

import pytest
from markdown_it import MarkdownIt
from python_calamine import CalamineWorkbook

from tests.audit.reconcile.conftest import Desk
from tests.audit.reconcile.exports import stripe_list, stripe_refund
from tests.closing import LOG, audited, command, finding, mark, refund, succeeds
from tests.dashboard.pages.hostile_case import FORMULA, LONG, MARKUP, NODE, record_hostile
from twice_report.documents import KINDS
from twice_report.documents import page as report_page
from twice_report.exports import write_csv

SCRIPT = "<script>document.title = 'run'</script> | x\n# heading"


@pytest.fixture
def report(tmp_path):
    def write(case, suffix, *flags):
        succeeds("report", case, "--out", out := tmp_path / f"report{suffix}", *flags)
        return out

    return write


@pytest.fixture
def reviewed(own_case):
    review = mark(
        own_case, finding(own_case, subject="return-99", kind="refund")["id"], "recovered"
    )
    succeeds("review", "sign", review, "--case", own_case, "--by", "Ben")
    return own_case


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    case = record_hostile(tmp_path_factory.mktemp("hostile") / "__a & b__")
    mark(case, finding(case, subject=LONG)["id"], "confirmed", by=FORMULA, why=SCRIPT)
    return case


def sheets(path):
    book = CalamineWorkbook.from_path(path)
    tables = {name: book.get_sheet_by_name(name).to_python() for name in book.sheet_names}
    return {
        name: [dict(zip(t[0], row, strict=True)) for row in t[1:]] for name, t in tables.items()
    }


def sections(path):
    return dict(part.split("\n", 1) for part in path.read_text().split("\n## ")[1:])


def show(browser, path):
    """Offline, and as wide as the text on a sheet of A4."""
    page = browser.new_page(offline=True, viewport={"width": 680, "height": 1000})
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(path.as_uri())
    page.emulate_media(media="print")
    assert asked == [path.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= 680
    return page


def test_a_csv_download_starts_with_one_byte_order_mark():
    out = io.BytesIO()
    write_csv(["Käufer"], [["Zoë"], ["Åsa"]], out)
    assert out.getvalue() == "\ufeffKäufer\r\nZoë\r\nÅsa\r\n".encode()


def test_the_workpaper_has_every_row_in_real_numbers_and_dates(reviewed, report):
    book, document = sheets(report(reviewed, ".xlsx")), audited(reviewed)
    assert [list(row.values()) for row in book["Totals"]] == [
        ["EUR", 19.9, 0, 0],
        ["USD", 42, 0, 42],
    ]
    assert [row["finding"] for row in book["Findings"]] == [f["id"] for f in document["findings"]]
    assert (book["Findings"][0]["amount"], book["Findings"][0]["currency"]) == (42, "USD")
    assert len(book["Requests"]) == sum(effect["requests"] for effect in document["effects"])
    assert len(book["Records"]) == document["totals"]["provider_records"]
    assert all(isinstance(row["sent (UTC)"], datetime) for row in book["Requests"])
    (review,) = book["Reviews"]
    assert (review["recovered so far"], review["signed off by"]) == (42, "Ben")


def test_the_workpaper_lists_the_records_that_no_effect_has(bench, report):
    desk = Desk(bench)
    desk.refund("return-1", None, "re_1")
    desk.refund("return-2", None, "re_2")
    loose = [stripe_refund("re_either"), stripe_refund("re_stray", "ch_9", amount=500)]
    failed = stripe_refund("re_failed", "ch_8", status="failed")
    desk.audit(stripe_list(stripe_refund("re_1"), stripe_refund("re_2"), *loose, failed))

    def listed(*flags):
        rows = sheets(report(bench.folder, ".xlsx", *flags))["Unmatched"]
        return {row["provider id"]: (row["status"], row["amount"]) for row in rows}

    assert listed() == {"re_either": ("ambiguous", 42), "re_stray": ("unmatched", 5)}
    assert listed("--thread", "return-1") == {"re_either": ("ambiguous", 42)}


def test_no_cell_of_the_workpaper_is_a_formula_or_a_link(hostile, report):
    path = report(hostile, ".xlsx")
    book = sheets(path)
    assert {row["thread"] for row in book["Threads"]} == {MARKUP, FORMULA, LONG}
    assert (book["Reviews"][0]["by"], book["Reviews"][0]["why"]) == (FORMULA, SCRIPT)
    with zipfile.ZipFile(path) as parts:
        assert not any(re.search(b"<f[ >]|<hyperlink", parts.read(n)) for n in parts.namelist())


def test_the_draft_tells_the_incident_from_the_evidence(reviewed, report):
    told = sections(report(reviewed, ".md"))
    assert list(told)[:6] == [
        "Impact",
        "Timeline",
        "Trigger",
        "Root cause",
        "Near misses",
        "Actions",
    ]
    assert "| 42.00 USD | 0.00 USD | 42.00 USD |" in told["Impact"]
    assert "unknown" in told["Timeline"]
    assert "got no response" in told["Trigger"]
    assert "no idempotency key" in told["Root cause"]
    assert "refund-88" in told["Near misses"]
    assert re.findall(r"Recover or write off (.*)\.", told["Actions"]) == ["19.90 EUR"]


def test_the_draft_of_a_guarded_case_has_near_misses_and_no_harm(demo_cases, report):
    told = sections(report(demo_cases / "guarded", ".md"))
    assert "The evidence shows no harm." in told["Impact"]
    assert "key" in told["Near misses"]


def test_users_text_is_no_markdown(hostile, report):
    html = MarkdownIt().enable("table").render(report(hostile, ".md").read_text())
    assert not re.search("<(img|a|i|script|em)[ >]", html)
    assert html.count("<h1>") == 1
    assert "<h1>Post-incident draft: __a &amp; b__</h1>" in html
    assert "![x](http://a.invalid/x) __b__ &lt;img" in html


def test_a_report_of_a_thread_is_of_it_alone(reviewed, report):
    for suffix in (".html", ".md"):
        text = report(reviewed, suffix, "--thread", "refund-44").read_text()
        assert set(re.findall(r"return-\d+", text)) == {"return-44"}
        assert "Ben" not in text
    book = sheets(report(reviewed, ".xlsx", "--thread", "refund-44"))
    assert [row["currency"] for row in book["Totals"]] == ["EUR"]


def test_gaps_and_rows_that_were_left_out_are_said(bench, report, monkeypatch):
    refund(bench, "a", "order-1", "lost-response")
    monkeypatch.setattr(report_page, "MOST_ROWS", 1)
    succeeds("report", "--spans", bench.folder / "journal", "--out", out := bench.folder / "r.html")
    assert "This shows only 1 findings" in out.read_text()
    assert "so this may not be all" in out.read_text()


def test_the_default_case_is_named_for_its_project(own_case, report, tmp_path):
    (tmp_path / "shop").mkdir()
    case = own_case.rename(tmp_path / "shop" / ".twice")
    assert report(case, ".md").read_text().startswith("# Post-incident draft: shop\n")


@pytest.mark.parametrize("suffix", KINDS)
def test_a_failed_report_leaves_the_old_file_and_no_other(bench, tmp_path, monkeypatch, suffix):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    refund(bench, "a", "order-1")
    (folder := tmp_path / "out").mkdir()
    (out := folder / f"report{suffix}").write_text("last week's")
    assert "no thread 'b'" in command("report", bench.folder, "--out", out, "--thread=b").err
    monkeypatch.setattr(os, "fsync", full)
    ran = command("report", bench.folder, "--out", out)
    assert (ran.status, "No space left" in ran.err) == (2, True)
    assert {path: path.read_text() for path in folder.iterdir()} == {out: "last week's"}


def test_a_report_goes_nowhere_that_it_would_do_harm(bench, tmp_path):
    refund(bench, "a", "order-1")
    log = bench.log.rename(bench.folder / "provider.xlsx")
    bench.settings(LOG.replace(".csv", ".xlsx"))
    (tmp_path / "folder.md").mkdir()
    for out, cause in [
        (log, "is evidence in this case"),
        (tmp_path / "report.pdf", ".html, .xlsx, .md, .zip"),
        (tmp_path / "folder.md", "not a plain file"),
        (tmp_path / "nowhere" / "report.md", "No such file or directory"),
    ]:
        ran = command("report", bench.folder, "--out", out)
        assert (ran.status, cause in ran.err) == (2, True), ran.err


def test_the_page_opens_offline_and_fits_on_paper(reviewed, report, browser):
    page = show(browser, report(reviewed, ".html"))
    assert page.locator("article").count() == len(audited(reviewed)["findings"])
    assert page.locator("article:not(:has(.timeline))").count() == 0
    worst = page.locator("article").first.inner_text()
    for text in (
        "42.00 USD too much",
        "Signed off by Ben",
        "automatic retry",
        "matched by subject",
    ):
        assert text in worst


def test_users_text_is_no_html(hostile, report, browser):
    page = show(browser, report(hostile, ".html"))
    text = page.locator("body").inner_text()
    assert all(written in text for written in (MARKUP, FORMULA, LONG, NODE, SCRIPT.split("\n")[0]))
    assert page.locator("script, img, i, a:not([href^='#'])").count() == 0
