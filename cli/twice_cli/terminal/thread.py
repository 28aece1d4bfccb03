"""One thread, for reading in a terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from twice_audit.cases import Reviews, priced
from twice_audit.model.effects import Effect, Request
from twice_audit.model.history import TrailEntry
from twice_audit.model.report import ThreadReport
from twice_audit.model.wording import counted, duration, moment, sentence
from twice_cli.terminal.screen import console, graded, plain, print_finding, table
from twice_cli.terminal.sections import abridged, print_heading, print_indented
from twice_report.story import grounds, how_often, story
from twice_report.timeline.facts import key_of, length_of
from twice_report.timeline.marks import Mark, timeline
from twice_report.timeline.scale import Scale

_MOST_FINDINGS = 20
_MOST_MARKS = 150
_MOST_EFFECTS = 30
_MOST_REQUESTS = 20
_QUIET_KINDS = ("checkpoint", "trail entry")


def print_thread(report: ThreadReport, reviews: Reviews) -> None:
    out = console()
    title = plain(report.summary.thread, "bold")
    out.print(Text.assemble(title, ": ", graded(report.verdict), ", ", grounds(report)))
    out.print()
    out.print(plain(story(report)))
    if report.findings:
        _print_findings(out, report, reviews)
    if marks := timeline(report):
        print_heading(out, "Timeline", f"from {moment(marks[0].start)}")
        _print_timeline(out, marks)
    if report.effects:
        print_heading(out, "Effects")
    for effect in abridged(out, report.effects, _MOST_EFFECTS, lambda e: e.delivered.max > 1):
        _print_effect(out, effect, report.summary.thread)


def _print_findings(out: Console, report: ThreadReport, reviews: Reviews) -> None:
    print_heading(out, "Findings")
    for number, finding in enumerate(report.findings[:_MOST_FINDINGS]):
        if number:
            out.print()
        print_finding(out, finding, reviews.of(finding), with_threads=len(finding.threads) > 1)
    if more := len(report.findings[_MOST_FINDINGS:]):
        out.print(f"\n... and {more:,} more, none worse. `twice audit --format csv` lists all.")


def _print_timeline(out: Console, marks: list[Mark]) -> None:
    scale = Scale(time for mark in marks for time in (mark.start, mark.end))
    waits = list(scale.folds)
    depths: dict[str | None, int] = {}
    for mark in marks:
        depths[mark.id] = depths.get(mark.parent, -1) + 1 if mark.parent else 0
    # Times count afresh after each long wait, in which milliseconds would be lost.
    origin = marks[0].start
    for mark in abridged(out, marks, _MOST_MARKS, lambda mark: bool(mark.flag or mark.is_open)):
        while waits and waits[0].end <= mark.start:
            start, origin = waits.pop(0)
            out.print(f"{'...':>10}  {duration(origin - start)} later, {moment(origin)}", style="b")
        since = f"+{duration(mark.start - origin)}" if mark.is_timed else ""
        margin = f"{since:>10}  {mark.kind:<13}{'  ' * min(depths[mark.id], 10)}"
        print_indented(out, _mark_line(mark), margin)


def _mark_line(mark: Mark) -> Text:
    by = mark.source.node if isinstance(mark.source, TrailEntry) else None
    details = (mark.outcome, length_of(mark), "" if mark.is_timed else "no span", by and f"by {by}")
    flag = ": ".join(filter(None, (mark.flag, mark.cause)))
    parts = (
        plain(mark.title, "dim" if mark.kind in _QUIET_KINDS else "bold"),
        plain(", ".join(filter(None, details)), "dim"),
        plain(flag and f"<< {flag}", "yellow" if mark.cause else "bold red"),
    )
    return Text("  ").join(part for part in parts if part)


def _print_effect(out: Console, effect: Effect, thread: str) -> None:
    told = sentence(f"{priced(effect)} {how_often(effect)}")
    out.print(plain(told, "bold red" if effect.delivered.max > 1 else "bold"))
    rows = table("  ", "sent by", "outcome", "key", "provider's id")
    for row in _effect_rows(effect, thread):
        rows.add_row(*map(plain, row))
    out.print(rows)
    if more := len(effect.requests[_MOST_REQUESTS:]):
        out.print(f"  ... and {counted(more, 'more request')}.")


def _effect_rows(effect: Effect, thread: str) -> Iterator[Sequence[str]]:
    for request in effect.requests[:_MOST_REQUESTS]:
        sender = _sender(request, thread)
        yield "  request", sender, request.outcome, key_of(request), request.provider_id or ""
    for match in effect.matches[:_MOST_REQUESTS]:
        record = match.record
        yield "  record", "", f"logged at {record.pointer.at}", record.key or "", record.id


def _sender(request: Request, thread: str) -> str:
    elsewhere = f" in thread {request.thread}" if request.thread not in (thread, None) else ""
    return f"{request.node or 'outside any node'}{elsewhere}"
