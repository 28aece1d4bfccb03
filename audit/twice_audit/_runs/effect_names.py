"""Naming an effect by what it is about, so that tries from any turn, thread or key meet in it."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from twice.formats.attributes import NEW_ROW
from twice.formats.inference.fields import short_digest
from twice_audit._ids import stable_id
from twice_audit._runs.inferred import Gist
from twice_audit._runs.schedules import DAY, date_in
from twice_audit._runs.turns import Turn
from twice_audit.model.effects import Request
from twice_audit.model.spans import Span

_UUID4 = re.compile(
    r"(?<![0-9a-f])[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}(?![0-9a-f])"
)
_PERIOD = re.compile(r"20\d\d-?[01]\d")


class Write(NamedTuple):
    request: Request
    span: Span
    # The tool call that it was made in.
    tool: Span | None
    # None if the journal has no fields of it.
    gist: Gist | None = None
    turn: Turn | None = None
    # The checkpoint from which its task ran, as did those beside it.
    step: str | None = None
    # The key of the row that it sets, if the app may have made that up for this one try.
    row: str | None = None

    @property
    def content(self) -> str | None:
        """A digest of what it said; None if its body could not be seen."""
        return self.span.content

    @property
    def text(self) -> str | None:
        return self.gist.text if self.gist else None

    @property
    def is_priced_one_off(self) -> bool:
        return bool(self.gist and self.gist.has_amount and self.gist.is_one_off)

    @property
    def own_row(self) -> str | None:
        """Names its row, if a guard would not know that row again in another thread."""
        is_inserted = self.request.reply == NEW_ROW and self.is_priced_one_off
        return self.row or (self.request.id if is_inserted else None)

    @property
    def has_lasting_key(self) -> bool:
        """Whether another thread or call might send the same key."""
        key = self.request.own_key or ""
        fleeting = filter(None, (self.request.thread, self.tool.tool_call if self.tool else None))
        return bool(key) and (bool(_PERIOD.search(key)) or not any(id in key for id in fleeting))

    @property
    def has_new_key(self) -> bool:
        """Whether its key is a random UUID that did not come with the input."""
        key, given = self.request.own_key or "", self.turn.ids if self.turn else ()
        return bool(_UUID4.search(key)) and short_digest(key) not in (id[1:] for id in given)

    @property
    def delivery(self) -> Turn | None:
        """Its turn, if the same input again would be the same job again."""
        turn, gist = self.turn, self.gist
        is_paid = bool(turn and turn.names and gist and gist.has_amount and gist.has_references)
        return turn if turn and (turn.is_specific or is_paid) else None

    @property
    def may_recur(self) -> bool:
        """Whether a schedule could rightly have the same input lead to it again."""
        gist, names = self.gist, self.turn.names if self.turn else None
        if not gist or names == "event":
            return False
        is_once = names == "subject" or (gist.is_one_off and gist.occasion is None)
        return not (is_once and gist.has_amount)

    def is_polling_after(self, before: "Write") -> bool:
        """Whether it asks the same again in one turn, with no sign that anything was made."""
        request, earlier = self.request, before.request
        if not self.gist or self.gist.has_amount or self.gist.text or request.nature != "presumed":
            return False
        is_loop = self.turn == before.turn and request.node == earlier.node
        # A tool that leaves no other trace, and tells nothing, was called for what it does.
        is_a_deed = request.channel == "tool" and self.span.answer in ("done", "mixed")
        return (
            is_loop
            and earlier.outcome == "applied"
            and not (is_a_deed or self.made_another(before))
        )

    def made_another(self, before: "Write") -> bool:
        """Whether its answer shows something that the earlier one's did not."""
        span, earlier = self.span, before.span
        ids = {span.answer_digest, earlier.answer_digest} if span.answer != "facts" else set()
        has_new_id = self.request.provider_id != before.request.provider_id or len(ids - {None}) > 1
        return has_new_id or span.status == 201


class EffectNames:
    """Is told of a thread's writes in order: those that no re-run or repeated call explains."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[object, ...]] = Counter()
        self._side_by_side: dict[tuple[object, ...], dict[object, int]] = defaultdict(dict)
        # By what it is about: the last thing said of it.
        self._latest: dict[str, Write] = {}
        self._inputs: dict[tuple[str, str], Turn] = {}

    def of(self, write: Write, own: str) -> tuple[str, str]:
        """Its effect's id, and what findings about that are named after.

        `own` is the id of its strand, which serves for both where nothing else could join it.
        """
        request, gist = write.request, write.gist
        if not gist or (request.guard and not write.own_row):
            return own, own
        before = self._latest.get(gist.references)
        is_said_again = before and before.gist and before.gist.whole == gist.whole
        is_polling = bool(before and is_said_again and write.is_polling_after(before))
        self._counts["changed", gist.whole] += self.was_undone(write)
        self._counts["said", gist.whole] += 1
        self._latest[gist.references] = write
        is_keyed = write.has_lasting_key and not (write.delivery and write.has_new_key)
        if is_polling or (is_keyed and not write.is_priced_one_off):
            return own, own
        turn, date = write.delivery, date_in(request.thread) if write.may_recur else None
        if gist.is_one_off and (gist.has_amount or not (gist.text and turn)):
            told_apart = self._among_siblings(write, gist) if gist.has_amount else gist.text
            if told_apart and write.has_lasting_key:
                # `own` may also name another thread's effect, which is not this one.
                return (stable_id("apart", own),) * 2
            changes = 0 if gist.has_amount else self._counts["changed", gist.whole]
            occasion = filter(None, (gist.occasion, date, self._nth_made_up(write, gist)))
            return stable_id("inferred", gist.whole, told_apart, changes, *occasion), own
        if not turn:
            return own, own
        nth, day = self._nth(turn, gist.lasting), request.start // DAY if write.may_recur else None
        return stable_id("delivered", turn.input, gist.lasting, nth, date or day), own

    def arrival(self, write: Write, effect: str) -> str | None:
        """The same for two writes that one input, delivered twice, surely led to."""
        turn, gist = write.turn, write.gist
        if not (turn and gist and turn.input):
            return None
        self._inputs.setdefault((turn.input, gist.lasting), turn)
        nth, row = self._nth(turn, effect), write.request.guard and write.own_row
        return stable_id(turn.input, gist.lasting, gist.wording, nth, row)

    def is_resent_input(self, write: Write) -> bool:
        turn, gist = write.turn, write.gist
        first = (
            self._inputs.get((turn.input, gist.lasting)) if turn and turn.input and gist else None
        )
        return first is not None and first != turn

    def was_undone(self, write: Write) -> bool:
        """Whether it sets again what another write has changed since, as in open, shut, open."""
        if not (gist := write.gist) or gist.has_amount or not self._counts["said", gist.whole]:
            return False
        latest = self._latest[gist.references].gist
        return latest is not None and latest.whole != gist.whole

    def _among_siblings(self, write: Write, gist: Gist) -> int:
        """Two lines of one order may cost the same: one step sends both, with their own words."""
        seen = self._side_by_side[write.step, gist.whole]
        return seen.setdefault((gist.text, write.request.own_key, write.row), len(seen))

    def _nth_made_up(self, write: Write, gist: Gist) -> int:
        """Two gift cards for one order differ only in their codes, and one turn sends both."""
        if not gist.made_up:
            return 0
        seen = self._side_by_side[write.turn, gist.whole, gist.text]
        return seen.setdefault(gist.made_up, len(seen))

    def _nth(self, turn: Turn, what: str) -> int:
        self._counts[turn.id, what] += 1
        return self._counts[turn.id, what]
