"""What went wrong in a case, what it cost, and since when."""

from twice_dashboard.app.components import finding_card, heading
from twice_dashboard.app.markup import put
from twice_dashboard.app.view import View


def show(view: View) -> None:
    heading("Overview")
    put(finding_card(finding, view.links) for finding in view.index.findings(10))
