"""Two threads step by step, or two cases or code versions by rule."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import groupby
from typing import NamedTuple

import streamlit as st
from markupsafe import Markup

from twice_audit.cases import AuditedCase, Group, compare_rules, compare_threads
from twice_audit.model.comparisons import (
    STANDINGS,
    Note,
    Pair,
    RuleChange,
    Side,
    Step,
    ThreadComparison,
)
from twice_audit.model.errors import AuditError
from twice_audit.model.wording import counted
from twice_dashboard.app.address import choice, here, offered_threads, paged
from twice_dashboard.app.cases import OpenCase
from twice_dashboard.app.components import (
    badge,
    empty,
    excess_text,
    heading,
    notice,
    section,
    table,
)
from twice_dashboard.app.markup import Content, joined, prose, put, tag
from twice_dashboard.app.view import Links, View
from twice_report.comparisons import Choice, names, requests_of, runs_of
from twice_report.formats import rule_title, verdict_count, when
from twice_report.overview import headline
from twice_report.story import grounds

_STEPS_A_PAGE = 50
_GRADES = {
    "new": "critical",
    "remains": "critical",
    "untested": "inconclusive",
    "fixed": "clean",
}


def show(view: View) -> None:
    heading("Compare", "Two threads step by step, or two cases or code versions by rule.")
    other = _other_case(view)
    with ExitStack() as opened:
        index = view.index if other is view.case else opened.enter_context(other.read())
        thread, version, other_thread, other_version = _choose(view, other, index)
        if other.failure and other is not view.case:
            since = f"{other.name} is shown as of {when(other.checked)}. "
            put(notice("critical", "Out of date", since, prose(other.failure)))
        by_thread = thread is not None
        parts = (thread, other_thread) if by_thread else (version, other_version)
        if other is view.case and (parts[0] == parts[1] or None in parts):
            put(_nothing_chosen(view, by_thread))
            return
        first, second = names(Choice(view.case.name, parts[0]), Choice(other.name, parts[1]))
        links = view.links, Links.within(other, view.cases)
        if thread is not None and other_thread is not None:
            left = _side(first, view.case, view.index, thread)
            _show_threads(left, _side(second, other, index, other_thread), links)
        else:
            _show_rules(
                Column.of(first, view.case, view.index, version, links[0]),
                Column.of(second, other, index, other_version, links[1]),
            )


def _other_case(view: View) -> OpenCase:
    """Unless one is named: the first other case that could be meant, else this one."""
    given = st.query_params
    if (name := given.get("other_case")) is not None:
        if not (named := view.cases.named(name)):
            raise AuditError(f"No case named “{name}” is open. Choose Compare in the menu again.")
        return named
    if ("other_id" if "id" in given else "other_version") in given:
        return view.case
    others = (case for case in view.cases if case is not view.case)
    return next((case for case in others if _holds(case, given.get("id"))), view.case)


def _holds(case: OpenCase, thread: str | None) -> bool:
    with case.read() as index:
        return bool(index.search_threads(id=thread).count(1))


def _choose(view: View, other: OpenCase, other_index: AuditedCase) -> list[str | None]:
    """Each side's thread and version."""
    cases, given = [case.name for case in view.cases], st.query_params
    left, middle, right = st.columns((11, 1.3, 11), gap="xsmall", vertical_alignment="bottom")
    chosen: list[str | None] = []
    for column, title, prefix, case, index in (
        (left, "Before", "", view.case, view.index),
        (right, "After", "other_", other, other_index),
    ):
        by_thread = "id" in given
        # What the address leaves unsaid is written into it with the first change.
        kept = {"other_case": other.name} if len(cases) > 1 and (prefix or not by_thread) else {}
        first, second, *third = column.columns(2 if by_thread else 3, gap="xsmall")
        with first:
            choice(f"{prefix}case", f"{title}: case", cases, default=case.name, keep=kept)
        with second:
            same = given.get("id") if prefix and other is not view.case else None
            thread = _thread_choice(prefix, f"{title}: thread", index, same, kept)
        version = None
        for place in third:
            with place:
                versions = index.summary().versions
                version = choice(
                    f"{prefix}version", f"{title}: version", versions, placeholder="All", keep=kept
                )
        chosen += (thread, version)
    swapped = Links.within(other, view.cases).to(
        "compare",
        id=chosen[2] or chosen[0],
        version=chosen[3],
        other_case=view.links.case,
        other_id=chosen[2] and chosen[0],
        other_version=chosen[1],
    )
    with middle:
        put(tag("a.button.swap", "⇄", href=swapped, aria_label="Swap", title="Swap the sides"))
    return chosen


