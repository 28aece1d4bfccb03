from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.bench import RETRY, chain
from twice_dashboard.charts.timeline import timeline_figure
from twice_report.timeline.facts import facts
from twice_report.timeline.flow import flow
from twice_report.timeline.layout import STRETCH, Scale, lanes, stretch
from twice_report.timeline.marks import marks_at, timeline

MS, DAY = 10**6, 86_400 * 10**9


def flagged(report):
    return [
        (mark.kind, mark.lane, mark.cause or mark.flag) for mark in timeline(report) if mark.flag
    ]


def test_only_the_second_of_each_is_flagged(reports):
    assert flagged(reports["unguarded"]["refund-99"]) == [
        ("execution", "human_gate", "interrupt-resume"),
        ("request", "notice", "duplicate"),
        ("record", "", "duplicate"),
        ("execution", "execute", "retry"),
        ("request", "refund", "duplicate"),
        ("record", "", "duplicate"),
    ]


def test_a_request_that_was_replayed_or_follows_a_refusal_is_no_duplicate(reports):
    for report in (reports["guarded"]["refund-99"], reports["unguarded"]["refund-23"]):
        assert {kind for kind, _, _ in flagged(report)} == {"execution"}


def test_without_the_providers_log_a_lost_response_makes_only_a_possible_duplicate(bench):
    def refund(_):
        bench.pay()

    bench.provider.fail("order-1", "lost-response")
    bench.invoke(chain(refund, retry_policy=RETRY), {"item": "a"})
    assert ("request", "refund", "possible duplicate") in flagged(bench.audit().report)
    assert ("request", "refund", "duplicate") in flagged(bench.audit(log=True).report)


def test_what_was_killed_is_open_and_covers_what_it_held(reports):
    invocation, execution, request = (m for m in timeline(reports["odd"]["killed"]) if m.is_open)
    assert invocation.end > execution.end > request.end > request.start


def test_an_execution_with_no_span_lies_between_its_checkpoints(reports):
    marks = timeline(reports["history"]["waited"])
    paused, resumed = (mark for mark in marks if mark.lane == "gate")
    assert (paused.is_timed, resumed.is_timed) == (False, False)
    assert paused.end < resumed.start < resumed.end - 2 * DAY
    assert "Took" not in facts(resumed, {})


def test_a_finding_leads_to_the_span_the_checkpoint_and_the_source_line(reports, demo_cases):
    report = reports["unguarded"]["refund-99"]
    marks = timeline(report)
    request = [m for m in marks_at(marks, report.findings[0].evidence) if m.kind == "request"][-1]
    found = facts(request, {mark.id: mark for mark in marks})
    name, line = found["Journal line"].split(":")
    journal = (demo_cases / "unguarded" / "journal" / name).read_text().splitlines()
    assert found["Span"] in journal[int(line) - 1]
    assert "refund_desk.py:" in found["Source line"]
    checkpoint = next(c for c in report.run.history.checkpoints if c.id == found["Checkpoint"])
    assert [(task.id, task.node) for task in checkpoint.tasks] == [(found["Task"], "execute")]


def test_every_mark_is_drawn_and_has_its_own_id(reports):
    for name in ("odd", "history", "spans", "state"):
        for report in reports[name].values():
            marks = timeline(report)
            assert len({mark.id for mark in marks}) == len(marks)
            drawn = set()
            for number in range((len(marks) - 1) // STRETCH + 1):
                shown = stretch(marks, number)
                figure = timeline_figure(shown)
                drawn |= {shown[n].id for trace in figure.data for n in trace.customdata}
            assert drawn == {mark.id for mark in marks}


def test_parallel_tasks_get_a_row_each_and_a_rerun_follows_its_own(reports):
    (lane,) = (
        lane for lane in lanes(timeline(reports["odd"]["fanned-out"])) if lane.name == "work"
    )
    assert all(a.end < b.start for row in lane.rows for a, b in pairwise(row))
    assert ["failed", "finished"] in [[mark.outcome for mark in row[-2:]] for row in lane.rows]


def test_days_are_folded_so_that_milliseconds_read():
    scale = Scale([0, MS, 5 * MS, 3 * DAY, 3 * DAY + 2 * MS])
    assert scale.folds == [(5 * MS, 3 * DAY)]
    assert scale.place(MS) > 0.1
    assert scale.place(3 * DAY) - scale.place(5 * MS) < 0.15


def test_even_steps_are_not_folded():
    assert Scale(range(0, 50 * DAY, DAY)).folds == []


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.sets(st.integers(0, 400 * DAY), min_size=2, max_size=60))
def test_the_scale_keeps_order_and_leaves_every_step_some_room(instants):
    scale = Scale(instants)
    places = [scale.place(instant) for instant in sorted(instants)]
    assert (places[0], round(places[-1], 9)) == (0, 1)
    assert all(b - a > 0.05 / len(instants) for a, b in pairwise(places))


def test_the_graph_counts_runs_and_tells_laps_from_reruns(reports):
    desk = flow(reports["unguarded"]["refund-99"])
    nodes = [(node,) for node in ("triage", "assess", "human_gate", "execute", "done")]
    assert desk.runs == dict(zip(nodes, (1, 1, 2, 2, 1), strict=True))
    assert set(desk.edges) == set(pairwise([(), *nodes]))
    for evidence in ("odd", "history", "spans"):
        loop = flow(reports[evidence]["looped"])
        assert (loop.runs, +loop.reruns) == ({("lap",): 150}, {})
        assert set(loop.edges) == {((), ("lap",)), (("lap",), ("lap",))}


def test_the_graph_enters_a_subgraph_from_its_node(reports):
    outer, first, second = ("review",), ("review", "look_up"), ("review", "gate")
    assert set(flow(reports["odd"]["waiting"]).edges) == set(pairwise([(), outer, first, second]))


def test_a_rerun_at_the_very_end_is_still_labelled_with_its_cause(reports):
    marks = timeline(reports["unguarded"]["refund-99"])
    rerun = next(mark for mark in marks if mark.cause == "retry")
    figure = timeline_figure([mark for mark in marks if mark.end <= rerun.end])
    assert any("automatic retry" in label.text for label in figure.layout.annotations)
