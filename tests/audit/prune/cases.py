"""What the tests of pruning and forgetting ask of a case."""

import re

from tests.closing import audited, succeeds
from twice_audit._sources.spans.documents import lines_of

LATER = "--before=2999-01-01"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def journal_text(case):
    files = (case / "journal").rglob("*.jsonl")
    return b"".join(line for file in files for _, line in lines_of(file))


def holders(case, word):
    """The files of Twice's that hold it, plainly or compressed."""
    theirs = re.compile(r"checkpoints\.sqlite|provider\.csv")
    found = [
        path.name
        for path, content in contents(case).items()
        if word.encode() in content and not theirs.match(path.name)
    ]
    return found + ["the journal's lines"] * (word.encode() in journal_text(case))


def verdicts(case):
    return {thread["thread"]: thread["verdict"] for thread in audited(case)["threads"]}


def alarms(case):
    """Each warning, critical finding and gap, as its rule and its threads."""
    return sorted(
        (finding["rule"], *finding["threads"])
        for finding in audited(case)["findings"]
        if finding["severity"] != "info" or finding["rule"] == "evidence-gap"
    )


def prune(case, *flags):
    return succeeds("prune", case, "--yes", *flags).said


def forget(case, thread):
    return succeeds("forget", thread, "--case", case, "--yes").said


def verifies(case, *flags):
    pack = case.parent / "pack.zip"
    pack.unlink(missing_ok=True)
    succeeds("report", case, "--out", pack, *flags)
    assert "Verified" in succeeds("verify", pack).out
    return pack
