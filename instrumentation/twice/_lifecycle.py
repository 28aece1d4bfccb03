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
from twice._guard import books, errors
from twice._journal import Journal
from twice._langgraph import hooks, tools
from twice._off_loop import waited_for
from twice._patches import Patches, UnsupportedLangGraph
from twice.formats.forwarding import RUN_VARIABLE
from twice.formats.ledgers import GUARD_VARIABLE, ledger_of

_lock = threading.RLock()
_patches: Patches | None = None
# Each installs hooks that cost something, and so waits until the guard is first asked for.
_guard_hooks: list[Callable[[], None]] = []
# Starts the present recording anew, with all that it was given.
restart: Callable[[], None] | None = None


def instrument(
    journal: str | os.PathLike[str] = ".twice/journal",
    *,
    tracer_provider: trace.TracerProvider | None = None,
    forward: str | None = None,
    guard: bool = False,
    ledger: str | os.PathLike[str] | None = None,
) -> None:
    """Record every LangGraph run of this process in the folder `journal`.

    The spans also go to `tracer_provider`, or else to the global one. Graphs that were compiled
    earlier are covered too. A second call moves the recording to its own folder.

    `forward` is the address of a `twice collect`, which is then sent the journal as it grows.

    With `guard`, a re-run's writes are not applied again. The claims are kept in `ledger`, a SQLite
    file or a `postgresql://` URL, and by default beside the journal's folder.

    Raises UnsupportedLangGraph if the installed LangGraph cannot be recorded in full.
    """
    if ledger and not guard:
        raise ValueError("`ledger` is where the guard keeps its claims. Pass guard=True as well.")
    claims = (
        waited_for(lambda: ledger_of(Path(journal).absolute().parent, ledger)) if guard else None
    )
    with _lock:
        if not _patches:
            hooks.check()
        _start(journal, tracer_provider, _hook_langgraph, forward, claims)


def instrument_lazily(journal: str, unsupported: Callable[[UnsupportedLangGraph], None]) -> None:
    """The same for a process that may never import LangGraph, which takes over a second."""

    def hook_langgraph(patches: Patches) -> None:
        try:
            hooks.check()
        except UnsupportedLangGraph as error:
            unsupported(error)
        else:
            _hook_langgraph(patches)

    _start(journal, None, hook_langgraph)


def _hook_langgraph(patches: Patches) -> None:
    _guard_hooks.append(hooks.install(patches))
    _hook_for_the_guard()


def _hook_for_the_guard() -> None:
    while books.current and _guard_hooks:
        _guard_hooks.pop()()


def _start(
    journal: str | os.PathLike[str],
    tracer_provider: trace.TracerProvider | None,
    hook_langgraph: Callable[[Patches], None],
    forward: str | None = None,
    ledger: str | None = None,
) -> None:
    global _patches, restart
    folder = waited_for(Path(journal).absolute)
    forward = _faults.injector.forward_to(forward or os.getenv(RUN_VARIABLE))
    collector = Address.parse(forward) if forward else None
    # An app that calls `instrument()` itself is still guarded under `twice run --guard`.
    ledger = ledger or os.getenv(GUARD_VARIABLE)
    tracer = trace.get_tracer("twice", tracer_provider=tracer_provider)
    with _lock:
        # The hooks of an earlier call stay, so that runs under way are recorded to their end.
        if not _patches:
            patches = _patches = Patches(shield=True)
            patches.when_imported("langgraph.pregel", lambda _: hook_langgraph(patches))
            tools.install(patches)
            _capture.install(patches)
            _guard_hooks.append(partial(errors.install, patches))
        place = ledger, folder.parent
        if not books.current or (books.current.location, books.current.case) != place:
            books.current = books.Books(ledger, folder.parent) if ledger else None
        _hook_for_the_guard()
        restart = partial(_start, folder, tracer_provider, hook_langgraph, forward, ledger)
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
        _spans.recorder = restart = books.current = None
        _guard_hooks.clear()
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
