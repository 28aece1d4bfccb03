"""Long runs of the proofs, in chunks whose results are kept, so that a run can be resumed."""

import os
import shutil
import tempfile
import traceback
from collections import Counter
from functools import partial
from pathlib import Path

import msgspec
from xxhash import xxh3_64_hexdigest

from tests.fuzz.targets import TARGETS, fuzz
from tests.proof.guarded.truth import check_guard
from tests.proof.truth import check_graph
from tests.proof.undeclared.services import Services
from tests.proof.undeclared.truth import check_app
from twice_audit._engine.workers import code_version

CHUNK = 35
# A kill loses nothing that the kernel has, so a seed need not wait for a disk.
IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
# Each takes a seed, an empty folder and the services, and gives counts and (kind, words) of faults.
PROOFS = {
    "graphs": lambda seed, folder, _: (check_graph(seed, folder), []),
    "undeclared": check_app,
    "guard": check_guard,
    **{f"fuzz-{name}": partial(fuzz, name) for name in TARGETS},
}


class Chunk(msgspec.Struct):
    counts: dict[str, int]
    # Each with its seed and kind.
    faults: list[tuple[int, str, str]]


def chunks(proof, seeds, kept):
    """Those that this code has already run are read from the folder `kept`."""
    sources = Path(__file__).parents[1] / ("fuzz" if proof.startswith("fuzz") else "proof")
    own = b"".join(file.read_bytes() for file in sorted(sources.rglob("*.py")))
    folder = kept / f"{proof}-{xxh3_64_hexdigest(code_version().encode() + own)}"
    folder.mkdir(parents=True, exist_ok=True)
    with Services() as services:
        for start in range(seeds.start - seeds.start % CHUNK, seeds.stop, CHUNK):
            part = range(max(start, seeds.start), min(start + CHUNK, seeds.stop))
            file = folder / f"{part[0]}-{part[-1]}.json"
            if not file.exists():
                draft = file.with_suffix(f".{os.getpid()}")
                draft.write_bytes(msgspec.json.encode(_run(PROOFS[proof], part, services, folder)))
                draft.replace(file)
            yield msgspec.json.decode(file.read_bytes(), type=Chunk)


def _run(check, seeds, services, kept):
    totals, faults = Counter(), []
    for seed in seeds:
        with tempfile.TemporaryDirectory(dir=IN_MEMORY) as folder:
            try:
                counts, found = check(seed, Path(folder), services)
            except Exception:
                counts, found = {}, [("failure", traceback.format_exc(limit=-1)[-600:])]
            if found:
                # Workers race, so the seed may not go wrong again.
                shutil.copytree(folder, kept / f"seed-{seed}", dirs_exist_ok=True)
        totals.update(counts)
        faults += ((seed, *fault) for fault in found)
    return Chunk(dict(totals), faults)
