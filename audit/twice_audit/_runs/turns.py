"""The input that each execution works on."""

from typing import NamedTuple

from twice_audit._runs.attempts import Attempt
from twice_audit._runs.checkpoint_tree import CheckpointTree


class Turn(NamedTuple):
    id: str
    # A digest of its input, if that would show a redelivery. A "yes" in mid-conversation would not.
    input: str | None
    # How well its input names a piece of work: an `inputs.Naming`.
    names: str | None
    # Short digests of the ids and dates in its input, each after its mark.
    ids: tuple[str, ...] = ()

    @property
    def is_specific(self) -> bool:
        return self.names not in (None, "party")


def turns_by_execution(
    lineage: CheckpointTree, turns: dict[str, str], attempts: list[Attempt]
) -> dict[str, Turn]:
    """`turns` has the turn of each checkpoint."""
    known: dict[str, Turn] = {}
    found = {}
    opening = None
    for attempt in attempts:
        id = turns[(attempt.holders()[-1] if attempt.parent else attempt).checkpoint]
        if id not in known:
            point = lineage[id]
            given = point.maker if point.maker and point.maker.input_kind == "input" else None
            digest = given.input_digest if given else None
            names = given.input_names if given and digest else None
            opening = opening or (digest if not point.parent else None)
            ids = given.input_ids if given else ()
            known[id] = Turn(id, digest if names or digest == opening else None, names, ids)
        found[attempt.id] = known[id]
    return found
