from collections.abc import Iterator

from msgspec.structs import replace

from twice_audit._rules.conditions import same_repeats
from twice_audit._rules.findings import about_effect, own_keys
from twice_audit._rules.rule import Rule, Tested, exact, extent
from twice_audit.model.effects import Effect
from twice_audit.model.findings import Finding, amounts
from twice_audit.model.payments import Census
from twice_audit.model.phrases import (
    key_advice,
    name_of,
    pricing_advice,
    where_read,
    why_sent_again,
)
from twice_audit.model.wording import counted, listed, sentence, times, too_much

_ALIKE = "Equal amounts may be for two items, so each may have been due."
_FAILURE = "One of them may have failed: the export has a failure of that amount with no order."
# Nobody looks for an idempotency key in these.
_NO_KEYS = ("sql", "redis", "celery")
_DOUBTS = {
    "hidden-retry": "The export does not name the charge, so only amount and time link them.",
    "unknown": "The export does not say when each was paid, or by whom.",
}


def duplicate_effect(effect: Effect) -> Iterator[Finding]:
    """One intended change that happened more than once, or may have."""
    least, most = effect.delivered.min, effect.delivered.max
    if most < 2:
        return
    confirmed = least > 1
    verb = "paid" if effect.money or (effect.inferred and effect.inferred.figure) else "sent"
    if effect.requests and effect.requests[0].channel == "sql":
        verb = "written"
    if not confirmed:
        happened = f"may have been {verb} {'up to ' * (most > 2)}{times(most)}"
    else:
        happened = f"was {verb} {times(least)}" + f", and perhaps {times(most)}" * (most > least)
    finding = about_effect(
        RULE,
        effect,
        effect.requests,
        severity="critical" if confirmed and effect.money else "warning",
        certainty="confirmed" if confirmed else "possible",
        what=sentence(f"{name_of(effect)} {happened}{too_much(effect.excess)}"),
        why=" ".join(
            filter(
                None,
                (
                    sentence(why_sent_again(effect)),
                    _keys(effect),
                    _proof(effect),
                    _counted(effect),
                    "" if effect.repeats and effect.money else where_read(effect),
                ),
            )
        ),
        fix=_fix(effect) + pricing_advice(effect),
        by_rerun=True,
    )
    yield replace(finding, excess=effect.excess)


def _facts(finding: Finding, effect: Effect | None) -> dict[str, str]:
    facts = extent(finding, effect)
    if effect:
        facts["delivered"] = f"{effect.delivered.min} to {effect.delivered.max}"
        facts["excess"] = exact(amounts(effect.excess, "confirmed"))
        facts["possible excess"] = exact(amounts(effect.excess, "possible"))
    return facts


def _counted(effect: Effect) -> str:
    if effect.repeats and effect.excess and not too_much(effect.excess):
        return "All of that is above the charge, and is counted there."
    routes = [request.counted_with for request in effect.requests[1:] if request.counted_with]
    return f"The same money went with {listed(routes)}, and is counted there." * bool(routes)


def _keys(effect: Effect) -> str:
    requests = effect.requests
    origins = {request.key_origin for request in requests}
    if len(requests) < 2 or effect.repeats or all(r.channel in _NO_KEYS for r in requests):
        return ""
    if any(request.key_unseen for request in requests):
        return "The spans do not show whether it had an idempotency key."
    if len({request.claim for request in requests} - {None}) > 1:
        return "The guard took them for separate requests, or a person released the first."
    if origins == {None} and requests[-1].key_expected:
        return "The idempotency key was in a place where the provider does not read it."
    if origins == {None}:
        return f"{'Neither' if len(requests) == 2 else 'No'} request had an idempotency key."
    if origins == {"sdk"}:
        return "The SDK made up a new idempotency key for each call."
    if origins not in ({"app"}, {"guard"}):
        return "Not every request had a real idempotency key."
    if len(own_keys(effect)) > 1:
        return "The idempotency key changed between requests."
    if not requests[0].shares_keys_with(requests[-1]):
        return "The key was the same, but each provider and account has its own keys."
    if effect.key_window and requests[-1].start - requests[0].start > effect.key_window:
        return "The key was the same, but the provider may have forgotten it."
    return "The key was the same, but the provider did not hold to it."


def _proof(effect: Effect) -> str:
    if effect.repeats:
        ids = effect.about.provider_ids
        unsure = _DOUBTS.get(effect.repeats[-1], _ALIKE) * (effect.delivered.min < 2)
        unsure = _FAILURE if effect.may_have_failed else unsure
        return f"{f'The payments are {listed(ids)}. ' * (len(ids) > 1)}{unsure}".strip()
    if not effect.matches and any(request.tracer for request in effect.requests):
        return "What was sent is not on record, so only the provider's log can settle it."
    if len({request.strand for request in effect.requests}) > 1 and effect.delivered.min < 2:
        return "The requests differ, or come from separate work, so each may have been intended."
    if effect.matches:
        return f"The provider's log has {counted(len(effect.matches), 'record')} of it."
    if any(request.receipt for request in effect.requests):
        return "The answers do not say whether it was applied. The provider's log can settle it."
    if effect.delivered.min < effect.delivered.max:
        return "Only the provider's log can settle it."
    return ""


def _fix(effect: Effect) -> str:
    if effect.repeats:
        first = "Recover it." if effect.delivered.min > 1 else "Check whether each was due."
        if effect.repeats[-1] in ("agent-and-person", "person-twice"):
            return f"{first} Have staff look at a charge's refunds before they make one."
        return f"{first} {key_advice(effect)}"
    if not effect.threads and not effect.requests:
        return (
            "To find its thread, set `subject` under [state] in twice.toml to the field it is in."
        )
    if not effect.requests:
        return "History cannot show a retry. Record the app with `twice run`, and check its keys."
    if len(effect.requests) < 2:
        return "Find out what else sent it: another system, a person, or a run with no journal."
    if {request.own_key for request in effect.requests} == {effect.requests[0].own_key} != {None}:
        return "Check that the key reaches the provider, and for how long the provider keeps it."
    if effect.requests[-1].cause in ("redelivered", "model-repeat"):
        return f"{key_advice(effect)} A thread's or a tool call's id will not do: it changes."
    if effect.requests[-1].cause == "interrupt-resume":
        move = "Send from a node of its own, before the one that pauses."
        return f"{move} {key_advice(effect)}"
    return key_advice(effect)


def _tested(census: Census) -> Tested:
    lacks = {
        "the provider's export, to show retries and payments by hand": not census.has_records,
        "an export that lists each refund of the whole period": census.has_records
        and census.uncovered,
        "an export that names each refund's charge": census.unnamed,
        "the units of the amounts that are not priced": census.unpriced,
    }
    needs = listed(what for what, is_lacking in lacks.items() if is_lacking)
    return Tested(census.effects + census.loose - census.unnamed, census.unnamed, needs or None)


RULE = Rule(
    "duplicate-effect",
    "Paid or sent more than once",
    duplicate_effect,
    looks_at=Effect,
    nature="harm",
    figure="duplicates",
    exercised_by=same_repeats,
    when_fixed="and the fix held",
    pins=_facts,
    from_history=True,
    tested=_tested,
)
