"""The amount in a sentence, such as a gate's question or a tool's result."""

import re

from twice.formats.inference.figures import Figure, read_figure

_CODE = r"[A-Z]{3}\b"
_NUMBER = r"(?:\d{1,3}(?:[' \u00a0\u202f]\d{3}){1,5}(?:[.,]\d\d?)?(?!\d)|\d(?:[\d.,]{0,20}\d)?)"
_MONEY = re.compile(
    rf"(?:\b[A-Z]{{1,2}}(?=\$))?[$€£¥₹]\s?{_NUMBER}(?:\s{_CODE})?"
    rf"|\b{_CODE}\s(?>{_NUMBER})(?!\s?{_CODE})"
    rf"|(?<![\w-])(?<!\d[.,]){_NUMBER}\s?(?:{_CODE}|€|(?:dollars|euros)\b)"
)
# "order 7 120.00 USD" may be 120 or 7,120.
_MAY_BE_TWO = re.compile(r"\d \d")
# "42.500 EUR" may be thousands, or a Decimal that was not rounded.
_THREE_PLACES = re.compile(r"(?:[A-Z]{3}\s)?\d+\.\d{3}\s?(?:[A-Z]{3})?")


def figures_in(sentence: str) -> dict[str, Figure]:
    """Those with a currency, each under its text."""
    written = _MONEY.findall(sentence.replace("\u2019", "'"))
    return {text: figure for text in written if (figure := read_figure(text))}


def figure_in(sentence: str) -> Figure | None:
    """None unless it has just one with a currency, which reads only one way."""
    found = figures_in(sentence)
    if len(set(found.values())) != 1:
        return None
    text, figure = found.popitem()
    is_thousands = _THREE_PLACES.fullmatch(text) and "." not in str(figure.number)
    return None if is_thousands or _MAY_BE_TWO.search(text) else figure
