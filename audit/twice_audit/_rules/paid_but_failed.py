from collections.abc import Iterator

from msgspec.structs import replace

from twice_audit._rules.conditions import Occasion
from twice_audit._rules.findings import about_effect
from twice_audit._rules.rule import Rule
from twice_audit.model.effects import Effect
from twice_audit.model.findings import Finding
from twice_audit.model.phrases import priced
from twice_audit.model.report import ThreadReport
from twice_audit.model.wording import listed


def paid_but_failed(effect: Effect) -> Iterator[Finding]:
    """The provider's log shows it, and the app's own state says that the job was not done."""
    if not effect.matches or not effect.failed_threads:
        return
    # A notice that went out well before some later step failed misleads nobody.
    if not effect.money and not any(r.ending == "failed" for r in effect.requests[-1:]):
        return
    is_sure = any(match.is_sure for match in effect.matches)
    finding = about_effect(
        RULE,
        effect,
        [request for request in effect.requests if request.thread in effect.failed_threads],
        severity="warning",
        certainty="confirmed" if is_sure else "possible",
        what=f"The provider applied {priced(effect)}, and the run ended in failure.",
        why=f"Its log has it as {listed(match.record.id for match in effect.matches)}, so anyone "
        "who goes by the failure may send it again.",
        fix="Tell whoever follows up failed runs that it happened, and finish the thread.",
    )
    yield replace(finding, threads=effect.failed_threads)


def _met_trouble(report: ThreadReport) -> Iterator[str]:
    executions = (each for work in report.run.works for each in work.executions)
    failed = max((each.end or 0 for each in executions if each.outcome == "failed"), default=0)
    for effect in report.effects:
        if effect.matches and any(
            request.start < failed or request.outcome == "unknown" for request in effect.requests
        ):
            yield effect.kind


RULE = Rule(
    "paid-but-failed",
    "Paid, though the run failed",
    paid_but_failed,
    looks_at=Effect,
    nature="harm",
    exercised_by=Occasion("the provider applied the {}, then something failed", _met_trouble),
    when_fixed="and the run did not end there",
)
