"""Each thread's verdict, and the case's totals."""

import sqlite3
from decimal import Decimal

from twice_audit._index.rows import count, of_rules
from twice_audit.model.effects import Excess
from twice_audit.model.findings import SEVERITIES, VERDICTS, total_excess
from twice_audit.model.report import Totals

_IS_GAP = of_rules("gap")


def give_verdicts(db: sqlite3.Connection) -> None:
    """A verdict's number is that of the worst severity, except that `info` needs a gap."""
    db.execute(
        f"""UPDATE threads SET
            effects = (SELECT count(*) FROM effect_threads e WHERE e.thread = threads.thread),
            (gaps, verdict) = (
                SELECT count(*) FILTER (WHERE {_IS_GAP}), coalesce(
                    min(severity) FILTER (WHERE severity < :info),
                    iif(max({_IS_GAP}), :inconclusive, :clean))
                FROM finding_threads t WHERE t.thread = threads.thread)
        WHERE thread IN (SELECT id FROM stale_threads UNION ALL SELECT id FROM stale_verdicts)""",
        {
            "info": SEVERITIES.index("info"),
            "inconclusive": VERDICTS.index("inconclusive"),
            "clean": VERDICTS.index("clean"),
        },
    )


def totals(db: sqlite3.Connection) -> Totals:
    verdicts = dict(db.execute("SELECT verdict, count(*) FROM threads GROUP BY verdict"))
    severities = dict(db.execute("SELECT severity, count(*) FROM findings GROUP BY severity"))
    checkpoints, gaps = db.execute("SELECT sum(checkpoints), sum(gaps) FROM threads").fetchone()
    excess = db.execute("SELECT currency, confirmed, possible FROM excess")
    return Totals(
        threads=sum(verdicts.values()),
        checkpoints=checkpoints,
        spans=db.execute("SELECT ifnull(sum(spans), 0) FROM span_counts").fetchone()[0],
        provider_records=count(db, "records WHERE status = 'done'"),
        effects=count(db, "effects"),
        excess=total_excess(
            Excess(code, Decimal(sure), Decimal(more)) for code, sure, more in excess
        ),
        verdicts={name: verdicts.get(rank, 0) for rank, name in enumerate(VERDICTS)},
        severities={name: severities.get(rank, 0) for rank, name in enumerate(SEVERITIES)},
        case_gaps=count(db, f"findings WHERE {_IS_GAP}") - gaps,
    )
