"""Sorting what was sent into requests for effects and mere calls."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Literal, NamedTuple, cast, get_args

from msgspec.structs import replace

from twice.formats.inference.figures import UNSTATED
from twice.formats.inference.purpose import MESSAGES, sounds_like_a_read
from twice.formats.profiles import Profiles
from twice_audit._ids import stable_id
from twice_audit._runs.captured import group_writes
from twice_audit._runs.effect_names import Write
from twice_audit._runs.inferred import only_sets, row_of, with_inference
from twice_audit._runs.ledgers import is_hit, stood_for, tries_in_block, with_ledgers
from twice_audit._runs.mirrors import with_mirrors
from twice_audit._runs.questions import before_a_payment, changes_nothing, unanswered, with_question
from twice_audit._runs.redeliveries import footprints
from twice_audit._runs.repeats import with_proven_guards
from twice_audit._runs.span_tree import SpanTree
from twice_audit._runs.turns import Turn
from twice_audit.model.base import Money
from twice_audit.model.effects import Nature, Outcome, Request
from twice_audit.model.run import Call, Footprint, Work
from twice_audit.model.spans import Span

_OUTCOMES = frozenset(get_args(Outcome))
_REDIRECTS = (307, 308)
_JUNK_KEYS = frozenset({"none", "null", "nil", "undefined", "nan"})
_FROM_THE_LEDGER = ("answered", "settled")
_DONE = ("applied", "replayed")
# An effect's kind and subject.
_Name = tuple[str | None, str | None]


class _Parts(NamedTuple):
    tries: list[Span]
    # What only leads up to the effect, once, and is not known to change anything.
    steps: list[Span]
    # Effects of their own, which the block does not declare.
    others: list[Span]


def role_of(span: Span, profiles: Profiles) -> str:
    """Settings can settle a route after the fact."""
    if settled := profiles.settled_role(*span.destination):
        return settled
    return "read" if span.role == "presumed" and changes_nothing(span) else span.role


def is_write(span: Span, profiles: Profiles) -> bool:
    return role_of(span, profiles) not in ("read", "model")


def sort_calls(
    thread: str | None,
    tree: SpanTree,
    works: tuple[Work, ...],
    turns: Mapping[str, Turn],
    profiles: Profiles,
) -> tuple[list[Request], list[Call], tuple[Footprint, ...]]:
    """`turns` has the turn of each execution."""
    return _Sorter(thread, tree, works, turns, profiles).sort() if tree.spans else ([], [], ())


class _Sorter:
    def __init__(
        self,
        thread: str | None,
        tree: SpanTree,
        works: tuple[Work, ...],
        turns: Mapping[str, Turn],
        profiles: Profiles,
    ) -> None:
        self._turns = turns
        self._thread = thread
        self._tree = tree
        self._profiles = profiles
        self._runs = {run.id: (work, run) for work in works for run in work.executions}
        self._calls: list[Call] = []
        self._ledger_calls: dict[str, list[Request]] = defaultdict(list)

    def sort(self) -> tuple[list[Request], list[Call], tuple[Footprint, ...]]:
        in_blocks: dict[str, list[Span]] = defaultdict(list)
        undeclared: list[Span] = []
        asking: list[Span] = []
        for span in self._tree.of_type("tool"):
            self._call("tool", span.tool or "tool", span)
        for span in self._tree.of_type("ledger"):
            if block := self._tree.inside_execution(span, "effect"):
                self._ledger_calls[block.id].append(self._request(span, "declared"))
        for span in self._with_replays("request"):
            role = role_of(span, self._profiles)
            if role != span.role == "presumed" and not self._is_settled(span):
                # A declaration overrules what a route's words suggest, and settings overrule both.
                if not self._tree.enclosing(span, "effect"):
                    asking.append(span)
                    continue
                role = "presumed"
            if role in ("read", "model"):
                self._call("model" if role == "model" else "read", span.route, span)
            elif span.outcome == "refused" and span.status in _REDIRECTS:
                self._call("step", span.route, span)
            elif block := self._tree.enclosing(span, "effect"):
                in_blocks[block.id].append(span)
            else:
                undeclared.append(span)
        if asking:
            undeclared = self._with_unanswered(asking, undeclared, in_blocks)
        blocks = self._with_replays("effect")
        parted = _part_writes(blocks, in_blocks, self._is_effect) if in_blocks else {}
        if others := [span for parts in parted.values() for span in parts.others]:
            undeclared = sorted([*undeclared, *others], key=lambda span: span.start)
        checks = before_a_payment(undeclared)
        writes = [self._write(s, is_a_check=s.id in checks) for s in undeclared if self._thread]
        writes = with_proven_guards(writes)
        requests = group_writes(with_mirrors(writes)) if writes else []
        traces = tuple(footprints(self._thread or "", self._tree, writes, requests, self._turns))
        blocks_made: dict[tuple[str | None, str], int] = defaultdict(int)
        for block in blocks:
            effect = stable_id("declared", block.kind, block.subject)
            for request in self._of_block(block, parted.get(block.id)):
                # A re-run's nth block for an effect is surely a try at the first run's nth.
                nth = blocks_made[request.execution, effect]
                strand = f"{request.work}/{nth}" if request.work else block.id
                requests.append(replace(request, effect=effect, strand=strand))
            blocks_made[request.execution, effect] += 1
        requests = self._with_spared(with_ledgers(requests))
        return requests, sorted(self._calls, key=lambda call: call.start), traces

    def _with_unanswered(
        self, asking: list[Span], undeclared: list[Span], in_blocks: dict[str, list[Span]]
    ) -> list[Span]:
        writes = [*undeclared, *(span for spans in in_blocks.values() for span in spans)]
        doubted = {span.id: span for span in unanswered(asking, writes, self._tree)}
        for span in asking:
            if span.id not in doubted:
                self._call("read", span.route, span)
        return sorted([*undeclared, *doubted.values()], key=lambda span: span.start)

    def _with_replays(self, type: str) -> list[Span]:
        if not (replays := self._tree.of_type("replay")):
            return self._tree.of_type(type)
        skipped = (span for span in map(stood_for, replays) if span.type == type)
        return sorted([*self._tree.of_type(type), *skipped], key=lambda span: span.start)

    def _is_settled(self, span: Span) -> bool:
        return bool(self._profiles.settled_role(*span.destination))

    def _is_effect(self, span: Span) -> bool:
        return role_of(span, self._profiles) == "effect"

    def _write(self, span: Span, *, is_a_check: bool) -> Write:
        request = self._request(span, "captured" if self._is_effect(span) else "presumed")
        if request.nature == "presumed" and sounds_like_a_read(span.path, span.fields, span.status):
            # Its name and its answer disagree, so it proves nothing.
            request = replace(request, receipt=True)
        if only_sets(span):
            request = replace(request, guard="method")
        span, row = row_of(span, self._profiles) if request.guard else (span, None)
        tool = self._tree.inside_execution(span, "tool")
        turn = self._turns.get(request.execution or "")
        request, gist = with_inference(request, span, self._profiles, turn, tool)
        if gist and request.nature == "presumed" and span.answer_digest:
            request = with_question(request, span, has_amount=gist.has_amount)
            if is_a_check:
                request = replace(request, may_pay=False, receipt=True)
        if not request.execution:
            return Write(request, span, tool, gist)
        write = Write(
            request, span, tool, gist, turn, self._runs[request.execution][1].checkpoint, row
        )
        if gist and turn and turn.input:
            request = replace(request, turn=turn.id, input=turn.input, recurs=write.may_recur)
        return write._replace(request=request)

    def _of_block(self, block: Span, parts: _Parts | None) -> list[Request]:
        """The block's requests on the wire; if none was seen, the block itself."""
        declared = self._request(block, "declared")
        if not parts:
            calls = self._ledger_calls[block.id]
            return tries_in_block(declared, block.marked, calls) if calls else [declared]
        for span in parts.steps:
            self._call("step", span.route, span)
        if not parts.tries:
            return [replace(declared, outcome="refused")]
        requests = []
        for span in parts.tries:
            wire = self._request(span, "declared")
            requests.append(
                replace(
                    wire,
                    kind=declared.kind,
                    subject=declared.subject,
                    money=declared.money or wire.money,
                    provider=wire.provider or declared.provider,
                    key_window=wire.key_window if wire.provider else declared.key_window,
                    keyless=wire.keyless or (declared.keyless and not wire.key),
                    code=declared.code,
                )
            )
        # The app cannot tell the guard's answer from the provider's.
        if block.marked and not requests[-1].is_stopped:
            last = replace(requests[-1], outcome=declared.outcome)
            if declared.provider_id:
                last = replace(
                    last, provider_id=declared.provider_id, id_guessed=declared.id_guessed
                )
            # The app has read the answer, but cannot know more than a receipt says.
            requests[-1] = replace(last, receipt=self._gives_receipts(parts.tries[-1]))
        return requests

    def _request(self, span: Span, nature: Nature) -> Request:
        execution = self._tree.enclosing(span, "execution")
        work, run = self._runs.get(execution.id if execution else "", (None, None))
        keyless = span.keyless or not self._profiles.has_keys(span.provider)
        key = span.key if span.key and span.key.strip() and not keyless else None
        on_wire = span.type == "request"
        once = span if span.type == "ledger" else None
        if not once and self._tree.of_type("ledger"):
            once = self._tree.inside_execution(span, "ledger")
        place = span.destination if on_wire else None
        window = self._profiles.key_window(span.provider, place, span.kind or "")
        # Unless the journal says what the answer was, its id is only JSON-RPC's serial number.
        is_unread = span.receipt is None and "#tools/call" in span.path and not span.tracer
        return Request(
            id=span.id,
            effect="",
            strand="",
            nature=nature,
            start=span.start,
            end=span.end,
            outcome=cast(Outcome, span.outcome) if span.outcome in _OUTCOMES else "unknown",
            pointer=span.pointer,
            kind=span.kind or (span.route if on_wire else "effect"),
            subject=span.subject,
            money=Money(Decimal(span.amount), span.currency or UNSTATED) if span.amount else None,
            provider=span.provider,
            provider_id=None if is_unread else span.provider_id,
            id_guessed=(on_wire and not span.provider)
            or (bool(span.subject) and span.provider_id == span.subject),
            receipt=bool(span.receipt) or is_unread or self._gives_receipts(span),
            key=key,
            key_origin=_key_origin(key, span),
            key_window=int(window * 10**9) if window else None,
            key_account=span.key_account,
            key_credential=span.key_credential,
            key_expected=span.key_expected,
            keyless=keyless,
            guard="method" if span.idempotent or span.method in ("PUT", "DELETE") else None,
            ledger_key=once.ledger_key if once else None,
            ledger_hit=(once is not None and is_hit(once)) or span.guarded in _FROM_THE_LEDGER,
            guarded=span.guarded,
            claim=span.claim,
            route=span.route if on_wire else None,
            host=span.host or None,
            content=span.content,
            channel=span.channel,
            status=span.status,
            reply=span.reply,
            # An answer's status stands there too, and is no exception.
            error=None if span.status else span.error,
            code=span.code,
            tracer=span.tracer,
            thread=self._thread,
            node=work.node if work else None,
            work=work.id if work else None,
            execution=run.id if run else None,
            cause=run.cause if run else None,
            ending=run.outcome if run else None,
            pending=work is not None and work.status == "pending",
            ahead=work is not None and work.ahead,
        )

    def _gives_receipts(self, span: Span) -> bool:
        writes = self._profiles.named(span.provider).effects
        return any(w.receipt and w.route.match(*span.destination) for w in writes)

    def _with_spared(self, requests: list[Request]) -> list[Request]:
        sent = {(request.execution, request.effect) for request in requests}

        def spared(request: Request) -> bool:
            if not request.execution:
                return False
            last = self._runs[request.execution][0].executions[-1]
            return (
                last.recorded
                and last.outcome == "finished"
                and (last.id, request.effect) not in sent
            )

        return [
            replace(request, spared=True) if spared(request) else request for request in requests
        ]

    def _call(self, type: Literal["read", "model", "tool", "step"], name: str, span: Span) -> None:
        if execution := self._tree.enclosing(span, "execution"):
            self._calls.append(
                Call(
                    type=type,
                    name=name,
                    execution=execution.id,
                    start=span.start,
                    end=span.end,
                    outcome=span.outcome,
                    pointer=span.pointer,
                )
            )


