"""How many times each effect really happened in one trial."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from twice_audit._drill.plan import Struck, Trial, noted
from twice_audit._effects.deliveries import from_requests
from twice_audit.model.effects import Delivered, Effect, Request


@dataclass(eq=False)
class Tries:
    """A trial's tries at one change. The audit's effect may hold several that only look alike."""

    trial: Trial
    effect: Effect
    requests: list[Request]

    @cached_property
    def place(self) -> str | None:
        first = self.requests[0]
        return first.kind if first.nature == "declared" else first.route

    @cached_property
    def name(self) -> tuple[str | None, ...]:
        """The same in every trial, unless the app puts the clock or a fresh id in it."""
        first = self.requests[0]
        content = None if first.nature == "declared" else first.content
        return self.place, self.trial.as_in_baseline(first.subject or ""), content

    def may_repeat(self, other: "Tries") -> bool:
        """Whether this, if the baseline has no place for it, is `other` done once more."""
        one, two = self.requests[0], other.requests[0]
        same_line = (self.place, one.node, one.code) == (other.place, two.node, two.code)
        return self.name == other.name or (same_line and one.guard != "method")


def span_of(request: Request) -> str:
    """A tool's call that stands for unseen work is struck at the tool's own span."""
    return request.id.removesuffix("/call")


def tries_in(trial: Trial, effects: Sequence[Effect]) -> list[Tries]:
    """Oldest first."""
    found = [Tries(trial, effect, requests) for effect in effects for requests in _split(effect)]
    return sorted(found, key=lambda tries: tries.requests[0].start)


def _split(effect: Effect) -> list[list[Request]]:
    """What a re-run sends in the same position is the same change, whatever its content."""
    positions: Counter[str | None] = Counter()
    change_of: dict[str, tuple[str | None, int]] = {}
    changes: dict[object, list[Request]] = defaultdict(list)
    for execution, strand in dict.fromkeys((r.execution, r.strand) for r in effect.requests):
        work = next(r.work for r in effect.requests if r.execution == execution)
        change_of.setdefault(strand, (work, positions[execution]))
        positions[execution] += 1
    for request in effect.requests:
        changes[change_of[request.strand]].append(request)
    return list(changes.values())


def assign(found: list[Tries], known: list[Tries]) -> dict[Tries, list[Tries]]:
    """Put a trial's tries under the changes that are known. Any other is its own."""
    under: dict[Tries, list[Tries]] = {change: [] for change in known}
    left = list(found)
    # The surest first. In the last three the change has its tries already, and these are more.
    tests: tuple[Callable[[Tries, Tries], bool], ...] = (
        lambda tries, change: not under[change] and tries.name == change.name,
        lambda tries, change: not under[change] and _may_stand_for(tries, change, known),
        lambda tries, change: any(tries.name == other.name for other in under[change]),
        lambda tries, change: any(_same_work(tries, other) for other in under[change]),
        lambda tries, change: tries.may_repeat(change),
    )
    for fits in tests:
        for tries in list(left):
            if change := next((change for change in known if fits(tries, change)), None):
                under[change].append(tries)
                left.remove(tries)
    return under | {tries: [tries] for tries in left}


def _may_stand_for(tries: Tries, change: Tries, known: list[Tries]) -> bool:
    """A second try at one change must not make up for another that was lost."""
    return tries.place == change.place and all(tries.name != other.name for other in known)


def _same_work(tries: Tries, other: Tries) -> bool:
    return tries.requests[0].work == other.requests[0].work and tries.may_repeat(other)


def delivered(found: list[Tries]) -> Delivered:
    """A range only if a request that the drill did not strike got no answer."""
    if not found:
        return Delivered(0, 0)
    requests = sorted((r for tries in found for r in tries.requests), key=lambda r: r.start)
    own = {request.id for request in requests}
    earlier_key_users = [
        rival for tries in found for rival in tries.effect.earlier_key_users if rival.id not in own
    ]
    made = from_requests(list(_as_they_were(found[0].trial, requests)), None, earlier_key_users)
    return Delivered(sum(delivery.sure for delivery in made), len(made))


def _as_they_were(trial: Trial, requests: list[Request]) -> Iterator[Request]:
    """With what the fault hid, and as if the provider had never heard of another trial."""
    truths = {struck.span: struck for struck in noted(trial, Struck)}
    ids: set[str | None] = set()
    keys: set[str | None] = set()
    first_guards: dict[str, str] = {}
    for request in requests:
        if truth := truths.get(span_of(request)):
            request = replace(request, outcome=truth.outcome, provider_id=truth.provider_id)
        if request.is_stopped or request.ledger_hit or request.outcome == "refused":
            continue
        if request.guard == "method":
            # It leaves the same whichever delivery or call sends it.
            request = replace(request, strand="")
        # A drill counts what the provider accepted.
        request = replace(request, receipt=False)
        if request.outcome == "replayed":
            # The first replay of a record may repeat another trial's request. No later one does.
            new = request.provider_id not in {None, *ids} and request.key not in keys - {None}
            request = (
                replace(request, outcome="applied") if new else replace(request, provider_id=None)
            )
        elif given := request.provider_id:
            # A mock may answer everything with one id. Only a key makes two requests one.
            guard = request.key or request.id
            if first_guards.setdefault(given, guard) != guard:
                request = replace(request, provider_id=f"{given}/{guard}")
        ids.add(request.provider_id)
        keys.add(request.key)
        yield request
