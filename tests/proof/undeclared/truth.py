"""Compares the audit of a random undeclared app with what its receiver really got."""

import sqlite3
from collections import Counter
from contextlib import closing

from langgraph.checkpoint.sqlite import SqliteSaver

import twice
from tests.proof.undeclared.app import App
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
        with closing(database), CHANNELS[name](services, dialect) as channel:
            app = App(channel, dialect, SqliteSaver(database))
            suited = [each for each, job in JOBS.items() if job.suits(channel)]
            for app.job in dialect.dice.sample(suited, JOBS_PER_APP):
                JOBS[app.job].run(app)
    finally:
        twice.uninstrument()

    counts, faults = Counter({"apps": 1, f"{name} apps": 1}), []
    with open_case(find_case(folder)) as index:
        for job, threads in app.threads.items():
            reports = [index.thread(thread) for thread in threads]
            found = _compare(app, JOBS[job], app.tries[job], reports, counts)
            where = f"{name} ({channel.style}), {job}"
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

    reported = set()
    for id, alarm in alarms.items():
        covered = [each for each in tries if any(_made(r, each) for r in effects[id].requests)]
        payments = {each.payment for each in covered}
        if len(payments) != 1 or arrived[covered[0].payment] < 2 or payments <= reported:
            yield "false alarm", alarm.what
            continue
        reported |= payments
        yield from _check_duplicate(app, job, effects[id], alarm, covered, arrived[payments.pop()])
    for payment, times in arrived.items():
        if times > 1 and payment not in reported:
            yield "miss", f"it arrived {times} times, and is {[r.verdict for r in reports]}"


def _made(request, attempt):
    return request.start <= attempt.end and (request.end or request.start) >= attempt.start


def _check_duplicate(app, job, effect, alarm, tries, times):
    channel, dialect, amount = app.channel, app.dialect, tries[0].payment.amount
    if not effect.delivered.min <= times <= effect.delivered.max:
        yield "wrong count", f"it arrived {times} times, and {alarm.what}"
    if job.cause not in alarm.causes:
        yield "wrong cause", f"{alarm.causes} for {job.cause}"
    # Nothing but a model's mind tells its repeat from a second payment.
    is_plain = channel.is_seen and job.cause != "model-repeat" and not job.fault
    if is_plain and alarm.certainty != "confirmed":
        yield "unconfirmed", alarm.what

    claimed = {part.currency: part.confirmed + part.possible for part in alarm.excess}
    if claimed and claimed != {dialect.currency: amount * (times - 1)}:
        yield "wrong price", f"{amount} arrived {times} times, and {alarm.what}"
    elif not claimed and channel.is_priced and dialect.units != "bare":
        yield "unpriced", f"{alarm.what} {alarm.why}"
