"""What `twice prune` or `twice forget` did, or would do."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class RemovalReport:
    threads: list[str] = field(default_factory=list)
    # How many threads that are old enough stay, by a reason that completes "because they ...".
    kept: Counter[str] = field(default_factory=Counter)
    # Each completes "Did" or "Would", as in "erase 8 lines".
    steps: list[str] = field(default_factory=list)
    # Whole sentences: what follows from it, and what is left as it was.
    consequences: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    # Whether something that Twice should have erased is still there.
    is_incomplete: bool = False
