"""A real Redis server on loopback, which keeps nothing on disk."""

import socket
import subprocess
from contextlib import contextmanager


@contextmanager
def running_redis():
    """Yields its URL."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("Ready to accept" in line for line in server.stdout), "Redis did not start"
            yield f"redis://127.0.0.1:{port}/0"
        finally:
            server.terminate()
