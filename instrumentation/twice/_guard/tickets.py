"""What becomes of one write: it goes, it is answered from the ledger, or it is held."""

import asyncio
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Literal, NamedTuple

from twice import _ledger, _spans
from twice._guard.calls import Call, Relation
from twice._guard.likeness import Match, compare, is_guarded, likeness_of, place_of
from twice._guard.works import Doubt, Work, named
from twice._off_loop import is_on_loop, result_of, soon, waited_for
from twice._patches import for_the_app
from twice._spans import Span, never_raises
from twice.formats import attributes as names
from twice.formats.claims import (
    MAX_ANSWER,
    Answer,
    Claim,
    Doubted,
    Held,
    LedgerUnavailable,
    Tables,
    is_recent,
    this_worker,
)
from twice.formats.inference.fields import looks_random
from twice.formats.otlp import Attributes

# In seconds: how often another worker's try is looked at.
_POLL = 0.05
# How long writes that may be running side by side have to take their own claims.
_PATIENCE = 0.5
# How long a key is trusted if its provider does not say, and how much of the time if it does.
_UNSTATED_WINDOW, _OF_THE_WINDOW = 3600, 0.95

_UNANSWERED = "Its first try may or may not have been applied"
_WHY_HELD = {
    Match.UNSURE: "An earlier run sent a request that the guard cannot tell from it",
    Match.CHANGED: "An earlier run sent one with other references or money",
}
_WHY_DOUBTED = {
    "turn": "This input came before, and may be meant anew. That turn, which never ended, sent one",
    "step": "An edit of the state may have made this another lap. The lap before it sent one",
}
_MAYBE_A_RETRY = "It may be a retry or another request. An equal one got no answer"
_NOT_KEPT = f"It was applied, but its answer was streamed, cut short or over {MAX_ANSWER >> 20} MiB"


class _Verdict(NamedTuple):
    action: Literal["sent", "resent", "answered", "held"]
    claim: Claim
    answer: Answer | None = None


