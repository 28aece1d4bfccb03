"""Two cases or code versions, by rule."""

from typing import NamedTuple

import streamlit as st
from markupsafe import Markup

from twice_audit.cases import AuditedCase, Group, compare_rules
from twice_audit.model.comparisons import (
    STANDINGS,
    Note,
    RuleChange,
)
from twice_audit.model.wording import counted
from twice_dashboard.app.cases import OpenCase
from twice_dashboard.app.components import (
    badge,
    excess_text,
    notice,
    section,
    table,
)
from twice_dashboard.app.markup import Content, prose, put, tag
from twice_dashboard.app.view import Links
from twice_report.formats import rule_title, verdict_count
from twice_report.overview import headline

_GRADES = {
    "new": "critical",
    "remains": "critical",
    "untested": "inconclusive",
    "fixed": "clean",
}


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


def show_rules(before: Column, after: Column) -> None:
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
