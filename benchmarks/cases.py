"""The cases of one run of the benchmarks. Each is built and audited once, for all that need it."""

import os
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmarks.commands import Cost, cost
from benchmarks.seed import THREADS, record_seed
from benchmarks.workload import TWICE, Workload


@dataclass(frozen=True)
class Audited:
    workload: Workload
    threads: int
    spans: int
    first: Cost


class Cases:
    def __init__(self, folder: Path, largest: int, turns: int) -> None:
        self.folder = folder
        self.largest = largest
        self.turns = turns
        self._audited: dict[str, Audited] = {}

    @cached_property
    def seed(self) -> Path:
        record_seed(self.folder / "seed")
        return self.folder / "seed"

    def threads(self, share: float) -> int:
        return max(round(self.largest * share / THREADS), 1) * THREADS

    def audited(self, share: float, **evidence: bool) -> Audited:
        """A case with this share of the largest one's threads, and what its first audit cost."""
        name = "-".join([str(share), *(f"no-{part}" for part in evidence if not evidence[part])])
        if name not in self._audited:
            threads = self.threads(share)
            print(f"  building and auditing {threads:,} threads", file=sys.stderr)
            workload = Workload.build(self.folder / name, threads, seed=self.seed, **evidence)
            first = audit(workload.folder)
            self._audited[name] = Audited(workload, threads, workload.check()["spans"], first)
        return self._audited[name]


def audit(folder: Path) -> Cost:
    # So that the system's writing out of a new case does not compete with its audit.
    os.sync()
    return cost(TWICE, "audit", folder, "--fail-on=never")
