"""HTML in which every string is text, unless it is already `Markup`."""

import re
from collections.abc import Iterable
from typing import TypeAlias

import streamlit as st
from markupsafe import Markup, escape

from twice_dashboard.app.advice import for_a_page
from twice_report.text import one_line

Content: TypeAlias = str | int | Iterable["Content"] | None
_QUOTED = re.compile(r"`([^`]+)`")


def tag(name: str, /, *children: Content, **attributes: str | None) -> Markup:
    """`tag("a.button.quiet", text, href=url, aria_label=words)`. What is None is left out."""
    element, *classes = name.split(".")
    pairs = {"class": " ".join(classes) or None, **attributes}
    written = "".join(
        f' {key.replace("_", "-")}="{escape(one_line(value))}"'
        for key, value in pairs.items()
        if value is not None
    )
    return Markup(f"<{element}{written}>{html(children)}</{element}>")


def html(content: Content) -> Markup:
    if content is None:
        return Markup()
    if isinstance(content, Markup):
        return content
    if isinstance(content, str):
        return escape(one_line(content))
    if isinstance(content, int):
        return Markup(f"{content:,}")
    return Markup().join(map(html, content))


def joined(separator: str, items: Iterable[Content]) -> Markup:
    return escape(separator).join(html(item) for item in items if item)


def prose(text: str) -> Markup:
    """A finding's sentences, with what they put in backticks set as code."""
    parts = enumerate(_QUOTED.split(for_a_page(text)))
    return html(tag("code", part) if number % 2 else part for number, part in parts)


def put(*content: Content) -> None:
    """Onto the page, as one block."""
    st.html(tag("div.tw", content))
