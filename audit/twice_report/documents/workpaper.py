"""The workpaper: every row of the audit, in sheets that can be filtered and summed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import BinaryIO

from twice_audit.model.base import Money, Pointer
from twice_audit.model.bridges import Claim
from twice_audit.model.effects import Effect
from twice_audit.model.wording import as_datetime, money, plain_amount
from twice_report.bridge import ClaimView, bridge_lines, is_overpaid
from twice_report.documents.contents import Contents
from twice_report.effects import outcome_of
from twice_report.findings import FindingView, closing_words, corrected_words
from twice_report.workbook import Sheet, number, priced, time_cell, write_workbook

_EFFECT_COLUMNS = (
    *("effect", "first sent (UTC)", "kind", "subject", "threads", "amount", "currency"),
    *("requests", "delivered at least", "delivered at most", "confirmed excess", "possible excess"),
    *("excess in other currencies", "outcomes", "keys", "provider ids", "provider records"),
)
Rows = Iterator[tuple[object, ...]]
_CLAIM = "finding, time (UTC), customer, order, charge, provider ids, cause, currency"
_SUMS = ("confirmed", "possible", "settled", "accepted", "written_off", "outstanding")
_REST = "accepted as benign, written off, outstanding, review, threads"


def write(contents: Contents, out: BinaryIO) -> None:
    sheets = (
        Sheet.of("Scope", "item, value", _scope(contents)),
        Sheet.of("Totals", "currency, overpaid, perhaps overpaid, recovered", _totals(contents)),
        *_money_sheets(contents),
        Sheet.of(
            "Findings",
            "finding, severity, certainty, rule, time (UTC), threads, node, runs, causes, effect, "
            "kind, subject, amount, currency, review, reviewed by, signed off by, changed since, "
            "what, why, fix, evidence",
            (_finding(contents, view) for view in contents.findings()),
        ),
        effects_sheet(contents.scope.effects()),
        Sheet.of(
            "Requests",
            "effect, sent (UTC), kind, subject, amount, currency, outcome, thread, node, "
            "re-run because, key, provider id, journal line",
            _requests(contents),
        ),
        Sheet.of(
            "Records",
            "effect, time (UTC), kind, subject, amount, currency, provider id, matched by, log row",
            _records(contents),
        ),
        Sheet.of(
            "Unmatched",
            "status, time (UTC), kind, subject, amount, currency, provider id, key, log row, "
            "findings",
            _unmatched(contents),
        ),
        Sheet.of(
            "Threads",
            "thread, verdict, state, first (UTC), last (UTC), checkpoints, invocations, re-runs, "
            "effects, gaps, code version",
            _threads(contents),
        ),
        Sheet.of(
            "Reviews",
            "review, finding, marked, stands, by, at (UTC), why, recovered so far, currency, "
            "signed off by, signed off at (UTC), amount corrected to",
            _reviews(contents),
        ),
        Sheet.of("Gaps", "finding, threads, node, review, what, fix", _gaps(contents)),
        Sheet.of("Evidence", "source, type, part, rows, sum, currency, notes", _evidence(contents)),
    )
    write_workbook(sheets, out)


def _scope(contents: Contents) -> Rows:
    totals, (first, last) = contents.headline.totals, contents.scope.activity()
    yield "Case", contents.name
    yield "Scope", contents.extent
    yield "Period", str(contents.period)
    yield from (("Conclusion", line) for line in (*contents.conclusion, *contents.reservations))
    if not contents.scope.chosen:
        yield "Sign-off", closing_words(contents.closing)
    yield "As of (UTC)", contents.as_of
    yield "First activity (UTC)", time_cell(first)
    yield "Last activity (UTC)", time_cell(last)
    yield "Twice version", contents.version
    yield "Threads", totals.threads
    yield from ((f"Threads: {verdict}", count) for verdict, count in totals.verdicts.items())
    yield "Effects", totals.effects
    told = contents.headline
    nothing = f"{told.nothing.sentence} {told.unbounded}".strip()
    if remark := told.caveat if totals.excess else nothing:
        yield "Overpaid", remark
    yield from ((f"Findings and gaps: {name}", count) for name, count in totals.severities.items())
    reviewed = contents.reviews.counts(contents.scope)
    yield from ((f"Reviewed: {status}", count) for status, count in reviewed.items())


def _totals(contents: Contents) -> Rows:
    for line in contents.headline.balances:
        yield line.overpaid.currency, *map(number, (line.overpaid, line.perhaps, line.recovered))


def _finding(contents: Contents, view: FindingView) -> tuple[object, ...]:
    finding, standing = view
    return (
        *(finding.id, finding.severity, finding.certainty, finding.rule, time_cell(finding.time)),
        *(", ".join(finding.threads), finding.node, finding.runs, ", ".join(finding.causes)),
        *(finding.effect, finding.kind, finding.subject, *priced(contents.matter(finding).amount)),
        view.status,
        standing and standing.review.by,
        view.signer,
        standing and "; ".join(standing.changes),
        *(finding.what, finding.why, finding.fix),
        ", ".join(p.id if p.type == "checkpoint" else p.at or p.id for p in finding.evidence),
    )


def _requests(contents: Contents) -> Rows:
    for effect in contents.scope.effects():
        for r in effect.requests:
            yield (
                *(effect.id, time_cell(r.start), r.kind, r.subject, *priced(r.money)),
                *(outcome_of(r), r.thread, r.node, r.cause, r.key, r.provider_id, r.pointer.at),
            )


def _records(contents: Contents) -> Rows:
    for effect in contents.scope.effects():
        for match in effect.matches:
            r = match.record
            about = (time_cell(r.time), r.kind, r.subject, *priced(r.money))
            yield effect.id, *about, r.id, match.basis, r.pointer.at


def _unmatched(contents: Contents) -> Rows:
    """A report of some threads has only the records that their findings point to."""
    cited: dict[Pointer, list[str]] = defaultdict(list)
    for finding in contents.scope.findings():
        for pointer in finding.evidence:
            if pointer.type == "record":
                cited[pointer].append(finding.id)
    for r, is_ambiguous in contents.scope.index.loose_records():
        if (findings := cited.get(r.pointer, ())) or not contents.scope.chosen:
            yield (
                *(
                    "ambiguous" if is_ambiguous else "unmatched",
                    time_cell(r.time),
                    r.kind,
                    r.subject,
                ),
                *(*priced(r.money), r.id, r.key, r.pointer.at, ", ".join(findings)),
            )


def _threads(contents: Contents) -> Rows:
    for t in contents.scope.threads():
        counts = (t.checkpoints, t.invocations, t.reruns, t.effects, t.gaps)
        yield (
            t.thread,
            t.verdict,
            t.state,
            time_cell(t.first),
            time_cell(t.last),
            *counts,
            t.version,
        )


def _reviews(contents: Contents) -> Rows:
    for review, signed, *_ in contents.review_log():
        for covered in review.covers:
            stands = contents.reviews.stands(review, covered.finding)
            for amount in covered.recovered or (None,):
                yield (
                    *(review.id, covered.finding, review.status, stands, review.by, review.at),
                    *(review.why, *priced(amount), signed and signed.by, signed and signed.at),
                    corrected_words(covered.corrected),
                )


def _gaps(contents: Contents) -> Rows:
    for view in contents.gaps():
        gap = view.finding
        yield gap.id, ", ".join(gap.threads), gap.node, view.status, gap.what, gap.fix


def _evidence(contents: Contents) -> Rows:
    """A part's rows are given once, so that the column adds up whatever its currencies."""
    for name, source in contents.sources():
        notes = " ".join(source.notes)
        if not source.controls:
            yield name, source.type, "read", source.read, None, None, notes
        for part, tally in source.controls.tallies.items() if source.controls else ():
            for place, amount in enumerate(tally.sums or (None,)):
                rows = None if place else tally.rows
                yield name, source.type, part, rows, *priced(amount), notes


