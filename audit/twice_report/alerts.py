"""The words of alerts. A title holds no users' text, since Apprise escapes only the body."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from twice_audit.model.findings import SEVERITIES, Finding, total_excess
from twice_audit.model.wording import counted, excess_words, listed, money
from twice_audit.news.concerns import Concern
from twice_report.formats import cause_label, rule_title
from twice_report.text import one_line, shortened

Tone = Literal["failure", "warning", "info"]
_TONES: dict[str, Tone] = {"critical": "failure", "warning": "warning", "info": "info"}
_BLIND = "Twice has gone blind"
_MOST_LISTED = 10
_MOST_THREADS = 3
_LONGEST_NAME = 200
_LONGEST_PARAGRAPH = 700
# Chat services act on these even in plain text: @channel, <!here>, <@U1>, <http://a|b> and [a](b).
_ACTIVE = re.compile(
    r"(?<![a-z0-9])@|@(?=everyone|here|channel|all\b|room|[&!\d])|<(?=[!@#]|[a-z][\w+.-]*:)|\](?=\()",
    re.IGNORECASE,
)
_ZERO_WIDTH_SPACE = "\u200b"


class Alert(NamedTuple):
    title: str
    body: str
    tone: Tone


def alert(case: str, concern: Concern, *, is_worse: bool) -> Alert:
    finding = concern.finding
    if concern.is_blind or not finding:
        return Alert(_BLIND, _body(*_blindness(concern), f"Case: {case}"), "failure")
    title = f"Twice, {finding.severity}{', worse' * is_worse}: {rule_title(finding.rule)}"
    # The facts come first, for a target that cuts a message short.
    lines = (*_facts(concern, finding), finding.what, finding.why, finding.fix)
    body = _body(*lines, f"Case: {case}, finding {finding.id}")
    return Alert(title, body, _TONES[finding.severity])


def summary(case: str, concerns: Sequence[Concern]) -> Alert:
    """Of findings, which are given worst first, or else of blindness alone."""
    if concerns[0].is_blind:
        causes = (next(_blindness(concern)) for concern in concerns[:_MOST_LISTED])
        body = _body(f"It has {counted(len(concerns), 'cause')}.", *causes, f"Case: {case}")
        return Alert(_BLIND, body, "failure")
    found = [(concern, concern.finding) for concern in concerns if concern.finding]
    counts = Counter(finding.severity for _, finding in found)
    lines = [listed(f"{counts[name]:,} {name}" for name in SEVERITIES if counts[name]) + "."]
    lines += _money([finding for _, finding in found])
    for concern, finding in found[:_MOST_LISTED]:
        lines.append(f"{rule_title(finding.rule)}. {'. '.join(_facts(concern, finding))}.")
    if more := len(found[_MOST_LISTED:]):
        lines.append(f"And {more:,} more, none worse. `twice audit` lists them.")
    title = f"Twice: {counted(len(found), 'new or worse finding')}"
    return Alert(title, _body(*lines, f"Case: {case}"), _TONES[found[0][1].severity])


def _facts(concern: Concern, finding: Finding) -> Iterator[str]:
    if subject := finding.subject or finding.kind:
        yield f"Subject: {shortened(subject, _LONGEST_NAME)}"
    if lines := _money([finding]):
        yield from lines
    elif concern.amount:
        yield f"Amount: {money(concern.amount)}"
    if cause := finding.cause:
        label = cause_label(cause)
        yield f"Cause: {cause}" + f" ({label})" * (label != cause)
    elif finding.why:
        yield f"Cause: {shortened(finding.why.split('. ')[0].rstrip('.'), _LONGEST_NAME)}"
    yield from _threads(concern.threads)


def _money(findings: Sequence[Finding]) -> list[str]:
    sums = {
        "Overpaid": total_excess(part for finding in findings for part in finding.excess),
        "Never paid": total_excess(part for finding in findings for part in finding.owed),
    }
    return [f"{label}: {listed(excess_words(parts))}" for label, parts in sums.items() if parts]


def _blindness(concern: Concern) -> Iterator[str]:
    yield concern.finding.message if concern.finding else concern.failure
    yield "Until that is put right, a duplicate may go unreported."
    yield from _threads(concern.threads)


def _threads(threads: Sequence[str]) -> Iterator[str]:
    names = [shortened(thread, _LONGEST_NAME) for thread in threads[:_MOST_THREADS]]
    if more := len(threads[_MOST_THREADS:]):
        names.append(f"{more:,} more")
    if names:
        yield f"Thread{'s' * (len(threads) > 1)}: {', '.join(names)}"


def _body(*lines: str) -> str:
    text = "\n".join(one_line(shortened(line, _LONGEST_PARAGRAPH)) for line in lines if line)
    return _ACTIVE.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)
