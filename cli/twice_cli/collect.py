"""`twice collect`."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from twice_audit.actions import collector


def collect(
    case: Annotated[
        Path, typer.Argument(metavar="[CASE]", help="The case folder to write to, made if need be.")
    ] = Path(".twice"),
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any.")] = 4318,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Beyond loopback, needs TWICE_COLLECT_TOKEN.")
    ] = "127.0.0.1",
) -> None:
    server = collector(case, host, port)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        print(f"Collecting at {server.url} into {server.folder} (Ctrl-C stops it).", flush=True)
        server.serve()
