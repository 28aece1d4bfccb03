"""Records that are made only if they are asked for."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any, TypeVar

T = TypeVar("T")
Picker = Callable[[Sequence[Any]], tuple[Any, ...]]


class Lazy(Sequence[T]):
    """It holds their fields by column, which is all that the audit of most threads looks at."""

    _made: Sequence[T] | None = None

    @abstractmethod
    def make(self) -> Sequence[T]: ...

    def _records(self) -> Sequence[T]:
        if self._made is None:
            self._made = self.make()
        return self._made

    def __getitem__(self, place: Any) -> Any:
        return self._records()[place]

    def __iter__(self) -> Iterator[T]:
        return iter(self._records())

    def __eq__(self, other: object) -> bool:
        return self._records() == other


def picker(places: Sequence[int | slice]) -> Picker:
    """As `itemgetter`, but it gives a tuple however few the places."""
    if len(places) > 1:
        return itemgetter(*places)
    return lambda column: tuple([column[place] for place in places])
