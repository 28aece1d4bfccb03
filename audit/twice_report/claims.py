"""An open claim, for the terminal and the page."""

from typing import NamedTuple

from twice_audit.model.claims import Claim, OpenClaim
from twice_audit.model.wording import listed, moment, money

NONE_OPEN = "No claim is open. The guard opens one when it cannot tell what became of a request."
_LOG = {
    "applied": "Has it: {}.",
    "perhaps": "Has a record of the same amount and time, which may be it: {}.",
    "failed": "Shows that it failed.",
    "absent": "Covers that time, and has no record of it.",
    "nothing": "No log is known to cover it. Ask the provider, or add its export to the case.",
}


class ClaimView(NamedTuple):
    id: str
    thread: str
    title: str
    status: str
    facts: dict[str, str]
    # What each decision would mean here.
    settling: str
    releasing: str


def claim_view(found: OpenClaim) -> ClaimView:
    claim, held = found.claim, found.claim.held
    is_changed = bool(held and held.likeness.content != claim.likeness.content)
    records = (
        f"{record.id} ({f'{money(record.money)}, ' if record.money else ''}{moment(record.time)})"
        for record in found.records
    )
    facts = {
        "Sent": f"{moment(claim.claimed_at)}, by {claim.node} on {claim.sent_by}",
        "Outcome": _outcome(found),
        "Key": claim.key or "",
        "Held": f"{held.what or 'The same route'}, at {moment(held.at)}. {held.reason}."
        if held
        else "",
        "Provider's log": _LOG[found.log_says].format(listed(records)),
    }
    if held and held.doubted:
        others = f"So it is with the other writes of that {held.doubted}."
        settling = f"This is the same work again. The thread gets the first answer. {others}"
        releasing = f"This is new work. The thread sends it. {others}"
    elif is_changed and not claim.is_unanswered:
        settling = "The held request is this one again. The thread gets the first answer."
        releasing = "The held request is another, rightful one. The thread sends it."
    else:
        settling = "It did happen. The thread gets a good answer, and sends nothing."
        releasing = "It did not happen. The thread sends it again."
        if found.log_says == "applied":
            releasing += " The provider's log has it, so it would then happen twice."
    return ClaimView(
        claim.id,
        claim.thread,
        _title(claim),
        "holds its thread up" if held else "under way" if claim.is_under_way else "outcome unknown",
        {name: words for name, words in facts.items() if words},
        settling,
        releasing,
    )


DECISION_COLUMNS = ("When", "Who", "Decision", "Claim", "Thread", "Request")


def decision_row(claim: Claim) -> tuple[str, ...]:
    assert claim.decision
    what, by, at = claim.decision.what, claim.decision.by, claim.decision.at
    return moment(at), by, what, claim.id, claim.thread, _title(claim)


def _title(claim: Claim) -> str:
    return f"{claim.route} ({claim.what})" if claim.what else claim.route


def decided_words(id: str, thread: str, decision: str) -> str:
    return f"Claim {id} is {decision}. Resume the thread {thread}, and it goes on."


def _outcome(found: OpenClaim) -> str:
    claim = found.claim
    if not claim.is_unanswered:
        return f"Applied, as {claim.provider_id}." if claim.provider_id else "Applied."
    if claim.state == "sending":
        return "Unknown: its process is still waiting, or has died."
    return f"Unknown: it ended in {claim.error or 'no answer'}."
