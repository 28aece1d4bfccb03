"""What really happened in a trial, written as it happens so that it outlives a kill."""

from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from twice_audit._drill.plan import Aim, Fault, Trial
from twice_audit.model.effects import Outcome

_FILE_NAME = "drill-notes.txt"


class Note(Struct, frozen=True, tag=True):
    pass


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
    with (trial.folder / _FILE_NAME).open("ab", buffering=0) as file:
        file.write(msgspec.json.encode(what) + b"\n")


def noted(trial: Trial, kind: type[N]) -> list[N]:
    path = trial.folder / _FILE_NAME
    notes = _decoder.decode_lines(path.read_bytes()) if path.exists() else []
    return [found for found in notes if isinstance(found, kind)]
