"""Auditing files of spans."""

import json

from tests.bench import Result
from twice_audit._case import find_case
from twice_audit._opening import open_index


def audit(*spans, **evidence):
    """The totals, and each thread's result."""
    with open_index(find_case(spans=spans, **evidence)) as index:
        threads = {row.thread: Result(index.thread(row.thread)) for row in index.threads()}
        return index.totals(), threads


def gaps(result):
    return {gap.name.partition(":")[0] for gap in result.report.run.gaps}


def deliveries(result):
    return [(effect.delivered.min, effect.delivered.max) for effect in result.report.effects]


def groups_in(folder):
    """The `resourceSpans` of all its files."""
    lines = (line for file in sorted(folder.iterdir()) for line in file.read_text().splitlines())
    return [group for line in lines for group in json.loads(line)["resourceSpans"]]


def spans_in(groups):
    return [span for group in groups for scope in group["scopeSpans"] for span in scope["spans"]]
