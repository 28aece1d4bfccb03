"""A claim of the guard's that waits for a person."""

from typing import Literal, NamedTuple

from twice.formats.claims import Claim as Claim
from twice_audit.model.effects import Effect
from twice_audit.model.provider import Record

LogSays = Literal["applied", "perhaps", "failed", "absent", "nothing"]


class OpenClaim(NamedTuple):
    claim: Claim
    # None if the journal does not have its request.
    effect: Effect | None

    @property
    def log_says(self) -> LogSays:
        if not (effect := self.effect):
            return "nothing"
        if effect.matches:
            return "applied" if any(match.is_sure for match in effect.matches) else "perhaps"
        if any(absence.failure for absence in effect.absences):
            return "failed"
        return "absent" if effect.covered else "nothing"

    @property
    def records(self) -> list[Record]:
        return [match.record for match in self.effect.matches] if self.effect else []

    @property
    def provider_id(self) -> str | None:
        """The id that the provider would have told the app, if its log leaves no doubt of it."""
        ids = [record.id for record in self.records if record.has_id]
        is_clear = self.log_says == "applied" and len(ids) == 1
        return self.claim.provider_id or (ids[0] if is_clear else None)
