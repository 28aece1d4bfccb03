"""A crew of `dask.distributed` workers. Dask runs a job again if the worker that had it dies."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from twice_audit._errors import AuditError
from twice_audit._index.crew import Crew
from twice_audit._index.freshness import code_version

_PATIENCE_SECONDS = 10


class _Cluster(Crew):
    is_local = False


@contextmanager
def cluster_crew(address: str) -> Iterator[Crew]:
    try:
        distributed = import_module("distributed")
    except ImportError as error:
        raise AuditError("--cluster needs Dask. Install Twice with its `cluster` extra.") from error
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise AuditError(f"No Dask scheduler answers at {address!r}: {error}.") from error
    with client:
        try:
            yield _Cluster(_ready_threads(client), client.get_executor(pure=False))
        except (distributed.KilledWorker, CancelledError, ConnectionError) as error:
            raise AuditError(
                f"The cluster at {address} lost its scheduler, or its workers again and again. "
                "Their logs say why."
            ) from error


def _ready_threads(client: Any) -> int:
    """A worker with another Twice would judge by other rules."""
    try:
        client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
    except TimeoutError as error:
        raise AuditError("The cluster has no workers. Start some with `dask worker`.") from error
    for worker, version in client.run(code_version, on_error="return").items():
        if version != code_version() and not isinstance(version, OSError):
            raise AuditError(f"The worker {worker} has no Twice, or another. Install this one.")
    return int(sum(client.nthreads().values()))
