"""What a thread's checkpoints do not show."""

from collections.abc import Iterator

from twice_audit._history.checkpoint_index import pointer
from twice_audit._history.steps import Key, Step
from twice_audit._sources.checkpoints.rows import MAX_BYTES, StoredThread
from twice_audit._sources.checkpoints.snapshots import Snapshot
from twice_audit._sources.checkpoints.values import obstacle, problem_with
from twice_audit.model.base import Gap
from twice_audit.model.wording import counted

_MOST_POINTERS = 5
_FIXES = {
    "pickled": "Keep state to types that need no `pickle_fallback`: Twice never unpickles.",
    "encrypted": "Audit a decrypted copy to see these values.",
    "damaged": "Audit a backup of the database.",
}
_OTHER_FIX = f"Twice reads JSON and msgpack values of up to {MAX_BYTES >> 20} MB."


class GapWatch:
    def __init__(self, stored: StoredThread) -> None:
        self._stored = stored
        # The checkpoints that have unreadable state, by reason.
        self._unreadable: dict[str, dict[Key, None]] = {}
        self._unsaved: list[Key] = []
        for row in stored.writes:
            if row.value.type != "null" and (problem := problem_with(row.value)):
                self._note(problem, (row.namespace, row.checkpoint))

    def see(self, snapshot: Snapshot, parent: Snapshot | None) -> None:
        row = snapshot.row
        if snapshot.problem:
            self._note(snapshot.problem, (row.namespace, row.id))
        if self._stored.blobs:
            for blob in snapshot.values.values():
                if problem := obstacle(blob):
                    self._note(problem, (row.namespace, row.id))
        if parent is None:
            # Numbered from -1, or from -2 where a `DeltaChannel` needed a place for its writes.
            starts_late = snapshot.step > (0 if snapshot.source == "update" else -1)
            if row.parent or starts_late:
                self._unsaved.append((row.namespace, row.id))
        elif snapshot.step > parent.step + 1 and not parent.problem:
            self._unsaved.append((row.namespace, row.id))

    def gaps(self, steps: dict[Key, Step]) -> Iterator[Gap]:
        yield from self._stored.gaps
        for problem, keys in sorted(self._unreadable.items()):
            yield Gap(
                f"unreadable-{problem}",
                f"The state at {counted(len(keys), 'checkpoint')} is {problem}, in whole or"
                " part, so what the nodes wrote there was not checked.",
                _FIXES.get(problem, _OTHER_FIX),
                evidence=tuple(map(pointer, sorted(keys)[:_MOST_POINTERS])),
            )
        if self._unsaved:
            yield Gap(
                "unsaved-steps",
                f"The steps that led to {counted(len(self._unsaved), 'checkpoint')} are not in"
                ' the database: they were pruned, or the graph ran with durability="exit".',
                'Keep the whole history of threads that may be audited, with durability="sync".',
                evidence=tuple(map(pointer, self._unsaved[:_MOST_POINTERS])),
            )
        if self._stored.writes and not steps:
            yield Gap(
                "no-checkpoint",
                "The thread has writes but no checkpoint: it has only just started, or its"
                " checkpoints were deleted or never saved.",
                "Audit it again once it has run.",
            )

    def _note(self, problem: str, key: Key) -> None:
        self._unreadable.setdefault(problem, {})[key] = None
