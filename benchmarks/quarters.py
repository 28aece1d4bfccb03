"""A quarter of support conversations from an app with no Twice, with the provider's export."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from pathlib import Path

from benchmarks.cases import Cases
from benchmarks.commands import cost
from benchmarks.results import Row
from benchmarks.workload import TWICE, audit_json
from twice_samples.quarter.recording import record_quarter
from twice_samples.quarter.shop import SERIES
from twice_samples.quarter.stories import Truth
from twice_samples.quarter.style import Style
from twice_samples.recording import CHECKPOINTS, PROVIDER_LOG

# With the unusual stories, they make 300 conversations.
_ORDINARY = 264


def quarter(cases: Cases) -> Iterator[Row]:
    folder, copies = cases.folder / "quarter", max(cases.largest // 1000, 1)
    truths = record_copies(folder, copies)
    audit = cost(TWICE, "audit", folder, "--fail-on=never")
    document = audit_json(str(folder))
    excess = {name: Decimal(each) for name, each in document["totals"]["excess"]["USD"].items()}
    overpaid = sum(truth.overpaid for truth in truths)
    assert excess["confirmed"] <= overpaid <= excess["confirmed"] + excess["possible"]
    alarms = sum(finding["severity"] != "info" for finding in document["findings"])
    assert alarms == sum(bool(truth.rule) or truth.is_lookalike for truth in truths)
    yield Row(
        f"A quarter of {document['totals']['threads']:,} conversations, with its export",
        f"{audit.own_cpu:.1f} s of CPU, {max(audit.megabytes):.0f} MB",
        figure=audit.seconds,
        form="{:.1f} s",
        required=60,
    )


def record_copies(folder: Path, copies: int) -> list[Truth]:
    """Real conversations, and copies of them under other ids: running them all takes 15 minutes."""
    told = record_quarter(folder, Style(), ordinary=_ORDINARY)
    names = [f"{SERIES[0]}{number:03}" for number in range(1, copies)]
    original = shutil.copy(folder / CHECKPOINTS, folder.with_suffix(".original"))
    with (
        closing(sqlite3.connect(original)) as source,
        closing(sqlite3.connect(folder / CHECKPOINTS)) as db,
        db,
    ):
        for table in ("checkpoints", "writes"):
            rows = source.execute(f"SELECT * FROM {table} ORDER BY rowid").fetchall()
            insert = f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})"
            for name in names:
                db.executemany(insert, ([_renamed(cell, name) for cell in row] for row in rows))
    header, rest = (folder / PROVIDER_LOG).read_text().split("\n", 1)
    lines = "".join(rest.replace(SERIES, name) for name in (SERIES, *names))
    (folder / PROVIDER_LOG).write_text(f"{header}\n{lines}")
    return [each.truth for each in told] * copies


def _renamed(cell: object, name: str) -> object:
    if isinstance(cell, bytes):
        return cell.replace(SERIES.encode(), name.encode())
    return cell.replace(SERIES, name) if isinstance(cell, str) else cell
