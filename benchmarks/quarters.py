"""A quarter of support conversations from an app with no Twice, with the provider's export."""

from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from benchmarks.cases import Cases
from benchmarks.commands import cost
from benchmarks.results import Row
from benchmarks.shapes import add_copies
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
    add_copies(folder / CHECKPOINTS, SERIES, names)
    header, rest = (folder / PROVIDER_LOG).read_text().split("\n", 1)
    lines = "".join(rest.replace(SERIES, name) for name in (SERIES, *names))
    (folder / PROVIDER_LOG).write_text(f"{header}\n{lines}")
    return [each.truth for each in told] * copies
