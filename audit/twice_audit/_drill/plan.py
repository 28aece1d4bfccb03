"""What a drill is asked to do, the trials that it is made of, and the notes that each keeps."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from twice_audit._settings import FILE_NAME
from twice_audit.model.drill import Fault
from twice_audit.model.effects import Outcome

Build = Callable[[Any], Any]
_NOTES = "drill-notes.txt"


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


class Note(Struct, frozen=True, tag=True):
    """What really happened in a trial, written as it happens so that it outlives a kill."""


class Reached(Note, frozen=True):
    """A point at which a fault could strike."""

    span: str
    aim: Aim
    # The ledger key whose action it is in.
    claim: str | None
    on_wire: bool
    # Those that its channel can act out.
    faults: tuple[Fault, ...]


class Struck(Note, frozen=True):
    """The truth about a request that the app was given a fault for."""

    span: str
    outcome: Outcome
    provider_id: str | None = None


class Gate(Note, frozen=True):
    """A gate that was passed. A breakpoint has no question, and takes no answer."""

    node: str
    question: str | None = None
    answer: int | None = None
    twice: bool = False


class Resolved(Note, frozen=True):
    key: str
    how: Literal["settled", "released"]


class Refusal(Note, frozen=True):
    """Why the whole drill must stop."""

    message: str


class Ended(Note, frozen=True):
    how: Literal["finished", "failed", "unanswered", "timed-out", "died"]
    detail: str = ""


N = TypeVar("N", bound=Note)
_decoder = msgspec.json.Decoder(Reached | Struck | Gate | Resolved | Refusal | Ended)


def note(trial: Trial, what: Note) -> None:
    with (trial.folder / _NOTES).open("ab", buffering=0) as file:
        file.write(msgspec.json.encode(what) + b"\n")


def noted(trial: Trial, kind: type[N]) -> list[N]:
    path = trial.folder / _NOTES
    notes = _decoder.decode_lines(path.read_bytes()) if path.exists() else []
    return [found for found in notes if isinstance(found, kind)]