def effects_sheet(effects: Iterable[Effect]) -> Sheet:
    return Sheet("Effects", _EFFECT_COLUMNS, map(_effect, effects))


def _effect(effect: Effect) -> tuple[object, ...]:
    currency = effect.money.currency if effect.money else None
    requests = effect.requests

    def amount(value: Decimal) -> Decimal | None:
        return Decimal(plain_amount(value, currency)) if currency else None

    own = [part for part in effect.excess if part.currency == currency]
    others = (
        f"{money(Money(value, part.currency))} {certainty}"
        for part in effect.excess
        for certainty, value in (("confirmed", part.confirmed), ("possible", part.possible))
        if value and part.currency != currency
    )
    return (
        effect.id,
        as_datetime(effect.start),
        effect.kind,
        effect.subject,
        _distinct(effect.threads),
        amount(effect.money.amount) if effect.money else None,
        currency,
        len(requests),
        effect.delivered.min,
        effect.delivered.max,
        amount(sum((part.confirmed for part in own), Decimal(0))),
        amount(sum((part.possible for part in own), Decimal(0))),
        _distinct(others),
        ", ".join(map(outcome_of, requests)),
        _distinct(request.key for request in requests),
        _distinct(request.provider_id for request in requests),
        _distinct(match.record.id for match in effect.matches),
    )