def _thread_choice(
    prefix: str, label: str, index: AuditedCase, default: str | None, keep: dict[str, str]
) -> str | None:
    if prefix and "id" not in st.query_params:
        st.selectbox(label, (), placeholder="All", disabled=True)
        return None
    offered = offered_threads(index)
    words = "Choose one" if prefix else "All"
    return choice(
        f"{prefix}id", label, offered, placeholder=words, default=default, keep=keep, typed=True
    )


def _side(name: str, case: OpenCase, index: AuditedCase, thread: str) -> Side:
    if not index.search_threads(id=thread).count(1):
        raise AuditError(f"{case.name} has no thread “{thread}”. Choose another above.")
    return Side(name, index.thread(thread))


def _nothing_chosen(view: View, by_thread: bool) -> str:
    versions = view.index.summary().versions
    if by_thread:
        return empty("Choose a second thread", "Pick one under “After”, or type its id there.")
    if len(versions) > 1:
        newest = view.links.to("compare", version=versions[1], other_version=versions[0])
        link = tag("a", "Compare the two newest versions", href=newest)
        return empty("Choose what to compare", link, ", or pick two threads or versions above.")
    upload = tag("a", "upload its evidence", href=view.links.to("evidence"))
    return empty(
        "Choose what to compare",
        "Pick two threads above. To compare with another run, ",
        upload,
        ".",
    )


def _show_threads(left: Side, right: Side, links: tuple[Links, Links]) -> None:
    comparison = compare_threads(left, right)
    put(
        tag("div.sides", map(_thread_card, (left, right), links)),
        (notice("inconclusive", "Not seen", limit) for limit in comparison.limits),
    )
    section("What differs")
    put(_differences(comparison))
    pairs = comparison.pairs
    different = [pair for pair in pairs if pair.is_different]
    only = st.query_params.get("steps") == "different"
    switch = here("compare", steps=None if only else "different", page=None)
    link = tag("a.in-place", "Show all" if only else "Show only those", href=switch)
    count = f"{len(different):,} of {len(pairs):,} differ. "
    section("Step by step", count, link if 0 < len(different) < len(pairs) else None)
    shown, steps = paged("compare", different if only else pairs, _STEPS_A_PAGE)
    if shown:
        put(tag("div.aligned", _steps(shown, links, left, right)), steps)


def _thread_card(side: Side, links: Links) -> Markup:
    summary = side.report.summary
    version = ("version ", tag("code", summary.version)) if summary.version else None
    name = tag("a.strong", summary.thread, href=links.thread(summary.thread))
    return tag(
        "section.card",
        tag("header", tag("h3", name, links.case and f" in {links.case}"), badge(summary.verdict)),
        tag("p.quiet", joined(" · ", (grounds(side.report).capitalize(), version))),
    )


def _differences(comparison: ThreadComparison) -> Markup:
    if not comparison.differences:
        return empty("Nothing that was compared", "Steps, re-runs, effects, keys and checkpoints.")
    topics = groupby(comparison.differences, key=lambda difference: difference.topic)
    rows = (
        (tag("dt", topic), tag("dd", [tag("p", prose(each.text)) for each in found]))
        for topic, found in topics
    )
    return tag("dl.card.differences", rows)


