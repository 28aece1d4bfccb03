"""Random graphs whose nodes know, from their own state, which piece of work they are."""

import asyncio
import itertools
import json
import os
import random
import weakref
from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.types import Send, interrupt

from tests.bench import RETRY, die
from twice import _spans


def merge_laps(old, new):
    return {} if new.get("reset") else {**old, **new}


class State(TypedDict, total=False):
    turn: Annotated[int, lambda old, new: new]
    laps: Annotated[dict, merge_laps]


class Boom(Exception):
    pass


class Diary:
    """What the nodes really did, in a file so that it outlives a kill."""

    def __init__(self, path):
        # How many bytes have been read, and their entries. One value, since threads share it.
        self._known = 0, []
        # Not in a node, where Twice would rightly take it for a write that it cannot read.
        self._file = path.open("a+b", buffering=0)
        weakref.finalize(self, self._file.close)

    def add(self, **entry):
        self._file.write(json.dumps(entry).encode() + b"\n")

    def entries(self):
        start, entries = self._known
        new = os.pread(self._file.fileno(), os.fstat(self._file.fileno()).st_size - start, start)
        # A parallel node may be half-way through writing the last line.
        *whole, rest = new.split(b"\n")
        entries = entries + [json.loads(line) for line in whole]
        self._known = start + len(new) - len(rest), entries
        return entries


class Maker:
    """The same seed gives the same graph with the same faults."""

    def __init__(self, seed, bench, diary, *, is_async, kills, parallel=True):
        self.seed, self.bench, self.diary = seed, bench, diary
        self.is_async, self.kills = is_async, kills
        self.random = random.Random(f"graph {seed}")
        self.numbers = itertools.count()
        self.shapes = [self.step, self.step, self.gate, self.branch, self.loop, self.subgraph]
        self.shapes += [self.fork_and_join, self.fan_out] if parallel else []
        self.parallel = parallel
        # Goes up when input that has come before is meant anew.
        self.meaning = 1

    def graph(self, depth=0):
        builder = StateGraph(State)
        last = self.sequence(builder, START, depth)
        if self.parallel and self.random.random() < 0.2:
            self.uneven_fan_in(builder, last)
        return builder

    def sequence(self, builder, after, depth):
        for _ in range(self.random.randint(1, 2 if depth else 3)):
            shape = self.random.choice(self.shapes if depth < 2 else [self.step, self.gate])
            after = shape(builder, after, depth + 1)
        return after

    def step(self, builder, after, depth=0, **options):
        name = self.node(builder, **options)
        builder.add_edge(after, name)
        return name

    def gate(self, builder, after, depth):
        return self.step(builder, after, questions=self.random.randint(1, 2))

    def branch(self, builder, after, depth):
        after = self.step(builder, after)
        sides, merge = [self.node(builder), self.node(builder)], self.node(builder)
        builder.add_conditional_edges(after, lambda s: sides[sum(s["laps"].values()) % 2], sides)
        for side in sides:
            builder.add_edge(side, merge)
        return merge

    def loop(self, builder, after, depth):
        head = self.step(builder, after)
        laps = self.random.randint(2, 3)

        def count(state):
            return {"laps": {head: (state["laps"].get(head, 0) + 1) % laps}}

        if self.parallel and self.random.random() < 0.3:
            # It reads the lap before the loop's tail counts it on.
            self.step(builder, head, questions=0)
        tail = self.step(builder, self.sequence(builder, head, depth), update=count)
        out = self.node(builder)
        builder.add_conditional_edges(tail, lambda s: head if s["laps"][head] else out, [head, out])
        return out

    def subgraph(self, builder, after, depth):
        inner = self.graph(depth).compile()
        name = f"sub{next(self.numbers)}"
        called = self.random.random() < 0.5

        def call(state):
            return inner.invoke(state)

        async def acall(state):
            return await inner.ainvoke(state)

        action = (acall if self.is_async else call) if called else inner
        builder.add_node(name, action, retry_policy=RETRY if self.random.random() < 0.4 else None)
        builder.add_edge(after, name)
        return name

    def fork_and_join(self, builder, after, depth):
        ends = [self.step(builder, after), self.gate(builder, self.step(builder, after), depth)]
        if self.random.random() < 0.5:
            ends.append(self.random.choice([self.gate, self.subgraph])(builder, after, 2))
        join = self.node(builder)
        builder.add_edge(ends, join)
        return join

    def fan_out(self, builder, after, depth):
        after = self.step(builder, after)
        worker = self.node(builder, questions=self.random.randint(0, 1))
        items = range(self.random.randint(2, 3))
        builder.add_conditional_edges(
            after, lambda s: [Send(worker, {**s, "item": item}) for item in items], [worker]
        )
        return self.step(builder, worker)

    def uneven_fan_in(self, builder, after):
        twice_reached = self.step(builder, self.step(builder, self.step(builder, after)))
        builder.add_edge(self.step(builder, after), twice_reached)
        builder.add_edge(twice_reached, END)

    def sender(self):
        """What a node sends, given its label. In an async graph it may be async."""
        send = self.random.choice([None, self.bench.pay, self.bench.pay, self.bench.send])
        keyed = self.random.random() < 0.4
        return lambda label: send and send(label, key=f"key {label}" if keyed else None)

    def node(self, builder, questions=0, update=lambda state: {}):
        name = f"n{next(self.numbers)}"
        action = self.action(name, self.sender(), questions, update)
        retry = RETRY if self.random.random() < 0.4 else None
        builder.add_node(name, action, retry_policy=retry)
        return name

    def action(self, name, send, questions=0, update=lambda state: {}):
        def begin(state):
            laps = sorted(item for item in state["laps"].items() if item[1])
            label = f"turn {state['turn']} {name} {laps} {state.get('item', '')}".strip()
            run = sum(entry.get("label") == label for entry in self.diary.entries())
            span = _spans.enclosing("execution")
            self.diary.add(label=label, span=span and span.id)
            fault = self.fault(label, run)
            fault("before")
            return label, fault

        def end(state, fault):
            fault("after")
            for question in range(questions):
                interrupt(question)
            return update(state)

        def work(state):
            label, fault = begin(state)
            send(label)
            return end(state, fault)

        async def awork(state):
            await asyncio.sleep(0)
            label, fault = begin(state)
            if asyncio.iscoroutine(sending := send(label)):
                await sending
            return end(state, fault)

        return awork if self.is_async else work

    def fault(self, label, run):
        dice = random.Random(f"fault {self.seed} {label} {run}")
        when = (
            dice.choice(["before", "after", "after"]) if run < 3 and dice.random() < 0.15 else None
        )
        kill = self.kills and dice.random() < 0.6

        def strike(now):
            if now == when and kill:
                die()
            if now == when:
                raise Boom(label)

        return strike
