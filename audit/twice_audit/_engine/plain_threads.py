"""Threads that have only a history, of a known shape, in whose values nothing was found.

Most threads of most databases are such. Nothing is made of one that no rule asks for.
"""

from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from twice.formats.profiles import Profiles
from twice_audit import _rules as rules
from twice_audit._accounts.consents import has_stops
from twice_audit._accounts.saved_calls import Audited, is_paying_node, saved_calls
from twice_audit._case import Case
from twice_audit._effects.recording_coverage import recording_coverage
from twice_audit._history.calls import has_calls
from twice_audit._history.history import Read
from twice_audit._history.shapes import MOST_SHAPES, Shape
from twice_audit._index.rows import Rows
from twice_audit._runs.thread import join_reruns, with_works
from twice_audit._sources.checkpoints import StoredThread

# The number of its store, its rows, and its history.
Alone = tuple[int, StoredThread, Read]


def audit_plain(
    case: Case, profiles: Profiles, threads: Sequence[Alone], rows: Rows
) -> list[Alone]:
    """Gives those that proved not to be plain."""
    plain, others = [], []
    for thread in threads:
        store, stored, read = thread
        if read.plain and (run := join_reruns(read.history, *read.plain)):
            plain.append((store, stored, run, *read.plain))
        else:
            others.append(thread)
    paying: list[Audited] = []
    for store, stored, run, shape, formed in plain:
        findings = list(rules.check(run))
        rows.add_plain_run(store, run, formed)
        rows.add_findings("thread", run.thread, findings)
        if case.provider_logs:
            rows.add_coverage(recording_coverage(run, ()))
        if _has_paying_nodes(shape) or has_calls(stored, is_whole=True):
            history = replace(run.history, checkpoints=formed.make())
            run = replace(run, history=history)
            paying.append((with_works(run) if has_stops(run) else run, (), [(stored, history)]))
    rows.add_saved_calls(saved_calls(paying, (), profiles))
    return others


@lru_cache(maxsize=MOST_SHAPES)
def _has_paying_nodes(shape: Shape) -> bool:
    return any(map(is_paying_node, shape.form.tasks))
