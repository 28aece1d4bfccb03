"""How long the dashboard takes to run its list pages, at 1,000 threads and at 100,000.

The index is that of the demo's `unguarded` case with its rows copied under new ids, so this
times the pages alone, not the audit. Each figure is the best of five runs, in processor time.
"""

import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import parse_qsl

from streamlit.testing.v1 import AppTest

from twice_audit._case import find_case
from twice_audit._index import rows, schema
from twice_audit._index.summary import summarise
from twice_audit._opening import refresh_or_rebuild
from twice_dashboard.app.cases import OpenCases
from twice_samples.desk_runs import record_desk
from twice_samples.traffic import demo_traffic

SIZES = [int(size) for size in sys.argv[1:]] or [1_000, 100_000]
ADDRESSES = (
    "?",
    "threads?",
    "threads?sort=newest&verdict=incident",
    "threads?rule=missing-key&node=execute",
    "threads?rule=unsafe-to-resume&sort=oldest",
    "threads?q=refund",
    "threads?q=return-99",
    "threads?q=re_000001~7~",
    "findings?",
    "findings?rule=missing-key&node=execute&cause=&sort=oldest",
    "findings?rule=node-reran",
    "effects?",
    "effects?view=missing-keys",
    "effects?currency=USD",
    "effects?q=re_000001~7~",
    "evidence?",
)
IDS = {"thread", "id", "effect", "finding", "folded"}
TIMES = {"first", "last", "start", "time"}
UNREAD = {"facts", "runs", "requests", "records"}


def multiplied(copies):
    def build(case, path):
        refresh_or_rebuild(case, path)
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("CREATE TEMP TABLE copies (n)")
            db.executemany("INSERT INTO copies VALUES (?)", zip(range(1, copies)))
            for table in set(schema.TABLES) - UNREAD:
                columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
                values = ", ".join(map(copied, columns))
                db.execute(f"INSERT INTO {table} SELECT {values} FROM copies, {table}")
            began = time.process_time()
            rows.put_fact(db, "summary", summarise(db))
            print(f"Summing up {copies} copies: {time.process_time() - began:.2f} s")

    return build


def copied(column):
    if column in IDS:
        return f"{column} || '~' || n || '~'"
    return f"{column} + n * 60000000000" if column in TIMES else column


def run_page(cases, path):
    from twice_dashboard.app.view import View
    from twice_dashboard.pages import PAGES

    (case,) = cases
    with case.read() as index:
        next(page for page in PAGES if page.path == path).show(View(cases, case, index))


def milliseconds(cases, address):
    path, _, query = address.partition("?")
    app = AppTest.from_function(run_page, args=(cases, path), default_timeout=60)
    app.query_params.update(parse_qsl(query, keep_blank_values=True))
    took = []
    for _ in range(5):
        began = time.process_time()
        assert not app.run().exception
        took.append(time.process_time() - began)
    return min(took) * 1000


def main():
    tickets, columns = demo_traffic(), []
    with tempfile.TemporaryDirectory() as folder:
        record_desk(Path(folder), tickets, guards=False)
        for size in SIZES:
            with OpenCases() as cases:
                # Naming a source by flag makes the index a temporary one.
                case = find_case(folder, checkpoints=Path(folder, "checkpoints.sqlite"))
                cases.add(lambda case=case: case, multiplied(-(-size // len(tickets))))
                columns.append([milliseconds(cases, address) for address in ADDRESSES])
    print(f"{'ms at threads':60}", *(f"{size:8,}" for size in SIZES))
    for address, *figures in zip(ADDRESSES, *columns, strict=True):
        print(f"/{address:59}", *(f"{figure:8.0f}" for figure in figures))


if __name__ == "__main__":
    main()
