"""The guard's open claims, with what the audit knows of each, and a person's word on one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from twice.formats.claim_tables import Claims
from twice.formats.claims import MAX_ANSWER, Claim, LedgerUnavailable
from twice.formats.databases import SERVER_SCHEMES
from twice.formats.ledgers import LEDGER_VARIABLE, ledger_of, noted_ledger
from twice_audit._case import Case
from twice_audit.model.errors import AuditError

_SQLITE = b"SQLite format 3\0"
_SCHEMA_BYTES = 2**16


@contextmanager
def ledger_in(case: Case, ledger: str | None = None) -> Iterator[Claims]:
    if case.pack or not case.folder:
        raise AuditError("Claims are kept in the ledger of a case's folder, and never in a pack.")
    try:
        folder = Path(case.folder)
        given = ledger or os.getenv(LEDGER_VARIABLE)
        claims = Claims(ledger_of(folder, given or _noted(folder)))
        if ledger and not claims.exists:
            raise AuditError(f"There is no ledger at {claims}.")
        yield claims
    except (ValueError, OSError, LedgerUnavailable) as error:
        raise AuditError(str(error)) from None


def _noted(folder: Path) -> str | None:
    """A case may come from anyone, so no server is called and no other file opened on its word."""
    if not (noted := noted_ledger(folder)):
        return None
    if noted.startswith(SERVER_SCHEMES):
        raise AuditError(f"The guard's ledger is {noted}. Set {LEDGER_VARIABLE} to its whole URL")
    if not os.path.isfile(noted) or not is_a_ledger(Path(noted), "twice_claims"):
        raise AuditError(f"The guard's ledger was {noted}. Set {LEDGER_VARIABLE} to where it is")
    return noted


def is_a_ledger(path: Path, table: str) -> bool:
    """By its bytes, so that no database of the app's is opened."""
    with path.open("rb") as file:
        opening = file.read(_SCHEMA_BYTES)
    return opening.startswith(_SQLITE) and f"CREATE TABLE {table}".encode() in opening


def decided_claims(case: Case, ledger: str | None = None) -> list[Claim]:
    """The latest decision first."""
    with ledger_in(case, ledger) as claims:
        return sorted(claims.decided(), key=lambda c: -c.decision.at if c.decision else 0)


def settle_claim(
    case: Case,
    id: str,
    *,
    by: str,
    ledger: str | None = None,
    answer: bytes | None = None,
    provider_id: str | None = None,
) -> str:
    """Returns its thread."""
    if answer and len(answer) > MAX_ANSWER:
        raise AuditError(f"An answer may be at most {MAX_ANSWER >> 20} MiB.")
    with ledger_in(case, ledger) as claims, _while_open(id):
        return claims.settle(id, answer, provider_id, by=_named(by)).thread


def release_claim(case: Case, id: str, *, by: str, ledger: str | None = None) -> str:
    """Returns its thread."""
    with ledger_in(case, ledger) as claims, _while_open(id):
        if any(claim.id == id and claim.is_under_way for claim in claims.open()):
            raise AuditError(f"The request of claim {id} may still be under way. Wait a minute.")
        return claims.release(id, by=_named(by)).thread


def _named(by: str) -> str:
    if not by.strip():
        raise AuditError("Give your name, which is kept with the decision.")
    return by.strip()


@contextmanager
def _while_open(id: str) -> Iterator[None]:
    try:
        yield
    except KeyError:
        raise AuditError(f"There is no open claim {id}. `twice claims` lists them.") from None
