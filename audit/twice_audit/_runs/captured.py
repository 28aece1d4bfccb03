"""Which of a thread's undeclared writes are tries at one effect."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from twice_audit._ids import stable_id
from twice_audit.model.effects import Request
from twice_audit.model.spans import Span

_FAILED = ("unknown", "refused")


@dataclass(frozen=True)
class Write:
    request: Request
    # A digest of what it said; None if its body could not be seen.
    content: str | None
    # The tool call that it was made in.
    tool: Span | None


@dataclass(eq=False)
class _Strand:
    """Writes that are surely the same."""

    id: str
    effect: str
    # Its place among the strands of its route in the execution that began it.
    position: int
    writes: list[Write] = field(default_factory=list)

    @property
    def last(self) -> Write:
        return self.writes[-1]


def group_writes(writes: list[Write]) -> list[Request]:
    """The same requests, given oldest first, each with its effect and strand."""
    by_execution: dict[str | None, list[Write]] = defaultdict(list)
    for write in writes:
        by_execution[write.request.execution].append(write)
    grouper = _Grouper()
    for made in by_execution.values():
        grouper.add_execution(made)
    return [
        replace(write.request, effect=strand.effect, strand=strand.id)
        for strand in grouper.strands
        for write in strand.writes
    ]


class _Pairing:
    """Finds the strand of each write that one execution made with one route and content."""

    def __init__(self, alike: list[_Strand], execution: str | None) -> None:
        self._alike = alike
        self._of_earlier_runs: Iterator[_Strand] = (
            strand for strand in alike if strand.last.request.execution != execution
        )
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
        return next(self._of_earlier_runs, None) or next(resent, None)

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
    def __init__(self) -> None:
        self.strands: list[_Strand] = []
        self._by_key: dict[tuple[object, ...], _Strand] = {}
        self._in_work: dict[tuple[object, ...], list[_Strand]] = defaultdict(list)
        self._by_position: dict[tuple[object, ...], _Strand] = {}
        self._by_content: dict[tuple[object, ...], _Strand] = {}

    def add_execution(self, writes: list[Write]) -> None:
        contents = {write.content for write in writes} - {None}
        positions: Counter[str | None] = Counter()
        pairings: dict[tuple[object, ...], _Pairing] = {}
        for write in writes:
            request = write.request
            place = request.work, request.route, write.content
            if not (pairing := pairings.get(place)):
                pairing = pairings[place] = _Pairing(self._in_work[place], request.execution)
            strand = self._by_key.get((request.route, request.key, write.content))
            strand = strand or pairing.same(write)
            again = strand is not None and strand.last.request.execution == request.execution
            position = positions[request.route]
            if not again:
                positions[request.route] += 1
            strand = strand or self._begin(write, position, contents)
            pairing.add(strand, write)
            if request.key and request.key_origin != "junk":
                self._by_key[request.route, request.key, write.content] = strand

    def _begin(self, write: Write, position: int, contents: set[str | None]) -> _Strand:
        request = write.request
        alike = self._in_work[request.work, request.route, write.content]
        if request.own_key:
            # Named without its thread, so that another thread's request under this key joins it.
            id = stable_id("keyed", request.route, request.own_key, write.content)
        else:
            id = stable_id(
                "captured", request.work or request.id, request.route, write.content, len(alike)
            )
        kin = (
            None if request.guard else self._changed(write, position, contents) or self._twin(write)
        )
        # Another thread's request under another credential may be for another account.
        credential = "" if request.guard else request.key_credential or ""
        strand = _Strand(
            id + credential * bool(request.own_key), kin.effect if kin else id, position
        )
        self.strands.append(strand)
        alike.append(strand)
        self._by_position[request.work, request.route, position] = strand
        self._by_content[request.route, write.content] = strand
        return strand

    def _changed(self, write: Write, position: int, contents: set[str | None]) -> _Strand | None:
        """What an earlier run of this work sent in this place, if this may be it reworded."""
        request = write.request
        strand = self._by_position.get((request.work, request.route, position))
        if not strand or not request.work or strand.last.content in contents:
            return None
        before = strand.last.request
        other_subject = request.subject and before.subject and request.subject != before.subject
        return None if other_subject or before.execution == request.execution else strand

    def _twin(self, write: Write) -> _Strand | None:
        """The same content from other work, unless the app gave the two their own keys."""
        strand = self._by_content.get((write.request.route, write.content))
        if not strand or write.content is None:
            return None
        return None if write.request.own_key and strand.last.request.own_key else strand


def _is_resend(write: Write, before: Write) -> bool:
    """Within one execution: a client's own retry, or middleware running a tool call again."""
    if write.request.execution != before.request.execution:
        return False
    if write.tool and before.tool and write.tool is not before.tool:
        return write.tool.tool_call == before.tool.tool_call
    failed = before.request.outcome in _FAILED
    return failed and (before.request.end or write.request.start) <= write.request.start
