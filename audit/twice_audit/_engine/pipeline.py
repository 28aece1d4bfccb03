"""An audit, top to bottom: sources, history, runs, effects, rules, index.

Each stage is handed only the units whose inputs the index has no result for. Never call this in a
process that writes the case's SQLite checkpoints: `twice_audit._opening` runs it in another.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from operator import attrgetter
from pathlib import Path

from msgspec.structs import replace

from twice_audit import _rules as rules
from twice_audit._case import Case
from twice_audit._effects.coverage import Coverage, Extent, moved_from
from twice_audit._effects.judging import earlier_key_users, requested_effect, unrequested_effect
from twice_audit._effects.log_accounts import LogAccount, open_accounts
from twice_audit._effects.record_folding import Held
from twice_audit._effects.record_matches import Circumstances, RemainingRecords, sure_matches
from twice_audit._engine.accounts import Accounting
from twice_audit._engine.logs import read_logs
from twice_audit._engine.removed import is_settled, off_threads, pruned_threads
from twice_audit._engine.span_files import SpanFiles
from twice_audit._engine.span_parts import translate_traces
from twice_audit._engine.stores import Stores
from twice_audit._engine.threads import audit_threads
from twice_audit._engine.workers import Workers, code_version, workers_for
from twice_audit._index import cache
from twice_audit._index.cache import Stage, Unit
from twice_audit._index.lookup import Lookup
from twice_audit._index.rows import Rows, digest_of, unpack
from twice_audit._index.writing import IndexWriter, writing
from twice_audit._rules.evidence_gap import about_departures, about_gap, idle_settings
from twice_audit._runs.redeliveries import unmatched_redeliveries
from twice_audit._sources.removals import Removals
from twice_audit._sources.spans.locks import locked
from twice_audit.model.effects import Effect, Match, Request
from twice_audit.model.errors import NoThreads
from twice_audit.model.findings import Finding
from twice_audit.model.progress import Progress, reported, silent
from twice_audit.model.provider import Record
from twice_audit.model.run import Footprint
from twice_audit.model.wording import as_time

_oldest_first = attrgetter("start", "id")


def refresh(
    case: Case, path: Path, progress: Progress = silent, cluster: str | None = None
) -> None:
    """Brings the index at `path` up to date with the case's evidence."""
    settings = case.settings
    judging = settings.state, settings.approval, settings.providers, settings.routes
    evidence = case.journal, case.spans, case.provider_logs, case.only_stored
    places = filter(None, (case.journal, *case.spans, *case.checkpoints))
    with locked(case.journal), workers_for(cluster, places) as workers:
        removals = case.removals()
        forgotten = [(each.thread, each.until) for each in removals.all_forgotten]
        basis = digest_of(code_version(), ascii((judging, evidence)), forgotten)
        with writing(path, basis) as index, ExitStack() as opened:
            _audit(case, removals, index, workers, opened, progress)


def _audit(
    case: Case,
    removals: Removals,
    index: IndexWriter,
    workers: Workers,
    opened: ExitStack,
    progress: Progress,
) -> None:
    def work_out(stage: Stage, work: Callable[[list[Unit]], Rows], **context: int) -> None:
        with index.cache.due(stage, **context) as (total, units):
            workers.start_if_large(total > stage.many)
            units = reported(units, progress, stage.doing, total)
            for last, rows in workers.share(partial(_up_to, work), units):
                index.store(rows)
                index.cache.done(stage, last)
                index.keep()

    profiles = case.profiles()
    now = as_time(case.pack.made) if case.pack else time.time_ns()

    # Sources. Databases and logs come first, so that one which cannot be used is refused at once.
    stores = opened.enter_context(Stores(case.checkpoints, keep_open=workers.is_local))
    workers.start_if_large(stores.has_much_to_read(index))
    logs = read_logs(index, case.provider_logs, profiles, removals, progress)
    spans = SpanFiles(case, index, workers, removals, progress)
    work_out(cache.TRACES, translate_traces)
    noted = () if case.checkpoints else tuple(spans.databases)
    gaps = stores.add_noted(noted)
    stores.note_changes(index, workers, removals)

    # History and runs, and the rules about one thread.
    work = partial(audit_threads, replace(case, checkpoints=()), profiles, stores, removals)
    work_out(cache.THREADS, work, only_stored=case.only_stored)
    if not (index.has_threads() or removals.files):
        raise NoThreads(
            "The evidence holds no thread. Run a graph with Twice instrumenting it, "
            "or give a database that has checkpoints to `twice audit --checkpoints`."
        )
    read = logs.stamps, ascii((spans.sources, gaps, stores.locations))
    is_known = index.fact("inputs", int, -1) == digest_of(read, index.lapsed_keys(now))
    if is_known and not index.cache.has_changed:
        return

    # Effects, and the rules about one of them or a record.
    runs, accounts = index.lookup(), open_accounts(case.provider_logs, logs.intakes)
    work_out(cache.KEYS, _find_earlier_key_users)
    accounting = Accounting(index, work_out, case.settings.approval, accounts)
    about_records = list(_match_records(case, index, runs, accounts, accounting, progress))
    coverage = [account.coverage for account in accounts]
    # The time and the logs' extent always move, so they count only for an effect that they sway.
    then, extents = index.fact("judged", tuple[int, list[Extent]], (now, []))
    index.void_effects((then, now), moved_from(coverage, extents))
    index.put_fact("judged", (now, [log.extent for log in coverage]))
    natures = digest_of(ascii([log.nature for log in coverage]))
    work_out(cache.EFFECTS, partial(_audit_effects, coverage, now), context=natures)

    # Rules across threads, and about the case.
    index.index_groups()
    work_out(cache.GROUPS, _audit_groups)
    work_out(cache.INPUTS, _audit_inputs)
    census = accounting.audit()
    if index.has_threads():
        gaps += idle_settings(
            case.settings, {*runs.kinds, *census.kinds}, has_subjects=runs.has_subjects
        )
    if removals.files:
        gone = {t for each in about_records for t in each.threads if not index.has_thread(t)}
        about_records = list(off_threads(about_records, gone))
    departures = about_departures(case.pack.departures if case.pack else ())
    index.put_case_findings([*(about_gap(gap, ()) for gap in gaps), *departures, *about_records])

    # The index.
    progress("Summing up", 0, None)
    census.effects = index.accounts.size("effects")
    index.put_fact("tests", list(rules.tests_of(census, index.findings_by_rule())))
    saved = [index.store_source(*each) for each in enumerate(stores.locations)]
    index.sum_up([*spans.sources, *saved, *(account.source() for account in accounts)], noted)
    index.put_fact("inputs", digest_of(read, index.lapsed_keys(now)))
    if spans.seen:
        spans.seen.note_shared(index.shared_alarms())


