"""The long run of the proof: python -m tests.proof GRAPHS [FIRST_SEED]"""

import gc
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

from tests.proof.truth import check_graph

graphs, first = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
totals = Counter()
# Keeps the collector from copying every page of a forked child.
gc.freeze()
for seed in range(first, first + graphs):
    with tempfile.TemporaryDirectory() as folder:
        try:
            totals += check_graph(seed, Path(folder))
        except Exception:
            totals["wrong"] += 1
            print(f"seed {seed}: {traceback.format_exc(limit=-1)[-600:]}", flush=True)
print(f"{totals.pop('wrong', 0)} wrong;", ", ".join(f"{n:,} {name}" for name, n in totals.items()))
sys.exit(totals["graphs"] != graphs)
