"""A journal as it is copied, cut and damaged."""

import pytest

from tests.bench import chain
from twice_audit import AuditError
from twice_audit._case import find_case
from twice_audit._opening import open_index


@pytest.fixture
def journal(bench):
    def pay(state):
        bench.pay(state["item"], key=state["item"])

    for thread in "abc":
        bench.invoke(chain(pay), {"item": thread}, thread)
    (file,) = (bench.folder / "journal").iterdir()
    return file


def verdicts(bench):
    with bench.index() as index:
        return {thread.thread: thread.verdict for thread in index.threads()}


def rewrite(journal, change):
    lines = journal.read_bytes().splitlines(keepends=True)
    # The start of thread b's refund.
    place = next(n for n, line in enumerate(lines) if b'"effect refund"' in line and b'"b"' in line)
    lines[place : place + 1] = change(lines[place])
    journal.write_bytes(b"".join(lines))


@pytest.mark.parametrize(
    "change",
    [
        lambda line: [],
        lambda line: [line, line],
        lambda line: [line.replace(b"42.00", b"24.00")],
        lambda line: [line[:200] + b"\n"],
        lambda line: [b"\xff\x00 not json\n", line],
        lambda line: [b"[1, 2]\n"],
        lambda line: [line.replace(b'"42.00"', b'"NaN"')],
        lambda line: [line.replace(b'"startTimeUnixNano":"', b'"startTimeUnixNano":"99999')],
        lambda line: [line.replace(b'{"stringValue":"b"}', b'{"intValue":"7"}')],
    ],
)
def test_one_damaged_line_is_a_gap_in_its_own_thread(bench, journal, change):
    rewrite(journal, change)
    assert verdicts(bench) == {"a": "clean", "b": "inconclusive", "c": "clean"}


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.replace(b"\n", b"\n\n"),
        lambda text: text.rstrip(),
        lambda text: text + text,
        lambda text: text + text[:150],
    ],
    ids=[
        "crlf",
        "cr",
        "bom",
        "empty lines",
        "no last newline",
        "joined with a copy",
        "a torn tail",
    ],
)
def test_a_journal_saved_another_way_gives_the_same_audit(bench, journal, save):
    with bench.index() as index:
        clean = index.totals()
    journal.write_bytes(save(journal.read_bytes()))
    with bench.index() as index:
        assert index.totals() == clean


def test_a_journal_cut_short_is_a_gap(bench, journal):
    lines = journal.read_bytes().splitlines(keepends=True)
    journal.write_bytes(b"".join(lines[:-6]))
    assert verdicts(bench) == {"a": "clean", "b": "clean", "c": "inconclusive"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"id,created\n1,2\n", "is not a file of spans"),
        (b'{"a":' * 100_000 + b"}" * 100_000, "nested too deep"),
    ],
    ids=["empty", "csv", "deep"],
)
def test_what_is_no_journal_is_refused(tmp_path, content, cause):
    (file := tmp_path / "spans.jsonl").write_bytes(content)
    with pytest.raises(AuditError, match=cause), open_index(find_case(spans=[file])):
        pass


def test_a_later_format_is_refused_not_misread(bench, journal):
    format = b'"twice.journal.format","value":{"intValue":"%d"}'
    journal.write_bytes(journal.read_bytes().replace(format % 1, format % 3))
    with pytest.raises(AuditError, match="Upgrade Twice"):
        verdicts(bench)
