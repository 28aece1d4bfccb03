"""Two threads step by step, or two cases or code versions by rule."""

from contextlib import ExitStack

import streamlit as st

from twice_audit.cases import AuditedCase
from twice_audit.model.comparisons import Side
from twice_audit.model.errors import AuditError
from twice_dashboard.app.address import choice, offered_threads
from twice_dashboard.app.cases import OpenCase
from twice_dashboard.app.components import empty, heading, notice
from twice_dashboard.app.markup import prose, put, tag
from twice_dashboard.app.view import Links, View
from twice_dashboard.pages.compare.rules import Column, show_rules
from twice_dashboard.pages.compare.threads import Shown, show_threads
from twice_report.comparisons import Choice, names
from twice_report.formats import when


def show(view: View) -> None:
    heading("Compare", "Two threads step by step, or two cases or code versions by rule.")
    other = _other_case(view)
    with ExitStack() as opened:
        index = view.index if other is view.case else opened.enter_context(other.read(view.period))
        thread, version, other_thread, other_version = _choose(view, other, index)
        if other.failure and other is not view.case:
            since = f"{other.name} is shown as of {when(other.checked)}. "
            put(notice("critical", "Out of date", since, prose(str(other.failure))))
        by_thread = thread is not None
        parts = (thread, other_thread) if by_thread else (version, other_version)
        if other is view.case and (parts[0] == parts[1] or None in parts):
            put(_nothing_chosen(view, by_thread))
            return
        first, second = names(Choice(view.case.name, parts[0]), Choice(other.name, parts[1]))
        links = view.links, Links.within(other, view.cases, view.period)
        if thread is not None and other_thread is not None:
            left = _side(first, view.case, view.index, thread)
            right = _side(second, other, index, other_thread)
            comparison = view.index.compare(left, index, right)
            show_threads(comparison, Shown(left, links[0]), Shown(right, links[1]))
        else:
            show_rules(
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
    others = (case for case in view.cases if case is not view.case and case.revision)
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
    swapped = Links.within(other, view.cases, view.period).to(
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
    upload = tag("a", "upload its evidence", href=view.links.to("new"))
    return empty(
        "Choose what to compare",
        "Pick two threads above. To compare with another run, ",
        upload,
        ".",
    )
