"""A time scale on which milliseconds and days both read."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import NamedTuple

_SHORTEST_FOLD = 10**9
_MOST_FOLDS = 8
# Where all the time that is not folded is 1 wide: a fold, and what the other steps share evenly.
_FOLD_WIDTH = 0.2
_WIDENING = 0.8


class Fold(NamedTuple):
    start: int
    end: int


class Scale:
    """Places instants from 0 to `width`, with long waits folded and short steps widened."""

    def __init__(self, instants: Iterable[int], width: float = 1) -> None:
        self.instants = sorted(set(instants))
        steps = [Fold(*pair) for pair in pairwise(self.instants)]
        self.folds = _long_waits(steps)
        rest = sum(end - start for start, end in steps if (start, end) not in self.folds) or 1
        extra = _WIDENING / max(len(steps), 1)
        widths = [
            _FOLD_WIDTH if step in self.folds else extra + (step.end - step.start) / rest
            for step in steps
        ]
        total = sum(widths) or 1
        places = (width * place / total for place in accumulate(widths, initial=0.0))
        self._places = dict(zip(self.instants, places, strict=False))

    def place(self, instant: int) -> float:
        return self._places[instant]


def _long_waits(steps: list[Fold]) -> list[Fold]:
    """As many of the longest as can be, if each would dwarf all that is left."""
    longest = sorted(steps, key=lambda step: step.start - step.end)[:_MOST_FOLDS]
    rest = sum(end - start for start, end in steps)
    count = 0
    for number, (start, end) in enumerate(longest, 1):
        rest -= end - start
        if end - start >= max(_SHORTEST_FOLD, rest / 2):
            count = number
    return sorted(longest[:count])
