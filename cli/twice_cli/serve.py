"""`twice serve`: the watcher in this process, with the collector and the dashboard as children."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from twice_audit.actions import collector
from twice_audit.model.errors import AuditError
from twice_audit.news.concerns import failure
from twice_cli.dashboard import Allow, NoLogin, Port
from twice_cli.watch import AlertOn, MetricsHost, MetricsPort, Notify
from twice_cli.watcher.looking import Look
from twice_cli.watcher.metrics import serving_metrics
from twice_cli.watcher.running import URLS_VARIABLE, Watcher
from twice_dashboard.app.access import Access
from twice_dashboard.server import Server

_STOP_SECONDS = 8
_STOPPING = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
# A part runs until its standard input closes, as it does even when this process is killed.
_PART = """
import os, signal, threading, twice_cli

def stop_with_parent():
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)

threading.Thread(target=stop_with_parent, daemon=True).start()
twice_cli.main()
"""


def serve(
    case: Annotated[
        Path, typer.Argument(metavar="[CASE]", help="The case folder, made if need be.")
    ] = Path(".twice"),
    host: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS",
            help="Beyond loopback, needs TWICE_COLLECT_TOKEN, and --allow or --no-login.",
        ),
    ] = "127.0.0.1",
    collect_port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any.")
    ] = 4318,
    port: Port = None,
    allow: Allow = None,
    no_login: NoLogin = False,
    notify: Notify = None,
    alert_on: AlertOn = "warning",
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = "127.0.0.1",
) -> None:
    """--port is the dashboard's. If one part ends, so do the others, and it exits with 2."""
    # Each refuses what is wrong before any part runs.
    port = Server(Access(host, tuple(allow or ()), no_login), port).port
    collector(case, host, collect_port, "--collect-port").close()
    watcher = Watcher(case, notify or (), alert_on)
    place = f"--host={host}", str(watcher.folder)
    entry = [f"--allow={email}" for email in allow or ()] + ["--no-login"] * no_login
    parts = _Parts()

    def start_dashboard() -> None:
        if watcher.latest.totals and "dashboard" not in parts.started:
            parts.start("dashboard", f"--port={port}", "--no-browser", *entry, *place)

    try:
        with suppress(KeyboardInterrupt), serving_metrics(watcher, metrics_host, metrics_port):
            for number in _STOPPING:
                # Under nohup, a hang-up is to be ignored.
                if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:
                    signal.signal(number, parts.interrupt)
            parts.start("collect", f"--port={collect_port}", *place)
            nobody = f" No one is told: give --notify or {URLS_VARIABLE}." * (not watcher.targets)
            print(f"The dashboard starts once there is a thread to show.{nobody}", flush=True)
            watcher.run(start_dashboard)
    finally:
        parts.stop()
    if parts.ended:
        what = f"{parts.ended}, so `twice serve` has stopped."
        watcher.tell_all(Look(time.time_ns(), (failure("server", what),)))
        raise AuditError(what)


class _Parts:
    def __init__(self) -> None:
        self.started: dict[str, subprocess.Popen[bytes]] = {}
        # Which one ended unasked, and how.
        self.ended = ""
        self._stopping = threading.Event()

    def start(self, command: str, *arguments: str) -> None:
        self.started[command] = subprocess.Popen(
            [sys.executable, "-P", "-c", _PART, command, *arguments],
            stdin=subprocess.PIPE,
            env={name: value for name, value in os.environ.items() if name != URLS_VARIABLE},
            start_new_session=True,
        )
        threading.Thread(target=self._await_end, args=(command,), daemon=True).start()

    def interrupt(self, *_: object) -> None:
        # A second signal must not cut the stopping short.
        if not self._stopping.is_set():
            self._stopping.set()
            raise KeyboardInterrupt

    def stop(self) -> None:
        self._stopping.set()
        deadline = time.monotonic() + _STOP_SECONDS
        for part in self.started.values():
            part.terminate()
        for part in self.started.values():
            with part:
                with suppress(subprocess.TimeoutExpired):
                    part.wait(deadline - time.monotonic())
                part.kill()

    def _await_end(self, command: str) -> None:
        status = self.started[command].wait()
        # A service manager signals every process at once, and that is no failure.
        if not self._stopping.wait(1) and not self.ended:
            self.ended = f"`twice {command}` ended with status {status}"
            os.kill(os.getpid(), signal.SIGINT)
