"""Python imports this as it starts, because `twice run` put its folder first on PYTHONPATH.

It runs in any Python that the command starts, however old, with or without Twice. Where a script
has replaced PYTHONPATH, twice_run.pth imports it by its full name.
"""

import importlib.util
import os
import sys
from contextlib import suppress


def _run_the_hidden_sitecustomize() -> None:
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    this = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__):
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, this)


def _record(journal: str) -> None:
    try:
        from twice._lifecycle import instrument_lazily
    except Exception as error:
        # A tool that the app calls may have a Python of its own, with no graph to record.
        if _is_the_command() or importlib.util.find_spec("langgraph"):
            advice = "Install Twice, or its recorder alone, in the same environment as the app."
            _cannot_record(journal, f"{sys.executable} cannot import Twice ({error}). {advice}")
        return
    try:
        instrument_lazily(journal, lambda error: _cannot_record(journal, str(error)))
    except Exception as error:
        _cannot_record(journal, str(error))


def _cannot_record(journal: str, reason: str) -> None:
    """Stop the command before it does anything. To stop its child would change what it does,
    which only the guard may.
    """
    print(f"twice run: {reason}", file=sys.stderr, flush=True)
    if _is_the_command() or os.getenv("TWICE_RUN_GUARD"):
        sys.stdout.flush()
        os._exit(2)
    # The journal's mark for records that are missing.
    mark = os.path.join(journal, f"process-{os.getpid()}.0.lost")
    with suppress(OSError):
        os.makedirs(journal, 0o700, exist_ok=True)
        os.close(os.open(mark, os.O_WRONLY | os.O_CREAT, 0o600))


def _is_the_command() -> bool:
    return os.getenv("TWICE_RUN_PID") == str(os.getpid())


try:
    if __name__ == "sitecustomize":
        _run_the_hidden_sitecustomize()
finally:
    if os.getenv("TWICE_RUN_JOURNAL"):
        _record(os.environ["TWICE_RUN_JOURNAL"])
