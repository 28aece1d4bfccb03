"""A crew of `dask.distributed` workers. Dask runs a job again if the worker that had it dies."""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

from twice_audit._index.crew import Crew, Job, Result
from twice_audit._index.freshness import code_version
from twice_audit.model.errors import AuditError

_PATIENCE_SECONDS = 10


class _Cluster(Crew):
    is_local = False

    def map(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        return super().map(partial(_on_worker, code_version(), work), jobs)


@contextmanager
def cluster_crew(address: str) -> Iterator[Crew]:
    # Given no address, Dask would start a cluster of its own.
    if not address.strip():
        raise AuditError("--cluster needs a Dask scheduler's address, such as tcp://host:8786.")
    try:
        distributed = import_module("distributed")
    except ImportError as error:
        raise AuditError("--cluster needs Dask. Install Twice with its `cluster` extra.") from error
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise AuditError(f"No Dask scheduler answers at {address!r}: {error}.") from error
    with client:
        crew = _Cluster(_worker_threads(client), client.get_executor(pure=False))
        try:
            yield crew
        except (distributed.KilledWorker, CancelledError, ConnectionError) as error:
            raise AuditError(
                f"The cluster at {address} lost its scheduler, or its workers again and again. "
                "Their logs say why."
            ) from error
        except (ImportError, RuntimeError) as error:
            raise AuditError(
                f"The cluster at {address} could not run a job ({error}). "
                "Its scheduler and workers need this version of Twice."
            ) from error


def _worker_threads(client: Any) -> int:
    try:
        client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
    except TimeoutError as error:
        raise AuditError("The cluster has no workers. Start some with `dask worker`.") from error
    return int(sum(client.nthreads().values()))


def _on_worker(version: str, work: Callable[[Job], Result], job: Job) -> Result:
    """Checked for each job, since a worker may join at any time."""
    if version != code_version():
        raise AuditError("A worker has another Twice, which may judge otherwise. Install this one.")
    return work(job)
