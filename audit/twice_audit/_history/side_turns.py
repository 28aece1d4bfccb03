"""Turns that were left on a side branch by another which did not know of them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from twice_audit._history.archive import Archive
from twice_audit._history.channels import START, is_field
from twice_audit._history.messages import is_message, messages_in, text
from twice_audit._history.readable import line, loaded
from twice_audit._history.steps import pointer
from twice_audit.model.history import Checkpoint, History, SideTurn


@dataclass(eq=False)
class _Pass:
    """The checkpoints that one invocation or edit surely made, oldest first."""

    made: list[Checkpoint] = field(default_factory=list)

    @property
    def first(self) -> Checkpoint:
        return self.made[0]

    @property
    def last(self) -> Checkpoint:
        return self.made[-1]


def has_branches(history: History) -> bool:
    parents = [each.parent for each in history.checkpoints if not each.namespace]
    return len(set(parents)) < len(parents)


def find_side_turns(archive: Archive) -> Iterator[SideTurn]:
    """Also those that may be deliberate forks, since spans can tell where checkpoints cannot."""
    outermost = [each for each in archive.history.checkpoints if not each.namespace]
    main_line = archive.lineage.main_line()
    found: dict[_Pass, SideTurn] = {}
    for earlier, later in _rivals(archive, outermost):
        if "fork" in (earlier.first.source, later.first.source):
            continue
        digests = {earlier.first.input_digest, later.first.input_digest}
        if earlier.first.parent == later.first.parent and len(digests) == 1 and any(digests):
            continue  # The same input twice: the thread keeps one answer to it.
        lost, kept = sorted((earlier, later), key=lambda p: (p.last.id in main_line, p.last.time))
        if lost.last.id not in main_line and not (lost in found and found[lost].is_at_once):
            found[lost] = _side_turn(archive, lost, kept, earlier, later)
    yield from found.values()


def _rivals(archive: Archive, outermost: list[Checkpoint]) -> Iterator[tuple[_Pass, _Pass]]:
    """Each pass, after one that went on from the checkpoint where it began."""
    passes: dict[str, _Pass] = {}
    leaving: defaultdict[str | None, list[_Pass]] = defaultdict(list)
    for checkpoint in outermost:
        parent = archive.lineage.parent(checkpoint)
        goes_on = (
            parent is not None
            and checkpoint.source == "loop"
            and parent.step + 1 == checkpoint.step
            and not parent.resumed
            and parent.source != "update"
            and passes[parent.id].last is parent
        )
        own = passes[checkpoint.id] = passes[str(checkpoint.parent)] if goes_on else _Pass()
        own.made.append(checkpoint)
        leaving[checkpoint.parent].append(own)
    for rivals in leaving.values():
        longest, *others = sorted(rivals, key=lambda each: each.first.time)
        for later in others:
            yield longest, later
            longest = max(longest, later, key=lambda each: each.last.time)


def _side_turn(
    archive: Archive, lost: _Pass, kept: _Pass, earlier: _Pass, later: _Pass
) -> SideTurn:
    is_midway = earlier.first.parent != later.first.parent
    has_news = {earlier.first.source, later.first.source} & {"input", "update"}
    # What both branches have is not lost.
    shared = (
        [each.id for each in earlier.made].index(str(later.first.parent)) + 1 if is_midway else 0
    )
    gone = lost.made[shared if lost is earlier else 0 :]
    steps = [archive.lineage.parent(each) for each in gone if each.source == "loop"]
    tasks = [task for step in steps if step for task in step.tasks if task.finished]
    return SideTurn(
        end=pointer(("", lost.last.id)),
        rival=pointer(("", kept.last.id)),
        is_edit=lost.first.source == "update",
        is_rival_an_edit=kept.first.source == "update",
        nodes=tuple(dict.fromkeys(task.node for task in tasks if task.node != START)),
        fields=tuple(sorted({name for task in tasks for name in task.fields})),
        said=_last_words(archive, gone),
        is_at_once=bool(has_news) and later.first.time < earlier.last.time,
        # Two forks of one checkpoint may have been run side by side on purpose.
        is_certain=is_midway or not later.first.parent,
        time=later.first.time,
        began=lost.first.id,
    )


def _last_words(archive: Archive, gone: list[Checkpoint]) -> str | None:
    for checkpoint in reversed(gone):
        parent = archive.lineage.parent(checkpoint)
        fields = {row.channel: None for row in archive.rows_on(parent)} if parent else {}
        for name in filter(is_field, fields):
            for row in reversed(archive.rows_into(checkpoint, name)):
                written = loaded(row.value)
                last = written[-1] if isinstance(written, list) and written else written
                said = messages_in([last]) if is_message(last) or name == "messages" else []
                if said and text(said[0]):
                    return line(text(said[0]))
    return None
