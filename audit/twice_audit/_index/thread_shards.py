"""Auditing some threads, one at a time, in whichever process is given them."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from twice.formats.profiles import Profiles
from twice_audit._approvals.policy_check import with_approvals
from twice_audit._effects.recording_coverage import presence_of, subjects_in
from twice_audit._history.history import read_history
from twice_audit._history.state import ThreadState
from twice_audit._index.rows import Rows
from twice_audit._index.shelf import NO_THREAD, Staged, whole
from twice_audit._rules import check
from twice_audit._rules.evidence_gap import about_gap
from twice_audit._runs.requests import sort_calls
from twice_audit._runs.span_tree import SpanTree
from twice_audit._runs.thread import join_thread
from twice_audit._settings import Settings
from twice_audit._sources.checkpoints import Store, StoredThread, open_store
from twice_audit.model.history import History

# Left to the end of the process.
_kept_open = ExitStack()


class Shard(Struct, frozen=True, kw_only=True):
    # Each with what is staged for it.
    threads: list[tuple[str, list[bytes]]]
    # Each store's location, and which of the threads it holds, in their order.
    homes: list[tuple[str, list[str]]]
    settings: Settings
    profiles: Profiles
    has_logs: bool
    # Opening a killed or unindexed database means reading all of it.
    keep_open: bool


def audit_apart(shard: Shard) -> Rows:
    with ExitStack() as opened:
        stores = [
            _kept(location) if shard.keep_open else opened.enter_context(open_store(location))
            for location, _ in shard.homes
        ]
        return audit_shard(shard, stores)


def audit_shard(shard: Shard, stores: Sequence[Store]) -> Rows:
    rows = Rows()
    homes = [
        (set(threads), store.read_many(threads))
        for store, (_, threads) in zip(stores, shard.homes, strict=True)
    ]
    for thread, bodies in shard.threads:
        stored = {n: next(reader) for n, (held, reader) in enumerate(homes) if thread in held}
        if thread == NO_THREAD:
            _audit_outsiders(shard, whole(bodies), rows)
        elif bodies or stored:
            _audit(shard, thread, whole(bodies), stored, rows)
    return rows


@cache
def _kept(location: str) -> Store:
    return _kept_open.enter_context(open_store(location))


def _audit(
    shard: Shard, thread: str, staged: Staged, stored: dict[int, StoredThread], rows: Rows
) -> None:
    settings = shard.settings
    tree = SpanTree(staged.spans)
    history = History(thread)
    states = []
    for number, saved in stored.items():
        part = read_history(saved, settings.state)
        rows.add_home(number, part)
        history = _merged(history, part)
        if settings.state.subject or settings.approval:
            states.append(ThreadState(saved, part))
    run, requests = join_thread(tree, history, staged.gaps, shard.profiles)
    run = with_approvals(run, requests, states, settings.approval)
    rows.add_run(run)
    rows.add_span_count(thread, len(tree.spans) + staged.unjoined)
    subjects = subjects_in(states, settings.state)
    rows.add_subjects(thread, subjects)
    presence = presence_of(run, subjects) if shard.has_logs else None
    if presence:
        rows.add_presence(presence)
    rows.add_requests(thread, requests, presence.failing_since if presence else None)
    rows.add_findings("thread", thread, check(run))


def _audit_outsiders(shard: Shard, staged: Staged, rows: Rows) -> None:
    tree = SpanTree(staged.spans)
    rows.add_span_count(NO_THREAD, len(tree.spans) + staged.unjoined)
    rows.add_requests(NO_THREAD, sort_calls(None, tree, (), shard.profiles)[0], None)
    rows.add_findings("thread", NO_THREAD, (about_gap(gap, ()) for gap in staged.gaps))


def _merged(one: History, other: History) -> History:
    """A thread id that is in several databases: copies of one, or an app's several graphs."""
    if not one.checkpoints and not one.gaps:
        return other
    fuller, lesser = sorted((one, other), key=lambda history: -len(history.checkpoints))
    checkpoints = {c.id: c for history in (lesser, fuller) for c in history.checkpoints}
    return replace(
        fuller,
        checkpoints=tuple(checkpoints[id] for id in sorted(checkpoints)),
        gaps=fuller.gaps + lesser.gaps,
    )
