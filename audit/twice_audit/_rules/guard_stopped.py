from collections.abc import Iterator

from msgspec.structs import replace

from twice_audit._rules.findings import about_effect
from twice_audit._rules.rule import Rule
from twice_audit.model.effects import Effect, Excess, Request
from twice_audit.model.findings import Finding, total_excess
from twice_audit.model.phrases import name_of, why_sent_again
from twice_audit.model.wording import counted, excess_words, listed, sentence

_HOW = {
    "answered": "gave the app the first answer and sent nothing",
    "settled": "answered as a person had settled it",
    "resent": "sent it under the key that it had given the first try",
    "held": "held it back and raised `twice.OutcomeUnknown`",
}


def guard_stopped(effect: Effect) -> Iterator[Finding]:
    """Without the guard, each of these tries would have been a new request to the provider."""
    if not (stopped := list(_stopped(effect))):
        return
    prices = ((request.money or effect.money, is_sure) for request, is_sure in stopped)
    kept = total_excess(part for money, sure in prices for part in Excess.of(money, is_sure=sure))
    tries, last = [request for request, _ in stopped], effect.requests[-1]
    ways = dict.fromkeys(_HOW[str(request.guarded)] for request in tries)
    finding = about_effect(
        RULE,
        effect,
        [effect.requests[0], *tries],
        severity="info",
        what=f"The guard stopped {counted(len(tries), 'repeat')} of {name_of(effect)}"
        + f", which kept {listed(excess_words(kept))}" * bool(kept)
        + ".",
        why=f"{sentence(why_sent_again(effect))} The guard {listed(ways)}.".lstrip(),
        fix=f"The thread waits for the claim `{last.claim}`: see `twice claims`."
        if last.guarded == "held"
        else "The guard did its job. Without it, this would be sent again.",
        by_rerun=True,
    )
    yield replace(finding, certainty="confirmed", kept=kept)


def _stopped(effect: Effect) -> Iterator[tuple[Request, bool]]:
    """Each, and whether the first try is known to have been applied."""
    sent: set[tuple[str | None, str | None]] = set()
    applied: set[str | None] = set()
    # A held request is held again at every retry, and is still one request.
    ends = {request.claim: request for request in effect.requests}
    for request in effect.requests:
        if request.outcome == "replayed":
            applied.add(request.claim)
        # An SDK's own retry would have had the same key anyway.
        is_a_rerun = (request.claim, request.execution) not in sent
        sent.add((request.claim, request.execution))
        if request.guarded in ("answered", "settled"):
            yield request, True
        elif request.guarded == "resent" and request.key_origin == "guard" and is_a_rerun:
            yield request, request.claim in applied
        elif request.guarded == "held" and ends[request.claim] is request:
            # It may be a rightful one if it has changed, or was held though the first was answered.
            is_the_same = request.content == effect.requests[0].content
            is_the_same &= request.claim not in applied
            yield request, is_the_same and bool(request.content and effect.delivered.min)
        if request.outcome == "applied":
            applied.add(request.claim)


RULE = Rule(
    "guard-stopped",
    "The guard stopped a repeat",
    guard_stopped,
    looks_at=Effect,
    nature="guard-held",
)
