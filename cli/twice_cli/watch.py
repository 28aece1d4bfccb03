"""`twice watch`."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from twice_audit.model.errors import AuditError
from twice_audit.model.findings import Severity
from twice_audit.model.wording import counted
from twice_cli.watcher.metrics import serving_metrics
from twice_cli.watcher.running import URLS_VARIABLE, Watcher

Notify = Annotated[
    list[str] | None,
    typer.Option(metavar="URL", help=f"An Apprise URL. Repeatable.  [default: ${URLS_VARIABLE}]"),
]
AlertOn = Annotated[Severity, typer.Option(help="The mildest severity that is sent.")]
MetricsPort = Annotated[
    int | None,
    typer.Option(min=0, max=65535, metavar="N", help="Serve Prometheus metrics. 0 takes any."),
]
MetricsHost = Annotated[str, typer.Option(metavar="ADDRESS", help="Metrics have no login.")]


def watch(
    case: Annotated[Path, typer.Argument(metavar="[CASE]", help="The case folder.")] = Path(
        ".twice"
    ),
    notify: Notify = None,
    once: Annotated[bool, typer.Option("--once", help="Send what is new, and exit.")] = False,
    alert_on: AlertOn = "warning",
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = "127.0.0.1",
) -> None:
    """With --once it exits with 2 if the audit or a delivery failed, and else with 0."""
    watcher = Watcher(case, notify or (), alert_on)
    if not watcher.targets and (once or metrics_port is None):
        raise AuditError(f"Say whom to tell with --notify URL, or in {URLS_VARIABLE}.")
    with serving_metrics(watcher, metrics_host, metrics_port):
        if once:
            raise typer.Exit(0 if watcher.once() else 2)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            targets = counted(len(watcher.targets), "target")
            print(f"Watching {watcher.folder} for {targets} (Ctrl-C stops it).", flush=True)
            watcher.run()