def _key_origin(key: str | None, span: Span) -> Literal["app", "sdk", "junk", "guard"] | None:
    if key is None:
        return None
    return "junk" if key.strip().strip('"').lower() in _JUNK_KEYS else span.key_origin


def _part_writes(
    blocks: Sequence[Span], writes: Mapping[str, list[Span]], is_effect: Callable[[Span], bool]
) -> dict[str, _Parts]:
    """Which writes of each `twice.effect` block are tries at the effect that it declares."""
    blocks = [block for block in blocks if writes.get(block.id)]
    parted = {block.id: _parted(block, writes[block.id]) for block in blocks}
    side_routes: dict[_Name, set[str]] = defaultdict(set)
    not_messages: set[_Name] = set()
    for block in blocks:
        tries, steps, others = parted[block.id]
        # A route that failed may be the effect's own, which the block then sent another way.
        passed = (span for span in (*steps, *others) if span.outcome in _DONE)
        side_routes[block.kind, block.subject].update(span.route for span in passed)
        if tries[0].kind not in MESSAGES:
            not_messages.add((block.kind, block.subject))
    for block in blocks:
        # Only a run that got further can tell that this one stopped short of the effect.
        name = block.kind, block.subject
        if block.outcome not in _DONE and all(
            span.route in side_routes[name] or (span.kind in MESSAGES and name in not_messages)
            for span in writes[block.id]
        ):
            parted[block.id] = _around(None, writes[block.id])
    if not any(parts.steps for parts in parted.values()):
        return parted
    runs = Counter(
        (block.kind, block.subject, route)
        for block in blocks
        for route in {span.route for span in parted[block.id].steps}
    )
    for block in blocks:
        tries, steps, others = parted[block.id]
        sent = Counter((span.route, span.content) for span in steps)
        parted[block.id] = parts = _Parts(tries, [], others)
        for span in steps:
            repeats = max(
                runs[block.kind, block.subject, span.route], sent[span.route, span.content]
            )
            (parts.others if repeats > 1 or is_effect(span) else parts.steps).append(span)
    return parted


def _parted(block: Span, writes: list[Span]) -> _Parts:
    """The effect's route is the last one, unless another is plainly it."""
    if len(writes) == 1:
        return _Parts(writes, [], [])

    def likeness(span: Span) -> tuple[bool, ...]:
        could_pay = not (block.amount and span.kind in MESSAGES)
        is_keyed = bool(block.key) and span.key == block.key
        # A row beside a request most likely keeps the books of it.
        return is_keyed, could_pay, span.channel != "sql", span.role == "effect"

    return _around(max(reversed(writes), key=likeness).route, writes)


def _around(route: str | None, writes: list[Span]) -> _Parts:
    parts = _Parts([], [], [])
    earlier: set[str] = set()
    for span in writes:
        if span.route == route:
            parts.tries.append(span)
        elif span.kind in MESSAGES or (parts.tries and span.route not in earlier):
            parts.others.append(span)
        else:
            earlier.add(span.route)
            parts.steps.append(span)
    return parts
