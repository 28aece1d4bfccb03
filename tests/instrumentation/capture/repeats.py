"""Nodes that do something on either side of a gate, and what the audit then says."""

import inspect

from langgraph.types import Command, interrupt

from tests.bench import chain
from twice import hooks


def gated(bench, action, thread="t", *, below=False):
    """Runs `action` twice, above a gate; or once, below it. Returns the thread's audit."""

    def gate(state):
        if below:
            interrupt("approve?")
        action()
        if not below:
            interrupt("approve?")

    async def agate(state):
        if below:
            interrupt("approve?")
        await action()
        if not below:
            interrupt("approve?")

    is_async = inspect.iscoroutinefunction(action)
    for given in ({}, Command(resume="yes")):
        (bench.ainvoke if is_async else bench.invoke)(
            chain(agate if is_async else gate), given, thread
        )
    return bench.audit(thread)


def gaps(result):
    return [gap.name.partition(":")[0] for gap in result.report.run.gaps]


def counts(result):
    return sorted((e.delivered.min, e.delivered.max) for e in result.report.effects)


def overpaid(result):
    excess = (each for effect in result.report.effects for each in effect.excess)
    return [f"{each.confirmed:.2f} {each.currency}" for each in excess if each.confirmed]


class FirstWrite(hooks.Injector):
    """Gives the first write one of the drill's faults."""

    def __init__(self, fault):
        self.fault = fault
        self.truth = None

    def sending(self, span, faults):
        if self.fault and span.attributes["twice.request.role"] in ("effect", "presumed"):
            assert self.fault in faults
            fault, self.fault = self.fault, None
            return fault
        return None

    def struck(self, span, outcome, provider_id):
        self.truth = outcome
