"""An audit or a drill as JUnit XML, which CI systems show as a list of tests."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from typing import BinaryIO, Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from twice_audit.cases import AuditedCase
from twice_audit.model.findings import SEVERITIES, Severity
from twice_audit.model.wording import listed
from twice_report.findings import finding_view
from twice_report.text import one_line

# failure: it found something. error: it could not tell. skipped: it does not count.
Outcome = Literal["passed", "failure", "error", "skipped"]
_NOT_XML = {0xFFFE: "\\ufffe", 0xFFFF: "\\uffff"}


class Check(NamedTuple):
    """CI follows a test from run to run by its group and name. All may hold users' text."""

    group: str
    name: str
    outcome: Outcome = "passed"
    message: str = ""
    details: tuple[str, ...] = ()


def write_junit(suite: str, checks: Iterable[Check], out: BinaryIO) -> None:
    outcomes: Counter[Outcome] = Counter()
    cases = []
    for check in checks:
        outcomes[check.outcome] += 1
        cases.append(tostring(_case(check), encoding="utf-8") + b"\n")
    counts = {
        "tests": str(len(cases)),
        "failures": str(outcomes["failure"]),
        "errors": str(outcomes["error"]),
        "skipped": str(outcomes["skipped"]),
    }
    root = Element("testsuites", counts)
    SubElement(root, "testsuite", {"name": _text(suite), **counts}).text = "\n"
    # As bytes the cases take a fraction of the memory that one tree of them would.
    opening, closing = tostring(root, encoding="utf-8", xml_declaration=True).rsplit(b"\n", 1)
    out.writelines((opening, b"\n", *cases, closing, b"\n"))


def _case(check: Check) -> Element:
    case = Element("testcase", classname=_text(check.group), name=_text(check.name))
    details = "\n".join(map(_text, check.details))
    if check.outcome != "passed":
        SubElement(case, check.outcome, message=_text(check.message)).text = details
    elif details:
        SubElement(case, "system-out").text = details
    return case


def _text(text: str) -> str:
    """XML has no way to write most control characters."""
    return one_line(text).translate(_NOT_XML)


def audit_checks(index: AuditedCase, mildest: Severity, known: Container[str]) -> Iterator[Check]:
    """`known` holds the ids of the findings that a baseline has."""
    named: set[str] = set()
    for found in index.findings():
        view = finding_view(found, index.reviews)
        finding = view.finding
        named.update(finding.threads)
        outcome: Outcome = "error" if finding.nature == "gap" else "passed"
        message = finding.what
        if finding.id in known:
            outcome, message = "skipped", "The baseline has it."
        elif view.standing and view.standing.is_excused:
            outcome, message = "skipped", view.review
        elif SEVERITIES.index(finding.severity) <= SEVERITIES.index(mildest):
            outcome = "failure"
        about = finding.subject or next(iter(finding.threads), "the case")
        details = (
            f"{finding.severity}, {finding.certainty}: {finding.message}",
            f"Threads: {listed(finding.threads) or 'none'}",
        )
        yield Check(finding.rule, f"{about} ({finding.id})", outcome, message, details)
    for summary in index.threads():
        if summary.thread not in named:
            yield Check("threads", summary.thread)
    totals = index.totals()
    if index.period and not (totals.threads or totals.provider_records):
        yield Check("period", str(index.period), "error", "No evidence falls in it.")