def _steps(pairs: Sequence[Pair], links: tuple[Links, Links], left: Side, right: Side) -> Markup:
    def cell(step: Step | None, side: Side, within: Links) -> Content:
        if not step:
            return tag("span.quiet", "—", aria_label="no such step")
        last = step.work.executions[-1]
        address = within.to("thread", id=side.report.run.thread, at=last.id)
        runs = tag("a.plain", "↻ " * bool(last.cause), runs_of(step), href=address)
        return runs, [tag("div.quiet", prose(line)) for line in requests_of(step)]

    def row(pair: Pair) -> tuple[Content, ...]:
        change = "+ Added" if not pair.left else "\u2212 Dropped" if not pair.right else "≠ Differs"
        holders = tag("span.quiet", (f"{holder} > " for holder in pair.work.within))
        return (
            tag("span.badge.note", change) if pair.is_different else tag("span.quiet", "Same"),
            (holders, tag("strong", pair.work.node)),
            cell(pair.left, left, links[0]),
            cell(pair.right, right, links[1]),
        )

    return table(("Change", "Node", left.name, right.name), map(row, pairs))


class Column(NamedTuple):
    group: Group
    version: str | None
    links: Links

    @classmethod
    def of(
        cls, name: str, case: OpenCase, index: AuditedCase, version: str | None, links: Links
    ) -> "Column":
        group = _group(name, str(case.path), repr(index.revision()), version, index)
        return cls(group, version, links)

    def findings(self, rule: str) -> str:
        """Findings have no version, so those of one are reached through their threads."""
        return self.links.to(
            "threads" if self.version else "findings", rule=rule, version=self.version
        )


@st.cache_resource(max_entries=16, show_spinner="Reading every thread", show_time=True)
def _group(name: str, path: str, revision: str, version: str | None, _index: AuditedCase) -> Group:
    return _index.by_rule(name, version)


def _show_rules(before: Column, after: Column) -> None:
    comparison = compare_rules(before.group, after.group)
    put(
        tag("div.sides", map(_group_card, (before, after))),
        (notice("inconclusive", "Not seen", limit) for limit in comparison.limits),
    )
    section("By rule", comparison.headline)
    if comparison.changes:
        headers = ("Rule", "Before", "After", "Result", "How we know")
        rows = (_rule_row(change, before, after) for change in comparison.changes)
        put(tag("div.by-rule", table(headers, rows, numbers=("Before", "After"))))


def _group_card(column: Column) -> Markup:
    name, told = column.group.name, headline(column.group.totals)
    verdicts = (
        tag(
            "a.plain",
            badge(verdict, verdict_count(verdict, count)),
            href=column.links.to("threads", verdict=verdict, version=column.version),
        )
        for verdict, count in told.verdicts.items()
    )
    size = f"{counted(told.totals.threads, 'thread')} · {counted(told.totals.effects, 'effect')}"
    overpaid = excess_text(told.totals.excess)
    return tag(
        "section.card",
        tag("header", tag("h3", name), verdicts),
        tag("p.quiet", size),
        tag("div.overpaid", tag("span.quiet", "Overpaid"), overpaid) if overpaid else None,
    )


def _rule_row(change: RuleChange, before: Column, after: Column) -> tuple[Content, ...]:
    def note(told: Note) -> Markup:
        example = told.example and tag("a", told.example, href=after.links.thread(told.example))
        return tag("p", prose(told.text), example and (" See ", example, "."))

    standing, more = change.standing, change.notes_left_out
    return (
        (tag("strong", rule_title(change.rule)), tag("div.quiet", change.rule)),
        *(
            tag("a", count, href=column.findings(change.rule)) if count else tag("span.quiet", 0)
            for count, column in ((change.before, before), (change.after, after))
        ),
        badge(_GRADES[standing], STANDINGS[standing]) if standing else None,
        (*map(note, change.notes), tag("p.quiet", f"and {more:,} more") if more else None)
        if standing
        else tag("span.quiet", "No fault in itself."),
    )
