"""Calls to a real MCP server, and the audit against what that server did."""

import asyncio
import os
import sys
from pathlib import Path

import pytest
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command, interrupt
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from tests.bench import RETRY, chain, config
from tests.instrumentation.capture.repeats import counts, gaps, gated, overpaid
from tests.instrumentation.capture.wire import free_port, serving

BANK = str(Path(__file__).with_name("bank.py"))


def refund(order, amount=42.5):
    return "refund", {"order_id": order, "amount": amount, "currency": "USD"}


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    calls, port = tmp_path_factory.mktemp("bank") / "calls", free_port()
    with serving([sys.executable, BANK, calls, str(port)], port):
        yield calls, f"http://127.0.0.1:{port}/mcp"


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_each_call_counts_once(bench, bank, strike, transport):
    """One session serves several threads, as it does in an app."""
    calls, url = bank
    above = {
        "twice": refund(f"{transport}-1"),
        "declined": refund(f"{transport}-2", 500.0),
        "read": ("refund_options", {"order_id": "A-3"}),
        "idempotent": ("close", {"order_id": "A-4"}),
    }

    async def drive(session, saver):
        async def gate(state):
            await session.call_tool(*above[state["item"]])
            interrupt("approve?")

        async def pay(state):
            await session.call_tool(*refund(f"{transport}-{state['item']}"))

        for name in above:
            for given in ({"item": name}, Command(resume="yes")):
                await chain(gate).compile(saver).ainvoke(given, config(name))
        for fault in ("refused", "response-lost"):
            strike(fault)
            graph = chain(pay, retry_policy=RETRY).compile(saver)
            await graph.ainvoke({"item": fault}, config(fault))

    async def run():
        child = StdioServerParameters(
            command=sys.executable, args=[BANK, str(calls)], env=dict(os.environ)
        )
        way = (
            stdio_client(child, sys.__stderr__)
            if transport == "stdio"
            else streamable_http_client(url)
        )
        async with (
            way as streams,
            ClientSession(*streams[:2]) as session,
            AsyncSqliteSaver.from_conn_string(str(bench.database)) as saver,
        ):
            await session.initialize()
            await session.list_tools()
            await drive(session, saver)

    asyncio.run(run())
    done = calls.read_text().split()
    twice = bench.audit("twice")
    assert (done.count(f"{transport}-1"), counts(twice), gaps(twice)) == (2, [(2, 2)], [])
    assert overpaid(twice) == ["42.50 USD"]
    place = "MCP /bank" if transport == "stdio" else "POST 127.0.0.1/mcp"
    assert twice.report.effects[0].route == f"{place}#tools/call/refund"
    assert (done.count(f"{transport}-2"), counts(bench.audit("declined"))) == (0, [(0, 0)])
    assert [bench.audit(name).verdict for name in ("read", "idempotent")] == ["clean"] * 2
    for fault, times, counted in (("refused", 1, (1, 1)), ("response-lost", 2, (1, 2))):
        assert (done.count(f"{transport}-{fault}"), counts(bench.audit(fault))) == (
            times,
            [counted],
        )


def test_a_session_for_each_call_adds_nothing(bench, bank):
    async def pay():
        async with (
            streamable_http_client(bank[1]) as streams,
            ClientSession(*streams[:2]) as session,
        ):
            await session.initialize()
            await session.call_tool(*refund("own-1"))

    result = gated(bench, pay)
    assert (counts(result), gaps(result)) == ([(2, 2)], [])
