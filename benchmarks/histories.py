"""Audits of checkpoints alone, beside a loop that only lists them with `get_state_history`."""

import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph.state import CompiledStateGraph

from benchmarks import postgres, shapes
from benchmarks.cases import Cases, audit
from benchmarks.results import Row
from benchmarks.seed import THREADS
from benchmarks.workload import Workload, audit_json, check_copies, tally
from tests.postgres import PASSWORD, running_server
from twice_audit.cases import FILE_NAME
from twice_samples.client import Client
from twice_samples.recording import CHECKPOINTS
from twice_samples.refund_desk import RefundDesk

_SHARE = 0.2
_LENGTHS = "SELECT thread_id, count(*) AS n FROM checkpoints WHERE checkpoint_ns = '' GROUP BY 1"


def desk(cases: Cases) -> Iterator[Row]:
    case = cases.audited(_SHARE, spans=False, provider_log=False)
    folder = case.workload.folder
    listing = partial(_list_file, folder, _desk)
    yield _row(cases, f"{case.threads:,} threads of the refund desk", folder, listing)
    case.workload.check()


def in_postgres(cases: Cases) -> Iterator[Row]:
    threads, folder = cases.threads(_SHARE), cases.folder / "postgres"
    parts = {"checkpoints": False, "spans": False, "provider_log": False}
    workload = Workload.build(folder, threads, seed=cases.seed, **parts)
    with running_server() as server:
        url = f"postgresql://owner:{PASSWORD}@{server}/postgres"
        postgres.load(workload.seed, url, threads)
        (folder / FILE_NAME).write_text(f'[evidence]\ncheckpoints = ["{url}"]\n')
        yield _row(cases, f"{threads:,} threads in PostgreSQL", folder, partial(_list_server, url))
        original = tally(audit_json(f"--checkpoints={workload.seed / CHECKPOINTS}"))
        check_copies(original, workload.copies, str(folder))


def _of_shape(
    shape: shapes.Shape, what: str, share: float, targets: tuple[float, float], cases: Cases
) -> Iterator[Row]:
    threads, folder = cases.threads(share), cases.folder / shape.__name__
    shapes.record(folder, shape)
    original = tally(audit_json(str(folder)))
    shapes.multiply(folder, threads // THREADS)
    yield _row(cases, f"{threads:,} {what}", folder, partial(_list_file, folder, shape), *targets)
    check_copies(original, threads // THREADS, str(folder))
    shutil.rmtree(folder)


gated = partial(_of_shape, shapes.gated, "threads of five nodes and a gate", _SHARE, (3.5, 6))
subgraphs = partial(_of_shape, shapes.nested, "threads with a subgraph", _SHARE, (3.5, 6))
fan_outs = partial(_of_shape, shapes.fanned_out, "threads with a fan-out", _SHARE, (3.5, 6))
agents = partial(_of_shape, shapes.agent, "agent conversations", 0.03, (5, 10))
long_agents = partial(
    _of_shape, shapes.long_agent, "agent conversations of two turns", 0.03, (5, 10)
)


def _row(
    cases: Cases,
    what: str,
    folder: Path,
    listing: Callable[[], float],
    required: float = 3.5,
    aim: float = 6,
) -> Row:
    turns = [(listing(), _rebuild(folder)) for _ in range(cases.turns)]
    theirs, ours = map(statistics.median, zip(*turns, strict=True))
    return Row(
        f"A history-only audit of {what}",
        f"{ours:.1f} s",
        f"`get_state_history` {theirs:.1f} s",
        theirs / ours,
        "{:.1f} times as fast",
        required=required,
        aim=aim,
        more_is_better=True,
    )


def _rebuild(folder: Path) -> float:
    if (folder / "index").exists():
        shutil.rmtree(folder / "index")
    return audit(folder).seconds


def _desk(saver: BaseCheckpointSaver) -> CompiledStateGraph:
    # The guarded desk has every node of the other. Listing runs none of them.
    desk = RefundDesk(Client("127.0.0.1", 0), model=lambda _: "low", guards=True)
    return desk.graph().compile(saver)


def _list_file(folder: Path, shape: shapes.Shape) -> float:
    with SqliteSaver.from_conn_string(str(folder / CHECKPOINTS)) as saver:
        return _list(shape(saver), dict(saver.conn.execute(_LENGTHS)))


def _list_server(url: str) -> float:
    with PostgresSaver.from_conn_string(url) as saver:
        found = saver.conn.execute(_LENGTHS)
        return _list(_desk(saver), {row["thread_id"]: row["n"] for row in found})


def _list(graph: CompiledStateGraph, lengths: dict[str, int]) -> float:
    began = time.perf_counter()
    for thread, checkpoints in lengths.items():
        listed = list(graph.get_state_history({"configurable": {"thread_id": thread}}))
        assert len(listed) == checkpoints
    return time.perf_counter() - began
