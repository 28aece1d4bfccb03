"""An audit of a generated quarter, held against its truth.

python -m tests.audit.accounts.scoring 40    # so many seeds
"""

import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from twice_audit.cases import find_case, open_case
from twice_samples.quarter.recording import record_quarter
from twice_samples.quarter.style import any_style

# A plain graph has no model.
_CAUSES = {"model-repeat": ["model-repeat", "asked-again"]}


def mistakes(folder, told):
    """Each as its sort (miss, false alarm, cause or money), its story and the details."""
    with open_case(find_case(folder)) as audited:
        alarms = [finding for finding in audited.findings() if finding.severity != "info"]
    owners = {n: each for each in told for n in (each.order.id, each.order.charge, *each.threads)}
    found = defaultdict(list)
    for finding in alarms:
        owner = next(
            (owners[n] for n in (*finding.about.names, *finding.threads) if n in owners), None
        )
        if owner:
            found[owner].append(finding)
        else:
            yield "false alarm", None, finding.message
    for each in told:
        yield from (
            (sort, each.story, details) for sort, details in _judged(each.truth, found[each])
        )


def _judged(truth, findings):
    wanted = [finding for finding in findings if finding.rule == truth.rule]
    if truth.rule and not wanted:
        yield "miss", truth.rule
    if truth.cause and wanted and wanted[0].cause not in _CAUSES.get(truth.cause, [truth.cause]):
        yield "cause", wanted[0].message
    for finding in findings:
        is_doubt = finding.rule == "duplicate-effect" and finding.certainty == "possible"
        if finding not in wanted[:1] and not (truth.is_lookalike and is_doubt):
            yield "false alarm", finding.message
    for name, amount in (("excess", truth.overpaid), ("owed", truth.owed)):
        parts = [part for finding in findings for part in getattr(finding, name)]
        sure, more = sum(p.confirmed for p in parts), sum(p.possible for p in parts)
        if not sure <= amount <= sure + more or (sure + more > amount and not truth.is_lookalike):
            yield "money", f"{name} is {amount}, not {sure} and perhaps {more}"


if __name__ == "__main__":
    counts = Counter()
    for seed in range(int(sys.argv[1])):
        with tempfile.TemporaryDirectory() as folder:
            told = record_quarter(Path(folder), any_style(seed), ordinary=10, seed=seed)
            counts["orders"] += len(told)
            counts["problems"] += sum(bool(each.truth.rule) for each in told)
            for sort, *details in mistakes(folder, told):
                counts[sort] += 1
                print(seed, sort, *details)
    print(dict(counts))
