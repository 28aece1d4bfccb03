from collections.abc import Iterator

from msgspec.structs import replace

from twice_audit._effects.kinds import REFUND
from twice_audit._rules.conditions import Occasion
from twice_audit._rules.findings import money_pinned
from twice_audit._rules.rule import Rule, Tested
from twice_audit.model.effects import Excess
from twice_audit.model.findings import Finding
from twice_audit.model.payments import Census, Statement, Unpaid
from twice_audit.model.phrases import request_name
from twice_audit.model.report import ThreadReport
from twice_audit.model.wording import money, sentence

_HOW = {
    "raised": "The call failed",
    "declined": "The provider declined it",
    "failed-later": "It was accepted, and the provider's export does not show it as paid",
}


def never_paid(statement: Statement) -> Iterator[Finding]:
    """A refund was tried, its thread has ended, and the customer has had nothing since."""
    charged, refunded = statement.charged, statement.refunded
    if charged and refunded and refunded.amount >= charged.amount:
        return
    unpaid = [each for each in statement.unpaid if each.kind == REFUND]
    last_in = {each.thread: each for each in unpaid}
    for each in unpaid:
        since = (paid for paid in statement.paid if paid.time >= each.time or not paid.is_dated)
        is_made_up = any(
            paid.effect == each.effect or paid.effect not in each.beside for paid in since
        )
        # A later try at another amount corrects this one.
        is_last = last_in[each.thread].effect in (each.effect, *each.beside)
        if is_last and not is_made_up:
            yield _finding(statement, each)


def _finding(statement: Statement, unpaid: Unpaid) -> Finding:
    account, owed, is_sure = statement.account, unpaid.money, unpaid.is_sure
    amount = f" ({money(owed)})" if owed else ""
    error = f": {unpaid.error.rstrip('.')}" if unpaid.error else ""
    is_unexplained = unpaid.cause == "declined" and not (unpaid.error or is_sure)
    how = "Its result does not say that it was paid" if is_unexplained else _HOW[unpaid.cause]
    since = "Nothing has been paid since." if is_sure else "No export settles whether it is owed."
    return RULE.finding(
        unpaid.effect or unpaid.provider_id,
        severity="critical" if is_sure else "warning",
        certainty="confirmed" if is_sure else "possible",
        threads=(unpaid.thread,) if unpaid.thread else (),
        node=unpaid.node,
        what=sentence(
            f"{request_name(unpaid.kind, account.subject, None)}{amount} "
            f"{'was never paid' if is_sure else 'may never have been paid'}"
        ),
        why=f"{how}{error}. {since}",
        fix="Check at the provider that it is still unpaid, then pay it and tell the customer.",
        time=unpaid.time,
        evidence=unpaid.pointers,
        causes=(unpaid.cause,),
        effect=unpaid.effect,
        kind=unpaid.kind,
        subject=account.subject,
        money=owed,
        owed=Excess.of(owed, is_sure=is_sure),
        about=replace(account.about, provider_ids=tuple(filter(None, [unpaid.provider_id]))),
        paid_at=unpaid.time,
    )


def _failed(report: ThreadReport) -> Iterator[str]:
    tries = (request for effect in report.effects for request in effect.requests)
    return (request.kind for request in tries if request.outcome in ("refused", "unknown"))


def _tested(census: Census) -> Tested:
    if not census.asked:
        return Tested(0, 0, "checkpoints or a journal that show the calls for refunds")
    needs = "an export for their time, to confirm what history alone makes possible"
    return Tested(census.asked, 0, needs if census.uncovered else None)


RULE = Rule(
    "never-paid",
    "Owed to a customer, and never paid",
    never_paid,
    looks_at=Statement,
    nature="harm",
    figure="debts",
    exercised_by=Occasion("a try at the {} failed", _failed),
    pins=money_pinned,
    tested=_tested,
)
