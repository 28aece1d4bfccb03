"""Turning instrumentation on and off."""

import atexit
import os
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from opentelemetry import trace

from twice import _capture, _faults, _forward, _spans
from twice._forward.collector import Address
from twice._journal import Journal
from twice._langgraph import hooks, tools
from twice._off_loop import waited_for
from twice._patches import Patches, UnsupportedLangGraph
from twice.formats.forwarding import RUN_VARIABLE

_lock = threading.RLock()
_patches: Patches | None = None
# Starts the present recording anew, with all that it was given.
restart: Callable[[], None] | None = None


def instrument(
    journal: str | os.PathLike[str] = ".twice/journal",
    *,
    tracer_provider: trace.TracerProvider | None = None,
    forward: str | None = None,
) -> None:
    """Record every LangGraph run of this process in the folder `journal`.

    The spans also go to `tracer_provider`, or else to the global one. Graphs that were compiled
    earlier are covered too. A second call moves the recording to its own folder.

    `forward` is the address of a `twice collect`, which is then sent the journal as it grows.

    Raises UnsupportedLangGraph if the installed LangGraph cannot be recorded in full.
    """
    with _lock:
        if not _patches:
            hooks.check()
        _start(journal, tracer_provider, hooks.install, forward)


def instrument_lazily(journal: str, unsupported: Callable[[UnsupportedLangGraph], None]) -> None:
    """The same for a process that may never import LangGraph, which takes over a second."""

    def hook_langgraph(patches: Patches) -> None:
        try:
            hooks.check()
        except UnsupportedLangGraph as error:
            unsupported(error)
        else:
            hooks.install(patches)

    _start(journal, None, hook_langgraph)


def _start(
    journal: str | os.PathLike[str],
    tracer_provider: trace.TracerProvider | None,
    hook_langgraph: Callable[[Patches], None],
    forward: str | None = None,
) -> None:
    global _patches, restart
    folder = waited_for(Path(journal).absolute)
    forward = _faults.injector.forward_to(forward or os.getenv(RUN_VARIABLE))
    collector = Address.parse(forward) if forward else None
    tracer = trace.get_tracer("twice", tracer_provider=tracer_provider)
    with _lock:
        # The hooks of an earlier call stay, so that runs under way are recorded to their end.
        if not _patches:
            patches = _patches = Patches(shield=True)
            patches.when_imported("langgraph.pregel", lambda _: hook_langgraph(patches))
            tools.install(patches)
            _capture.install(patches)
        restart = partial(_start, folder, tracer_provider, hook_langgraph, forward)
        is_forwarded_so = _forward.address() == collector
        if _spans.recorder and _spans.recorder.journal.folder == folder and is_forwarded_so:
            _spans.recorder.tracer = tracer
            return
        _close_journal()
        resource = _resource()
        opened = Journal(folder, resource)
        if collector:
            _forward.start(opened, collector)
        _spans.recorder = _spans.Recorder(opened, tracer, resource.get("service.version"))


def uninstrument() -> None:
    """Stop recording, and put back what `instrument` wrapped."""
    global _patches, restart
    with _lock:
        _close_journal()
        _spans.recorder = restart = None
        if _patches:
            _patches.undo()
            _patches = None


@atexit.register
@_spans.never_raises
def _close_journal() -> None:
    if _spans.recorder:
        _spans.recorder.journal.close()
    _forward.stop()


def _resource() -> dict[str, str]:
    """The service's name and version, from where OpenTelemetry looks. The rest may be secret."""
    pairs = (item.partition("=") for item in os.getenv("OTEL_RESOURCE_ATTRIBUTES", "").split(","))
    given = {name.strip(): unquote(value.strip()) for name, _, value in pairs}
    name = os.getenv("OTEL_SERVICE_NAME") or given.get("service.name") or "unknown_service"
    version = given.get("service.version")
    return {"service.name": name, **({"service.version": version} if version else {})}
