"""Compares the audit of a random graph with what its nodes and its provider really did."""

from collections import Counter, defaultdict
from itertools import accumulate
from operator import attrgetter

import twice
from tests.bench import Bench
from tests.proof.driver import FlakyProvider, Operator

# What must have happened between two runs for each cause to be a true explanation.
NEEDS = {
    "interrupt-resume": {"interrupted", "failed", "killed"},
    "crash-resume": {"failed", "interrupted", "killed"},
    "kill-resume": {"killed"},
    "replay": {"replay"},
    "restart": {"restart"},
}
AFTER = {"interrupt-resume": {"interrupted"}, "crash-resume": {"failed", "cancelled"}}


def check_graph(seed, folder, *, skewed=False):
    """Raises AssertionError where the audit is wrong. Returns counts of what it compared."""
    with FlakyProvider(seed, folder / "provider.csv") as provider:
        bench = Bench(folder, provider)
        bench.instrument()
        operator = Operator(seed, bench, skewed=skewed)
        forecasts = []

        def forecast():
            if len(forecasts) < 2:
                forecasts.append((len(operator.diary.entries()), bench.audit().report))

        operator.run(forecast)
    twice.uninstrument()
    diary = operator.diary.entries()
    labels = {entry["span"]: entry["label"] for entry in diary if "label" in entry}
    counts = Counter(graphs=1)
    for evidence in ("spans", "both"):
        report = bench.audit(evidence=evidence).report
        check_works(report, labels)
        causes = check_causes(report, diary, in_order=not skewed)
        check_effects(report, labels, bench, exact=False)
    # A kill can cut another thread's write short, which is rightly a gap.
    files = (folder / "journal").glob("*.jsonl")
    torn = [f"journal:{file.name}" for file in files if not file.read_bytes().endswith(b"\n")]
    gaps = [gap for gap in report.run.gaps if not gap.name.startswith(("no-call", *torn))]
    assert not gaps, gaps[0]
    check_effects(bench.audit(log=True).report, labels, bench, exact=not skewed)
    check_lower_bounds(bench.audit(evidence="history").report, report)
    for position, parked in forecasts:
        check_forecast(parked, report, diary[position:])
    duplicates = sum(bench.paid(label) > 1 for label in set(labels.values()))
    counts.update(executions=len(labels), effects=len(report.effects), duplicates=duplicates)
    return counts + causes


def check_works(report, labels):
    """Two executions are one work exactly when their nodes say so, and none is missing."""
    works = {run.id: work.id for work in report.run.works for run in work.executions}
    assert labels.keys() <= works.keys()
    pairs = {(label, works[span]) for span, label in labels.items()}
    assert len(pairs) == len(set(labels.values())) == len({work for _, work in pairs}), pairs
    for work in report.run.works:
        for run in work.executions:
            # One that is stopped before the node's first line is the only kind that it cannot note.
            stopped = run.outcome in ("open", "cancelled")
            assert run.id in labels or work.node.startswith(("sub", "__start__")) or stopped, run
    found = Counter((f.node, f.runs) for f in report.findings if f.rule == "node-reran")
    repeated = [work for work in report.run.works if len(work.executions) > 1]
    assert found == Counter((work.node, len(work.executions)) for work in repeated)


def order_of_invocations(report, diary):
    """Whether the audit has between two executions just the invocations that lay between them."""
    numbers = zip(diary, accumulate("action" in entry for entry in diary), strict=True)
    true = {entry["span"]: number for entry, number in numbers if "span" in entry}
    runs = [run for work in report.run.works for run in work.executions if run.id in true]
    told = list(dict.fromkeys(true[run.id] for run in sorted(runs, key=attrgetter("start"))))

    def is_true(before, run):
        first, last = true[before.id], true[run.id]
        between = sorted(number for number in told if first <= number <= last)
        return first <= last and told[told.index(first) : told.index(last) + 1] == between

    return is_true


