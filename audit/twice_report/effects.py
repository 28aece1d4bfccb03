"""One effect, for every renderer. The words hold users' text."""

from collections.abc import Sequence
from typing import NamedTuple

from twice_audit.model.effects import Effect, Request
from twice_audit.model.phrases import priced
from twice_audit.model.wording import sentence, times
from twice_report.formats import key_of

OUTCOMES = {
    "applied": "Applied",
    "replayed": "Recognised as a repeat",
    "refused": "Refused",
    "held": "Held by the guard",
    "unknown": "Unknown",
}
BASES = {"amount-and-time": "amount and time only"}


class EffectView(NamedTuple):
    effect: Effect

    @property
    def label(self) -> str:
        return " · ".join(filter(None, (self.effect.kind, self.effect.subject)))

    @property
    def title(self) -> str:
        return sentence(priced(self.effect)).removesuffix(".")

    @property
    def unpriced_figure(self) -> str | None:
        """Its amount as it was written, if the units cannot be told."""
        found = self.effect.inferred
        if self.effect.money or not found or not found.figure:
            return None
        return " ".join(filter(None, (f"{found.figure:f}", found.currency, "(units unknown)")))

    @property
    def happened(self) -> str:
        """Such as "Twice" or "1 to 2 times"."""
        least, most = self.effect.delivered.min, self.effect.delivered.max
        if least != most:
            return f"{least:,} to {most:,} times"
        return times(most).capitalize() if most else "Never"

    @property
    def grade(self) -> str | None:
        """A severity or a verdict, unless it surely happened once at most."""
        effect = self.effect
        if effect.delivered.min != effect.delivered.max:
            return "warning" if effect.delivered.max > 1 else "inconclusive"
        if effect.delivered.max < 2:
            return None
        return "critical" if effect.money and not effect.may_change_nothing else "warning"

    @property
    def no_record(self) -> str:
        """What it means that the provider has no record of it."""
        if self.effect.covered:
            return "The provider's log covers it, and has none."
        return "No log is known to cover it."


def outcome_of(request: Request) -> str:
    return "held" if request.is_held else request.outcome


def keys_of(requests: Sequence[Request]) -> tuple[str, str]:
    """The words for their keys, and whether those name a "key", "several" or "none"."""
    if not requests:
        return "no request on record", "none"
    keys = {request.key for request in requests}
    if len(keys) > 1:
        return f"{len(keys):,} different" if all(keys) else "only on some requests", "several"
    return key_of(requests[0]), "key" if requests[0].key_origin in ("app", "guard") else "none"


def how_often(effect: Effect) -> str:
    """Completes "It ..."."""
    least, most = effect.delivered.min, effect.delivered.max
    if not most:
        return "did not happen"
    if least == most:
        return f"happened {times(most)}"
    if not least:
        return "may have happened" + f", up to {times(most)}" * (most > 1)
    return f"happened {times(least)}, and perhaps {times(most)}"
