"""`twice run`: become the command, with every Python that it starts set to record."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from twice._forward.collector import Address
from twice.formats import private_files
from twice.formats.claim_tables import Claims
from twice.formats.claims import LedgerUnavailable
from twice.formats.forwarding import RUN_VARIABLE
from twice.formats.ledgers import GUARD_VARIABLE, ledger_of

# site/sitecustomize.py reads these two, and cannot count on importing them from here.
_JOURNAL = "TWICE_RUN_JOURNAL"
_COMMAND = "TWICE_RUN_PID"

_PYTHON = re.compile(r"(python|pypy)[\d.]*t?(\.exe)?")
_IGNORES_THE_ENVIRONMENT = re.compile(r"-[bBdiOPqsuvx]*([EIS])")


def run(
    command: list[str],
    journal: Path,
    forward: str | None = None,
    *,
    guard: bool = False,
    ledger: str | None = None,
) -> int:
    """Returns only if the command could not be started: its signals and status are our own."""
    if not command:
        return _refuse("there is no command; try `twice run -- python app.py`")
    if not (program := shutil.which(command[0])):
        return _refuse(f"{command[0]} was not found, or is not a program; {_hint(command[0])}")
    if flag := _isolating_flag(command) or _isolating_flag(_interpreter(program)):
        return _refuse(
            f"Python's -{flag} option keeps Twice from loading; "
            "leave it out, or call twice.instrument() in the app"
        )
    search_path = (str(Path(__file__).with_name("site")), os.getenv("PYTHONPATH"))
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
        _JOURNAL: str(journal.absolute()),
        _COMMAND: str(os.getpid()),
    }
    if forward:
        try:
            Address.parse(forward)
        except ValueError as error:
            return _refuse(str(error))
        environment[RUN_VARIABLE] = forward
    try:
        private_files.make_folder(journal.absolute())
        with tempfile.TemporaryFile(dir=journal, buffering=0) as trial:
            trial.write(b"\n")
    except OSError as error:
        return _refuse(
            f"the journal cannot be written in {journal}: {error.strerror}; "
            "name another folder with --journal"
        )
    if ledger and not guard:
        return _refuse("--ledger is where the guard keeps its claims; add --guard")
    if guard:
        try:
            environment[GUARD_VARIABLE] = ledger_of(journal.absolute().parent, ledger)
            Claims(environment[GUARD_VARIABLE]).check()
        except (ValueError, LedgerUnavailable) as error:
            return _refuse(str(error).rstrip("."))
    try:
        return _become(program, command, environment)
    except OSError as error:
        return _refuse(f"{command[0]} cannot be started: {error.strerror}; {_hint(command[0])}")


def _become(program: str, command: list[str], environment: dict[str, str]) -> int:
    sys.stdout.flush()
    if os.name == "nt":
        # Windows has no exec, and sends Ctrl-C to the command itself.
        signal.signal(signal.SIGINT, lambda *_: None)
        return subprocess.call([program, *command[1:]], env=environment)
    # Python ignores these two, and the command would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    return os.execve(program, command, environment)


def _isolating_flag(command: list[str]) -> str | None:
    if not command or not _PYTHON.fullmatch(Path(command[0]).name):
        return None
    options = iter(command[1:])
    for option in options:
        if found := _IGNORES_THE_ENVIRONMENT.match(option):
            return found[1]
        if option in ("-W", "-X"):
            next(options, None)
        elif not option.startswith("-") or option.startswith(("-c", "-m")):
            break
    return None


def _interpreter(program: str) -> list[str]:
    """The command on a script's first line."""
    try:
        with open(program, "rb") as file:
            line = file.readline(512)
    except OSError:
        return []
    return os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []


def _hint(name: str) -> str:
    return f"try `twice run -- python {name}`" if name.endswith(".py") else "check its name"


def _refuse(reason: str) -> int:
    print(f"twice run: {reason}.", file=sys.stderr)
    return 2
