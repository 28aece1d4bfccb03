"""Which of a thread's undeclared writes are tries at one effect."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from twice.formats.inference.choice import infer
from twice.formats.inference.fields import TEXT, looks_random
from twice_audit._ids import stable_id
from twice_audit._runs.effect_names import EffectNames, Write
from twice_audit._runs.schedules import DAY
from twice_audit.model.effects import Request
from twice_audit.model.run import Cause
from twice_audit.model.spans import Span

_FAILED = ("unknown", "refused")


@dataclass(eq=False)
class _Strand:
    """Writes that are surely the same."""

    id: str
    effect: str
    # What findings about its effect are named after, if it is the effect's first strand.
    name: str
    # The same for the write that the same input led to in another turn.
    arrival: str | None
    writes: list[Write] = field(default_factory=list)

    @property
    def last(self) -> Write:
        return self.writes[-1]


def group_writes(writes: list[Write]) -> list[Request]:
    """The same requests, given oldest first, each with its effect and strand."""
    by_execution: dict[str | None, list[Write]] = defaultdict(list)
    for write in writes:
        by_execution[write.request.execution].append(write)
    grouper = _Grouper({write.content for write in writes if not write.gist})
    for made in by_execution.values():
        grouper.add_execution(made)
    return [
        replace(
            write.request,
            effect=strand.effect,
            strand=strand.id,
            named=strand.name if strand.name != strand.effect else None,
            arrival=strand.arrival,
            cause=grouper.causes.get(write.request.id, write.request.cause),
        )
        for strand in grouper.strands
        for write in strand.writes
    ]


class _Pairing:
    """Finds the strand of each write that one execution made with one route and sameness."""

    def __init__(self, alike: list[_Strand], execution: str | None, texts: set[str | None]) -> None:
        """`texts` are the digests of the free text in all those writes."""
        self._alike = alike
        self._execution = execution
        # By their text, or `...` if this execution has none with the same.
        self._of_earlier_runs: dict[object, deque[_Strand]] = defaultdict(deque)
        for strand in alike:
            text = strand.last.text
            self._of_earlier_runs[text if text in texts else ...].append(strand)
        # The strands that a later write may send again, by each sign that it would look for.
        self._open: dict[object, OrderedDict[_Strand, None]] = defaultdict(OrderedDict)

    def same(self, write: Write) -> _Strand | None:
        if self._alike and _is_resend(write, self._alike[-1].last):
            return self._alike[-1]
        if write.content is None or write.request.work is None:
            return None
        tool = write.tool
        signs = (
            (("call", tool.tool_call), ("failed", tool.id), ("failed", None))
            if tool
            else ("failed",)
        )
        candidates = (strand for sign in signs for strand in self._open[sign])
        resent = (strand for strand in candidates if _is_resend(write, strand.last))
        # A re-run: each of its writes pairs off with one of an earlier run's.
        for waiting in (self._of_earlier_runs[write.text], self._of_earlier_runs[...]):
            while waiting:
                if (strand := waiting.popleft()).last.request.execution != self._execution:
                    return strand
        return next(resent, None)

    def add(self, strand: _Strand, write: Write) -> None:
        for sign in _signs(strand.last) if strand.writes else ():
            self._open[sign].pop(strand, None)
        strand.writes.append(write)
        for sign in _signs(write):
            self._open[sign][strand] = None


def _signs(write: Write) -> Iterator[object]:
    if write.tool:
        yield "call", write.tool.tool_call
    if write.request.outcome in _FAILED:
        yield from ("failed", ("failed", write.tool and write.tool.id))


class _Grouper:
    def __init__(self, unread: set[str | None]) -> None:
        """`unread` are the contents of the writes whose fields the journal does not have."""
        self.strands: list[_Strand] = []
        # Of the requests that came again though their node ran only once.
        self.causes: dict[str, Cause] = {}
        self._unread = unread
        self._names = EffectNames()
        self._by_claim: dict[str | None, _Strand] = {}
        self._by_key: dict[tuple[object, ...], _Strand] = {}
        self._in_work: dict[tuple[object, ...], list[_Strand]] = defaultdict(list)
        self._begun: Counter[tuple[object, ...]] = Counter()
        self._by_position: dict[tuple[object, ...], _Strand] = {}
        self._by_lasting: dict[tuple[object, ...], _Strand] = {}
        self._by_content: dict[tuple[object, ...], _Strand] = {}
        self._by_tool: dict[tuple[object, ...], _Strand] = {}

    def add_execution(self, writes: list[Write]) -> None:
        sent = {self._sameness(write) for write in writes} - {None}
        texts: dict[tuple[object, ...], set[str | None]] = defaultdict(set)
        for write in writes:
            texts[write.request.route, self._sameness(write)].add(write.text)
        positions: Counter[str | None] = Counter()
        pairings: dict[tuple[object, ...], _Pairing] = {}
        for write in writes:
            request = write.request
            place = request.work, request.route, self._sameness(write)
            if not (pairing := pairings.get(place)):
                pairing = _Pairing(self._in_work[place], request.execution, texts[place[1:]])
                pairings[place] = pairing
            strand = self._by_claim.get(request.claim)
            strand = strand or self._by_key.get((request.route, request.key, write.content))
            strand = strand or pairing.same(write)
            again = strand is not None and strand.last.request.execution == request.execution
            if strand and again and not request.cause and write.tool is not strand.last.tool:
                # Middleware ran the call again.
                self.causes[request.id] = "retry"
            position = positions[request.route]
            if not again:
                positions[request.route] += 1
            strand = strand or self._place(write, position, sent)
            pairing.add(strand, write)
            for sign in _tool_signs(write):
                self._by_tool[sign] = strand
            if request.claim:
                self._by_claim[request.claim] = strand
            if request.key and request.key_origin != "junk":
                self._by_key[request.route, request.key, write.content] = strand

    def _sameness(self, write: Write) -> str | None:
        """What two tries agree on."""
        gist = None if write.content in self._unread else write.gist
        return f"{gist.whole}{gist.wording}" if gist else write.content

    def _place(self, write: Write, position: int, sent: set[str | None]) -> _Strand:
        """The strand of a write that is no plain repeat: a new one, unless it is surely a try."""
        request, kin, is_sure = write.request, None, False
        if not request.guard:
            if kin := self._changed(write, position, sent):
                is_sure = _pays_the_same(write, kin.last)
            elif kin := self._called_before(write):
                self.causes[request.id] = "model-repeat"
                is_sure = _is_surely_asked_again(write, kin.last)
            else:
                kin = self._twin(write)
        strand = kin if kin and is_sure else self._begin(write, kin)
        self._in_work[request.work, request.route, self._sameness(write)].append(strand)
        self._by_position[request.work, request.route, position] = strand
        if write.gist and write.gist.has_references:
            self._by_lasting[request.work, write.gist.lasting] = strand
        self._by_content[request.route, write.content] = strand
        return strand

    def _begin(self, write: Write, kin: _Strand | None) -> _Strand:
        request = write.request
        place = request.work, request.route, write.content
        if request.own_key:
            # Named without its thread, so that another thread's request under this key joins it.
            id = stable_id("keyed", request.route, request.own_key, write.content)
        elif request.guard and write.row:
            id = stable_id("row", request.route, write.row)
        else:
            id = stable_id("captured", request.work or request.id, *place[1:], self._begun[place])
        self._begun[place] += 1
        effect, name = (kin.effect, id) if kin else self._names.of(write, id)
        # Another thread's request under another credential may be for another account.
        credential = "" if request.guard else request.key_credential or ""
        arrival = self._names.arrival(write, effect)
        strand = _Strand(id + credential * bool(request.own_key), effect, name, arrival)
        self.strands.append(strand)
        return strand

    def _changed(self, write: Write, position: int, sent: set[str | None]) -> _Strand | None:
        """What an earlier run of this work sent in this place, if this may be it reworded."""
        request = write.request
        # Writes that are made at once take their places in any order.
        strand = self._by_lasting.get((request.work, write.gist and write.gist.lasting))
        if not strand or strand.last.request.execution == request.execution:
            strand = self._by_position.get((request.work, request.route, position))
        if not strand or not request.work or self._sameness(strand.last) in sent:
            return None
        before = strand.last.request
        subjects = {request.subject or "", before.subject or ""} - {""}
        # A reference that was inferred may be one that the node made up.
        if len(subjects) > 1 and not (write.gist and all(map(looks_random, subjects))):
            return None
        gist, earlier = write.gist, strand.last.gist
        if gist and earlier and gist.status != earlier.status and not gist.has_amount:
            return None
        return None if before.execution == request.execution else strand

    def _called_before(self, write: Write) -> _Strand | None:
        """What another call of the same tool sent, if this call asks for the same."""
        found = (self._by_tool[sign] for sign in _tool_signs(write) if sign in self._by_tool)
        return next((s for s in found if self._is_asked_again(write, s)), None)

    def _is_asked_again(self, write: Write, strand: _Strand) -> bool:
        before, gist = strand.last, write.gist
        if not (gist and before.gist and write.tool and before.tool):
            return False
        if write.tool.tool_call == before.tool.tool_call or self._names.is_resent_input(write):
            return False
        if write.request.start - before.request.start > DAY:
            return False
        if _are_for_other_things(write, before):
            return False
        is_reworded = _is_reworded(write, before)
        if write.step == before.step:
            # Calls made together were meant as several, unless nothing tells them apart.
            is_alike = gist.made_up == before.gist.made_up or _ask_the_same(write, before)
            return gist.whole == before.gist.whole and is_alike and not is_reworded
        if before.request.outcome in _FAILED:
            return write.turn == before.turn or gist.has_amount or gist.is_one_off
        # An id that the model did not give is one that the tool made up.
        is_alike = gist.lasting == before.gist.lasting and _ask_the_same(write, before)
        is_alike |= (gist.whole, gist.made_up) == (before.gist.whole, before.gist.made_up)
        if not is_alike or self._names.was_undone(write):
            return False
        if gist.has_amount:
            return gist.is_one_off or write.turn == before.turn or not is_reworded
        is_near = gist.is_one_off or write.turn == before.turn or bool(_things_in(write.tool))
        # The same arguments, with no words in them, and each time something new was made.
        is_near |= not gist.text and _ask_the_same(write, before) and write.made_another(before)
        return is_near and not is_reworded and not write.is_polling_after(before)

    def _twin(self, write: Write) -> _Strand | None:
        """The same content from other work, unless the app gave the two their own keys."""
        strand = self._by_content.get((write.request.route, write.content))
        if not strand or write.content is None:
            return None
        before = strand.last
        if write.request.own_key and before.request.own_key:
            return None
        if not (gist := write.gist) or before.request.outcome == "unknown":
            return strand
        if gist.is_one_off:
            # Its name will link it, where that is right.
            return None
        is_fan_out = write.step == before.step and write.request.work != before.request.work
        # A party may be paid or told the same again, as in a subscription.
        is_to_a_party = gist.has_references or not gist.has_amount
        is_routine = is_to_a_party and write.turn != before.turn
        if write.request.kind == "mail":
            is_later = write.request.start - before.request.start > DAY
            is_routine = is_routine and (is_later or _has_another_input(write, before))
        else:
            is_routine = is_routine or _has_another_input(write, before)
        is_apart = is_routine or is_fan_out or write.is_polling_after(before)
        is_apart = is_apart or _are_for_other_things(write, before)
        return None if is_apart or self._names.was_undone(write) else strand


def _ask_the_same(*writes: Write) -> bool:
    """Whether their calls' arguments are known, and differ at most in text and made-up ids."""
    asked = {
        frozenset(
            field
            for field in (write.tool and write.tool.fields) or ()
            if f"={TEXT}" not in field and not (write.gist and field in write.gist.made_up)
        )
        for write in writes
    }
    return len(asked) == 1 and all(asked)


