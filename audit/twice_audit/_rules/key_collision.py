from collections.abc import Iterator

from twice_audit._rules.conditions import Condition, Occasion
from twice_audit._rules.findings import about_effect
from twice_audit._rules.rule import Rule, SharedKey
from twice_audit.model.effects import Effect, Request
from twice_audit.model.findings import Finding
from twice_audit.model.phrases import key_advice, name_of, request_name
from twice_audit.model.report import ThreadReport
from twice_audit.model.wording import money, sentence


def keys(effect: Effect) -> Iterator[str]:
    return (request.key for request in effect.requests if request.key)


def key_collision(shared: SharedKey) -> Iterator[Finding]:
    """A provider answers a known key from memory, so the second effect may never have happened."""
    for effect in shared.effects:
        if (earlier := _earlier(effect)) and earlier.key == shared.key:
            yield from _collision(effect, earlier)


def _earlier(effect: Effect) -> Request | None:
    """An effect has one such finding, under the first of its keys that another had used."""
    return next(iter(effect.earlier_key_users), None) or _other_amount(effect)


def _collision(effect: Effect, earlier: Request) -> Iterator[Finding]:
    own = [r for r in effect.requests if r.key == earlier.key and r.start > earlier.start]
    # Another tracer's request has no content to compare, so on one route it may be this effect's.
    if any((r.tracer or earlier.tracer) and _may_share_a_route(r, earlier) for r in own):
        return
    other = request_name(earlier.kind, earlier.subject, earlier.route)
    if earlier.effect == effect.id and earlier.money:
        other = f"the same {effect.kind} at another amount, {money(earlier.money)}"
    elif other == name_of(effect):
        other = "a request with other content"
    # Two kinds of effect often go to two providers, and each provider has its own keys.
    same_place = earlier.kind == effect.kind or any(
        (request.provider and earlier.provider) or (request.host and earlier.host)
        for request in own
    )
    lost = effect.delivered.max == 0
    yield about_effect(
        RULE,
        effect,
        [earlier, *own],
        severity="critical",
        certainty="confirmed" if same_place and effect.earlier_key_users else "possible",
        what=sentence(
            f"{name_of(effect)} was sent under the key `{earlier.key}`, which had named {other}"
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


def _keyed(report: ThreadReport) -> Iterator[str]:
    return (e.kind for e in report.effects if any(request.key for request in e.requests))


def _keyed_twice(report: ThreadReport) -> Iterator[str]:
    kinds = set(_keyed(report))
    return iter(kinds if len(list(_keyed(report))) > 1 else ())


_ACROSS_THREADS = Occasion("the {} was sent under a key, as in another thread", _keyed, threads=2)
_IN_ONE_THREAD = Occasion("the {} and another effect were sent under keys", _keyed_twice)


def _as_close(finding: Finding, effect: Effect | None) -> set[Condition]:
    """A key made of the thread's id is safe across threads, and collides within one."""
    is_across = len(finding.threads) > 1
    return (_ACROSS_THREADS if is_across else _IN_ONE_THREAD)(finding, effect)


RULE = Rule(
    "key-collision",
    "One key was used for different things",
    key_collision,
    looks_at=SharedKey,
    keys=keys,
    alone_under=lambda effect: earlier.key if (earlier := _earlier(effect)) else None,
    nature="harm",
    exercised_by=_as_close,
    when_fixed="and no two shared a key",
)
