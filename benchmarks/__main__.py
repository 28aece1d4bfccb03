"""Measure Twice beside its peers. Exits with 1 if a required target is missed."""

import argparse
import compileall
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import (
    alerts,
    audits,
    browser,
    guard,
    histories,
    journal_size,
    large_threads,
    many_requests,
    nodes,
    quarters,
    statements,
)
from benchmarks.cases import Cases
from benchmarks.results import Row, table

BENCHMARKS = {
    "nodes": nodes.nodes,
    "statements": statements.statements,
    "guard": guard.guard,
    "history": histories.desk,
    "gated": histories.gated,
    "subgraphs": histories.subgraphs,
    "fan-outs": histories.fan_outs,
    "postgres": histories.in_postgres,
    "agents": histories.agents,
    "long-agents": histories.long_agents,
    "quarter": quarters.quarter,
    "parsing": audits.parsing,
    "spans": audits.spans,
    "growth": audits.growth,
    "requests": many_requests.many_requests,
    "journal": journal_size.journal_size,
    "pages": browser.pages,
    # After the others that use the largest case, which it changes.
    "refresh": audits.refresh,
    "alerts": alerts.alerts,
    "start-up": audits.start_up,
    "large-threads": large_threads.large_threads,
}
# That one has no target.
USUAL = BENCHMARKS.keys() - {"large-threads"}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--threads", type=int, default=100_000, help="of the largest case")
    parser.add_argument("--turns", type=int, default=5, help="of each history-only audit")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {min(unknown)}. Choose from {', '.join(BENCHMARKS)}.")
    # An install compiled the peers. An editable one leaves that to a Python that may not save it.
    for source in ("instrumentation", "audit", "dashboard", "cli"):
        compileall.compile_dir(Path(__file__).parents[1] / source, quiet=1)
    rows: list[Row] = []
    with TemporaryDirectory(prefix="twice-benchmarks-") as folder:
        cases = Cases(Path(folder), arguments.threads, arguments.turns)
        try:
            for name, benchmark in BENCHMARKS.items():
                if name in (arguments.names or USUAL):
                    print(f"Measuring {name}", file=sys.stderr)
                    rows.extend(benchmark(cases))
        finally:
            # A late failure should not cost the figures that took minutes to get.
            print(table(rows))
    return 0 if all(row.meets(row.required) for row in rows) else 1


sys.exit(main())
