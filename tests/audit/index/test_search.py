"""Searches and the summary agree with reading every row."""

from collections import Counter

import pytest

from twice_audit._case import find_case
from twice_audit._index import listing
from twice_audit._opening import open_index
from twice_samples.desk_runs import record_desk
from twice_samples.traffic import demo_traffic


@pytest.fixture(scope="module", params=[False, True], ids=["unguarded", "guarded"])
def index(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("case")
    tickets = [t for t in demo_traffic() if t.fault != "none" or t.number in (17, 88)]
    record_desk(folder, tickets, guards=request.param)
    with open_index(find_case(folder)) as opened:
        yield opened


@pytest.fixture(params=[0, 1000], ids=["many", "few"])
def either_plan(request, monkeypatch):
    monkeypatch.setattr(listing, "_FEW", request.param)


def names(listing):
    return {row.thread for row in listing.rows()}


@pytest.mark.usefixtures("either_plan")
def test_a_thread_is_found_by_its_id_subject_key_or_provider_id(index):
    (effect,) = (e for e in index.effects() if (e.kind, e.subject) == ("refund", "return-99"))
    # The app never saw the first record's id: its response was lost.
    for text in (" D-99 ", effect.subject, effect.requests[0].key, effect.matches[0].record.id):
        if text:
            assert names(index.search_threads(text=text)) == {"refund-99"}
            assert effect in index.search_effects(text=text).rows()
    assert names(index.search_threads(text="%")) == set()


@pytest.mark.usefixtures("either_plan")
def test_threads_are_filtered_by_their_findings(index):
    findings = list(index.findings())
    for group in index.summary().groups:
        theirs = (f for f in findings if (f.rule, f.node) == (group.rule, group.node))
        found = index.search_threads(rule=group.rule, node=group.node)
        assert names(found) == {thread for finding in theirs for thread in finding.threads}
    assert names(index.search_threads(cause="crash-resume")) == {"refund-38", "refund-61"}


def test_a_period_holds_the_threads_that_were_active_in_it(index):
    first, second, *_ = index.search_threads(order="oldest").rows()
    found = index.search_threads(since=first.last, before=second.first + 1)
    assert names(found) == {first.thread, second.thread}


def test_pages_follow_on_from_each_other(index):
    found = index.search_findings(order="newest")
    assert [*found.rows(2), *found.rows(offset=2)] == sorted(
        index.findings(), key=lambda finding: (finding.date, finding.id), reverse=True
    )
    assert found.count(3) == 3


def test_groups_hold_each_finding_and_each_excess_once(index):
    groups = index.summary().groups
    assert sum(group.count for group in groups) == len(list(index.findings()))
    assert tuple(part for group in groups for part in group.excess) == index.totals().excess


def test_of_equally_grave_groups_the_costliest_comes_first(demo_cases):
    with open_index(find_case(demo_cases / "undeclared")) as audited:
        first, second, *_ = audited.summary().groups
    assert [str(group.excess[0].confirmed) for group in (first, second)] == ["1280.00", "312.40"]


def test_each_interval_counts_the_findings_in_it(index):
    intervals = index.summary().over_time
    assert sum(each.count for each in intervals) == len(list(index.findings()))
    for each in intervals:
        found = index.search_findings(severity=each.severity, since=each.start, before=each.end)
        assert found.count(1000) == each.count


def test_every_rerun_counts_under_its_own_cause(index):
    works = [work for row in index.threads() for work in index.thread(row.thread).run.works]
    expected = Counter((work.node, cause) for work in works for cause in work.causes)
    assert {(each.node, each.cause): each.count for each in index.summary().reruns} == expected
