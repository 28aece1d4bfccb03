"""Summing up a finished index: each thread's verdict, the totals and the summary."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import get_args

from msgspec.structs import replace

from twice_audit._effects.log_accounts import Sum
from twice_audit._index.rows import among, count, get_fact, money_in, of_rules
from twice_audit.model.accounts import AuditTest, Blindness, BlindSpot
from twice_audit.model.effects import Excess
from twice_audit.model.findings import SEVERITIES, VERDICTS, total_excess
from twice_audit.model.report import Totals
from twice_audit.model.summary import FindingGroup, Interval, Reruns, Summary

_IS_GAP = of_rules("gap")
_IS_UNPRICED = "severity AND id NOT IN (SELECT finding FROM amounts)"
_MOST_INTERVALS = 60
_MOST_VERSIONS = 200
_DAY = 86_400
# In seconds. Each begins on a round time.
_WIDTHS = (0.1, 1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, _DAY)


def give_verdicts(db: sqlite3.Connection, threads: str | None = None) -> None:
    """As `verdict_of` does: a verdict's number is the worst severity's, but `info` needs a gap."""
    db.execute(
        f"""UPDATE threads SET (effects, gaps, verdict) = (e, g, v)
        FROM (
            SELECT t.thread, count(*) FILTER (WHERE {_IS_GAP}) AS g,
                (SELECT count(*) FROM effect_threads WHERE thread = t.thread) AS e,
                coalesce(min(severity) FILTER (WHERE severity < ?),
                    iif(max({_IS_GAP}), ?, ?)) AS v
            FROM threads t LEFT JOIN finding_threads USING (thread)
            WHERE {among("t.thread", threads)} GROUP BY t.thread
            HAVING (e, g, v) IS NOT (t.effects, t.gaps, t.verdict)
        ) AS new WHERE threads.thread = new.thread""",
        (SEVERITIES.index("info"), VERDICTS.index("inconclusive"), VERDICTS.index("clean")),
    )


def totals(db: sqlite3.Connection) -> Totals:
    verdicts = dict(db.execute("SELECT verdict, count(*) FROM threads GROUP BY verdict"))
    severities = dict(db.execute("SELECT severity, count(*) FROM findings GROUP BY severity"))
    sums = "SELECT ifnull(sum(checkpoints), 0), ifnull(sum(gaps), 0) FROM threads"
    checkpoints, gaps = db.execute(sums).fetchone()
    all_gaps = count(db, f"findings WHERE {_IS_GAP}")
    found = Totals(
        threads=sum(verdicts.values()),
        checkpoints=checkpoints,
        spans=db.execute("SELECT ifnull(sum(spans), 0) FROM span_counts").fetchone()[0],
        provider_records=count(db, "records WHERE status = 'done'"),
        effects=count(db, "effects"),
        excess=_sum(db, "excess"),
        owed=_sum(db, "owed"),
        kept=_sum(db, "kept"),
        verdicts={name: verdicts.get(rank, 0) for rank, name in enumerate(VERDICTS)},
        severities={name: severities.get(rank, 0) for rank, name in enumerate(SEVERITIES)},
        case_gaps=all_gaps - gaps,
        gaps=all_gaps,
        # As `Finding.is_unpriced`.
        unpriced=count(db, f"findings WHERE {of_rules('duplicates')} AND {_IS_UNPRICED}"),
        wrong_amounts=count(db, f"findings WHERE {of_rules('wrong-amounts')} AND NOT weight"),
    )
    # With no spans, that is one gap in each thread.
    is_only_gap = not found.spans and gaps == all_gaps == found.threads
    of_duplicates, *_ = get_fact(db, "tests", list[AuditTest])
    spots = tuple(_blind_spots(db))
    has_export = count(db, "(SELECT 1 FROM main.records UNION ALL SELECT 1 FROM charges LIMIT 1)")
    is_tested = bool(of_duplicates.rows and has_export)
    is_settled = is_tested and all(spot.reason == "uncharged" for spot in spots)
    return replace(found, blind_spots=spots, is_reconciled=is_only_gap and is_settled)


def _blind_spots(db: sqlite3.Connection) -> Iterator[BlindSpot]:
    sums: dict[Blindness, Sum] = defaultdict(Sum)
    query = "SELECT reason, money, count(*) FROM blind_spots GROUP BY reason, money"
    for reason, money, rows in db.execute(query):
        sums[reason].add(money_in(money) if money else None, rows)
    return (BlindSpot(name, sums[name].tally()) for name in get_args(Blindness) if name in sums)


def _sum(db: sqlite3.Connection, sort: str) -> tuple[Excess, ...]:
    parts = db.execute("SELECT currency, confirmed, possible FROM amounts WHERE sort = ?", (sort,))
    return total_excess(Excess(code, Decimal(sure), Decimal(more)) for code, sure, more in parts)


def summarise(db: sqlite3.Connection) -> Summary:
    first, last = db.execute("SELECT min(first), max(last) FROM threads").fetchone()
    reruns = db.execute(
        "SELECT node, cause, count(*) AS n FROM reruns GROUP BY node, cause "
        "ORDER BY n DESC, node, cause"
    )
    versions = db.execute(
        "SELECT version FROM threads WHERE version IS NOT NULL GROUP BY version "
        f"ORDER BY min(first) DESC LIMIT {_MOST_VERSIONS}"
    )
    by_rule = db.execute("SELECT rule, count(DISTINCT thread) FROM finding_threads GROUP BY rule")
    return Summary(
        first=first,
        last=last,
        groups=_groups(db),
        over_time=_over_time(db, first, last),
        reruns=tuple(Reruns(*row) for row in reruns),
        versions=tuple(version for (version,) in versions),
        threads_by_rule=dict(by_rule),
    )


def _groups(db: sqlite3.Connection) -> tuple[FindingGroup, ...]:
    excess = _excess_by_group(db)
    groups = db.execute(
        "SELECT rule, node, cause, min(severity), count(*), min(time), max(time) FROM findings "
        "GROUP BY rule, node, cause "
        # Rounded, since a sum of floats depends on the order of the rows.
        "ORDER BY min(rank), round(sum(weight), 3) DESC, count(*) DESC, rule, node, cause"
    )
    return tuple(
        FindingGroup(
            rule=rule,
            node=node,
            cause=cause,
            severity=SEVERITIES[severity],
            count=size,
            first=first,
            last=last,
            excess=total_excess(excess[rule, node, cause]),
        )
        for rule, node, cause, severity, size, first, last in groups
    )


def _excess_by_group(db: sqlite3.Connection) -> dict[tuple[str, ...], list[Excess]]:
    """SQLite would add the amounts as floats, so it only gathers them."""
    found = defaultdict(list)
    for *group, currency, confirmed, possible in db.execute(
        "SELECT rule, node, cause, currency, confirmed, possible "
        "FROM amounts JOIN findings ON id = finding WHERE sort = 'excess'"
    ):
        found[tuple(group)].append(Excess(currency, Decimal(confirmed), Decimal(possible)))
    return found


def _over_time(db: sqlite3.Connection, first: int | None, last: int | None) -> tuple[Interval, ...]:
    # A finding about a provider's record may lie outside the time of every thread.
    extremes = db.execute("SELECT min(time), max(time) FROM findings").fetchone()
    times = [time for time in (first, last, *extremes) if time is not None]
    least = (max(times, default=0) - min(times, default=0)) / 1e9 / _MOST_INTERVALS
    whole_days = (least // _DAY + 1) * _DAY
    width = round(next((width for width in _WIDTHS if width >= least), whole_days) * 10**9)
    counts = db.execute(
        "SELECT time - time % ? AS start, severity, count(*) FROM findings "
        "WHERE time IS NOT NULL GROUP BY start, severity",
        (width,),
    )
    return tuple(
        Interval(start, start + width, SEVERITIES[severity], size)
        for start, severity, size in counts
    )
