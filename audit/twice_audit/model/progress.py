"""How a long audit says where it is."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

# Called with the stage's name, how much of it is done, and its size if that is known.
Progress = Callable[[str, int, int | None], None]


def silent(stage: str, done: int, total: int | None) -> None:
    pass


def reported(items: Iterable[T], progress: Progress, stage: str, total: int | None) -> Iterator[T]:
    for done, item in enumerate(items):
        if done % 256 == 0:
            progress(stage, done, total)
        yield item
