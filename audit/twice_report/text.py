"""Keeping users' text as text, in terminals and spreadsheets."""

import re

# Control characters drive a terminal; the others reorder or break the line around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")


def one_line(text: str) -> str:
    """With every unprintable character spelled out."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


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
