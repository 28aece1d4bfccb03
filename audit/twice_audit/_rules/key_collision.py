from collections.abc import Iterator

from twice_audit._rules.conditions import when
from twice_audit._rules.findings import about_effect
from twice_audit._rules.rule import Rule
from twice_audit.model.effects import Effect, Request
from twice_audit.model.findings import Finding
from twice_audit.model.phrases import key_advice, name_of, request_name
from twice_audit.model.wording import money, sentence


def key_collision(effect: Effect) -> Iterator[Finding]:
    """A provider answers a known key from memory, so the second effect may never have happened."""
    rival = effect.earlier_key_users[0] if effect.earlier_key_users else _other_amount(effect)
    if not rival:
        return
    own = [r for r in effect.requests if r.key == rival.key and r.start > rival.start]
    # Another tracer's request has no content to compare, so on one route it may be this effect's.
    if any((r.tracer or rival.tracer) and _may_share_a_route(r, rival) for r in own):
        return
    other = request_name(rival.kind, rival.subject, rival.route)
    if rival.effect == effect.id and rival.money:
        other = f"the same {effect.kind} at another amount, {money(rival.money)}"
    elif other == name_of(effect):
        other = "a request with other content"
    # Two kinds of effect often go to two providers, and each provider has its own keys.
    same_place = rival.kind == effect.kind or any(
        (request.provider and rival.provider) or (request.host and rival.host) for request in own
    )
    lost = effect.delivered.max == 0
    yield about_effect(
        RULE,
        effect,
        [rival, *own],
        severity="critical",
        certainty="confirmed" if same_place and effect.earlier_key_users else "possible",
        what=sentence(
            f"{name_of(effect)} was sent under the key `{rival.key}`, which had named {other}"
        ),
        why="The provider took it for a repeat, and it never happened."
        if lost
        else "A provider takes that for a repeat, so it may never have happened.",
        fix=f"Check with the provider that it did. {key_advice(effect)}",
    )


def _may_share_a_route(one: Request, other: Request) -> bool:
    return len({one.route, other.route} - {None}) < 2


def _other_amount(effect: Effect) -> Request | None:
    """Two partial refunds under one subject and one key: the second is swallowed."""
    firsts: dict[str, Request] = {}
    for request in effect.requests:
        if request.own_key and request.money:
            first = firsts.get(request.own_key)
            if first and first.money != request.money and first.work != request.work:
                return first
            if not first and request.outcome != "refused":
                firsts[request.own_key] = request
    return None


RULE = Rule(
    "key-collision",
    "One key was used for different things",
    key_collision,
    looks_at=Effect,
    nature="harm",
    exercised_by=when("sent"),
)
