"""An index's destinations, summed over its threads."""

from twice_audit._index.reading import Index
from twice_audit._index.rows import unpack
from twice_audit.model.destinations import Destination, Example


def routes(index: Index) -> list[str]:
    """The busiest first, and reads last."""
    order = "min(is_read), sum(requests) DESC, route"
    query = f"SELECT route FROM destinations GROUP BY route ORDER BY {order}"
    return [route for (route,) in index.db.execute(query)]


def destination(index: Index, route: str) -> Destination | None:
    db, key = index.db, (route.encode(errors="backslashreplace").decode(),)
    readings = db.execute(
        "SELECT rowid, sum(requests), max(last) FROM destinations WHERE route = ? "
        "GROUP BY reading ORDER BY 2 DESC, 3 DESC, reading",
        key,
    )
    body = "SELECT body FROM destinations WHERE rowid = ?"
    examples = tuple(
        (unpack(db.execute(body, (row,)).fetchone()[0], Example), requests)
        for row, requests, _ in readings.fetchall()
    )
    threads = db.execute("SELECT count(DISTINCT thread) FROM destinations WHERE route = ?", key)
    found = Destination(route=route, threads=threads.fetchone()[0], examples=examples)
    return found if examples else None
