"""The page's address holds all that is chosen on it, so any view of it can go in a ticket."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from pathlib import Path

import streamlit as st
from markupsafe import Markup

from twice_audit.model.values import Spot
from twice_dashboard.app.cards import follow_link
from twice_dashboard.app.markup import Content, tag
from twice_dashboard.app.view import Links


@dataclass(frozen=True)
class Address:
    links: Links
    thread: str
    tab: str | None = None
    # The id of a mark, of a checkpoint or of a finding.
    at: str | None = None
    # What the checkpoints are filtered by.
    find: str | None = None
    # The field whose whole value is shown.
    field: str | None = None

    @classmethod
    def current(cls, links: Links, tabs: Container[str | None]) -> "Address":
        given = st.query_params
        tab = given.get("tab") if given.get("tab") in tabs else None
        return cls(links, given["id"], tab, given.get("at"), given.get("find"), given.get("field"))

    def url(self, **more: str | None) -> str:
        chosen = {"id": self.thread, "tab": self.tab, "at": self.at, "find": self.find}
        return self.links.to("thread", **{**chosen, "field": self.field, **more})

    def tab_link(self, tab: str | None, title: str) -> Markup:
        url = Address(self.links, self.thread, tab).url()
        return tag("a", title, href=url, aria_current="page" if tab == self.tab else None)

    def mark_link(self, mark: str, *words: Content) -> Markup:
        return tag("a.to-top", words, href=Address(self.links, self.thread, at=mark).url())

    def checkpoint_link(self, checkpoint: str, *words: Content) -> Markup:
        there = Address(self.links, self.thread, "checkpoints", checkpoint)
        return tag("a.to-top", words, href=there.url())

    def follow_link(self, checkpoint: str, path: str, *words: Content) -> Markup:
        return follow_link(self.links, self.thread, Spot(checkpoint, path), words)

    def page(self, count: int, size: int, name: str = "page") -> tuple[slice, Markup | None]:
        """The part of a list that the address asks for, and the links to its other parts."""
        pages = max(count - 1, 0) // size + 1
        asked = st.query_params.get(name, "")[:9]
        page = min(max(int(asked), 1), pages) - 1 if asked.isdecimal() else 0
        part = slice(page * size, min((page + 1) * size, count))
        words = f"{part.start + 1:,} to {part.stop:,} of {count:,}"
        steps = stepper(words, page, pages, lambda to: self.url(**{name: str(to + 1)}))
        return part, steps if pages > 1 else None


def stepper(
    words: str, place: int, count: int, url: Callable[[int], str], *, keys: bool = False
) -> Markup:
    """First, previous, next and last. With `keys`, the arrow keys follow the middle two."""

    def step(to: int, sign: str, name: str, rel: str | None = None) -> Markup:
        href = url(to) if to != place and 0 <= to < count else None
        return tag("a", sign, href=href, aria_label=name, title=name, rel=rel if keys else None)

    return tag(
        "nav.stepper",
        step(0, "⇤", "First"),
        step(place - 1, "←", "Previous", "prev"),
        tag("span", words),
        step(place + 1, "→", "Next", "next"),
        step(count - 1, "⇥", "Last"),
    )


def follow_links_in_place() -> None:
    script = Path(__file__).with_name("links.js").read_text(encoding="utf-8")
    st.html(f"<script>{script}</script>", unsafe_allow_javascript=True)
