import asyncio
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver

import twice
from tests.bench import chain, config
from twice_cli.pytest_plugin import twice_case  # noqa: F401


@pytest.fixture
def case(request):
    return request.getfixturevalue("twice_case")


def pay(state):
    with twice.effect("refund", "order-1", key=state.get("item")):
        pass


def test_guarded_runs_are_clean_sync_or_async(case):
    graph = chain(pay).compile(case.checkpointer)
    graph.invoke({"item": "k"}, config("sync"))
    asyncio.run(graph.ainvoke({"item": "k"}, config("async")))
    case.assert_clean()
    assert case.audit().totals["threads"] == 2
    with pytest.raises(AssertionError, match="There is no missing-key finding"):
        case.assert_found("missing-key")


def test_a_failure_lists_each_finding_with_its_fix(case):
    chain(pay).compile(case.checkpointer).invoke({}, config())
    with pytest.raises(AssertionError, match=r"warning missing-key \(t\)\n.*`refund:order-1`"):
        case.assert_clean()
    case.assert_found("missing-key")
    case.assert_clean("missing-key")


def test_missing_evidence_is_not_clean(case):
    with pytest.raises(AssertionError, match="No graph has run"):
        case.assert_clean()
    elsewhere = type("PostgresSaver", (InMemorySaver,), {})()
    chain(pay).compile(elsewhere).invoke({"item": "k"}, config())
    with pytest.raises(AssertionError, match="evidence-gap"):
        case.assert_clean()


def test_the_entry_point_imports_nothing_but_itself():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    plugin = project["entry-points"]["pytest11"]["twice"]
    script = (
        f"import pytest, sys; a = {{*sys.modules}}; import {plugin}; print(*sys.modules.keys() - a)"
    )
    imported = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert set(imported.split()) == {"twice_cli", plugin}
