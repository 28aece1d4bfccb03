"""One thread with many requests, in each shape, audited with the provider's log at two sizes."""

from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import count
from pathlib import Path
from typing import Literal, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.types import RetryPolicy

import twice
from benchmarks.cases import Cases
from benchmarks.commands import cost
from benchmarks.results import Row
from benchmarks.workload import TWICE, audit_json
from twice_samples.client import Client
from twice_samples.provider import Provider
from twice_samples.recording import PROVIDER_LOG, recording

Send = Callable[[Client, int], object]
# Where they are sent: in one execution, in two of one work, or one on each lap or attempt.
Spread = Literal["node", "re-run", "laps", "attempts"]

PRICE = Decimal("42.00")


def _declared(client: Client, subject: str, key: str | None, amount: Decimal = PRICE) -> None:
    with twice.effect("refund", subject, key=key, amount=amount, currency="USD"):
        client.refund(subject, amount, "USD", key)


SHAPES: dict[str, tuple[Spread, Send]] = {
    "one node": ("node", lambda client, n: client.refund(f"order-{n}", PRICE, "USD")),
    "a re-run of equal requests": ("re-run", lambda client, _: client.refund("o", PRICE, "USD")),
    "declared and keyed laps": ("laps", lambda client, n: _declared(client, f"o-{n}", f"k-{n}")),
    "retries of one effect": ("attempts", lambda client, _: _declared(client, "o", None)),
    "one key": ("laps", lambda client, _: client.refund("o", PRICE, "USD", "k")),
    "changing keys and amounts": ("node", lambda c, n: _declared(c, "o", f"k-{n}", PRICE + n)),
}


class State(TypedDict):
    sent: int


def many_requests(cases: Cases) -> Iterator[Row]:
    most = cases.largest * 12 // 100
    for shape in SHAPES:
        few, many = (_audit_seconds(cases.folder, shape, size) for size in (most // 10, most))
        yield Row(
            f"One thread with {most:,} requests: {shape}",
            f"{many:.1f} s",
            f"at {most // 10:,}, {few:.1f} s",
            many / few,
            "{:.1f} times as long",
            required=12,
        )


def _audit_seconds(parent: Path, shape: str, requests: int) -> float:
    folder = parent / f"{shape} {requests}"
    paid = record(folder, shape, requests)
    seconds = cost(TWICE, "audit", folder, "--fail-on=never").seconds
    effects = audit_json(str(folder))["effects"]
    assert sum(effect["delivered"]["max"] for effect in effects) == paid
    return seconds


def record(folder: Path, shape: str, requests: int) -> int:
    """Returns how many refunds the provider paid."""
    spread, send = SHAPES[shape]
    at_a_time = {"node": requests, "re-run": requests // 2}.get(spread, 1)
    numbers = count(1)

    def pay(state: State) -> State:
        for _ in range(at_a_time):
            send(provider.client, sent := next(numbers))
        if sent < requests and spread != "laps":
            raise ConnectionError
        return {"sent": sent}

    policy = RetryPolicy(max_attempts=requests, initial_interval=0, backoff_factor=1, jitter=False)
    graph = StateGraph(State).add_node(pay, retry_policy=policy).add_edge(START, "pay")
    graph.add_conditional_edges("pay", lambda state: "pay" if state["sent"] < requests else END)
    config = {"configurable": {"thread_id": "t"}, "recursion_limit": requests + 2}
    with recording(folder, provider_log=True) as saver, Provider(folder / PROVIDER_LOG) as provider:
        saver.conn.execute("PRAGMA synchronous = OFF")
        graph.compile(saver).invoke({"sent": 0}, config)
        return sum(request.outcome == "applied" for request in provider.received)
