from collections.abc import Iterator

from msgspec.structs import replace

from twice_audit._rules.conditions import Occasion
from twice_audit._rules.findings import about_effect
from twice_audit._rules.rule import Rule
from twice_audit.model.effects import Effect
from twice_audit.model.findings import Finding
from twice_audit.model.phrases import priced, sender
from twice_audit.model.report import ThreadReport
from twice_audit.model.wording import moment


def not_at_provider(effect: Effect) -> Iterator[Finding]:
    """The run says that it happened, and a log of that kind and time does not."""
    # A receipt promised nothing, if another try at the effect is at the provider.
    excused = {request.id for request in effect.requests if request.receipt and effect.matches}
    absences = [absence for absence in effect.absences if absence.request not in excused]
    if not absences:
        return
    absence = max(absences, key=lambda absence: absence.is_stated)
    missing = {absence.request for absence in absences}
    requests = [request for request in effect.requests if request.id in missing]
    request = next(request for request in requests if request.id == absence.request)
    told = f" as {request.provider_id}" if request.provider_id else ""
    shows = "shows that it failed" if absence.failure else "has no record of it"
    if absence.failure:
        fix = "Whoever it was for has not had it. Find out why, then send it again."
    elif absence.is_stated:
        fix = "Check which account and mode the app used, and whether it took an error for success."
    else:
        fix = (
            "Look it up at the provider. If the log is complete, say so with `complete_from` and "
            "`complete_to` in twice.toml."
        )
    finding = about_effect(
        RULE,
        effect,
        requests,
        severity="critical" if absence.is_stated else "warning",
        certainty="confirmed" if absence.is_stated else "possible",
        what=f"The run says that {priced(effect)} was applied, and {absence.log} {shows}.",
        why=f"It was sent by {sender(request)} at {moment(request.start)}, and accepted{told}.",
        fix=fix,
    )
    failures = tuple(absence.failure.pointer for absence in absences if absence.failure)
    yield replace(finding, evidence=finding.evidence + failures)


def _found_in_a_log(report: ThreadReport) -> Iterator[str]:
    return (e.kind for e in report.effects if e.requests and any(m.is_sure for m in e.matches))


RULE = Rule(
    "not-at-provider",
    "Reported as done, and not at the provider",
    not_at_provider,
    looks_at=Effect,
    nature="harm",
    from_history=True,
    exercised_by=Occasion("the {} was sent and found in the provider's log", _found_in_a_log),
)
