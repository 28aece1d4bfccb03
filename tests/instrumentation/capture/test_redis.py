"""Writes to a real Redis, and the audit against what it then holds."""

import json
import time
from uuid import uuid4

import pytest
import redis
import redis.asyncio
from langgraph.cache.redis import RedisCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.bench import RETRY, chain, config
from tests.instrumentation.capture.repeats import counts, gaps, gated, overpaid
from tests.instrumentation.capture.wire import Journal

REFUND = {"order_id": "A-17", "amount": "42.00", "currency": "USD", "email": "ann@example.com"}
JOB = json.dumps(REFUND)
PUSH = "return redis.call('rpush', KEYS[1], ARGV[1])"
PUSH_ONCE = f"if redis.call('setnx', KEYS[2], 1) == 1 then {PUSH} end return 0"


@pytest.fixture
def client(redis_port):
    with redis.Redis("127.0.0.1", redis_port, retry=Retry(NoBackoff(), 0)) as client:
        client.flushall()
        client.script_flush()
        yield client


def piped(client, transaction):
    client.pipeline(transaction).get("a").rpush("refunds", JOB).set("last", "A-17").execute()


@pytest.mark.parametrize(
    "write",
    [
        lambda client: client.rpush("refunds", JOB),
        lambda client: client.xadd("refunds", REFUND, maxlen=1000),
        lambda client: piped(client, True),
        lambda client: piped(client, False),
        lambda client: client.register_script(PUSH)(["refunds"], [JOB]),
    ],
    ids=["rpush", "xadd", "multi", "pipeline", "script"],
)
def test_what_adds_counts_each_time(bench, client, write):
    result = gated(bench, lambda: write(client))
    held = client.xlen("refunds") if client.type("refunds") == b"stream" else client.llen("refunds")
    assert (counts(result)[-1], overpaid(result), gaps(result)) == ((held, held), ["42.00 USD"], [])
    assert (
        gated(bench, lambda: client.rpush("other", "B-9"), "below", below=True).verdict == "clean"
    )
    assert "SET ... NX" in result.finding("duplicate-effect").fix
    assert "example.com" not in Journal(bench.folder / "journal").text


def test_async_commands_and_pipelines(bench, client, redis_port):
    async def write():
        async with redis.asyncio.Redis(host="127.0.0.1", port=redis_port) as other:
            await other.publish("shipped", "order-7")
            await other.pipeline().incrbyfloat("user:annsmith:balance", 9.5).execute()

    result = gated(bench, write)
    assert (client.get("user:annsmith:balance"), gaps(result)) == (b"19", [])
    assert counts(result) == [(2, 2), (2, 2)]
    assert overpaid(result) == ["9.50 XXX"]
    assert "annsmith" not in Journal(bench.folder / "journal").text


def test_a_job_with_a_new_id_an_allowance_and_a_balance_in_a_currency(bench, client):
    def queue():
        client.zadd("due", {json.dumps({**REFUND, "id": str(uuid4())}): time.time()})

    queued = gated(bench, queue)
    bought = gated(bench, lambda: client.incrby("quota:u17", 100), "bought")
    credited = gated(bench, lambda: client.incrbyfloat("balance:u17:EUR", 9.5), "credited")
    assert (client.zcard("due"), client.get("quota:u17")) == (2, b"200")
    assert (overpaid(queued), counts(bought)) == (["42.00 USD"], [(2, 2)])
    assert overpaid(credited) == ["9.50 EUR"]


def locked(client):
    with client.lock("order-7", timeout=5):
        client.get("order-7:state")


def limited(client):
    if client.incr("calls:u17") == 1:
        client.expire("calls:u17", 60)


@pytest.mark.parametrize(
    "write",
    [
        lambda client: client.set("order:7:state", "asked"),
        lambda client: client.hset("order:7", mapping=REFUND),
        lambda client: client.setex("quote:7", 60, JOB),
        lambda client: (client.incr("quota:u17"), client.incrby("ratelimit:u17", 500)),
        lambda client: client.zadd("due", {JOB: time.time()}),
        lambda client: client.pipeline().incr("api:u17").expire("api:u17", 60).execute(),
        lambda client: client.eval(PUSH_ONCE, 2, "refunds", "sent:A-17", JOB),
        lambda client: client.set("sent:A-17", 1, nx=True) and client.rpush("refunds", JOB),
        lambda client: RedisCache(client).set({(("a",), "b"): ("c", None)}),
        lambda client: (client.hgetall("a"), client.zrevrange("b", 0, 1), [*client.scan_iter()]),
        lambda client: (client.delete("a"), client.lrem("b", 0, 1), client.sismember("c", 1)),
        locked,
        limited,
    ],
)
def test_what_is_rightly_repeated_raises_nothing(bench, client, write):
    result = gated(bench, lambda: write(client))
    assert (result.verdict, gaps(result)) == ("clean", [])
    assert client.llen("refunds") < 2


@pytest.mark.parametrize(
    "take",
    [
        lambda client: client.lpop("vouchers"),
        lambda client: client.lmove("vouchers", "given"),
        lambda client: client.eval("return redis.call('rpop', KEYS[1])", 1, "vouchers"),
        lambda client: client.bitfield("seats").incrby("u8", 0, 1).execute(),
    ],
)
def test_a_command_that_is_not_followed_is_a_gap_if_repeated(bench, client, take):
    client.rpush("vouchers", *"abc")
    assert gaps(gated(bench, lambda: take(client))) == ["unread"]
    assert gated(bench, lambda: take(client), "below", below=True).verdict == "clean"


def test_a_transaction_that_lost_its_race_did_not_happen(bench, client):
    def pay(state):
        with client.pipeline() as pipe:
            pipe.watch("version")
            if not client.get("version"):
                client.set("version", 1)
            pipe.multi()
            pipe.rpush("refunds", JOB).execute()

    bench.invoke(chain(pay, retry_policy=RETRY), {})
    assert (client.llen("refunds"), counts(bench.audit())) == (1, [(1, 1), (1, 1)])


def test_a_checkpointer_of_the_apps_own_has_no_effects(bench, client):
    def outer(state):
        inner.invoke({}, config("inner"))
        interrupt("approve?")

    Saver.client = client
    inner = chain(lambda state: None).compile(Saver())
    for given in ({}, Command(resume="yes")):
        bench.invoke(chain(outer), given)
    assert client.llen("checkpoints") > 1
    assert Journal(bench.folder / "journal").records("request") == []


class Saver(InMemorySaver):
    def put(self, *args):
        self.client.rpush("checkpoints", "saved")
        return super().put(*args)


@pytest.mark.parametrize(
    ("fault", "held", "counted"), [("refused", 1, (1, 1)), ("response-lost", 2, (1, 2))]
)
def test_the_clients_own_retry_after_a_fault(
    bench, client, redis_port, strike, fault, held, counted
):
    strike(fault)
    with redis.Redis("127.0.0.1", redis_port, retry=Retry(NoBackoff(), 1)) as retrying:
        bench.invoke(chain(lambda state: retrying.rpush("refunds", JOB) and None), {})
    assert (client.llen("refunds"), counts(bench.audit())) == (held, [counted])
