"""Drives a random graph to its end as an operator would, on a provider with faults of its own."""

import random
from contextlib import nullcontext
from uuid import uuid4

from langgraph.types import Command

from tests.audit.runs.clocks import worker
from tests.bench import config
from tests.proof.graphs import Boom, Diary, Maker
from tests.proof.workers import Workers
from twice_samples.provider import Provider


class FlakyProvider(Provider):
    def __init__(self, seed, log):
        super().__init__(log)
        self.seed, self.seen = seed, set()

    def _receive(self, kind, body, key):
        if body.subject not in self.seen:
            self.seen.add(body.subject)
            dice = random.Random(f"provider {self.seed} {body.subject}")
            while dice.random() < 0.15:
                self.fail(body.subject, dice.choice(["503", "lost-response"]))
        return super()._receive(kind, body, key)


class Operator:
    maker = Maker
    failures = (Boom, OSError)
    # Whether it may send the input again in place of a resume.
    may_restart = True
    may_replay = True

    def __init__(self, seed, bench, *, repeatable=False, skewed=False):
        """A `repeatable` run has no kills and nothing in parallel, so it is the same each time.

        In a `skewed` one, each invocation is on a worker of its own, whose clock is wrong.
        """
        self.clocks = random.Random(f"clocks {seed}") if skewed else None
        self.random = random.Random(f"operator {seed}")
        self.bench = bench
        self.diary = Diary(bench.folder / "diary.txt")
        self.is_async = self.random.random() < 0.4
        self.kills = self.random.random() < 0.3 and not repeatable
        self.durability = self.random.choice(["sync", "async", "exit"])
        options = {"is_async": self.is_async, "kills": self.kills, "parallel": not repeatable}
        # Compiling is most of a small run's cost, so it is done once.
        self.made = self.maker(seed, bench, self.diary, **options)
        graph = self.made.graph().compile()
        self.builder = lambda saver: graph.copy({"checkpointer": saver})
        # What each invocation returned or raised.
        self.results = []
        self.workers = Workers(self.call)

    def run(self, when_parked=lambda: None):
        try:
            self.turns(when_parked)
        finally:
            self.workers.retire()

    def turns(self, when_parked):
        self.turn(1, when_parked)
        if self.random.random() < 0.25 and self.may_replay:
            states = [state for state in self.bench.history(self.builder) if state.next]
            if states:
                at = self.random.choice(states).config["configurable"]["checkpoint_id"]
                self.finish(1, self.invoke("replay", None, at), when_parked)
        if self.random.random() < 0.25:
            self.turn(2, when_parked)

    def turn(self, number, when_parked):
        self.finish(number, self.invoke("input", self.input(number)), when_parked)

    def input(self, turn):
        return {"turn": turn, "laps": {"reset": True}}

    def finish(self, turn, ending, when_parked):
        restarts = 0
        while ending != "finished":
            with self.bench.graph(self.builder) as graph:
                state = graph.get_state(config())
            begun = state.created_at and (state.tasks or state.values.get("turn") == turn)
            if ending == "killed" and begun and not state.tasks:
                return
            if not begun or (self.may_restart and not restarts and self.random.random() < 0.08):
                restarts += 1
                ending = self.restart(turn, ending)
                continue
            when_parked()
            waiting = [each.id for each in state.interrupts] if ending == "interrupted" else []
            answered = waiting[:1] if self.random.random() < 0.5 else waiting
            answer = Command(resume=dict.fromkeys(answered, "yes")) if answered else None
            ending = self.invoke("resume", answer)

    def restart(self, turn, ending):
        return self.invoke("restart", self.input(turn))

    def invoke(self, action, input, at=None):
        assert len(self.results) < 400, "the graph does not end"
        self.diary.add(action=action)
        # Two workers may write in the diary at once.
        by = uuid4().hex
        off = self.clocks and self.clocks.uniform(-300, 300)
        with worker(self.bench, off, ids=False) if off else nullcontext():
            if not self.kills:
                self.call(by, input, at, self.made.meaning)
            elif not self.workers.ask(by, input, at, self.made.meaning):
                self.diary.add(by=by, ending="killed", result=None)
        # Once, a new process takes over with no kill.
        if off or len(self.results) == 2:
            self.workers.retire()
        last = next(entry for entry in reversed(self.diary.entries()) if entry.get("by") == by)
        self.results.append(last["result"])
        return last["ending"]

    def call(self, by, input, at, meaning):
        self.made.meaning = meaning
        invoke = self.bench.ainvoke if self.is_async else self.bench.invoke
        try:
            result = invoke(self.builder, input, at=at, durability=self.durability)
        except self.failures as error:
            self.diary.add(by=by, ending="failed", result=type(error).__name__)
        else:
            asked = [each.value for each in result.pop("__interrupt__", ())]
            ending = "interrupted" if asked else "finished"
            self.diary.add(by=by, ending=ending, result=[result, asked])
