"""Time reading and reconciling provider logs: `python benchmarks/provider_log.py [RECORDS]`.

The requests are put straight into an index, so that reading a journal is not part of the time.
Each has its record, and one in a hundred lost its response and was sent again.
"""

import json
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from twice._profiles import load_profiles
from twice_audit._index import rows, schema
from twice_audit._index.progress import silent
from twice_audit._index.records_stage import RecordsStage
from twice_audit._records.base import Money, Pointer
from twice_audit._records.effects import Request
from twice_audit._settings import ProviderLogSettings
from twice_audit._wording import as_datetime, as_time

START = datetime(2026, 1, 1, tzinfo=UTC)
HEADER = "id,created,kind,subject,amount,currency"


def requests(count: int) -> Iterator[Request]:
    for n in range(count):
        is_lost = n % 100 == 0
        effect = n + is_lost
        start = as_time(START + timedelta(days=90 * effect / count))
        yield Request(
            id=str(n),
            effect=str(effect),
            strand="",
            nature="declared",
            start=start,
            end=start,
            outcome="unknown" if is_lost else "applied",
            pointer=Pointer("span", str(n)),
            kind="refund",
            subject=f"return-{effect}",
            money=Money(Decimal(100 + effect % 9973).scaleb(-2), "EUR"),
            provider_id=None if is_lost else f"re_{n}",
        )


def plain(r: Request) -> str:
    return f"re_{r.id},{as_datetime(r.start).isoformat()},refund,{r.subject},{r.money.amount},EUR"


def resaved(r: Request) -> str:
    amount = f"{r.money.amount} €".replace(".", ",")
    return f're_{r.id},{as_datetime(r.start):%d/%m/%Y %H:%M},Refund,{r.subject},"{amount}",EUR'


def stripe(r: Request) -> str:
    refund = {"id": f"re_{r.id}", "object": "refund", "charge": f"ch_{r.effect}", "currency": "eur"}
    return json.dumps(refund | {"amount": int(r.money.amount * 100), "created": r.start // 10**9})


def measure(folder: Path, count: int, header: str, line: Callable[[Request], str]) -> str:
    with (folder / "log").open("w", encoding="utf-8") as file:
        file.writelines(f"{text}\n" for text in chain([header], map(line, requests(count))))
    with closing(sqlite3.connect(folder / "index")) as db:
        schema.start_afresh(db)
        rows.put_requests(db, requests(count))
        schema.add_indexes(db, schema.REQUEST_INDEXES)
        stage, start = RecordsStage(db, load_profiles({}, {})), time.process_time()
        stage.read([ProviderLogSettings(str(folder / "log"))], silent)
        read = time.process_time()
        stage.match(silent)
        matched = stage.sources[0].controls.matched.rows
    return f"read {read - start:.1f} s, matched {matched:,} in {time.process_time() - read:.1f} s"


if __name__ == "__main__":
    records = int(sys.argv[1]) if sys.argv[1:] else 100_000
    for header, line in ((HEADER, plain), (HEADER, resaved), ("", stripe)):
        with TemporaryDirectory() as scratch:
            print(f"{line.__name__}: {measure(Path(scratch), records, header, line)} of CPU")
