"""An app that declares nothing: a flow with a gate, and an agent. A job scripts what they do."""

import asyncio
import itertools
import json
import operator
import signal
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property
from typing import Any, NamedTuple, TypedDict

from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, RetryPolicy, Send, interrupt
from sqlalchemy.util import await_only, greenlet_spawn

from tests.bench import die, in_child
from tests.proof.undeclared.dialects import MEMOS, Payment
from twice import hooks

RETRY = RetryPolicy(max_attempts=4, initial_interval=0, jitter=False, retry_on=OSError)


class Crash(Exception):
    """No policy retries it."""


class Try(NamedTuple):
    payment: Payment
    start: int
    end: int
    # By the receiver's own count.
    arrived: int
    fault: str | None


class Flow(TypedDict, total=False):
    request: dict[str, Any]


class Saver(SqliteSaver):
    """For async graphs too. It has no thread of its own, so a forked process can go on with it."""

    async def aget_tuple(self, *given):
        return self.get_tuple(*given)

    async def aput(self, *given):
        return self.put(*given)

    async def aput_writes(self, *given, **named):
        return self.put_writes(*given, **named)


class Killer(hooks.Injector):
    """Kills the process when its write has arrived, and the app has not heard."""

    def sending(self, span, faults):
        return "killed" if span.attributes["twice.request.role"] != "read" else None

    def struck(self, span, outcome, provider_id):
        die()


def nothing():
    pass


class App:
    def __init__(self, channel, dialect, checkpointer):
        self.channel, self.dialect, self._checkpointer = channel, dialect, checkpointer
        self.dice = dialect.dice
        # By the job that is running: its threads, and what it really sent.
        self.job = None
        self.threads, self.tries = defaultdict(list), defaultdict(list)
        self._numbers = itertools.count(1)

    def thread(self):
        self.threads[self.job].append(name := f"thread-{next(self._numbers)}")
        return name

    def pay(self, payment, fault=None):
        before, start = self.channel.arrived(), time.time_ns()
        try:
            self.channel.write(payment, fault)
        finally:
            end, arrived = time.time_ns(), self.channel.arrived() - before
            self.tries[self.job].append(Try(payment, start, end, arrived, fault))

    def pay_beside_others(self, payment):
        """The receiver's count cannot say whose an arrival is, so `counted` checks their sum."""
        start = time.time_ns()
        self.channel.write(payment, None)
        self.tries[self.job].append(Try(payment, start, time.time_ns(), 1, None))

    @contextmanager
    def counted(self):
        before = self.channel.arrived()
        yield
        assert self.channel.arrived() - before == len(self.tries[self.job])

    def at_once(self, *actions):
        if self.dialect.is_async:
            await_only(asyncio.gather(*map(greenlet_spawn, actions)))
        else:
            with ThreadPoolExecutor(len(actions)) as pool:
                list(pool.map(operator.call, actions))

    def killed(self, payment, run, *, unheard):
        """`run` pays and then dies, in a process of its own; or dies `unheard`, as it pays."""

        def child():
            self.channel.forked()
            if unheard:
                hooks.inject(Killer())
            run()

        before, start = self.channel.arrived(), time.time_ns()
        assert in_child(child) == -signal.SIGKILL
        arrived = self.channel.arrived() - before
        self.tries[self.job].append(Try(payment, start, time.time_ns(), arrived, unheard or None))

    def run(self, request, thread=None, *, above=None, work=nothing, each=(), together=False):
        """To its end. With `above`, which runs before the question, it waits at the gate.

        With no `request` it goes on from where the thread stands.
        """
        self._script = above, work, each
        config = self._config(thread or self.thread()) | {"max_concurrency": 4 if together else 1}
        given = request and {"request": request}
        for _ in range(6):
            try:
                if "__interrupt__" not in self._invoke(self._flow, given, config):
                    return
                given = Command(resume="yes")
            except Crash:
                given = None
        raise AssertionError("the flow does not end")

    def replay(self, thread):
        """From the checkpoint before its work."""
        history = self._flow.get_state_history(self._config(thread))
        before = next(state for state in history if "work" in state.next)
        self._invoke(self._flow, None, before.config)

    def chat(self, thread, text, *steps, after=nothing):
        """The model answers with each step's calls in turn: a payment, or ("status", payment)."""
        self._steps, self._after = list(steps), after
        config = self._config(thread)
        with suppress(Crash):
            self._invoke(self._agent, {"messages": [("user", text)]}, config)
            return
        self._invoke(self._agent, None, config)

    def _invoke(self, graph, given, config):
        if self.dialect.is_async:
            return self.channel.runner.run(graph.ainvoke(given, config, durability="sync"))
        return graph.invoke(given, config, durability="sync")

    def _as_node(self, plain, turns=None):
        async def node(*given, **named):
            async with turns or nullcontext():
                return await greenlet_spawn(plain, *given, **named)

        return node if self.dialect.is_async else plain

    def _config(self, thread):
        # One task at a time, so that what arrives meanwhile is that task's.
        return {"configurable": {"thread_id": thread}, "max_concurrency": 1}

    @cached_property
    def _flow(self):
        def gate(state):
            if above := self._script[0]:
                above()
                interrupt("Go ahead?")

        def work(state):
            self._script[1]()

        def one(item):
            self._script[2][item["place"]]()

        def fan_out(state):
            return [Send("one", {"place": place}) for place in range(len(self._script[2]))] or END

        builder = StateGraph(Flow).add_node("gate", self._as_node(gate))
        builder.add_node("work", self._as_node(work), retry_policy=RETRY)
        builder.add_node("one", self._as_node(one), retry_policy=RETRY)
        builder.add_edge(START, "gate").add_edge("gate", "work")
        return builder.add_conditional_edges("work", fan_out).compile(self._checkpointer)

    @cached_property
    def _agent(self):
        meant = {}

        def call(wanted):
            if isinstance(wanted, Payment):
                memo = self.dice.choice(MEMOS[:2])
                name, args = (
                    self.channel.tool,
                    self.dialect.values(wanted, by_model=True, memo=memo),
                )
            else:
                name, args, wanted = "get_status", self.dialect.about(wanted[1]), wanted[1]
            meant[json.dumps(args)] = wanted
            return {"name": name, "args": args, "id": f"call_{next(self._numbers):08}"}

        def model(state):
            calls = [*map(call, self._steps.pop(0))] if self._steps else []
            return {"messages": [AIMessage("" if calls else "Done.", tool_calls=calls)]}

        def pay(**args):
            self.pay(meant[json.dumps(args)])
            self._after()
            return "done"

        def get_status(**args):
            self.channel.read(meant[json.dumps(args)])
            return "pending"

        # An async ToolNode makes its calls at once, whatever the config says.
        way, turns = "coroutine" if self.dialect.is_async else "func", asyncio.Lock()
        tools = [
            StructuredTool(
                name=name, args_schema={"properties": {}}, **{way: self._as_node(does, turns)}
            )
            for name, does in ((self.channel.tool, pay), ("get_status", get_status))
        ]
        builder = StateGraph(MessagesState).add_node(model)
        builder.add_node("tools", ToolNode(tools, handle_tool_errors=False), retry_policy=RETRY)
        builder.add_edge(START, "model").add_edge("tools", "model")
        return builder.add_conditional_edges("model", tools_condition).compile(self._checkpointer)
