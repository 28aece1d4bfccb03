"""Each thread's verdict, and the case's totals."""

import sqlite3

from twice_audit._index.rows import count
from twice_audit._index.summary import sum_of
from twice_audit.model.effects import Excess
from twice_audit.model.findings import SEVERITIES, VERDICTS
from twice_audit.model.report import Totals


def give_verdicts(db: sqlite3.Connection) -> None:
    """A verdict's number is that of the worst severity, except that `info` needs a gap."""
    db.execute(
        """UPDATE threads SET
            effects = (SELECT count(*) FROM effect_threads e WHERE e.thread = threads.thread),
            (gaps, verdict) = (
                SELECT count(*) FILTER (WHERE rule = 'evidence-gap'), coalesce(
                    min(severity) FILTER (WHERE severity < :info),
                    iif(max(rule = 'evidence-gap'), :inconclusive, :clean))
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
    excess = db.execute(
        "SELECT currency, group_concat(confirmed), group_concat(possible) FROM excess "
        "GROUP BY currency ORDER BY currency"
    )
    return Totals(
        threads=sum(verdicts.values()),
        checkpoints=checkpoints,
        spans=db.execute("SELECT ifnull(sum(spans), 0) FROM span_counts").fetchone()[0],
        provider_records=count(db, "records WHERE status = 'done'"),
        effects=count(db, "effects"),
        excess=tuple(Excess(code, sum_of(sure), sum_of(more)) for code, sure, more in excess),
        verdicts={name: verdicts.get(rank, 0) for rank, name in enumerate(VERDICTS)},
        severities={name: severities.get(rank, 0) for rank, name in enumerate(SEVERITIES)},
        case_gaps=count(db, "findings WHERE rule = 'evidence-gap'") - gaps,
    )
