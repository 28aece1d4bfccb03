"""The guard's open claims, with what the audit knows of each, and a person's word on one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from twice.formats.claims import MAX_ANSWER, Claims, LedgerUnavailable, ledger_of
from twice_audit._case import Case
from twice_audit.model.errors import AuditError


@contextmanager
def ledger_in(case: Case, ledger: str | None = None) -> Iterator[Claims]:
    if case.pack or not case.folder:
        raise AuditError("Claims are kept in the ledger of a case's folder, and never in a pack.")
    try:
        claims = Claims(ledger_of(Path(case.folder), ledger))
        if ledger and not claims.exists:
            raise AuditError(f"There is no ledger at {claims}.")
        yield claims
    except (ValueError, LedgerUnavailable) as error:
        raise AuditError(str(error)) from None


def settle_claim(
    case: Case,
    id: str,
    *,
    ledger: str | None = None,
    answer: bytes | None = None,
    provider_id: str | None = None,
) -> str:
    """Returns its thread."""
    if answer and len(answer) > MAX_ANSWER:
        raise AuditError(f"An answer may be at most {MAX_ANSWER >> 20} MiB.")
    with ledger_in(case, ledger) as claims, _while_open(id):
        return claims.settle(id, answer, provider_id).thread


def release_claim(case: Case, id: str, *, ledger: str | None = None) -> str:
    """Returns its thread."""
    with ledger_in(case, ledger) as claims, _while_open(id):
        if any(claim.id == id and claim.is_under_way for claim in claims.open()):
            raise AuditError(f"The request of claim {id} may still be under way. Wait a minute.")
        return claims.release(id).thread


@contextmanager
def _while_open(id: str) -> Iterator[None]:
    try:
        yield
    except KeyError:
        raise AuditError(f"There is no open claim {id}. `twice claims` lists them.") from None