def _distinct(texts: Iterable[str | None]) -> str | None:
    return ", ".join(dict.fromkeys(filter(None, texts))) or None


def _money_sheets(contents: Contents) -> Iterator[Sheet]:
    currencies = [bridge.currency for bridge in contents.bridges]
    lines = bridge_lines(contents.bridges) if currencies else ()
    yield Sheet(
        "Bridge", ("line", *currencies), ((x.label, *map(number, x.amounts)) for x in lines)
    )
    yield Sheet.of("Tests", "test, rule, ran, rows, untested, findings, limits", _tests(contents))
    yield Sheet.of(
        "Recovery",
        f"{_CLAIM}, overpaid, perhaps overpaid, recovered, {_REST}",
        _claims(contents.reckoning.overpaid),
    )
    yield Sheet.of(
        "Owed",
        f"{_CLAIM}, owed, perhaps owed, paid since, {_REST}",
        _claims(contents.reckoning.owed),
    )
    yield Sheet.of(
        "Approvals",
        "asked (UTC), answered (UTC), approver, decision, kind, customer, order, requested, "
        "requested currency, approved, approved currency, paid, paid currency, beyond approval, "
        "provider ids, thread, gate",
        _approvals(contents),
    )


def _tests(contents: Contents) -> Rows:
    for view in contents.tests:
        test = view.test
        yield view.title, test.rule, test.ran, test.rows, test.untested, test.findings, view.needs


def _claims(claims: Iterable[Claim]) -> Rows:
    for row in map(ClaimView, claims):
        finding = row.claim.finding
        about = finding.about
        yield (
            *(finding.id, time_cell(finding.date), about.customer, row.order, about.charge),
            *(", ".join(about.provider_ids), row.cause, row.claim.currency),
            *(number(row.amount(name)) for name in _SUMS),
            *(row.status, ", ".join(finding.threads)),
        )


def _approvals(contents: Contents) -> Rows:
    for e in contents.register():
        yield (
            *(time_cell(e.asked), time_cell(e.answered), e.approver, e.decision, e.kind),
            *(e.about.customer, e.about.order or e.about.charge),
            *(*priced(e.requested), *priced(e.approved), *priced(e.paid), is_overpaid(e)),
            *(", ".join(e.about.provider_ids), e.thread, e.gate),
        )
