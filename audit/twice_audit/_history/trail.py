"""The append-only trail: which field it is, who added each entry, and what harmed it."""

from collections.abc import Container, Iterator

from twice_audit._history.channels import START
from twice_audit._history.checkpoint_index import CheckpointIndex, pointer
from twice_audit._history.messages import is_message
from twice_audit._history.readable import line_of
from twice_audit._history.steps import Key
from twice_audit._history.trail_watch import DEFAULT_FIELD, Change, ListField, TrailWatch
from twice_audit._sources.checkpoints.values import decode_or
from twice_audit.model.history import Echo, Rewrite, TrailEntry


class Trail:
    def __init__(self, watch: TrailWatch, named: str | None, lineage: CheckpointIndex) -> None:
        self._lineage = lineage
        self._is_named = named is not None
        self.field = named or _choose(watch)
        self.is_guess = self.field not in (named, DEFAULT_FIELD, None)
        # Of the graph and of each subgraph that has the field.
        self._lists = {
            graph: followed
            for (graph, field), followed in watch.lists.items()
            if field == self.field and (followed.is_appended_to or (named and not graph))
        }

    def entries(self) -> Iterator[TrailEntry]:
        """Of the graph itself: a subgraph's entries arrive there under the node that holds it."""
        for change in self._lists[""].changes if "" in self._lists else ():
            checkpoint = self._lineage.checkpoints[change.key]
            for (position, entry), task in zip(change.came, change.authors, strict=True):
                node = self._lineage.author(checkpoint, task)
                yield TrailEntry(
                    position, line_of(entry), node, node and task, checkpoint.id, checkpoint.time
                )

    def rewrites(self) -> Iterator[Rewrite]:
        if self.is_guess:
            return
        for followed in self._lists.values():
            for change in followed.changes if followed.shrank else ():
                if change.went:
                    yield self._rewrite(change, followed.has_reducer or self._is_named)

    def echoes(self, subgraph_tasks: Container[str]) -> Iterator[Echo]:
        for followed in self._lists.values():
            if not any(change.repeaters for change in followed.changes):
                continue
            changes = {change.key: change for change in followed.changes}
            for change in followed.changes:
                for task, written in change.repeaters:
                    if echo := self._echo(change, task, written, task in subgraph_tasks, changes):
                        yield echo

    def _rewrite(self, change: Change, is_certain: bool) -> Rewrite:
        checkpoint = self._lineage.checkpoints[change.key]
        writers: list[str | None] = [*change.writers] or [None]
        nodes = {self._lineage.author(checkpoint, task) for task in writers}
        return Rewrite(
            str(self.field),
            tuple(sorted(node for node in nodes if node)),
            checkpoint.source,
            len(change.went),
            line_of(change.went[0][1]),
            is_certain,
            pointer(change.key),
            checkpoint.time,
        )

    def _echo(
        self, change: Change, task: str, written: int, by_subgraph: bool, changes: dict[Key, Change]
    ) -> Echo | None:
        """A write that begins with the whole trail may still be the same lines written afresh."""
        checkpoint = self._lineage.checkpoints[change.key]
        writer = self._lineage.tasks.get(task)
        if writer is None or checkpoint.source != "loop":
            return None
        # A subgraph that keeps its own state is handed its parent's trail on every call.
        if writer.node == START and checkpoint.namespace:
            return None
        node = self._lineage.author(checkpoint, task)
        if written == 1 and not by_subgraph:
            return None
        hands_back_more = by_subgraph and written > change.given
        if not hands_back_more and not self._could_not_write(change, node, changes):
            return None
        is_clear = by_subgraph or 1 < change.given < written or change.given > 2
        return Echo(
            str(self.field),
            node,
            change.given,
            by_subgraph,
            is_clear and not (self.is_guess or change.assumed),
            pointer(change.key),
            checkpoint.time,
        )

    def _could_not_write(
        self, change: Change, node: str | None, changes: dict[Key, Change]
    ) -> bool:
        """Whether the repeated entries include another node's, or an earlier repeat."""
        for checkpoint in self._lineage.ancestry(change.key):
            earlier = changes.get((checkpoint.namespace, checkpoint.id))
            if earlier is None or earlier is change:
                continue
            authors = {self._lineage.author(checkpoint, task) for task in earlier.authors}
            if authors - {node} or any(written > 1 for _, written in earlier.repeaters):
                return True
        return False


def _choose(watch: TrailWatch) -> str | None:
    lists = {field: followed for (graph, field), followed in watch.lists.items() if not graph}
    events = lists.pop(DEFAULT_FIELD, None)
    if events and events.grew and events.is_appended_to:
        return DEFAULT_FIELD
    guesses = [field for field, followed in lists.items() if _may_be_trail(followed)]
    # One entry so far, or one `Overwrite`, is all that a short thread may show.
    if events and events.changes and events.is_appended_to and (events.has_reducer or not guesses):
        return DEFAULT_FIELD
    return max(sorted(guesses), key=lambda field: lists[field].grew, default=None)


def _may_be_trail(followed: ListField) -> bool:
    if followed.shrank or not followed.grew:
        return False
    return not is_message(decode_or(followed.changes[0].came[0][1]))
