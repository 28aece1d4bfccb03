"""Where a pack's evidence alone does not lead to what the whole case's did."""

from collections.abc import Iterator

from twice_audit._index.reading import Index
from twice_audit._reviews.facts import changes, matters
from twice_audit._scope import Scope
from twice_audit.model.findings import Finding
from twice_audit.model.wording import listed


def departures(scope: Scope, pack: Index) -> Iterator[str]:
    """Other threads can settle a match, show a log's clock, or show that it covers a time."""
    for matter in matters(scope.index, scope.findings()):
        finding = matter.finding
        name = _name(finding)
        if (packed := pack.finding(finding.id)) is None:
            yield f"The whole case has {name}, which the pack's evidence alone does not show."
        # Files are copied after the case is read, so a whole pack may rightly know more.
        elif scope.chosen and (
            changed := changes(matter.facts(), next(matters(pack, [packed])).facts())
        ):
            yield f"From the whole case to the pack, {name} changed: {'; '.join(changed)}."
    for finding in pack.findings() if scope.chosen else ():
        if finding.id not in scope:
            name = _name(finding)
            yield f"The pack's evidence alone gives {name}, which the whole case does not have."


def _name(finding: Finding) -> str:
    where = f" in {listed(finding.threads)}" if finding.threads else ""
    return f"the {finding.severity} finding `{finding.rule}` ({finding.id}){where}"
