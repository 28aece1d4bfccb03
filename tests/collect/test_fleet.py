"""Workers and the collector, killed at random."""

import os
import random
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from tests.collect.collecting import Command, contents, until
from twice_samples.provider import Provider

SEED = int(os.getenv("FLEET_SEED", "9"))
ROUNDS = int(os.getenv("FLEET_ROUNDS", "2"))


def acknowledged(folder):
    """For each file, the most bytes that its worker was ever told were on disk."""
    notes = folder / "acknowledged"
    rows = (line.split() for line in notes.read_text().splitlines()) if notes.exists() else ()
    return dict(sorted((name, int(size)) for name, size in rows))


def test_eight_workers_on_one_postgresql_lose_no_acknowledged_span(tmp_path, postgres):
    def let_it_work(bytes):
        before = sum(acknowledged(tmp_path).values())
        until(lambda: sum(acknowledged(tmp_path).values()) > before + bytes, 60)
        time.sleep(chance.uniform(0, 0.1))

    def kill_a_worker():
        print(chance.randrange(8), file=fleet.stdin, flush=True)

    def check_copies():
        for name, size in acknowledged(tmp_path).items():
            (original,) = tmp_path.glob(f"disk-*/{name}")
            copy = (collector.received / name).read_bytes()
            assert len(copy) >= size
            assert original.read_bytes().startswith(copy)

    chance = random.Random(SEED)
    collector = Command(tmp_path / "central")
    collector.start()
    with Provider() as provider:
        arguments = map(str, (tmp_path, postgres.owner, collector.url, provider.client.port))
        command = [sys.executable, "-m", "tests.collect.fleet", *arguments]
        root = Path(__file__).parents[2]
        try:
            with subprocess.Popen(command, stdin=subprocess.PIPE, text=True, cwd=root) as fleet:
                let_it_work(40_000)
                for _ in range(ROUNDS):
                    for _ in range(4):
                        let_it_work(10_000)
                        kill_a_worker()
                    let_it_work(10_000)
                    collector.stop()
                    # No worker has had the chance to send anything again.
                    check_copies()
                    kill_a_worker()
                    collector.start()
                let_it_work(10_000)
        finally:
            collector.stop()
    assert fleet.returncode == 0
    check_copies()

    # A copy is whole or is marked as unfinished, unless a kill came before its first byte.
    unmarked = {
        name: copy
        for name, copy in collector.files().items()
        if copy and not (collector.received / name).with_suffix(".open").exists()
    }
    assert 0 < len(unmarked) < len(collector.files())
    assert unmarked.items() <= contents(tmp_path, "disk-*/*.jsonl").items()

    with collector.index(postgres.reader) as index:
        assert not any(source.breaks or source.rejected for source in index.sources())
        reports = {row.thread: index.thread(row.thread) for row in index.threads()}
    paid = {thread: provider.applied("refund", thread) for thread in reports}
    for thread, report in reports.items():
        assert all(effect.delivered.min <= paid[thread] for effect in report.effects)
    verdicts = Counter(report.verdict for thread, report in reports.items() if paid[thread] > 1)
    assert verdicts["incident"]
    print(f"{len(reports)} threads, {len(collector.spans())} records; paid twice: {verdicts}")
