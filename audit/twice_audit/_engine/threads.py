"""A batch of threads, from their rows and spans to what the index keeps of each."""

from collections.abc import Iterator

from twice.formats.profiles import Profiles
from twice_audit import _rules as rules
from twice_audit._accounts.approvals import recorded_register
from twice_audit._accounts.saved_calls import saved_calls
from twice_audit._approvals.misapplied import with_misapplied_answers
from twice_audit._approvals.policy_check import with_approvals
from twice_audit._case import Case
from twice_audit._effects.recording_coverage import recording_coverage, subjects_in
from twice_audit._engine.plain_threads import audit_plain
from twice_audit._engine.removed import take_out_removed
from twice_audit._engine.span_parts import NO_THREAD, ThreadSpans, joined
from twice_audit._engine.stores import Stores
from twice_audit._history.history import merged, read_histories
from twice_audit._history.state import ThreadState
from twice_audit._index.cache import Unit
from twice_audit._index.rows import Rows
from twice_audit._rules.evidence_gap import about_gap
from twice_audit._runs.destinations import destinations_of
from twice_audit._runs.history_limits import with_limits
from twice_audit._runs.namesakes import Namesake, tell_apart
from twice_audit._runs.requests import sort_calls
from twice_audit._runs.span_tree import SpanTree
from twice_audit._runs.thread import join_thread
from twice_audit._runs.unseen import with_older_recorder
from twice_audit._sources.checkpoints import StoredThread
from twice_audit._sources.removals import Removals
from twice_audit.model.effects import Request
from twice_audit.model.history import History
from twice_audit.model.run import Run

# Small threads are audited together, until they have so many rows and spans.
_ROWS_TOGETHER = 3000


class _Thread:
    """What is known of a thread so far."""

    copies: list[tuple[StoredThread, History]]
    history: History
    tree: SpanTree
    run: Run
    requests: list[Request]

    def __init__(self, id: str, own: Namesake, spans: ThreadSpans, removed: str) -> None:
        self.id, self.name, self.own, self.spans, self.removed = id, own.name, own, spans, removed


def audit_threads(
    case: Case, profiles: Profiles, stores: Stores, removals: Removals, units: list[Unit]
) -> Rows:
    rows = Rows()
    wanted = [(thread, [store for (store,) in held]) for thread, _, held in units]
    waiting: list[_Thread] = []
    # Those with only their rows in one store, where no setting looks into state.
    alone: list[tuple[int, StoredThread]] = []
    may_be_alone = not _needs_state(case)
    size = 0
    for unit, stored in zip(units, stores.read(wanted, rows), strict=True):
        thread, spans = unit[0], joined(unit[1])
        if thread == NO_THREAD:
            tree = SpanTree(spans.spans)
            rows.add_span_count(thread, len(tree.spans) + spans.unjoined)
            rows.add_requests(thread, sort_calls(None, tree, (), {}, profiles)[0], None)
            rows.add_findings("thread", thread, (about_gap(gap, ()) for gap in spans.gaps))
        elif may_be_alone and len(stored) == 1 and not (unit[1] or removals.forgotten(thread)):
            alone += stored.items()
        elif (removed := take_out_removed(thread, spans, stored, removals, rows)) is not None:
            for namesake in tell_apart(thread, spans.spans, stored, stores.locations, profiles):
                if namesake.stored or not case.only_stored:
                    waiting.append(_Thread(thread, namesake, spans, removed))
        size += len(spans.spans)
        for saved in stored.values():
            size += len(saved.checkpoints) + len(saved.writes)
        # The last too while the stores are open, as large values are read when they are needed.
        if size >= _ROWS_TOGETHER or unit is units[-1]:
            _read_histories(case, waiting)
            waiting += _audit_alone(case, profiles, alone, rows)
            _audit_together(case, profiles, waiting, rows)
            waiting, alone, size = [], [], 0
    return rows


def _needs_state(case: Case) -> bool:
    return bool(case.settings.state.subject or case.settings.approval)


def _read_histories(case: Case, threads: list[_Thread]) -> None:
    stored = [saved for t in threads for saved in t.own.stored.values()]
    histories = iter(read_histories(stored, case.settings.state))
    for t in threads:
        t.copies = [(saved, next(histories).made()) for saved in t.own.stored.values()]


def _audit_alone(
    case: Case, profiles: Profiles, alone: list[tuple[int, StoredThread]], rows: Rows
) -> Iterator[_Thread]:
    """Gives those that are not plain, with their histories."""
    histories = read_histories([saved for _, saved in alone], case.settings.state)
    threads = [(*each, read) for each, read in zip(alone, histories, strict=True)]
    for store, saved, read in audit_plain(case, profiles, threads, rows):
        t = _Thread(saved.thread, Namesake(saved.thread, [], {store: saved}), ThreadSpans(), "")
        t.copies = [(saved, read.made())]
        yield t


def _audit_together(case: Case, profiles: Profiles, threads: list[_Thread], rows: Rows) -> None:
    """Step by step, not thread by thread: one step's code then stays in the processor's cache."""
    settings, needs_state = case.settings, _needs_state(case)
    for t in threads:
        t.history = History(t.name)
        for store, (_, copy) in zip(t.own.stored, t.copies, strict=True):
            rows.add_checkpoint_count(store, copy)
            t.history = merged(t.history, copy)
    for t in threads:
        t.tree = SpanTree(t.own.spans, t.removed)
    for t in threads:
        t.run, t.requests = join_thread(t.tree, t.history, [*t.spans.gaps, *t.own.gaps], profiles)
    for t in threads:
        if not case.as_first_release:
            t.run = with_limits(with_older_recorder(t.run, t.tree, t.requests), t.tree)
        states = [ThreadState(*each) for each in t.copies if needs_state]
        t.run = with_misapplied_answers(t.run, t.tree.spans, t.requests, t.copies)
        t.run = with_approvals(t.run, t.requests, states, settings.approval)
        subjects = subjects_in(states, settings.state)
        recorded = recording_coverage(t.run, subjects) if case.provider_logs else None

        rows.add_run(t.id, t.run, subjects, recorded, has_spans=bool(t.tree.spans))
        rows.add_span_count(t.name, len(t.tree.spans) + t.spans.unjoined * (t.name == t.id))
        if t.requests:
            rows.add_requests(t.name, t.requests, recorded.failing_since if recorded else None)
            rows.add_register(None, recorded_register(t.run))
        if t.tree.spans:
            rows.add_destinations(destinations_of(t.name, t.tree, t.requests, profiles))
    audited = ((t.run, t.requests, t.copies) for t in threads)
    rows.add_saved_calls(saved_calls(audited, settings.approval, profiles))
    for id, found in [(t.id, list(rules.check(t.run))) for t in threads]:
        rows.add_findings("thread", id, found)