def _up_to(work: Callable[[list[Unit]], Rows], units: list[Unit]) -> tuple[object, Rows]:
    return units[-1][0], work(units)


def _find_earlier_key_users(units: list[Unit]) -> Rows:
    rows = Rows()
    for key, bodies in units:
        requests = sorted((unpack(body, Request) for (body,) in bodies), key=_oldest_first)
        rows.add_earlier_key_users(key, earlier_key_users(requests))
    return rows


def _match_records(
    case: Case,
    index: IndexWriter,
    runs: Lookup,
    accounts: list[LogAccount],
    accounting: Accounting,
    progress: Progress,
) -> Iterator[Finding]:
    """In this process, since it looks requests up in the index."""
    if not accounts:
        return
    with index.cache.due(cache.RECORDS) as (total, units):
        due = (Held(row, log, unpack(body, Record)) for row, ((log, body),) in units)
        due_ones = reported(due if runs.kinds else (), progress, cache.RECORDS.doing, total)
        index.records.put_sure(sure_matches(due_ones, runs))
    progress("Comparing amounts", 0, None)
    orphans, circumstances = RemainingRecords(index.records, runs, accounts).match(accounting)
    index.records.put_circumstances(circumstances)
    # A thread that was left out may have asked for it.
    for orphan in () if case.only_stored and index.has_unstored_threads() else orphans:
        yield from rules.check(orphan)
    for account in accounts:
        yield from (about_gap(*each) for each in account.gaps.found(account.intake.lack))


def _audit_effects(logs: list[Coverage], now: int, units: list[Unit]) -> Rows:
    judged: list[tuple[Effect, int | None, int]] = []
    for id, sent, matched, key_users, noted in units:
        records = [(Match(unpack(body, Record), basis), row) for row, basis, body in matched]
        records.sort(key=lambda each: (each[0].record.time, each[0].record.id, each[1]))
        matches = [match for match, _ in records]
        known = unpack(noted[0][0], Circumstances) if noted else Circumstances()
        if sent:
            tries = [(unpack(body, Request), failing_since) for body, failing_since in sent]
            tries.sort(key=lambda each: _oldest_first(each[0]))
            effect, lapse, awaits = requested_effect(
                [request for request, _ in tries],
                matches,
                [unpack(body, Request) for *_, body in sorted(key_users)],
                known,
                failing_since=tries[-1][1],
                logs=logs,
                now=now,
            )
            awaits_log = max(max(r.start, r.end or 1) for r, _ in tries) if awaits else 0
        elif matches:
            effect, lapse, awaits_log = unrequested_effect(id, matches, known), None, 0
        else:
            continue
        if not is_settled(effect):
            judged.append((effect, lapse, awaits_log))
    rows = Rows()
    for effect, lapse, awaits_log in judged:
        if gone := pruned_threads([effect]):
            effect = replace(effect, threads=tuple(t for t in effect.threads if t not in gone))
        rows.add_effect(effect, lapse, awaits_log, rules.groups_of(effect))
        rows.add_findings("effect", effect.id, off_threads(rules.check(effect), gone))
    return rows


def _audit_groups(units: list[Unit]) -> Rows:
    rows = Rows()
    for name, bodies in units:
        effects = sorted((unpack(body, Effect) for (body,) in bodies), key=_oldest_first)
        found = rules.check_group(name, effects)
        rows.add_findings("group", name, off_threads(found, pruned_threads(effects)))
    return rows


def _audit_inputs(units: list[Unit]) -> Rows:
    rows = Rows()
    for name, bodies in units:
        alike = sorted((unpack(b, Footprint) for (b,) in bodies), key=attrgetter("time", "thread"))
        gaps = unmatched_redeliveries(alike)
        rows.add_findings("input", name, (about_gap(gap, (f.thread,), f.time) for f, gap in gaps))
    return rows