def _has_another_input(*writes: Write) -> bool:
    """Whether each is for a piece of work of its own."""
    return len({each.turn.input for each in writes if each.turn and each.turn.is_specific}) > 1


def _tool_signs(write: Write) -> Iterator[tuple[object, ...]]:
    if write.tool and (gist := write.gist):
        yield write.tool.tool, gist.whole, gist.text
        yield write.tool.tool, gist.lasting
        if gist.has_amount and gist.is_specific:
            yield write.tool.tool, gist.core


def _pays_the_same(write: Write, before: Write) -> bool:
    gist, earlier = write.gist, before.gist
    if not (gist and earlier and gist.has_amount):
        return False
    if not gist.has_references:
        return gist.lasting == earlier.lasting != gist.whole
    return gist.core == earlier.core if gist.is_one_off else gist.lasting == earlier.lasting


def _is_surely_asked_again(write: Write, before: Write) -> bool:
    """Nobody asked in between, and the model did not call it something else after a success."""
    if not (write.gist and before.gist) or write.turn != before.turn or write.step == before.step:
        return False
    is_alike = not _is_reworded(write, before) or before.request.outcome in _FAILED
    is_made = write.request.status == 201 or write.request.nature == "captured"
    is_specific = write.gist.is_specific or bool(_things_in(write.tool))
    return is_alike and is_specific and (write.gist.has_amount or is_made)


def _is_reworded(write: Write, before: Write) -> bool:
    """Words that the tool itself adds are not the model's."""
    calls = {each.tool and each.tool.fields and each.tool.content for each in (write, before)}
    return write.text != before.text and not (len(calls) == 1 and all(calls))


def _are_for_other_things(write: Write, before: Write) -> bool:
    """Two orders may each add the same to one wallet, and only the calls name them."""
    if not write.gist or write.gist.is_specific:
        return False
    one, other = _things_in(write.tool), _things_in(before.tool)
    return bool(one and other) and one != other


def _things_in(call: Span | None) -> set[str]:
    """The model's arguments may name an order that the request beneath them does not."""
    references = infer(call.fields or ()).references if call else ()
    return {each.value for each in references if each.weight != "standing"}


def _is_resend(write: Write, before: Write) -> bool:
    """Within one execution: a client's own retry, or middleware running a tool call again."""
    if write.request.execution != before.request.execution:
        return False
    if write.tool and before.tool and write.tool is not before.tool:
        return write.tool.tool_call == before.tool.tool_call
    failed = before.request.outcome in _FAILED
    return failed and (before.request.end or write.request.start) <= write.request.start
