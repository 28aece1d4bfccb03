"""The audit as JSON. Fields may be added; none is ever removed or changes its meaning."""

from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from twice_audit._bridge import Reckoning
from twice_audit._index.reading import Index
from twice_audit._reviews.closing import closing_of
from twice_audit._reviews.overlay import Reviews
from twice_audit._scope import Scope
from twice_audit.model.accounts import About, AuditTest
from twice_audit.model.base import Controls, Money, Source
from twice_audit.model.bridges import Bridge
from twice_audit.model.effects import Effect, Excess, Inferred
from twice_audit.model.findings import Finding
from twice_audit.model.periods import Period
from twice_audit.model.report import ThreadSummary, Totals
from twice_audit.model.reviews import Closing, Standing
from twice_audit.model.wording import as_datetime, plain_amount

FORMAT = 1
Json = dict[str, Any]


def head(index: Index, reviews: Reviews) -> Json:
    logs = [log_json(source, source.controls) for source in index.sources() if source.controls]
    reviewed = {"recovered": _amounts(reviews.recovered()), "reviews": reviews.counts()}
    tests = [test_json(test) for test in index.tests()]
    totals = totals_json(reviews.corrected(index.totals())) | reviewed
    spots = {
        spot.reason: {"rows": spot.payments.rows, "sums": _amounts(spot.payments.sums)}
        for spot in index.totals().blind_spots
    }
    return {
        "format": FORMAT,
        "totals": totals,
        "provider_logs": logs,
        "tests": tests,
        **({"blind_spots": spots} if spots else {}),
        "limits": index.limits(),
        "period": _period(index.period),
        "bridge": {b.currency: _bridge(b) for b in Reckoning(Scope(index), reviews).bridges()},
        "sign_off": _closing(closing_of(index, reviews)),
    }


def sections(index: Index, reviews: Reviews) -> dict[str, Iterator[Json]]:
    """The long lists, each made as it is read."""
    return {
        "threads": map(thread_json, index.threads()),
        "effects": map(effect_json, index.effects()),
        "findings": (finding_json(finding, reviews.of(finding)) for finding in index.findings()),
    }


def totals_json(totals: Totals) -> Json:
    return {
        "threads": totals.threads,
        "checkpoints": totals.checkpoints,
        "spans": totals.spans,
        "provider_records": totals.provider_records,
        "excess": _excess(totals.excess),
        "owed": _excess(totals.owed),
        **({"kept": _excess(totals.kept)} if totals.kept else {}),
        "effects": totals.effects,
        "verdicts": totals.verdicts,
    }


def test_json(test: AuditTest) -> Json:
    return {"ran": test.ran, **asdict(test)}


def log_json(source: Source, controls: Controls) -> Json:
    tallies = {
        name: {"rows": tally.rows, "sums": _amounts(tally.sums)}
        for name, tally in controls.tallies.items()
    }
    file = Path(source.location).name
    return {"file": file, "format": controls.format, **tallies, "notes": list(source.notes)}


def thread_json(thread: ThreadSummary) -> Json:
    return {
        "thread": thread.thread,
        "verdict": thread.verdict,
        "checkpoints": thread.checkpoints,
        "effects": thread.effects,
        "gaps": thread.gaps,
        "invocations": thread.invocations,
        "state": thread.state,
        "version": thread.version,
    }


def effect_json(effect: Effect) -> Json:
    money = effect.money
    return {
        "id": effect.id,
        "kind": effect.kind,
        "subject": effect.subject,
        "threads": list(effect.threads),
        "requests": len(effect.requests),
        "delivered": {"min": effect.delivered.min, "max": effect.delivered.max},
        "amount": plain_amount(money.amount, money.currency) if money else None,
        "currency": money.currency if money else None,
        "nature": effect.nature,
        "keys": list(dict.fromkeys(request.key for request in effect.requests if request.key)),
        "outcomes": [request.outcome for request in effect.requests],
        "records": [
            {"id": match.record.id, "basis": match.basis, "request": match.request}
            for match in effect.matches
        ],
        "excess": _excess(effect.excess),
        **_about(effect.about),
        **({"inferred": _inferred_json(effect.inferred)} if effect.inferred else {}),
    }


def _inferred_json(found: Inferred) -> Json:
    return {
        "references": {field: value or None for field, value in found.references},
        "amount_field": found.amount_field,
        "figure": None if found.figure is None else f"{found.figure:f}",
        "currency_field": found.currency_field,
    }


def finding_json(finding: Finding, standing: Standing | None) -> Json:
    review = standing and _review(standing, finding)
    if standing and standing.correction:
        finding = standing.correction.applied_to(finding)
    fields: Json = {
        "id": finding.id,
        "rule": finding.rule,
        "severity": finding.severity,
        "certainty": finding.certainty,
        "threads": list(finding.threads),
        "node": finding.node,
    }
    if finding.runs is not None:
        fields.update(runs=finding.runs, at_least=finding.at_least, causes=list(finding.causes))
    elif finding.causes:
        fields.update(causes=list(finding.causes))
    if finding.effect or finding.kind:
        fields.update(effect=finding.effect, kind=finding.kind, subject=finding.subject)
        fields.update(_about(finding.about), excess=_excess(finding.excess))
        fields.update(owed=_excess(finding.owed))
        fields.update({"kept": _excess(finding.kept)} if finding.kept else {})
        fields.update(paid_at=finding.date and as_datetime(finding.date).isoformat())
    return {
        **fields,
        "time": as_datetime(finding.time).isoformat() if finding.time else None,
        "message": finding.message,
        "evidence": [{"type": p.type, "id": p.id, "at": p.at} for p in finding.evidence],
        "review": review,
    }


def _review(standing: Standing, as_found: Finding) -> Json:
    review, signed, correction = standing.review, standing.sign_off, standing.correction
    return {
        "id": review.id,
        "status": standing.status,
        "marked": review.status,
        "by": review.by,
        "at": review.at.isoformat(),
        "why": review.why,
        "recovered": _amounts(standing.recovered),
        "signed_off": signed and {"by": signed.by, "at": signed.at.isoformat()},
        "changes": list(standing.changes),
        "correction": correction
        and {
            "review": correction.review.id,
            "amount": _amounts(correction.amounts),
            "found": {"excess": _excess(as_found.excess), "owed": _excess(as_found.owed)},
            "by": correction.review.by,
            "why": correction.review.why,
        },
    }


def _period(period: Period) -> Json | None:
    first, last = (day and day.isoformat() for day in (period.first, period.last))
    return {"from": first, "to": last, "time_zone": period.zone} if period else None


def _bridge(bridge: Bridge) -> Json:
    return {
        name: plain_amount(value, bridge.currency) if isinstance(value, Decimal) else value
        for name, value in asdict(bridge).items()
        if name != "currency"
    }


def _closing(closing: Closing | None) -> Json | None:
    if not closing:
        return None
    signed, changed = closing
    return {
        "by": signed.by,
        "at": signed.at.isoformat(),
        "period": _period(signed.period),
        "holds": not changed,
        "changed": list(changed),
    }


def _about(about: About) -> Json:
    return {**asdict(about), "provider_ids": list(about.provider_ids)}


def _amounts(amounts: tuple[Money, ...]) -> Json:
    return {each.currency: plain_amount(each.amount, each.currency) for each in amounts}


def _excess(parts: tuple[Excess, ...]) -> Json:
    return {
        part.currency: {
            "confirmed": plain_amount(part.confirmed, part.currency),
            "possible": plain_amount(part.possible, part.currency),
        }
        for part in parts
    }
