"""Eight workers on one PostgreSQL, forked from this script.

    python -m tests.collect.fleet FOLDER DATABASE COLLECTOR PROVIDER_PORT

Each line of its input names a worker to kill and replace. When the input ends, the workers finish
their threads. Each life has its own disk, FOLDER/disk-N, which nobody forwards once it is dead.
"""

import itertools
import os
import signal
import sys
import time
import traceback
from decimal import Decimal
from pathlib import Path

from langgraph.checkpoint.postgres import PostgresSaver

import twice
from tests.bench import chain, config
from twice._forward.collector import Collector
from twice_samples.client import Client

WORKERS = 8


def work(worker, disk, folder, database, collector, provider):
    send = Collector.send

    def noting(self, name, *batch):
        size = send(self, name, *batch)
        os.write(notes, f"{name} {size}\n".encode())
        return size

    def pay(state):
        with twice.effect("refund", state["item"], amount="42.00", currency="USD"):
            provider.refund(state["item"], Decimal("42.00"), "USD")
        # Long enough for most kills to fall between the payment and its checkpoint.
        time.sleep(0.6)

    notes = os.open(folder / "acknowledged", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    Collector.send = noting
    twice.instrument(disk, forward=collector)
    with PostgresSaver.from_conn_string(database) as saver:
        graph = chain(pay).compile(saver)
        for thread in (f"order-{worker}-{number}" for number in itertools.count()):
            if saver.get_tuple(config(thread)):
                if graph.get_state(config(thread)).tasks:
                    graph.invoke(None, config(thread), durability="sync")
            elif (folder / "stop").exists():
                break
            else:
                graph.invoke({"item": thread}, config(thread), durability="sync")
    twice.uninstrument()


def main(folder, database, collector, port):
    def start(worker):
        disk = folder / f"disk-{next(lives)}"
        if pid := os.fork():
            return pid
        try:
            work(worker, disk, folder, database, collector, Client("127.0.0.1", int(port)))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)

    folder, lives = Path(folder), itertools.count()
    with PostgresSaver.from_conn_string(database) as saver:
        saver.setup()
    workers = [start(worker) for worker in range(WORKERS)]
    for victim in map(int, sys.stdin):
        os.kill(workers[victim], signal.SIGKILL)
        os.waitpid(workers[victim], 0)
        workers[victim] = start(victim)
    (folder / "stop").touch()
    return sum(os.waitpid(pid, 0)[1] != 0 for pid in workers)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
