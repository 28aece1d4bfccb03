"""What one run of a page is given."""

from dataclasses import dataclass
from urllib.parse import urlencode

from twice_audit.cases import AuditedCase, Reviews
from twice_dashboard.app.cases import OpenCase, OpenCases


@dataclass(frozen=True)
class Links:
    """Addresses within one case. With only one case open, they need not name it."""

    case: str | None = None

    @classmethod
    def within(cls, case: OpenCase, cases: OpenCases) -> "Links":
        return cls(case.name if len(cases) > 1 else None)

    def to(self, path: str, **parameters: str | None) -> str:
        given = {**parameters, "case": self.case}
        query = urlencode({name: value for name, value in given.items() if value is not None})
        return f"/{path}?{query}" if query else f"/{path}"

    def thread(self, thread: str) -> str:
        return self.to("thread", id=thread)

    def review(self, id: str) -> str:
        """Of a finding, a group or a review."""
        return self.to("reviews", id=id)


@dataclass(frozen=True)
class View:
    cases: OpenCases
    case: OpenCase
    # Closed when the run ends. A fragment, a callback or a download opens its own: `case.read()`.
    index: AuditedCase
    reviews: Reviews

    @property
    def links(self) -> Links:
        return Links.within(self.case, self.cases)
