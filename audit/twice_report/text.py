"""Keeping users' text as text, in terminals, pages and spreadsheets."""

import re

from markupsafe import Markup, escape

# Control characters drive a terminal; the others reorder or break the line around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")
_FLAG = re.compile(r"(?<![\w-])(--[a-z][a-z-]{,20})(?![\w-])")


def one_line(text: str) -> str:
    """With every unprintable character spelled out."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def whole_flags(text: str) -> Markup:
    """As HTML. A browser would end a line after a flag's dashes."""
    if "--" not in text:
        return escape(text)
    parts = enumerate(_FLAG.split(text))
    return Markup().join(
        Markup('<span class="flag">%s</span>') % p if n % 2 else p for n, p in parts
    )


def lines_of(note: str) -> list[str]:
    """What a person wrote, line by line. A line break or a tab there is layout."""
    return [line.strip().replace("\t", " ") for line in note.splitlines() if line.strip()]


def flowed(note: str) -> str:
    """For quoting it within a sentence."""
    return " ".join(lines_of(note))


def csv_cell(text: str) -> str:
    """A spreadsheet that opens a CSV file runs any cell that starts like a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
