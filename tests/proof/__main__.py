"""The long run of a proof: python -m tests.proof PROOF SEEDS [--first SEED] [--keep FOLDER]"""

import argparse
import gc
import logging
import signal
import sys
from collections import Counter
from pathlib import Path

from tests.proof.runs import PROOFS, chunks

parser = argparse.ArgumentParser(prog="python -m tests.proof")
parser.add_argument("proof", choices=PROOFS)
parser.add_argument("seeds", type=int, help="how many")
parser.add_argument("--first", type=int, default=0)
parser.add_argument("--keep", type=Path, default=Path(".proof"), help="where the results go")
asked = parser.parse_args()

# So that its servers are stopped.
signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
# LangGraph logs a traceback when a task ends just after its sibling has failed the run.
logging.getLogger("concurrent.futures").disabled = True
# Keeps the collector from copying every page of a forked child.
gc.freeze()
gc.set_threshold(20_000)
counts, faults = Counter(), Counter()
for chunk in chunks(asked.proof, range(asked.first, asked.first + asked.seeds), asked.keep):
    counts.update(chunk.counts)
    for seed, kind, words in chunk.faults:
        faults[kind] += 1
        print(f"seed {seed}: {kind}: {words}", flush=True)
print("Compared:", ", ".join(f"{count:,} {name}" for name, count in counts.items()))
print("Wrong:", ", ".join(f"{kind} {count:,}" for kind, count in faults.items()) or "none")
sys.exit(bool(faults))
