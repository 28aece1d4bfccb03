"""The findings that an earlier `twice audit --format json` already had."""

import json
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

import msgspec
from msgspec import Struct

from twice_audit._document import FORMAT
from twice_audit._index.reading import Index
from twice_audit.model.effects import Excess
from twice_audit.model.errors import AuditError
from twice_audit.model.findings import Certainty, Finding, Severity
from twice_audit.news.concerns import Gravity, gravity, gravity_of, is_worse

_MAKE = "Make one with `twice audit --format json`."


class _Sums(Struct):
    confirmed: Decimal
    possible: Decimal

    def __post_init__(self) -> None:
        if not (self.confirmed.is_finite() and self.possible.is_finite()):
            raise ValueError("An amount is not a number")


class _Delivered(Struct):
    min: int
    max: int


class _Effect(Struct):
    id: str
    delivered: _Delivered
    excess: dict[str, _Sums] = {}


class _Money(Struct, kw_only=True):
    # Twice 0.1 gives money for effects alone.
    excess: dict[str, _Sums] | None = None
    owed: dict[str, _Sums] = {}


class _Correction(Struct):
    found: _Money = msgspec.field(default_factory=_Money)


class _Review(Struct):
    correction: _Correction | None = None


class _Finding(_Money):
    id: str
    severity: Severity
    certainty: Certainty
    runs: int | None = None
    effect: str | None = None
    review: _Review | None = None

    @property
    def as_found(self) -> _Money:
        """Evidence is compared with evidence, whichever side has a review's correction."""
        correction = self.review and self.review.correction
        return correction.found if correction else self


class _Audit(Struct):
    format: int
    findings: list[_Finding]
    effects: list[_Effect] = []


class Baseline:
    def __init__(self, path: Path) -> None:
        audit = _read(path)
        self._findings = {finding.id: finding for finding in audit.findings}
        self._effects = {effect.id: effect for effect in audit.effects}

    def known(self, index: Index) -> Iterator[Finding]:
        """The findings that it has too, and that are no worse than they were."""
        for finding in index.findings():
            ids = (id for id in (finding.id, *finding.former_ids) if id in self._findings)
            if not (earlier := self._findings.get(next(ids, ""))):
                continue
            if not is_worse(gravity_of(finding, index), self._gravity(earlier, finding)):
                yield finding

    def _gravity(self, earlier: _Finding, now: Finding) -> Gravity:
        times = (earlier.runs, earlier.runs) if earlier.runs else None
        excess, owed = earlier.as_found.excess, earlier.as_found.owed
        if now.figure == "duplicates" and (effect := self._effects.get(earlier.effect or "")):
            times = effect.delivered.min, effect.delivered.max
            excess = effect.excess if excess is None else excess
        if excess is None:
            # Money that was not stated cannot be said to have grown.
            money = [*now.excess, *now.owed]
        else:
            sums = (*excess.items(), *owed.items())
            money = [Excess(code, each.confirmed, each.possible) for code, each in sums]
        return gravity(earlier.severity, earlier.certainty, times, money)


def _read(path: Path) -> _Audit:
    try:
        data = path.read_bytes()
        # A shell's `>` may have written UTF-16, or a byte order mark.
        audit = msgspec.json.decode(data.decode(json.detect_encoding(data)), type=_Audit)
    except OSError as error:
        raise AuditError(f"The baseline {path} cannot be read: {error.strerror}. {_MAKE}") from None
    except (ValueError, RecursionError) as error:
        raise AuditError(f"The baseline {path} is not an audit's JSON: {error}. {_MAKE}") from None
    if audit.format != FORMAT:
        raise AuditError(f"The baseline {path} is in format {audit.format}, not {FORMAT}. {_MAKE}")
    return audit
