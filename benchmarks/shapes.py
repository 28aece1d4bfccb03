"""Graphs of the shapes that apps have, and large databases of their threads."""

import json
import operator
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, Send, interrupt

from benchmarks.seed import THREADS
from twice_audit.cases import FILE_NAME
from twice_samples.recording import CHECKPOINTS

Shape = Callable[[SqliteSaver], CompiledStateGraph]
# Copies differ in the digits after it. Every id keeps its length, as msgpack states that.
_SERIES = "series-0000"


class Claim(TypedDict, total=False):
    order: str
    score: int
    is_approved: bool
    events: Annotated[list[str], operator.add]


def _steps(*names: str) -> list[tuple[str, Callable[[Claim], Claim]]]:
    def step(name: str) -> Callable[[Claim], Claim]:
        return lambda state: {"score": len(name), "events": [f"{name} {state['order']}"]}

    return [(name, _gate if name == "gate" else step(name)) for name in names]


def _gate(state: Claim) -> Claim:
    return {"is_approved": interrupt({"order": state["order"]}), "events": ["answered"]}


def gated(saver: SqliteSaver) -> CompiledStateGraph:
    steps = _steps("intake", "assess", "gate", "settle", "tell", "close")
    return StateGraph(Claim).add_sequence(steps).add_edge(START, "intake").compile(saver)


def nested(saver: SqliteSaver) -> CompiledStateGraph:
    class Check(TypedDict):
        order: str
        score: int

    checks = [(name, lambda state: {"score": state["score"] + 1}) for name in ("stock", "fraud")]
    inner = StateGraph(Check).add_sequence(checks).add_edge(START, "stock").compile()
    steps = [*_steps("intake"), ("checks", inner), *_steps("settle")]
    return StateGraph(Claim).add_sequence(steps).add_edge(START, "intake").compile(saver)


def fanned_out(saver: SqliteSaver) -> CompiledStateGraph:
    def items(state: Claim) -> list[Send]:
        return [Send("inspect", {"order": f"{state['order']}/{item}"}) for item in range(4)]

    graph = StateGraph(Claim).add_sequence(_steps("intake")).add_edge(START, "intake")
    graph.add_node("inspect", lambda item: {"events": [f"inspect {item['order']}"]})
    graph.add_sequence(_steps("settle")).add_edge("inspect", "settle")
    return graph.add_conditional_edges("intake", items).compile(saver)


class _Model(BaseChatModel):
    """In each turn it looks the order up, refunds it if it is asked to, and says so."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, *tools: Any, **options: Any) -> Any:
        return self

    def _generate(self, messages: Any, *rest: Any, **options: Any) -> ChatResult:
        turn = max(place for place, each in enumerate(messages) if each.type == "human")
        said, order = messages[turn].content, messages[turn].content.split()[-1]
        calls = [("look_up_order", {}), *[("issue_refund", {"amount": 42.5})] * ("refund" in said)]
        asked = [
            {"name": tool, "args": {"order_id": order, **more}, "id": f"call-{order}-{tool}"}
            for tool, more in calls[(len(messages) - turn) // 2 :][:1]
        ]
        answer = "Your refund is on its way." if "refund" in said else "It has been sent."
        reply = AIMessage("" if asked else answer, tool_calls=asked)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def agent(saver: SqliteSaver) -> CompiledStateGraph:
    def look_up_order(order_id: str) -> str:
        """The order's total."""
        return json.dumps({"order_id": order_id, "total": "42.50", "currency": "USD"})

    def issue_refund(order_id: str, amount: float) -> str:
        """Pay an order back."""
        return json.dumps({"refund_id": f"re_{order_id}", "status": "succeeded"})

    return create_agent(_Model(), [look_up_order, issue_refund], checkpointer=saver)


def long_agent(saver: SqliteSaver) -> CompiledStateGraph:
    return agent(saver)


_REFUND = "It came broken. Please refund order"
# What the customer says in each turn.
_TURNS = {agent: [_REFUND], long_agent: ["Where is my order", _REFUND]}


def record(folder: Path, shape: Shape) -> None:
    """A case of 100 real threads."""
    folder.mkdir()
    (folder / FILE_NAME).write_text(f'[evidence]\ncheckpoints = ["{CHECKPOINTS}"]\n')
    with SqliteSaver.from_conn_string(str(folder / CHECKPOINTS)) as saver:
        saver.conn.execute("PRAGMA synchronous = OFF")
        graph = shape(saver)
        for number in range(THREADS):
            order = f"{_SERIES}-{number:02}"
            config: Any = {"configurable": {"thread_id": f"thread-{order}"}}
            said = (
                {"role": "user", "content": f"{each} {order}"} for each in _TURNS.get(shape, ())
            )
            for given in [{"messages": [each]} for each in said] or [{"order": order}]:
                if "__interrupt__" in graph.invoke(given, config, durability="sync"):
                    graph.invoke(Command(resume=True), config, durability="sync")


def add_copies(database: Path, series: str, names: list[str]) -> None:
    """Of all its rows, with each of the names wherever they have `series`."""
    with closing(sqlite3.connect(database)) as db, db:
        for table in ("checkpoints", "writes"):
            rows = db.execute(f"SELECT * FROM {table} ORDER BY rowid").fetchall()
            insert = f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})"
            for name in names:
                db.executemany(insert, ([_renamed(c, series, name) for c in row] for row in rows))


def multiply(folder: Path, copies: int) -> None:
    names = [f"{_SERIES[:-4]}{number:04}" for number in range(1, copies)]
    add_copies(folder / CHECKPOINTS, _SERIES, names)


def _renamed(cell: object, old: str, new: str) -> object:
    if isinstance(cell, bytes):
        return cell.replace(old.encode(), new.encode())
    return cell.replace(old, new) if isinstance(cell, str) else cell
