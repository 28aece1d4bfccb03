"""Compares the audit of a random undeclared app with what its receiver really got."""

import sqlite3
from collections import Counter
from contextlib import closing
from itertools import product

import twice
from tests.proof.undeclared.app import App, Saver
from tests.proof.undeclared.channels import CHANNELS
from tests.proof.undeclared.dialects import Dialect
from tests.proof.undeclared.jobs import JOBS
from twice_audit.cases import find_case, open_case

JOBS_PER_APP = 6


def check_app(seed, folder, services, **options):
    """Counts, and each fault as (kind, words). `options` go to `twice.instrument`."""
    name, dialect = [*CHANNELS][seed % len(CHANNELS)], Dialect(seed)
    database = sqlite3.connect(folder / "checkpoints.sqlite", check_same_thread=False)
    database.execute("PRAGMA synchronous = OFF")
    twice.instrument(folder / "journal", **options)
    try:
        with closing(database), CHANNELS[name](services, dialect, folder) as channel:
            app = App(channel, dialect, Saver(database))
            suited = [each for each, job in JOBS.items() if job.suits(channel)]
            chosen = dialect.dice.sample([j for j in suited if not JOBS[j].is_costly], JOBS_PER_APP)
            costly = [each for each in suited if JOBS[each].is_costly]
            for app.job in (*chosen, *dialect.setting.sample(costly, bool(costly))):
                JOBS[app.job].run(app)
    finally:
        twice.uninstrument()

    counts, faults = Counter({"apps": 1, f"{name} apps": 1}), []
    counts.update(
        {
            "async apps": dialect.is_async,
            "apps on PostgreSQL": name == "sql" and not channel.is_sqlite,
            "kills": JOBS[app.job].fault == "killed",
            "jobs with writes at once": "at_once" in app.job,
        }
    )
    with open_case(find_case(folder)) as index:
        for job, threads in app.threads.items():
            reports = [index.thread(thread) for thread in threads]
            found = _compare(app, JOBS[job], app.tries[job], reports, counts)
            where = f"{name} ({channel.style}, {channel.client}), {job}"
            faults += ((kind, f"{where}: {words}. It writes {dialect}") for kind, words in found)
    return counts, faults


def _compare(app, job, tries, reports, counts):
    arrived = Counter()
    for each in tries:
        arrived[each.payment] += each.arrived
    effects = {effect.id: effect for report in reports for effect in report.effects}
    alarms = {f.effect: f for r in reports for f in r.findings if f.rule == "duplicate-effect"}
    counts.update(payments=len(arrived), duplicates=sum(n > 1 for n in arrived.values()))
    counts["rightful repeats"] += not job.cause
    if not job.cause and (unclean := [r for r in reports if r.verdict != "clean"]):
        yield "false alarm", f"{unclean[0].verdict}, as {unclean[0].findings[0].what}"
        return

    # Writes at once overlap in time, so an effect may be that of several payments.
    candidates = [
        [p for p in arrived if arrived[p] > 1 and _may_be_of(effects[id], p, tries)]
        for id in alarms
    ]
    choices = product(*([*each, None] for each in candidates))
    distinct = (c for c in choices if len(set(c) - {None}) == len(c) - c.count(None))
    reported = min(distinct, key=lambda choice: choice.count(None))
    for (id, alarm), payment in zip(alarms.items(), reported, strict=True):
        if not payment:
            yield "false alarm", alarm.what
            continue
        covered = [each for each in tries if each.payment == payment]
        yield from _check_duplicate(app, job, effects[id], alarm, covered, arrived[payment])
    for payment, times in arrived.items():
        if times > 1 and payment not in reported:
            yield "miss", f"it arrived {times} times, and is {[r.verdict for r in reports]}"


def _may_be_of(effect, payment, tries):
    own = [each for each in tries if each.payment == payment]
    return all(any(_made(request, each) for each in own) for request in effect.requests)


def _made(request, attempt):
    return request.start <= attempt.end and (request.end or request.start) >= attempt.start


def _check_duplicate(app, job, effect, alarm, tries, times):
    channel, dialect, amount = app.channel, app.dialect, tries[0].payment.amount
    if not effect.delivered.min <= times <= effect.delivered.max:
        yield "wrong count", f"it arrived {times} times, and {alarm.what}"
    if job.cause not in alarm.causes:
        yield "wrong cause", f"{alarm.causes} for {job.cause}"
    # Nothing but a model's mind tells its repeat from a second payment.
    is_plain = channel.is_seen and job.cause != "model-repeat" and not any(t.fault for t in tries)
    if is_plain and alarm.certainty != "confirmed":
        yield "unconfirmed", alarm.what

    claimed = {part.currency: part.confirmed + part.possible for part in alarm.excess}
    if claimed and claimed != {dialect.currency: amount * (times - 1)}:
        yield "wrong price", f"{amount} arrived {times} times, and {alarm.what}"
    elif not claimed and channel.is_priced and dialect.units != "bare":
        yield "unpriced", f"{alarm.what} {alarm.why}"
