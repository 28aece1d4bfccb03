"""The menus above every page: of pages, of cases and of periods."""

from collections.abc import Iterable, Iterator
from datetime import date, timedelta

from markupsafe import Markup
from msgspec.structs import replace

from twice_audit.model.periods import ALWAYS, Period
from twice_dashboard.app.address import here
from twice_dashboard.app.markup import Content, tag
from twice_dashboard.app.view import Visit

_MOST_QUARTERS = 8


def link(words: Content, address: str, *, is_current: bool) -> Markup:
    return tag("a", words, href=address, aria_current="true" if is_current else None)


def case_menu(visit: Visit, path: str) -> Markup:
    cases = (
        link(case.name, visit.links.of(case).to(path), is_current=case is visit.case)
        for case in visit.cases
    )
    new = tag("a.new", "New case", href=visit.links.to("new"))
    chosen = visit.case.name if visit.case else "none"
    return _drop("cases", "Case", chosen, tag("nav", cases, new, aria_label="Cases"))


def period_menu(period: Period, path: str, times: Iterable[int | None]) -> Markup:
    """It offers the quarters that lie between these times."""

    def address(other: Period) -> str:
        days = {"from": other.first, "to": other.last}
        return here(
            path, page=None, **{name: str(day) if day else None for name, day in days.items()}
        )

    def field(label: str, name: str, day: date | None) -> Markup:
        box = tag("input", type="date", name=name, value=str(day or ""), max="9999-12-31")
        return tag("label", label, box)

    days = sorted(period.day_of(time) for time in times if time)
    quarters = dict(_quarters(days[0], days[-1], period)) if days else {}
    offered = {"All dates": replace(ALWAYS, zone=period.zone), **quarters}
    links = (link(name, address(each), is_current=each == period) for name, each in offered.items())
    form = tag(
        "form",
        field("From", "from", period.first),
        field("To", "to", period.last),
        tag("p.quiet", f"Both days are included, in {period.zone}."),
        tag("button", "Set the period"),
        action=address(ALWAYS),
    )
    named = (name for name, each in offered.items() if each == period)
    chosen = next(named, f"{period.first or '…'} to {period.last or '…'}")
    return _drop("periods", "Period", chosen, tag("nav", links, form, aria_label="Periods"))


def _quarters(first: date, last: date, like: Period) -> Iterator[tuple[str, Period]]:
    """Newest first."""
    begin, end = (day.year * 4 + (day.month - 1) // 3 for day in (first, last))
    for number in range(end, begin - 1, -1)[:_MOST_QUARTERS]:
        start, after = (date(n // 4, n % 4 * 3 + 1, 1) for n in (number, number + 1))
        name = f"Q{number % 4 + 1} {number // 4}"
        yield name, replace(like, first=start, last=after - timedelta(1))


def _drop(name: str, label: str, chosen: str, content: Markup) -> Markup:
    return tag(
        f"details.drop.{name}", tag("summary", tag("span.quiet", f"{label} "), chosen), content
    )
