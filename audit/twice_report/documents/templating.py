"""Filling the templates. Whatever they print is text, in HTML and in Markdown alike."""

import re
from typing import BinaryIO

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from twice_audit.model.wording import counted, currency_name, figure, listed, money
from twice_report import bridge, findings, formats
from twice_report.text import lines_of, one_line, whole_flags

_QUOTED = re.compile(r"`([^`|]+)`")
# What starts markup anywhere; what starts a block; and what viewers make a link of.
_MARKDOWN = re.compile(
    r"[\\`*\[\]<>|&~#$@{}]|(?<![^\W_])_|_(?![^\W_])"
    r"|^[-+=:]|:(?=//)|(?<=www)\.",
    re.IGNORECASE,
)


def render(template: str, out: BinaryIO, **values: object) -> None:
    is_html = template.endswith(".html")
    environment = Environment(
        loader=PackageLoader("twice_report.documents"),
        autoescape=is_html,
        finalize=_in_html if is_html else _in_markdown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        prose=_html_prose if is_html else _markdown_prose,
        rule_title=formats.rule_title,
        counted=counted,
        listed=listed,
        instant=formats.instant,
        money=money,
        when=formats.when,
        cause_label=formats.cause_label,
        stated=findings.stated,
        status_name=findings.status_name,
        counts_words=findings.counts_words,
        closing_words=findings.closing_words,
        decision_name=findings.decision_name,
        currency_name=currency_name,
        figure=figure,
        lines=_html_lines,
        bridge_lines=bridge.bridge_lines,
        claim_totals=bridge.claim_totals,
        claim_view=bridge.ClaimView,
    )
    environment.tests.update(overpaid=bridge.is_overpaid)
    environment.globals.update(activity=formats.period)
    for part in environment.get_template(template).generate(values):
        out.write(part.encode())


def _in_html(value: object) -> object:
    return value if isinstance(value, Markup) else _text(value)


def _in_markdown(value: object) -> object:
    return value if isinstance(value, Markup) else _escaped(_text(value).lstrip())


def _text(value: object) -> str:
    if value is None:
        return ""
    return f"{value:,}" if isinstance(value, int) else one_line(str(value))


def _escaped(text: str) -> str:
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", _MARKDOWN.sub(r"\\\g<0>", text))


def _html_prose(text: str) -> Markup:
    """A finding's sentences, with what they put in backticks set as code."""
    parts = enumerate(map(whole_flags, _QUOTED.split(one_line(text))))
    return Markup().join(Markup("<code>%s</code>") % part if n % 2 else part for n, part in parts)


def _html_lines(note: str) -> Markup:
    return Markup("<br>").join(map(one_line, lines_of(note)))


def _markdown_prose(text: str) -> Markup:
    parts = enumerate(_QUOTED.split(one_line(text).lstrip()))
    return Markup("".join(f"`{part}`" if n % 2 else _escaped(part) for n, part in parts))
