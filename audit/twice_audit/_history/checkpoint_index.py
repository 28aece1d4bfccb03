"""A thread's checkpoints and tasks, looked up by id and followed back through their parents."""

from collections.abc import Iterable, Iterator

from twice_audit._history.channels import START
from twice_audit._history.steps import Key
from twice_audit.model.base import Pointer
from twice_audit.model.history import Checkpoint


class CheckpointIndex:
    def __init__(self, checkpoints: Iterable[Checkpoint]) -> None:
        self.checkpoints = {(found.namespace, found.id): found for found in checkpoints}
        self.tasks = {task.id: task for found in self.checkpoints.values() for task in found.tasks}

    def parent(self, checkpoint: Checkpoint) -> Checkpoint | None:
        return self.checkpoints.get((checkpoint.namespace, checkpoint.parent or ""))

    def ancestry(self, key: Key) -> Iterator[Checkpoint]:
        """The checkpoint, then its parent, and so on. A damaged file cannot make it loop."""
        checkpoint = self.checkpoints.get(key)
        for _ in self.checkpoints:
            if checkpoint is None:
                return
            yield checkpoint
            checkpoint = self.parent(checkpoint)

    def author(self, checkpoint: Checkpoint, task: str | None) -> str | None:
        """The node whose write arrived in a checkpoint; None for the input or a state edit."""
        if checkpoint.source != "loop":
            return None
        if task is not None:
            node = self.tasks[task].node if task in self.tasks else None
        else:
            # With no row to go by, a step that had only one node still tells.
            parent = self.parent(checkpoint)
            is_next = parent is not None and parent.step + 1 == checkpoint.step
            node = parent.due[0] if parent and is_next and len(parent.due) == 1 else None
        return None if node == START else node


def pointer(key: Key) -> Pointer:
    return Pointer("checkpoint", key[1], key[0])