def check_causes(report, diary, *, in_order):
    """With wrong clocks, nothing orders two runs that each left the thread as they found it."""
    places = {entry["span"]: place for place, entry in enumerate(diary) if "span" in entry}
    is_in_true_order = (lambda *_: True) if in_order else order_of_invocations(report, diary)
    counts = Counter()
    for work in report.run.works:
        assert len(work.causes) == len(work.executions) - 1
        for before, run in zip(work.executions, work.executions[1:], strict=False):
            counts[run.cause] += 1
            assert run.cause not in ("unknown", "concurrent"), (work.label, work.causes)
            # Of a node that two paths reach, the run before may be the other path's.
            if not {before.id, run.id} <= places.keys() or "double-trigger" in work.causes:
                continue
            if not is_in_true_order(before, run):
                continue
            between = diary[places[before.id] : places[run.id]]
            happened = {entry.get("action") or entry.get("ending") for entry in between} - {None}
            if not happened:
                assert run.cause in ("retry", "double-trigger"), (work.label, work.causes)
            elif run.cause in NEEDS:
                assert happened & NEEDS[run.cause], (work.label, work.causes, happened)
            if run.cause in AFTER and not work.within and before.outcome != "finished":
                assert before.outcome in AFTER[run.cause], (work.label, work.causes)
    return counts


def check_effects(report, labels, bench, *, exact):
    duplicates = {f.effect: f for f in report.findings if f.rule == "duplicate-effect"}
    seen = []
    for effect in report.effects:
        (label,) = {labels[request.execution] for request in effect.requests}
        seen.append(label)
        truth, least, most = bench.paid(label), effect.delivered.min, effect.delivered.max
        assert least <= truth <= most, (label, truth, effect.delivered)
        if exact and not is_beyond_the_log(effect, report):
            assert least == most, (label, truth, effect.delivered)
        finding = duplicates.get(effect.id)
        assert finding or truth < 2, f"missed the duplicate of {label}"
        assert truth > 1 or not finding or finding.certainty == "possible"
    assert len(seen) == len(set(seen))
    assert {request.subject for request in bench.provider.received} <= set(seen)


def is_beyond_the_log(effect, report):
    """A run may end with a kill in mid-request. The log then has no later row to settle that."""
    logged = {match.request for each in report.effects for match in each.matches}
    starts = [r.start for each in report.effects for r in each.requests if r.id in logged]
    last = effect.requests[-1]
    return last.end is None and last.start > max(starts, default=0)


def check_lower_bounds(history_only, full):
    """History alone never claims more runs of a node than there were."""

    def reruns(report):
        counts = Counter()
        for work in report.run.works:
            counts[work.node] += len(work.executions) - 1
        return counts

    assert not reruns(history_only) - reruns(full)
    assert history_only.verdict != "clean"


def check_forecast(parked, final, later):
    """The work that a parked thread's audit calls pending is what resuming it then ran again."""
    if any(entry.get("action") == "restart" for entry in later):
        return
    until = next((n for n, entry in enumerate(later) if entry.get("ending") == "finished"), None)
    spans = {entry["span"] for entry in later[:until] if "span" in entry}
    again = defaultdict(list)
    for work in final.run.works:
        again[work.id] = [run for run in work.executions if run.id in spans]
    for work in parked.run.works:
        if work.node.startswith("n"):
            resumed = [run.cause for run in again[work.id][:1]]
            if work.status == "pending":
                assert resumed or taken_up(work, parked, final), (
                    f"{work.label} was pending and never ran again"
                )
            elif "killed" not in {entry.get("ending") for entry in later}:
                assert set(resumed) <= {"retry", "double-trigger", "replay"}, (
                    f"{work.label} was not pending"
                )


def taken_up(work, parked, final):
    """A caller that fails anew after the resume finds, on its retry, what an earlier one saved.

    No forecast can know of that failure. Each retry's subgraph has checkpoints of its own.
    """
    before = {run.id for each in parked.run.works for run in each.executions}
    retries = {
        run.id in before
        for caller in final.run.works
        for run in caller.executions
        if caller.node in work.within and run.attempt > 1
    }
    return retries == {True, False} and any(run.outcome == "finished" for run in work.executions)