class Ticket:
    """Call `admit` before the request is recorded, and `close` when its outcome is known."""

    def __init__(self, work: Work, execution: Span, said: Attributes, key_header: str) -> None:
        self._work, self._execution, self._said = work, execution, said
        self.role = str(said[names.ROLE])
        self._books, self._thread = work.turn.books, str(execution.attributes[names.THREAD])
        profiles, place = execution.sink.profiles, place_of(said)
        self._route = f"{place[0]} {place[1]}{place[2]}"
        self._likeness, self._what = likeness_of(said, profiles)
        provider = str(said.get(names.PROVIDER) or "")
        self._window = profiles.key_window(provider, place) or _UNSTATED_WINDOW
        profile = profiles.named(provider)
        self._is_known_to_honour = bool(profile.key_header or profile.key_field)
        self._key = str(said[names.KEY]) if said.get(names.KEY) else None
        # Where the guard puts a key of its own, if it may.
        self.key_header = "" if said.get(names.KEY_ORIGIN) == "app" else key_header
        tool = _spans.enclosing("tool", "execution")
        while tool and tool.parent and tool.parent.type == "tool":
            tool = tool.parent
        self._tool = tool if tool and tool.type == "tool" else None
        self._call = str(tool.attributes.get(names.TOOL_CALL, "")) if tool else ""
        self._checkpoint = str(execution.attributes[names.CHECKPOINT])
        self._stack = Call(execution.attributes, follows_a_failure=bool(work.failed))
        self._verdict: _Verdict | None = None
        self._is_closed = False
        # What the app is to get in place of an answer.
        self.refusal: Exception | None = None

    @property
    def answer(self) -> Answer | None:
        """What the app is to get, with nothing sent."""
        return self._verdict.answer if self._verdict else None

    @property
    def goes(self) -> bool:
        return not (self.answer or self.refusal)

    @property
    def key(self) -> str | None:
        """The key that must be put in `key_header`."""
        claim = self._verdict.claim if self._verdict and not self.refusal else None
        return claim.key if claim and claim.is_guards_key and self.key_header else None

    def attributes(self) -> Attributes:
        if not (verdict := self._verdict):
            return {names.GUARD: "down"}
        is_settled = verdict.answer and verdict.claim.state == "settled"
        # The digests that go with a key were salted with the one that it replaces.
        salted = dict.fromkeys((names.KEY_ACCOUNT, names.KEY_CREDENTIAL, names.KEY_EXPECTED))
        return {
            names.GUARD: "settled" if is_settled else verdict.action,
            names.GUARD_CLAIM: verdict.claim.id,
            **({names.KEY: self.key, names.KEY_ORIGIN: "guard", **salted} if self.key else {}),
        }

    def admit(self) -> None:
        # To wait here for another task of the same loop would be to wait for ever.
        decide = partial(self._decided, holds_the_loop=is_on_loop())
        while not waited_for(decide):
            waited_for(partial(time.sleep, _POLL))

    async def admit_async(self) -> None:
        try:
            while not await result_of(partial(self._decided, holds_the_loop=False)):
                await (asyncio.sleep(_POLL) if is_on_loop() else result_of(_sleep))
        except BaseException:
            self.close("refused")
            soon(self.keep)
            raise

    def close(
        self,
        outcome: str,
        answer: Answer | None = None,
        *,
        error: str | None = None,
        provider_id: str | None = None,
        is_declined: bool = False,
    ) -> bool:
        """Whether this was news, which `keep` then takes to the ledger. It waits for nothing."""
        if self._is_closed or not self.goes:
            return False
        self._is_closed = True
        if answer and len(answer.body) > MAX_ANSWER:
            answer = None

        def write(tables: Tables) -> None:
            if not (verdict := self._verdict) or not self.goes:
                return
            found = tables.find(verdict.claim.id)
            claim = found or verdict.claim
            if outcome in ("applied", "replayed"):
                if claim.state != "answered" or not claim.has_answer:
                    claim.state, claim.provider_id, claim.held = "answered", provider_id, None
                    tables.save(claim, answer)
                return
            self._give_back(claim)
            if not (found and claim.is_unanswered):
                return
            # That a later try was refused says nothing of the first, unless the provider declined.
            if outcome == "refused" and (claim.tries == 1 or is_declined):
                claim.state, claim.held = "refused", None
            else:
                claim.state, claim.error = "unknown", error or claim.error
            tables.save(claim)

        self._books.owe(self._thread, write)
        return True

    def keep(self) -> None:
        """Waits for the disk."""
        self._books.catch_up()

    def _decided(self, *, holds_the_loop: bool) -> bool:
        try:
            self._books.change(self._thread, lambda tables: self._decide(tables, holds_the_loop))
        except LedgerUnavailable as error:
            if self._verdict:
                self._work.taken.pop(self._verdict.claim.id, None)
            self._verdict = None
            self.refusal = for_the_app(LedgerUnavailable(f"Twice did not send {self}. {error}"))
        return bool(self._verdict or self.refusal or self._is_closed)

    def _decide(self, tables: Tables, holds_the_loop: bool) -> None:
        """Leaves no verdict if it must wait."""
        if self._is_closed:
            return
        work = named(self._work.id(tables), self._route)
        match, claim = self._closest(tables, work)
        if claim and claim.state == "refused":
            tables.drop(claim)
            self._work.failed.pop(claim.id, None)
            claim = None
        if not claim:
            verdict = _Verdict("sent", self._new_claim(work))
        elif self._must_wait(match, claim, holds_the_loop):
            return
        else:
            verdict = self._judge(tables, match, claim)
        claim, was_held = verdict.claim, verdict.claim.held
        if verdict.action != "held":
            claim.held = None
            self._work.taken[claim.id] = self._tool
            self._work.failed.pop(claim.id, None)
        elif match < Match.UNSURE:
            self._give_back(claim)
        self._verdict = verdict
        if verdict.action != "answered" or was_held:
            tables.save(claim)

    def _closest(self, tables: Tables, work: str) -> tuple[Match, Claim | None]:
        content = self._likeness.content
        match, claim = self._closest_of(tables.with_content(work, content) if content else [])
        if match == Match.EXACT:
            return match, claim
        retried = (id for id, tool in self._work.taken.items() if self._tries_again(tool))
        own = map(tables.find, {*self._work.failed, *(retried if self._call else ())})
        others = tables.of_other_attempts(work, self._execution.id)
        return self._closest_of([*others, *(each for each in own if each and each.work == work)])

    def _closest_of(self, claims: list[Claim]) -> tuple[Match, Claim | None]:
        free = ((self._match(claim), claim) for claim in claims if self._is_free(claim))
        found = ((match, claim) for match, claim in free if match != Match.OTHER)
        return min(found, key=self._rank, default=(Match.OTHER, None))

    def _rank(self, found: tuple[Match, Claim]) -> tuple[object, ...]:
        match, claim = found
        return match, claim.state == "refused", claim.id not in self._work.failed, claim.claimed_at

    def _is_free(self, claim: Claim) -> bool:
        has_its_calls = self._work.runs_tools and claim.checkpoint == self._checkpoint
        if claim.state == "past" or (has_its_calls and claim.call != self._call):
            return False
        if self._relation_to(claim) == "another":
            return False
        return claim.id not in self._work.taken or self._tries_again(self._work.taken[claim.id])

    def _relation_to(self, claim: Claim) -> Relation | None:
        """None unless it was given to an earlier call of this attempt, which failed."""
        if claim.id not in self._work.failed:
            return None
        call, key, tool = self._work.failed[claim.id]
        is_plain = (key and key == self._key) or self._tries_again(tool)
        return "retry" if is_plain else self._stack.relation_to(call)

    def _tries_again(self, earlier: Span | None) -> bool:
        """Whether middleware is running that tool call again."""
        if not earlier or earlier.outcome != "failed":
            return False
        return earlier.attributes.get(names.TOOL_CALL) == self._call

    def _match(self, claim: Claim) -> Match:
        match = compare(claim.likeness, self._likeness)
        if match == Match.SAME and self._is_renamed(claim):
            match = Match.REWORDED
        if match == Match.REWORDED and not self._is_in_place_of(claim):
            # "It failed" and "It worked" go to the same person, about the same order.
            match = Match.UNSURE if self._likeness.pays else Match.OTHER
        elif match == Match.REWORDED and claim.branch != self._work.branch:
            # A replay may be meant to say something else, such as that the answer is now no.
            match = Match.REWORDED if self._has_key_of(claim) else Match.UNSURE
        elif match == Match.UNREAD:
            match = Match.UNSURE if self._is_in_place_of(claim) else Match.OTHER
        if match < Match.UNSURE or match == Match.OTHER:
            return match
        if claim.state == "refused":
            return Match.OTHER
        if claim.id in self._work.failed and not (match == Match.UNSURE and self._likeness.pays):
            # The attempt has given that one up, and gone on to its next.
            return Match.OTHER
        if self._likeness.core in claim.stands_for:
            return Match.SAME
        return Match.OTHER if claim.is_apart else match

    def _has_key_of(self, claim: Claim) -> bool:
        return self._key is not None and claim.key == self._key

    def _is_renamed(self, claim: Claim) -> bool:
        """Whether the app's own key has changed, and is not just made up for each try."""
        if not (self._key and claim.key) or claim.is_guards_key or self._has_key_of(claim):
            return False
        return not looks_random(self._key)

    def _is_in_place_of(self, claim: Claim) -> bool:
        """Two writes of a batch may differ in their words alone."""
        if self._has_key_of(claim):
            return True
        if relation := self._relation_to(claim):
            return relation == "retry" and self._stack.is_one_of_a_kind()
        return claim.site == self._stack.site and self._stack.is_one_of_a_kind()

    def _doubted(self, tables: Tables, claim: Claim) -> Doubted | None:
        """Why the claim may be that of other work."""
        work = self._work
        if claim.arrival == work.arrival or self._has_key_of(claim):
            return None
        if not claim.arrival.startswith(work.root.arrival):
            borne = Doubt.SLIGHT if self._likeness.is_one_off else Doubt.NONE
            doubt = work.root.doubt(tables.of(work.root.thread))
            if doubt > (Doubt.SOME if is_recent(claim.claimed_at) else borne):
                return "turn"
        is_one_call = self._call and claim.call == self._call
        return None if is_one_call or claim.arrival.endswith(work.edit) else "step"

    def _must_wait(self, match: Match, claim: Claim, holds_the_loop: bool) -> bool:
        work = self._work
        if match != Match.EXACT and claim.id not in work.failed and not holds_the_loop:
            work.patient_until = work.patient_until or time.monotonic() + _PATIENCE
            if time.monotonic() < work.patient_until:
                return True
        if claim.process == self._books.process:
            return claim.is_recent_try and not holds_the_loop
        return claim.is_under_way

    def _judge(self, tables: Tables, match: Match, claim: Claim) -> _Verdict:
        doubted = self._doubted(tables, claim)
        if doubted and not claim.is_unanswered:
            return self._held(claim, _WHY_DOUBTED[doubted], doubted)
        if match >= Match.UNSURE:
            return self._held(claim, _WHY_HELD[match])
        if doubted or (self._relation_to(claim) == "unsure" and self._is_protected(claim)):
            return self._held(claim, _UNANSWERED if doubted else _MAYBE_A_RETRY)
        if self._is_protected(claim) and (claim.is_unanswered or self._may_ask_again(claim)):
            claim.tries += 1
            claim.sent_at, claim.sent_by, claim.process = (
                time.time_ns(),
                this_worker(),
                self._books.process,
            )
            claim.state = "sending" if claim.is_unanswered else claim.state
            return _Verdict("resent", claim)
        if claim.has_answer:
            return _Verdict("answered", claim, tables.answer(claim))
        return self._held(claim, _UNANSWERED if claim.is_unanswered else _NOT_KEPT)

    def _is_protected(self, claim: Claim) -> bool:
        """Whether the provider would know it for the first try. It refuses other content."""
        has_the_key = bool(self.key_header) if claim.is_guards_key else claim.key == self._key
        is_live = time.time_ns() - claim.claimed_at < self._window * _OF_THE_WINDOW * 10**9
        is_same = claim.likeness.content == self._likeness.content
        return bool(claim.key) and has_the_key and is_live and is_same

    def _may_ask_again(self, claim: Claim) -> bool:
        return claim.state == "answered" and (self._is_known_to_honour or not claim.has_answer)

    def _new_claim(self, work: str) -> Claim:
        now = time.time_ns()
        return Claim(
            id=_spans.new_id()[:12],
            thread=self._thread,
            node=str(self._execution.attributes[names.NODE]),
            work=work,
            attempt=self._execution.id,
            checkpoint=self._checkpoint,
            call=self._call,
            arrival=self._work.arrival,
            branch=self._work.branch,
            site=self._stack.site,
            channel=str(self._said[names.CHANNEL]),
            route=self._route,
            what=self._what,
            likeness=self._likeness,
            # Never one made from the work: a provider repeats a decline under the same key.
            key=f"twice-{uuid.uuid4().hex}" if self.key_header else self._key,
            is_guards_key=bool(self.key_header),
            state="sending",
            claimed_at=now,
            sent_at=now,
            sent_by=this_worker(),
            process=self._books.process,
        )

    def _held(self, claim: Claim, reason: str, doubted: Doubted | None = None) -> _Verdict:
        arrival = self._work.arrival if doubted else ""
        claim.held = Held(time.time_ns(), reason, self._what, self._likeness, arrival, doubted)
        at = datetime.fromtimestamp(claim.claimed_at / 10**9, UTC)
        first = f" ({claim.what})" if claim.what not in ("", self._what) else ""
        message = (
            f"Twice did not send {self}, for `{claim.node}` in thread {claim.thread!r}. "
            f"{reason}{first}, at {at:%Y-%m-%d %H:%M:%S} UTC. Ask the provider, then run "
            f"`twice claims settle {claim.id}` if it has happened, or "
            f"`twice claims release {claim.id}` if not, and resume the thread."
        )
        told = _ledger.Claim(claim.id, at, claim.sent_by, claim.error)
        self.refusal = for_the_app(_ledger.OutcomeUnknown(told, message))
        return _Verdict("held", claim)

    def _give_back(self, claim: Claim) -> None:
        self._work.taken.pop(claim.id, None)
        self._work.failed[claim.id] = self._stack, self._key, self._tool

    def __str__(self) -> str:
        return f"{self._route} ({self._what})" if self._what else self._route


@never_raises
def ticket_for(
    channel: str, describe: Callable[[], Attributes], key_header: str = ""
) -> Ticket | None:
    """None if the guard is off, or leaves this request alone."""
    # Inside `Ledger.once`, the app has a guard of its own.
    execution = _spans.enclosing("execution", "ledger")
    if not execution or not isinstance(execution.work, Work):
        return None
    said = describe()
    if not is_guarded(said, is_declared=_spans.enclosing("effect") is not None):
        return None
    return Ticket(execution.work, execution, {**said, names.CHANNEL: channel}, key_header)


def _sleep() -> None:
    time.sleep(_POLL)
