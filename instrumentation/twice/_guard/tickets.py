"""What becomes of one write: it goes, it is answered from the ledger, or it is held."""

import asyncio
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Literal, NamedTuple

from twice import _ledger, _spans
from twice._guard.likeness import Match, is_guarded, likeness_of, place_of
from twice._guard.pairing import Write
from twice._guard.works import Work, named
from twice._off_loop import is_on_loop, result_of, soon, waited_for
from twice._patches import for_the_app
from twice._spans import Span, never_raises
from twice.formats import attributes as names
from twice.formats.claim_tables import Tables
from twice.formats.claims import (
    MAX_ANSWER,
    Answer,
    Claim,
    Doubted,
    Held,
    LedgerUnavailable,
    this_worker,
)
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
    "step": "An edit of the state may have made this another lap. A lap from before it sent one",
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
        self._write = Write(work, execution, said, self._likeness)
        # Where the guard puts a key of its own, if it may.
        self.key_header = "" if said.get(names.KEY_ORIGIN) == "app" else key_header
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
        if outcome in ("applied", "replayed"):
            self._write.stack.let_go()
        else:
            self._write.stack.note_rounds()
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
            self._write.give_back(claim)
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
        for fewer in range(1, self._work.laps_skipped(tables) + 1):
            former = named(self._work.id(tables, fewer), self._route)
            tables.move(former, work, self._work.lap.latest.of_step)
        match, claim, compared = self._write.closest(tables, work)
        if not claim or claim.state == "refused":
            for refused in [claim] if claim else self._write.replaces(compared):
                tables.drop(refused)
                self._work.failed.pop(refused.id, None)
            verdict = _Verdict("sent", self._new_claim(work))
        elif self._must_wait(match, claim, holds_the_loop):
            return
        else:
            verdict = self._judge(tables, match, claim)
        claim, was_held = verdict.claim, verdict.claim.held
        if verdict.action != "held":
            claim.held = None
            self._work.taken[claim.id] = self._write.tool
            self._work.failed.pop(claim.id, None)
        elif match < Match.UNSURE and self._write.relation_to(claim) != "unsure":
            # One that is in doubt would pass its own retries off as those of the first.
            self._write.stack.note_rounds()
            self._write.give_back(claim)
        self._verdict = verdict
        if verdict.action == "answered":
            self._write.stack.let_go()
        if verdict.action != "answered" or was_held:
            tables.save(claim)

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
        doubted = self._write.doubted(tables, claim)
        if doubted and not claim.is_unanswered:
            skipped = self._work.laps_skipped(tables)
            return self._held(claim, _WHY_DOUBTED[doubted], doubted, skipped)
        if match >= Match.UNSURE:
            return self._held(claim, _WHY_HELD[match])
        if doubted or (self._write.relation_to(claim) == "unsure" and self._is_protected(claim)):
            return self._held(claim, _UNANSWERED if doubted else _MAYBE_A_RETRY)
        if self._is_protected(claim) and (claim.is_unanswered or self._may_ask_again(claim)):
            claim.tries += 1
            claim.sent_at, claim.sent_by = time.time_ns(), this_worker()
            claim.process = self._books.process
            claim.state = "sending" if claim.is_unanswered else claim.state
            return _Verdict("resent", claim)
        if claim.has_answer:
            return _Verdict("answered", claim, tables.answer(claim))
        return self._held(claim, _UNANSWERED if claim.is_unanswered else _NOT_KEPT)

    def _is_protected(self, claim: Claim) -> bool:
        """Whether the provider would know it for the first try. It refuses other content."""
        has_the_key = bool(self.key_header) if claim.is_guards_key else claim.key == self._write.key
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
            checkpoint=self._write.checkpoint,
            call=self._write.call,
            arrival=self._work.arrival,
            branch=self._work.branch,
            site=self._write.stack.site,
            channel=str(self._said[names.CHANNEL]),
            route=self._route,
            what=self._what,
            likeness=self._likeness,
            # Never one made from the work: a provider repeats a decline under the same key.
            key=f"twice-{uuid.uuid4().hex}" if self.key_header else self._write.key,
            is_guards_key=bool(self.key_header),
            state="sending",
            claimed_at=now,
            sent_at=now,
            sent_by=this_worker(),
            process=self._books.process,
        )

    def _held(
        self, claim: Claim, reason: str, doubted: Doubted | None = None, skipped: int = 0
    ) -> _Verdict:
        work = self._work
        doubt = (work.arrival, doubted, work.lap.latest.of_node, skipped) if doubted else ()
        claim.held = Held(time.time_ns(), reason, self._what, self._likeness, *doubt)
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
