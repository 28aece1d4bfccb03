"""A case folder, filled by running graphs under instrumentation."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from langgraph.checkpoint.sqlite import SqliteSaver

import twice
from twice_audit.cases import FILE_NAME

SETTINGS = FILE_NAME
JOURNAL = "journal"
CHECKPOINTS = "checkpoints.sqlite"
LEDGER = "ledger.sqlite"
PROVIDER_LOG = "provider.csv"


@contextmanager
def recording(
    folder: Path, *, provider_log: bool = False, settings: bool = True, guard: bool = False
) -> Iterator[SqliteSaver]:
    """Record the graphs that run in the block, and give them the case's checkpointer."""
    text = f'[evidence]\ncheckpoints = ["{CHECKPOINTS}"]\n'
    if provider_log:
        text += f'\n[[provider_log]]\npath = "{PROVIDER_LOG}"\n'
    folder.mkdir(parents=True, exist_ok=True)
    # A folder that is a case already must not have two recordings mixed in it.
    if settings:
        with (folder / SETTINGS).open("x", encoding="utf-8") as file:
            file.write(text)
    twice.instrument(
        journal=folder / JOURNAL, guard=guard, ledger=folder / LEDGER if guard else None
    )
    try:
        with SqliteSaver.from_conn_string(str(folder / CHECKPOINTS)) as checkpointer:
            yield checkpointer
    finally:
        twice.uninstrument()
