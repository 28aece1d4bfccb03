"""What a drill is asked to do, and the trials that it is made of."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from msgspec import Struct

from twice import hooks
from twice_audit._settings import FILE_NAME

Fault = Literal["none", hooks.Fault, "resumed-twice"]
FAULTS: tuple[Fault, ...] = get_args(Fault)

Build = Callable[[Any], Any]


@dataclass(frozen=True)
class Plan:
    # The function, or "FILE.py:BUILD".
    build: Build | str
    input: object
    answers: tuple[object, ...]
    allowed_hosts: frozenset[str]
    seconds: float
    # The text of each trial's twice.toml.
    settings: str
    folder: Path


class Aim(Struct, frozen=True):
    """One request, named in a way that holds in every thread."""

    site: str
    nth: int


@dataclass(frozen=True)
class Trial:
    """One fresh thread, in a case of its own."""

    folder: Path
    thread: str
    fault: Fault = "none"
    # What the fault strikes: a request, or the nth gate that the thread comes to.
    aim: Aim | int | None = None
    # The first trial, which had no fault.
    baseline: "Trial | None" = None
    # The sites of the baseline's requests.
    sites: frozenset[str] = frozenset()

    def as_in_baseline(self, text: str) -> str:
        return text.replace(self.thread, (self.baseline or self).thread)


def new_case(folder: Path, settings: str) -> Path:
    folder.mkdir()
    (folder / FILE_NAME).write_text(settings, "utf-8")
    return folder
