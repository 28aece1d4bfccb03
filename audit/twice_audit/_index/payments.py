"""What the bridge and a case's sign-off read. Unless it says so, each is of every period."""

from collections.abc import Iterator

from twice_audit._index.reading import WORST_FIRST, Index
from twice_audit._index.rows import unpack, unpack_all
from twice_audit.model.findings import Finding
from twice_audit.model.provider import Record


def any_finding(index: Index, id: str) -> Finding | None:
    found = index.db.execute("SELECT body FROM main.findings WHERE id = ?", (id,))
    return next(iter(unpack_all(found, Finding)), None)


def priced_findings(index: Index) -> Iterator[Finding]:
    """Those that say money was overpaid or is owed, worst first."""
    query = f"SELECT body FROM main.findings WHERE weight ORDER BY {WORST_FIRST}"
    return (unpack(body, Finding) for (body,) in index.db.execute(query))


def paid_records(index: Index, id: str) -> list[Record]:
    query = "SELECT body FROM main.records WHERE id = ? AND has_id AND status = 'done'"
    return unpack_all(index.db.execute(query, (id,)), Record)


def has_records(index: Index) -> bool:
    """If not, the only payments are those that a charge's sum implies."""
    return bool(index.db.execute("SELECT 1 FROM main.records LIMIT 1").fetchone())


def record_facts(index: Index) -> Iterator[tuple[object, ...]]:
    """Of the index's period, and the same wherever the logs are kept or however they are sorted."""
    columns = "time, iif(has_id, id, ''), kind, status, money, subject"
    return iter(index.db.execute(f"SELECT {columns} FROM records ORDER BY {columns}"))
