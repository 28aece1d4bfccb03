"""What one run of a page is given."""

from dataclasses import dataclass, replace
from urllib.parse import urlencode

from twice_audit.cases import AuditedCase, Reviews
from twice_audit.model.periods import ALWAYS, Period
from twice_dashboard.app.cases import OpenCase, OpenCases

# The parameters that every link keeps.
KEPT = ("case", "from", "to")


@dataclass(frozen=True)
class Links:
    """Addresses within one case and period."""

    case: str | None = None
    period: Period = ALWAYS

    @classmethod
    def within(cls, case: OpenCase, cases: OpenCases, period: Period) -> "Links":
        """They need not name the only case that the dashboard was started with."""
        return cls(case.name if len(cases) > 1 or case.is_kept else None, period)

    @property
    def kept(self) -> dict[str, str]:
        values = (self.case, self.period.first, self.period.last)
        return {name: str(value) for name, value in zip(KEPT, values, strict=True) if value}

    def of(self, case: OpenCase) -> "Links":
        return replace(self, case=case.name)

    def to(self, path: str, **parameters: str | None) -> str:
        given = {**parameters, **self.kept}
        query = urlencode({name: value for name, value in given.items() if value is not None})
        return f"/{path}?{query}" if query else f"/{path}"

    def thread(self, thread: str) -> str:
        return self.to("thread", id=thread)

    def review(self, id: str) -> str:
        """Of a finding, a group or a review."""
        return self.to("reviews", id=id)


@dataclass(frozen=True)
class Visit:
    """For a page that needs no audit."""

    cases: OpenCases
    case: OpenCase | None
    links: Links


@dataclass(frozen=True)
class View:
    cases: OpenCases
    case: OpenCase
    # Closed when the run ends. A callback or a download opens its own: `case.read(view.period)`.
    index: AuditedCase
    reviews: Reviews

    @property
    def period(self) -> Period:
        return self.index.period

    @property
    def links(self) -> Links:
        return Links.within(self.case, self.cases, self.period)
