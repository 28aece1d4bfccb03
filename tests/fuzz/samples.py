"""The evidence that is spoilt. It is kept in a file, so that a seed always gives the same inputs.

python -m tests.fuzz.samples records it anew.
"""

import json
import re
import tempfile
from contextlib import chdir, suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import cache
from pathlib import Path
from uuid import UUID

from tests.fuzz.mutations import members, zipped
from twice.formats.journal import HASH_LENGTH, HEAD, chain

FILE = Path(__file__).with_name("samples.zip")
JOURNAL = "20260101T000000Z-1-00000000.jsonl"
_OF_A_WRITE = "thread_id, checkpoint_ns, checkpoint_id, task_id, idx, channel, type"


@cache
def samples():
    return members(FILE.read_bytes())


def named(start):
    return [content for name, content in samples().items() if name.startswith(start)]


@cache
def in_postgres(url):
    """Has LangGraph save the sample's threads there, and keeps sound copies of its tables."""
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.checkpoint.sqlite import SqliteSaver

    with SqliteSaver.from_conn_string(":memory:") as source:
        source.conn.deserialize(samples()["case/checkpoints"])
        saved = sorted(source.list(None), key=lambda each: each.checkpoint["id"])
        writes = source.conn.execute(f"SELECT {_OF_A_WRITE}, value FROM writes ORDER BY rowid")
        with PostgresSaver.from_conn_string(url) as saver:
            saver.setup()
            for config, checkpoint, metadata, parent, _ in saved:
                parent = parent or {
                    "configurable": config["configurable"] | {"checkpoint_id": None}
                }
                saver.put(parent, checkpoint, metadata, checkpoint["channel_versions"])
            insert = f"INSERT INTO checkpoint_writes ({_OF_A_WRITE}, blob) VALUES ({'%s, ' * 7}%s)"
            saver.conn.cursor().executemany(insert, writes)
            for table in ("checkpoints", "checkpoint_blobs", "checkpoint_writes"):
                saver.conn.execute(f"CREATE TABLE sound_{table} AS TABLE {table}")
    return url


def chained(lines):
    """With hashes that fit, as if the recorder had written them."""
    hash, whole = b"", []
    for line in lines:
        if line.startswith(HEAD):
            hash = chain(hash, tail := line[len(HEAD) + HASH_LENGTH :])
            line = HEAD + hash + tail
        whole.append(line + b"\n")
    return b"".join(whole)


def _threads(bench):
    import sqlite3

    import numpy as np
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
    from langgraph.types import Command, interrupt

    from tests import odd_threads as odd
    from tests.bench import RETRY, chain
    from tests.closing import refund

    def gate(state):
        interrupt({"order": state["item"], "amount": 42, "currency": "USD"})

    def send(state):
        bench.send(state["item"])

    def book(state):
        with sqlite3.connect(":memory:") as books:
            books.execute("CREATE TABLE refunds (order_id, amount, currency)")
            books.execute("INSERT INTO refunds VALUES (?, 42.5, 'USD')", (state["item"],))

    def asked(id):
        arguments = {"order_id": "A-17", "amount": 42.5, "currency": "USD"}
        calls = [{"name": "issue_refund", "args": arguments, "id": id}]
        return lambda _: {"messages": [AIMessage("", tool_calls=calls)]}

    def answered(id):
        said = json.dumps({"refund_id": f"re_{id}", "status": "succeeded"})
        return lambda _: {"messages": [ToolMessage(said, tool_call_id=id, name="issue_refund")]}

    for thread in (odd.waiting, odd.forked, odd.fanned_out, odd.failed):
        thread(bench)
    refund(bench, "declared", "order-11", "lost-response")
    refund(bench, "keyed", "order-12", "lost-response", key="refund:order-12")
    bench.provider.fail("order-13", "lost-response")
    for given in ({"item": "order-13"}, Command(resume={"approved": True, "amount": 42})):
        bench.invoke(chain(gate, send, book, retry_policy=RETRY), given, "undeclared")
    talk = odd.row(model=asked("c1"), tools=answered("c1"), again=asked("c2"), more=answered("c2"))
    bench.invoke(talk, {"messages": [HumanMessage("Refund order A-17")]}, "agent")
    typed = {
        "order_id": "B-2",
        "refund": {"id": "re_9", "amount": Decimal("9.50"), "currency": "EUR"},
        "rest": [datetime.now(UTC), date.today(), timedelta(1), UUID(int=1), {1}, np.eye(2)],  # noqa: DTZ011
    }
    with suppress(ZeroDivisionError):
        bench.invoke(
            odd.row(a=lambda _: {"data": typed}, b=odd.notes("paid")), {"data": 0}, "typed"
        )


def _record():
    import sqlite3

    from opentelemetry.instrumentation.requests import RequestsInstrumentor

    import twice
    from tests.audit.other_tracers import test_files as shapes
    from tests.audit.other_tracers.conftest import run_desk
    from tests.audit.other_tracers.reading import groups_in
    from tests.audit.other_tracers.tracers import TRACERS, provider_into, trace
    from tests.audit.reconcile import exports
    from tests.audit.sources.provider_logs import test_formats as formats
    from tests.bench import Bench
    from twice_samples.provider import Provider

    def database(bench):
        with sqlite3.connect(bench.database) as connection:
            connection.executescript(
                "PRAGMA journal_mode = DELETE; PRAGMA page_size = 1024; VACUUM"
            )
        return bench.database.read_bytes()

    def placeless(content):
        return re.sub(rb'(?<=")/[\w./-]*/(?=[\w.]+\.(py|sqlite))', b"/app/", content)

    files = {}
    with Provider(log=Path("provider.csv")) as provider:
        (bench := Bench(Path.cwd(), provider)).instrument()
        _threads(bench)
        twice.uninstrument()
    lines = b"".join(path.read_bytes() for path in Path("journal").iterdir())
    files["case/journal"] = chained(placeless(lines).splitlines())
    files["case/checkpoints"] = database(bench)
    files["exports/plain.csv"] = plain = bench.log.read_bytes()

    for tracer in TRACERS:

        def run():
            RequestsInstrumentor().instrument(
                tracer_provider=provider_into(bench.folder / "traces" / "http.jsonl")
            )
            run_desk(bench)

        with Provider() as provider:
            (folder := Path(tracer).absolute()).mkdir()
            provider.fail("unguarded", "lost-response")
            trace(bench := Bench(folder, provider), run, tracer)
        files[f"traced/{tracer}"] = database(bench)
        for shape in (shapes.lines, shapes.jaeger, shapes.tempo)[: 3 if tracer[-1] == "y" else 1]:
            text = shape(groups_in(folder / "traces")).encode()
            files[f"spans/{tracer}/{shape.__name__}"] = placeless(text)

    tables = {"adyen": formats.ADYEN, "stripe": formats.STRIPE, "paypal": formats.PAYPAL}
    for name, text in {**tables, "german": formats.PAYPAL_GERMAN}.items():
        files[f"exports/{name}.csv"] = text.encode()
    files["exports/plain.json"] = formats.FILES["wrapped json"](plain.decode()).encode()
    files["exports/plain.xlsx"] = formats.FILES["xlsx"](plain.decode())
    refunds = [exports.stripe_refund(f"re_{n}", "order-11") for n in range(3)]
    events = (exports.stripe_event("refund.created", each, "key") for each in refunds)
    files["exports/refunds.json"] = exports.stripe_list(*refunds).encode()
    files["exports/events.jsonl"] = "\n".join(map(json.dumps, events)).encode()
    return files


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary, chdir(temporary):
        FILE.write_bytes(zipped(_record()))
