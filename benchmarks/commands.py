"""The time and the memory that a real command takes. Memory is read from Linux's /proc."""

import os
import re
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cost:
    seconds: float
    # The peak resident size of the command and of each of its workers.
    megabytes: list[float]
    # With that of the workers that it started itself.
    own_cpu: float
    was_killed: bool


def seconds(*command: str | Path) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def cost(*command: str | Path, limit: float | None = None) -> Cost:
    """After `limit` seconds the command is killed."""
    # Not `getrusage`, which counts this process's own size into that of a child.
    sizes: dict[str, float] = {}
    ended = threading.Event()

    def watch(pid: int) -> None:
        while not ended.wait(0.05):
            sizes.update(peaks(str(pid)))

    began, cpu = time.perf_counter(), _children_cpu()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        watcher = threading.Thread(target=watch, args=(process.pid,), daemon=True)
        watcher.start()
        # Waiting with a limit would poll, and blur the time.
        killer = threading.Timer(limit or 0, process.kill)
        killer.daemon = True
        if limit:
            killer.start()
    took = time.perf_counter() - began
    killer.cancel()
    ended.set()
    watcher.join()
    was_killed = bool(limit and took >= limit and process.returncode)
    if process.returncode and not was_killed:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(took, list(sizes.values()), _children_cpu() - cpu, was_killed)


def _children_cpu() -> float:
    return sum(os.times()[2:4])


def peaks(pid: str) -> Iterator[tuple[str, float]]:
    with suppress(FileNotFoundError, ProcessLookupError):
        if peak := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()):
            yield pid, int(peak[1]) * 1024 / 1e6
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from peaks(child)
