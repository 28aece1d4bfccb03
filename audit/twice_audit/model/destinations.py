"""The places that an app writes to, and what Twice makes of its writes to each."""

from typing import Literal, NamedTuple

from msgspec import Struct

from twice.formats.inference.choice import Chosen
from twice.formats.profiles import Profiles

# declared: inside `twice.effect`. effect: known to be one. presumed: nothing speaks for or against.
Role = Literal["declared", "effect", "presumed", "read"]
SettledRole = Literal["read", "effect"]


class Reading(Struct, frozen=True, kw_only=True, array_like=True):
    """How a request was read. Those to one destination mostly have the same."""

    role: Role
    # Whether a repeat changes nothing, as with a PUT.
    is_idempotent: bool = False
    # The rest name fields.
    references: tuple[str, ...] = ()
    amount: str | None = None
    currency: str | None = None
    # None if it has no amount.
    units: Literal["major", "minor", "unknown"] | None = None


class Example(Struct, frozen=True, kw_only=True, array_like=True):
    """One request."""

    # Its verb, host and path.
    place: tuple[str, str, str]
    channel: str
    reading: Reading
    thread: str
    time: int
    # Each with its value, which is empty if the journal has only a digest of it.
    fields: dict[str, str]
    # As it was priced, such as "42.00" and "USD".
    amount: str | None = None
    currency: str | None = None
    code: str | None = None


class Destination(Struct, frozen=True, kw_only=True):
    route: str
    threads: int
    # The latest request of each reading, with how many had that reading. The commonest first.
    examples: tuple[tuple[Example, int], ...]

    @property
    def usual(self) -> Example:
        return self.examples[0][0]

    @property
    def requests(self) -> int:
        return sum(count for _, count in self.examples)

    @property
    def fields(self) -> dict[str, str]:
        return {n: v for example, _ in reversed(self.examples) for n, v in example.fields.items()}


class Correction(NamedTuple):
    """What settings say of a destination."""

    role: SettledRole | None
    fields: Chosen

    @classmethod
    def of(cls, destination: Destination, profiles: Profiles) -> "Correction":
        place = destination.usual.place
        return cls(profiles.settled_role(*place), profiles.chosen_fields(place) or Chosen())
