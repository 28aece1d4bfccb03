"""Which earlier claim of its work, if any, a write is another try at."""

from twice import _spans
from twice._guard.calls import Call, Relation
from twice._guard.likeness import Match, compare
from twice._guard.works import Doubt, Work
from twice._spans import Span
from twice.formats import attributes as names
from twice.formats.claim_tables import Tables
from twice.formats.claims import Claim, Doubted, Likeness, is_recent
from twice.formats.inference.fields import looks_random
from twice.formats.otlp import Attributes


class Write:
    """Make it in the app's own stack. Its methods wait for the disk."""

    def __init__(self, work: Work, execution: Span, said: Attributes, likeness: Likeness) -> None:
        self._work, self._execution, self._likeness = work, execution, likeness
        self.key = str(said[names.KEY]) if said.get(names.KEY) else None
        tool = _spans.enclosing("tool", "execution")
        while tool and tool.parent and tool.parent.type == "tool":
            tool = tool.parent
        self.tool = tool if tool and tool.type == "tool" else None
        self.call = str(tool.attributes.get(names.TOOL_CALL, "")) if tool else ""
        self.checkpoint = str(execution.attributes[names.CHECKPOINT])
        self.stack = Call(execution.attributes, follows_a_failure=bool(work.failed))

    def closest(self, tables: Tables, work: str) -> tuple[Match, Claim | None, list[Claim]]:
        """And the claims that it was chosen from."""
        content = self._likeness.content
        claims = tables.with_content(work, content) if content else []
        match, claim = self._closest_of(claims)
        if match != Match.EXACT:
            match, claim = self._closest_of(claims := self._earlier(tables, work))
        return match, claim, claims

    def replaces(self, claims: list[Claim]) -> list[Claim]:
        """Refused writes that it may be, in other words. Left, they would let it go once more."""
        core = self._likeness.core
        return [
            each
            for each in claims
            if each.state == "refused" and each.likeness.core == core and self._is_free(each)
            # Bodies with no fields have only their place in common.
            if core or self._is_in_place_of(each)
        ]

    def _earlier(self, tables: Tables, work: str) -> list[Claim]:
        retried = (id for id, tool in self._work.taken.items() if self._tries_again(tool))
        own = map(tables.find, {*self._work.failed, *(retried if self.call else ())})
        others = tables.of_other_attempts(work, self._execution.id)
        return [*others, *(each for each in own if each and each.work == work)]

    def _closest_of(self, claims: list[Claim]) -> tuple[Match, Claim | None]:
        free = ((self._match(claim), claim) for claim in claims if self._is_free(claim))
        found = ((match, claim) for match, claim in free if match != Match.OTHER)
        return min(found, key=self._rank, default=(Match.OTHER, None))

    def _rank(self, found: tuple[Match, Claim]) -> tuple[object, ...]:
        match, claim = found
        return match, claim.state == "refused", claim.id not in self._work.failed, claim.claimed_at

    def _is_free(self, claim: Claim) -> bool:
        has_its_calls = self._work.runs_tools and claim.checkpoint == self.checkpoint
        if claim.state == "past" or (has_its_calls and claim.call != self.call):
            return False
        if self.relation_to(claim) == "another":
            return False
        return claim.id not in self._work.taken or self._tries_again(self._work.taken[claim.id])

    def relation_to(self, claim: Claim) -> Relation | None:
        """None unless it was given to an earlier call of this attempt, which failed."""
        if claim.id not in self._work.failed:
            return None
        call, key, tool = self._work.failed[claim.id]
        is_plain = (key and key == self.key) or self._tries_again(tool)
        return "retry" if is_plain else self.stack.relation_to(call)

    def _tries_again(self, earlier: Span | None) -> bool:
        """Whether middleware is running that tool call again."""
        if not earlier or earlier.outcome != "failed":
            return False
        return earlier.attributes.get(names.TOOL_CALL) == self.call

    def _match(self, claim: Claim) -> Match:
        match = compare(claim.likeness, self._likeness)
        is_renamed = self._is_renamed(claim)
        if match == Match.SAME and is_renamed:
            match = Match.REWORDED
        if match == Match.REWORDED and not self._is_in_place_of(claim):
            # "It failed" and "It worked" go to the same person, about the same order.
            match = Match.UNSURE if self._likeness.pays else Match.OTHER
        elif match == Match.REWORDED and claim.branch != self._work.branch:
            # A replay may be meant to say something else, such as that the answer is now no.
            is_plain = self._has_key_of(claim) or (self._likeness.pays and not is_renamed)
            match = match if is_plain else Match.UNSURE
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
        return self.key is not None and claim.key == self.key

    def _is_renamed(self, claim: Claim) -> bool:
        """Whether the app's own key has changed, and is not just made up for each try."""
        if not (self.key and claim.key) or claim.is_guards_key or self._has_key_of(claim):
            return False
        return not looks_random(self.key)

    def _is_in_place_of(self, claim: Claim) -> bool:
        """Two writes of a batch may differ in their words alone."""
        if self._has_key_of(claim):
            return True
        if relation := self.relation_to(claim):
            return relation == "retry" and self.stack.is_one_of_a_kind
        return claim.site == self.stack.site and self.stack.is_one_of_a_kind

    def doubted(self, tables: Tables, claim: Claim) -> Doubted | None:
        """Why the claim may be that of other work."""
        work = self._work
        if claim.arrival == work.arrival or self._has_key_of(claim):
            return None
        if not claim.arrival.startswith(work.root.arrival):
            borne = Doubt.SLIGHT if self._likeness.is_one_off else Doubt.NONE
            doubt = work.root.doubt(tables.of(work.root.thread))
            if doubt > (Doubt.SOME if is_recent(claim.claimed_at) else borne):
                return "turn"
        is_one_call = self.call and claim.call == self.call
        return None if is_one_call or claim.arrival.endswith(work.lap.latest.of_step) else "step"

    def give_back(self, claim: Claim) -> None:
        self._work.taken.pop(claim.id, None)
        self._work.failed[claim.id] = self.stack, self.key, self.tool
