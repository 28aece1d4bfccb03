"""What a drill is asked to do, the trials that it is made of, and the notes that each keeps."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar, Union

import msgspec
from msgspec import Struct

from twice_audit._settings import FILE_NAME
from twice_audit.model.drill import Durability, Fault
from twice_audit.model.effects import Outcome

Build = Callable[[Any], Any]
Ending = Literal["finished", "failed", "unanswered", "timed-out", "died"]
# Ends the name of the thread that a second delivery goes to.
AGAIN = "-again"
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
    guard: bool = False
    # None for the app's own.
    durability: Durability | None = None
    skip: frozenset[Fault] = frozenset()
    # What is called before each trial: a function, or the name of one in BUILD's file.
    reset: Callable[[], object] | str | None = None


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
    # What the fault strikes: a request, or the nth gate, delivery or answer of a model.
    aim: Aim | int | None = None
    # The first trial, which had no fault.
    baseline: "Trial | None" = None
    # The sites of the baseline's requests.
    sites: frozenset[str] = frozenset()
    # The digits that follow each id of its input, if it has fresh ids.
    mark: str = ""

    def as_in_baseline(self, text: str) -> str:
        baseline = self.baseline or self
        text = text.replace(self.thread + AGAIN, self.thread).replace(self.thread, baseline.thread)
        return text.replace(self.mark, baseline.mark)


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
    # The ledger key whose action it is in, or the guard's claim on it.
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


class Asked(Note, frozen=True):
    """A model is asked again, after the calls of its nth answer have led to these points."""

    nth: int
    spans: tuple[str, ...]


class Repeated(Note, frozen=True):
    """The model was made to repeat its calls."""


class Redelivered(Note, frozen=True):
    """What follows is the second delivery, to this thread."""

    thread: str


class Unread(Note, frozen=True):
    """Work that was noticed and cannot be read, such as another program."""

    node: str
    what: str


class Opened(Note, frozen=True):
    """A SQLite file of the app's."""

    file: str


class Resolved(Note, frozen=True):
    key: str
    how: Literal["settled", "released"]


class Refusal(Note, frozen=True):
    """Why the whole drill must stop."""

    message: str


class Ended(Note, frozen=True):
    how: Ending
    detail: str = ""
    durability: Durability | None = None


N = TypeVar("N", bound=Note)
_decoder = msgspec.json.Decoder(Union[*Note.__subclasses__()])


def note(trial: Trial, what: Note) -> None:
    with (trial.folder / _NOTES).open("ab", buffering=0) as file:
        file.write(msgspec.json.encode(what) + b"\n")


def noted(trial: Trial, kind: type[N], since: type[Note] | None = None) -> list[N]:
    """With `since`, only those after such a note, if there is one."""
    path = trial.folder / _NOTES
    notes = _decoder.decode_lines(path.read_bytes()) if path.exists() else []
    start = next((n for n, found in enumerate(notes) if type(found) is since), 0)
    return [found for found in notes[start:] if isinstance(found, kind)]
