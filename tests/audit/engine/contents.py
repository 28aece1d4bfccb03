import sqlite3
from contextlib import closing

from twice_audit._index.reading import Index

SHOWN = [
    "threads",
    "reruns",
    "effects",
    "excess",
    "effect_threads",
    "findings",
    "finding_threads",
    "words",
]


def contents(path):
    """All that a page or a command can learn from an index."""
    with closing(sqlite3.connect(path)) as db, closing(Index(path)) as index:
        queries = {table: f"SELECT * FROM {table}" for table in SHOWN}
        queries["records"] = (
            "SELECT body, effect, basis FROM records LEFT JOIN record_matches USING (row)"
        )
        tables = {name: sorted(db.execute(query), key=repr) for name, query in queries.items()}
        return tables | {
            "runs": [index.thread(each.thread).run for each in index.threads()],
            "totals": index.totals(),
            "tests": index.tests(),
            "register": list(index.register()),
            "summary": index.summary(),
            "sources": index.sources(),
            "noted": index.noted_databases(),
        }
