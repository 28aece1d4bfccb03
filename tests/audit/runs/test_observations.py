"""Spans settle what checkpoint rows leave in doubt."""

import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.errors import InvalidUpdateError
from langgraph.graph import START, StateGraph
from langgraph.pregel._loop import PregelLoop
from langgraph.types import Command, interrupt

from tests.bench import chain, die, in_child


def reviewers(risk):
    graph = StateGraph(TypedDict("State", {"risk": risk}))
    for name in "ab":
        graph.add_node(name, lambda state: {"risk": 1}).add_edge(START, name)
    return graph


def test_a_conflict_is_confirmed_by_the_error_that_it_raised(bench):
    with pytest.raises(InvalidUpdateError):
        bench.invoke(reviewers(int), {})
    assert bench.audit().finding("ambiguous-write").certainty == "confirmed"


def test_a_kill_before_the_checkpoint_is_no_conflict(bench):
    def run():
        after_tick = PregelLoop.after_tick

        def die_with_the_writes_saved(loop):
            if len(loop.tasks) == 2:
                loop.submit.__self__.executor.shutdown()
                die()
            after_tick(loop)

        PregelLoop.after_tick = die_with_the_writes_saved
        bench.invoke(reviewers(Annotated[int, operator.add]), {}, durability="sync")

    assert in_child(run) < 0
    assert "ambiguous-write" not in bench.audit().rules
    assert bench.audit(evidence="history").finding("ambiguous-write").certainty == "possible"


@pytest.mark.parametrize(("late", "severity"), [("yes", "info"), ("no", "warning")])
def test_an_answer_by_id_that_comes_too_late(bench, late, severity):
    def gate(state):
        interrupt("approve?")

    (waiting,) = bench.invoke(chain(gate), {})["__interrupt__"]
    for answer in ("yes", late):
        bench.invoke(chain(gate), Command(resume={waiting.id: answer}))
    assert bench.audit().finding("resume-ignored").severity == severity
