"""Checkpointers that Twice cannot read, or that keep only their latest checkpoint."""

import json
from contextlib import suppress

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import ShallowPostgresSaver
from langgraph.types import Command, interrupt

import twice
from tests.audit.sources.checkpoints.stores import packed, twice_says
from tests.bench import chain, config
from twice_audit._case import find_case
from twice_audit.cases import open_case
from twice_audit.model.errors import AuditError

pytestmark = pytest.mark.filterwarnings("ignore:ShallowPostgresSaver is deprecated")
YES = Command(resume="yes")


class RedisSaver(InMemorySaver):
    """The audit knows a checkpointer only by its name."""


@pytest.fixture(params=["memory", "redis", "shallow"])
def saver(request, bench):
    if request.param != "shallow":
        yield {"memory": InMemorySaver, "redis": RedisSaver}[request.param]()
        return
    database = request.getfixturevalue("postgres")
    bench.settings(f'[evidence]\ncheckpoints = ["{database.reader}"]\n')
    with ShallowPostgresSaver.from_conn_string(database.owner) as made:
        made.setup()
        yield made


def gate(state):
    return {"notes": [interrupt("approve?")]}


def done(state):
    return {"item": "x" * 20_000}


def paying(bench):
    def pay(state):
        bench.pay(key="refund:order-1")

    return pay


def gaps(bench):
    return [gap.name.partition(":")[0] for gap in bench.audit().report.run.gaps]


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_an_intact_journal_is_clean_and_says_what_was_not_checked(bench, saver, durability):
    graph = chain(done, gate, paying(bench)).compile(saver)
    graph.invoke({}, config(), durability=durability)
    assert bench.audit().verdict == "clean"
    graph.update_state(config(), {"lap": 1})
    for given in (YES, {}):
        graph.invoke(given, config(), durability=durability)
    result = bench.audit()
    assert (result.verdict, result.reruns) == ("clean", {"gate": ["interrupt-resume"]})
    assert "need history" in result.report.run.limit


def test_the_duplicate_is_found_and_every_output_has_the_limit(bench, saver, tmp_path):
    def pay(state):
        bench.pay()
        interrupt("approve?")

    for given in ({}, YES):
        chain(done, pay).compile(saver).invoke(given, config())
    for folder in (bench.folder, packed(bench.folder, tmp_path)):
        document = json.loads(twice_says("audit", folder, "--format", "json").stdout)
        assert document["totals"]["verdicts"]["incident"] == 1
        assert "duplicate-effect" in {finding["rule"] for finding in document["findings"]}
        assert ["echoed" in limit for limit in document["limits"]] == [True]
    assert "echoed" in twice_says("audit", bench.folder).output
    assert "echoed" in twice_says("show", "t", "--case", bench.folder).output


def test_a_failure_that_is_resumed_is_no_gap(bench, saver):
    errors = [ValueError()]

    def flaky(state):
        if errors:
            raise errors.pop()

    for given in ({}, None):
        with suppress(ValueError):
            chain(done, flaky).compile(saver).invoke(given, config())
    assert bench.audit().reruns == {"flaky": ["crash-resume"]}
    assert not {"no-spans", "no-history", "unsaved-steps"} & set(gaps(bench))


def test_work_with_no_journal_is_a_gap_once_a_recorded_run_goes_on_from_it(bench, saver):
    graph = chain(paying(bench), gate).compile(saver)
    twice.uninstrument()
    graph.invoke({}, config())
    bench.instrument()
    graph.invoke(YES, config())
    assert "no-spans" in gaps(bench)


def test_a_policy_that_cannot_be_checked_is_a_gap_and_no_accusation(bench, saver):
    for given in ({}, YES):
        chain(gate, paying(bench), done).compile(saver).invoke(given, config())
    with (bench.folder / "twice.toml").open("a") as settings:
        settings.write('[[approval]]\nkind = "refund"\ngate = "gate"\n')
    assert (bench.audit().verdict, gaps(bench)) == ("inconclusive", ["approval"])


@pytest.mark.parametrize("saver", ["shallow"], indirect=True)
def test_a_shallow_saver_shows_its_state_and_a_last_turn_with_no_journal(bench, saver):
    graph = chain(done).compile(saver)
    graph.invoke({"lap": 3}, config())
    with open_case(find_case(bench.folder)) as index:
        history = index.thread("t").run.history
        with index.saved_state(history) as state:
            (latest,) = history.checkpoints
            assert state.value(latest.id, "lap").data == 3
            assert state.value(latest.id, "item").data.startswith("xxx")
    twice.uninstrument()
    graph.invoke({}, config())
    assert "unsaved-steps" in gaps(bench)


def test_a_redis_url_is_refused_with_the_way_out():
    with pytest.raises(AuditError, match=r"redis:// URL.*verdict by itself") as caught:
        find_case(checkpoints="redis://:secret@cache")
    assert "secret" not in str(caught.value)
