from collections.abc import Iterator

from twice_audit._rules.conditions import Occasion
from twice_audit._rules.findings import about_effect
from twice_audit._rules.rule import Rule
from twice_audit.model.effects import Effect, Request
from twice_audit.model.findings import Finding
from twice_audit.model.phrases import name_of
from twice_audit.model.report import ThreadReport
from twice_audit.model.wording import duration, sentence


def expired_key(effect: Effect) -> Iterator[Finding]:
    """A provider keeps a key only for a while. After that, a repeat is a new request."""
    if not (window := effect.key_window):
        return
    firsts: dict[str, Request] = {}
    for request in effect.requests:
        if not request.own_key or request.guard:
            continue
        first = firsts.get(request.own_key)
        if first and request.start - first.start > window:
            yield about_effect(
                RULE,
                effect,
                [first, request],
                severity="warning",
                what=sentence(
                    f"{name_of(effect)} was sent again under the key `{request.key}` after "
                    f"{duration(request.start - first.start)}"
                ),
                why=f"The provider promises to remember a key for only {duration(window)}.",
                fix="After a long wait, ask the provider whether it happened before sending it.",
                by_rerun=True,
            )
            return
        if not first and request.outcome != "refused":
            firsts[request.own_key] = request


def _ran_again_late(report: ThreadReport) -> Iterator[str]:
    """A step that first asks the provider sends nothing the second time."""
    ended = {w.id: w.executions[-1].start for w in report.run.works if w.status == "finished"}
    for effect in report.effects:
        for request in effect.requests if effect.key_window else ():
            again = max(ended.get(request.work or "", 0), effect.requests[-1].start)
            if again - request.start > (effect.key_window or 0):
                yield effect.kind


RULE = Rule(
    "expired-key",
    "A key was reused after it had expired",
    expired_key,
    looks_at=Effect,
    nature="weakness",
    exercised_by=Occasion("the {} was tried again after its key had expired", _ran_again_late),
)
