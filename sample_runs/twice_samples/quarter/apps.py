"""A support app that never had Twice, driven by a script in place of a model."""

import json
import sqlite3
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import count
from typing import Any, Literal, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, before_model, wrap_tool_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt

from twice_samples.quarter.shop import Fate, Order, ProviderError, Shop
from twice_samples.quarter.style import Style


@dataclass(frozen=True)
class Step:
    """One refund that the model asks for."""

    amount: Decimal
    reason: str = "arrived damaged"
    fate: Fate = "paid"
    # What the approver does, or the amount that they make of it. None if nobody is asked.
    answer: Literal["approve", "reject", "wait"] | Decimal | None = None
    approver: str = ""


class _Saver(SqliteSaver):
    """Dates each checkpoint by the shop's clock."""

    shop: Shop

    def put(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        self.shop.wait(seconds=1)
        checkpoint["ts"] = self.shop.now.isoformat()
        return super().put(config, checkpoint, metadata, new_versions)


class _Model(BaseChatModel):
    replies: Any

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, *tools: Any, **options: Any) -> Any:
        return self

    def _generate(self, *messages: Any, **options: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self.replies.popleft())])


class App:
    def __init__(self, shop: Shop, style: Style, database: sqlite3.Connection) -> None:
        self._shop, self._style = shop, style
        self._replies: deque[AIMessage] = deque()
        self._steps: deque[Step] = deque()
        self._calls = count(1)
        self._gated: set[str | None] = set()
        saver = _Saver(database)
        saver.shop = shop
        self._graph = (self._plain if style.shape == "plain-graph" else self._agent)(saver)

    def talk(self, thread: str, order: Order, text: str, steps: Sequence[Step] = ()) -> None:
        """One message from a customer, and all that follows. A run that raises is begun again."""
        self._order = order
        self._steps.clear()
        self._steps.extend(steps)
        while True:
            with suppress(ProviderError):
                self._run({"configurable": {"thread_id": thread}}, self._begin(text))
            if not self._steps or self._steps[0].answer == "wait":
                return

    def _run(self, config: Any, given: Any) -> None:
        while "__interrupt__" in self._graph.invoke(given, config, durability="sync"):
            if self._steps[0].answer == "wait":
                return
            self._shop.wait(minutes=40)
            given = Command(resume=self._answer(self._steps[0]))

    def _begin(self, text: str) -> dict[str, Any]:
        style, order = self._style, self._order
        if style.shape == "plain-graph":
            asked = self._arguments(self._steps[0]) if self._steps else {}
            return {"message": text, "customer_id": order.customer, "request": asked}
        replies = [self._call("look_up_order", {"order_id": order.id})]
        for step in self._steps:
            if step.answer and style.gate == "own-tool":
                replies.append(self._call("request_approval", self._arguments(step)))
                if step.answer == "reject":
                    continue
            edited = step.answer if style.gate == "own-tool" else None
            replies.append(self._call(style.tool, self._arguments(step, edited)))
            if step.answer:
                self._gated.add(replies[-1].tool_calls[0]["id"])
        replies.append(AIMessage("That is all done. Is there anything else?"))
        if style.shape == "nested":
            handed = self._call("refund_desk", {"request": text})
            replies = [handed, *replies, AIMessage("Our refund desk has dealt with it.")]
        self._replies.clear()
        self._replies.extend(replies)
        return {"messages": [{"role": "user", "content": text}]}

    def _call(self, tool: str, arguments: dict[str, Any]) -> AIMessage:
        call = {"name": tool, "args": arguments, "id": f"call_{next(self._calls):06}"}
        return AIMessage("", tool_calls=[call])

    def _arguments(self, step: Step, edited: object = None) -> dict[str, Any]:
        style, order = self._style, self._order
        amount = edited if isinstance(edited, Decimal) else step.amount
        written = {"float": float(amount), "text": str(amount)}
        return {
            style.reference: order.charge if style.reference.startswith("charge") else order.id,
            style.amount: written.get(style.units, int(amount * order.cents)),
            **({"currency": order.currency} if style.names_currency else {}),
            "reason": step.reason,
        }

    def _answer(self, step: Step) -> dict[str, Any]:
        style, arguments = self._style, self._arguments(step, step.answer)
        is_edit, is_no = isinstance(step.answer, Decimal), step.answer == "reject"
        if style.gate != "middleware" or style.shape == "plain-graph":
            edit = {style.amount: arguments[style.amount]} if is_edit else {}
            return {"approved": not is_no, "by": step.approver, **edit}
        decision: dict[str, Any] = {"type": "edit" if is_edit else step.answer}
        if is_edit:
            decision["edited_action"] = {"name": style.tool, "args": arguments}
        if is_no:
            self._steps.popleft()
        return {"decisions": [decision], "reviewer": step.approver}

    def _ask(self, **arguments: Any) -> Any:
        answer = interrupt({"question": "May this be refunded?", **arguments})
        if not answer["approved"]:
            self._steps.popleft()
        return answer

    def _refund(self, **arguments: Any) -> str:
        style, order = self._style, self._order
        is_asked_here = style.gate == "in-tool" and style.shape != "plain-graph"
        if is_asked_here and self._steps[0].answer and not self._ask(**arguments)["approved"]:
            return "A supervisor said no."
        step = self._steps.popleft()
        amount = step.answer if isinstance(step.answer, Decimal) else step.amount
        try:
            id = self._shop.refund(order, amount, step.fate).id
        except ProviderError as error:
            if style.failure == "text":
                return f"Sorry, that did not work. {error}."
            if style.failure == "json":
                return json.dumps({"status": "failed", "message": str(error)})
            raise
        said = f"Refunded {amount} {order.currency} to the customer's card"
        return {
            "json": json.dumps({"refund_id": id, "status": "succeeded"}),
            "wrapped": str({"ok": True, "data": {"id": id, "amount": int(amount * order.cents)}}),
            "prose": f"{said} (reference {id}).",
            "prose-with-no-id": f"{said}.",
        }[style.result]

    def _look_up(self, order_id: str) -> str:
        order = self._order
        ids = {"order_id": order_id, "customer_id": order.customer, "charge_id": order.charge}
        return json.dumps({**ids, "total": str(order.total), "currency": order.currency})

    def _agent(self, saver: _Saver) -> Any:
        style, model = self._style, _Model(replies=self._replies)
        tools = [
            _tool("look_up_order", self._look_up),
            _tool("request_approval", self._ask),
            _tool(style.tool, self._refund),
        ]
        middleware: list[Any] = [_forget] * (style.shape == "pruned")
        middleware += [_catch] * (style.failure == "caught")
        if style.gate == "middleware":
            gate: Any = {
                "allowed_decisions": ["approve", "edit", "reject"],
                "when": lambda request: request.tool_call["id"] in self._gated,
            }
            middleware.append(HumanInTheLoopMiddleware({style.tool: gate}))
        if style.shape != "nested":
            return create_agent(model, tools, middleware=middleware, checkpointer=saver)
        inner = create_agent(model, tools, middleware=middleware)

        def desk(request: str) -> Any:
            asked: Any = {"messages": [{"role": "user", "content": request}]}
            return inner.invoke(asked)["messages"][-1].content

        return create_agent(model, [_tool("refund_desk", desk)], checkpointer=saver)

    def _plain(self, saver: _Saver) -> Any:
        def review(state: _Ticket) -> Command[Any]:
            if not state["request"]:
                return Command(goto=END)
            if not (step := self._steps[0]).answer:
                return Command(goto="execute")
            goto = "execute" if self._ask(**state["request"])["approved"] else END
            return Command(goto=goto, update={"request": self._arguments(step, step.answer)})

        def execute(state: _Ticket) -> _Ticket:
            return {"refund_result": self._refund(**state["request"])}

        graph = StateGraph(_Ticket).add_node(review).add_node(execute).add_edge(START, "review")
        return graph.compile(saver)


class _Ticket(TypedDict, total=False):
    message: str
    customer_id: str
    request: dict[str, Any]
    refund_result: str


def _tool(name: str, function: Any) -> StructuredTool:
    schema = {"type": "object", "properties": {}}
    return StructuredTool(name=name, description=name, func=function, args_schema=schema)


@wrap_tool_call
def _catch(request: Any, handler: Any) -> Any:
    try:
        return handler(request)
    except ProviderError as error:
        return ToolMessage(str(error), tool_call_id=request.tool_call["id"], status="error")


@before_model
def _forget(state: Any, runtime: Any) -> dict[str, Any]:
    return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][:-1]]}
