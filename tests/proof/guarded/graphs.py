"""Random graphs whose nodes send the very same on every lap, in every task and in every turn."""

import asyncio
import random
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Annotated
from uuid import uuid4

from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode

import twice
from tests.bench import RETRY
from tests.proof.graphs import Maker, State
from tests.proof.guarded import clients

# The running call: its work's label, and a mark of its own.
CALL = ContextVar("call")
_WORDS = ("broken", "late", "scratched", "wrong", "unwanted", "damp", "dented", "faded")


class Asking(State):
    messages: list


class PayingMaker(Maker):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.shapes += [self.own_loop, self.tools]
        # By each node that loops to itself, what it writes.
        self.own_loops = {}

    def own_loop(self, builder, after, depth):
        def count(state):
            return {"laps": {name: (state["laps"].get(name, 0) + 1) % 3}}

        name = self.step(builder, after, update=count, questions=self.random.randint(0, 1))
        out = self.node(builder)
        builder.add_conditional_edges(name, lambda s: name if s["laps"][name] else out, [name, out])
        self.own_loops[name] = count
        return out

    def tools(self, builder, after, depth):
        """A ToolNode, whose calls have new ids each time that they are asked for."""
        tools = [self.tool(is_mail) for is_mail in (False, True)[: self.random.randint(1, 2)]]

        def ask(state):
            calls = [{"name": tool.name, "args": {}, "id": uuid4().hex} for tool in tools]
            return {"messages": [AIMessage("", tool_calls=calls)]}

        inner = StateGraph(Asking).add_node(ask).add_edge(START, "ask").add_edge("ask", "tools")
        retry = RETRY if self.random.random() < 0.4 else None
        inner.add_node(ToolNode(tools, handle_tool_errors=False), retry_policy=retry)
        builder.add_node(name := f"sub{next(self.numbers)}", inner.compile()).add_edge(after, name)
        return name

    def tool(self, is_mail):
        name = f"n{next(self.numbers)}"
        action = self.action(name, self.sender(is_mail), self.random.randint(0, 1) * (not is_mail))

        def run(state: Annotated[dict, InjectedState]):
            return action(state)

        async def arun(state: Annotated[dict, InjectedState]):
            return await action(state)

        return StructuredTool.from_function(run, arun, name, "Refunds.")

    def uneven_fan_in(self, builder, after):
        """Its node rightly runs twice, and the longer path tells it which run it is."""
        longer = self.step(builder, self.step(builder, after), update=lambda _: marked(1))
        twice_reached = self.step(
            builder, longer, update=lambda state: marked(0) if state["laps"].get(longer) else {}
        )
        builder.add_edge(self.step(builder, after), twice_reached).add_edge(twice_reached, END)

        def marked(mark):
            return {"laps": {longer: mark}}

    def sender(self, is_mail=None):
        dice, diary, provider = self.random, self.diary, self.bench.provider
        known = clients.ASYNC if self.is_async else clients.SYNC
        client = dice.choice([each for each in known if is_mail in (None, each == "mail")])
        calls = dice.choice([0, 1, 1, 1, 2])
        style = dice.choice([_in_turn, _in_turn, _persisting, _going_on])
        values = {"charge": f"ch_{dice.choice(['7001', '7002', '7003'])}", "amount": 4200}
        has_key, is_declared, is_stamped, is_reworded = (dice.random() < 0.2 for _ in range(4))
        has_key &= client not in ("mail", "MCP")
        # Stripe refuses a known key with other content. Reworded mails of a batch are others.
        is_stamped &= not has_key
        is_reworded &= not has_key and client != "mail"
        is_safe = (has_key or client.startswith("stripe")) and not (is_stamped or is_reworded)

        @contextmanager
        def calling(label, nth):
            fresh = {"metadata": {"trace_id": str(uuid4())}} if is_stamped else {}
            if is_reworded:
                words = random.Random(f"words {self.seed} {len(diary.entries())}")
                fresh["reason"] = f"It came {' and '.join(words.sample(_WORDS, 3))}."
            key = f"{label} #{nth}" if has_key else None
            CALL.set(call := f"{label}|{uuid4().hex}")
            diary.add(calling=call, reason=fresh.get("reason"))
            try:
                with twice.effect("refund", values["charge"]) if is_declared else nullcontext():
                    yield provider, values | fresh, call, key
            except twice.OutcomeUnknown as error:
                diary.add(held=error.claim.key, of=label, was_safe=is_safe)
                raise

        async def asend(label):
            async def pay(nth):
                with calling(label, nth) as call:
                    sent = known[client](*call)
                    return await sent if asyncio.iscoroutine(sent) else sent

            label = f"{self.meaning} {label}"
            diary.add(wants=calls, of=label, client=client)
            is_alone = calls == 1 and style is _in_turn
            diary.add(got=[await pay(0)] if is_alone else await style(pay, calls), of=label)

        def send(label):
            # With a sync client it never waits.
            next(asend(label).__await__(), None)

        return asend if self.is_async else send


async def _in_turn(pay, calls):
    return [await pay(nth) for nth in range(calls)]


async def _persisting(pay, calls):
    """Each has a retry loop of the app's own."""

    async def persist(nth):
        for left in (1, 0):
            try:
                return await pay(nth)
            except clients.FAILURES:
                if not left:
                    raise
        raise AssertionError

    return await _in_turn(persist, calls)


async def _going_on(pay, calls):
    """The next is sent though the one before it has failed."""
    ids, errors = [], []
    for nth in range(calls):
        try:
            ids.append(await pay(nth))
        except (*clients.FAILURES, twice.OutcomeUnknown) as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return ids
