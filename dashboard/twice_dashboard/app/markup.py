"""HTML in which every string is text, unless it is already `Markup`."""

import re
from collections.abc import Iterable
from typing import TypeAlias

import streamlit as st
from markupsafe import Markup, escape

from twice_report.text import one_line, whole_flags

Content: TypeAlias = str | int | Iterable["Content"] | None
_QUOTED = re.compile(r"`([^`]+)`")
_SET_UP = "on the Set-up page."
_EXPORT = f"among the export's options, {_SET_UP}"
# By the setting or flag that a sentence names, what is said in its place.
_INSTEAD = {
    "[provider_log.columns]": f"Choose its columns {_SET_UP}",
    "`date_order`": f"Say which {_SET_UP}",
    "`decimal_mark`": f"Say which {_SET_UP}",
    "`time_zone`": f"Choose its time zone {_EXPORT}",
    "`succeeded`": f"Say what it means {_EXPORT}",
    "`complete_to`": f"Check it at the provider, or say what days the export covers {_SET_UP}",
    "[state]": f"Name the field of the app's state {_SET_UP}",
    "`gate`": f"If that is the step that asks, name it with the approval limit {_SET_UP}",
    "`kind`": f"Correct what the approval limit applies to {_SET_UP}",
    "[[approval]]": f"Set the approval limit {_SET_UP}",
    "[[routes.fields]]": "To price it, say its units and currency on the Destinations page.",
    "[routes]": "The Destinations page can mark it as a read or a write.",
    "--checkpoints": f"Add the app's checkpoint database {_SET_UP}",
    "--provider-log": f"Add the provider's export {_SET_UP}",
}
_IS_ADVICE = re.compile(r"\b(in|of) twice\.toml|--checkpoints|--provider-log")
_BETWEEN_SENTENCES = re.compile(r"((?<=[.;:]) )")
# Advice may end a bracket, which must still close.
_ENDING = re.compile(r"(?<=twice\.toml)\)[.:]?$")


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
        return whole_flags(one_line(content))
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


def for_a_page(text: str) -> str:
    if not _IS_ADVICE.search(text):
        return text
    return "".join(map(_reworded, _BETWEEN_SENTENCES.split(text)))


def _reworded(sentence: str) -> str:
    if not _IS_ADVICE.search(sentence):
        return sentence
    instead = next((words for name, words in _INSTEAD.items() if name in sentence), None)
    if not instead:
        return sentence
    if sentence[0].islower():
        instead = instead[0].lower() + instead[1:]
    ending = _ENDING.search(sentence)
    return instead.removesuffix(".") + ending[0] if ending else instead
