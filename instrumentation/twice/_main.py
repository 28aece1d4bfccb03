"""The `twice` script of both distributions: `run` and `--version` here, the rest in twice_cli."""

import argparse
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import twice

_RECORDER_ALONE = """\
Only the recorder (twice-recorder) is installed here, and its one command is `twice run`.
To audit what it records, install all of Twice, here or elsewhere: `pip install PATH_OF_THIS_CLONE`,
or the same git URL without `#subdirectory=instrumentation`. Never `pip install twice`: Twice is
not on PyPI."""


def main() -> int:
    arguments = sys.argv[1:]
    if arguments[:1] == ["run"]:
        return run_command(arguments[1:])
    if arguments == ["--version"]:
        print(f"twice {twice.__version__}")
    elif find_spec("twice_cli"):
        if other := _other_release():
            return _refuse(
                f"the recorder is {twice.__version__} and the rest of Twice is {other}. "
                "Uninstall both twice and twice-recorder, then install one of them."
            )
        import_module("twice_cli").script()
    elif arguments in ([], ["--help"]):
        print(f"Usage: twice run [OPTIONS] -- COMMAND...\n\n{_RECORDER_ALONE}")
    else:
        return _refuse(f"`twice {arguments[0]}` is not installed.\n{_RECORDER_ALONE}")
    return 0


def run_command(arguments: list[str]) -> int:
    """`twice run`, given what follows those two words. Returns only if it cannot start."""
    parser = argparse.ArgumentParser(
        prog="twice run",
        usage="twice run [OPTIONS] -- COMMAND...",
        description="Record an app, and its child processes, with no edit to it.",
        allow_abbrev=False,
    )
    option = parser.add_argument
    option(
        "--journal",
        metavar="DIR",
        type=Path,
        default=".twice/journal",
        help="Where to record. Default: %(default)s",
    )
    option("--forward", metavar="URL", help="A `twice collect` to send the journal to.")
    option("--guard", action="store_true", help="Keep a re-run from paying or sending again.")
    option(
        "--ledger",
        metavar="FILE_OR_URL",
        help="Where the guard keeps its claims: a SQLite file, or a postgresql:// URL. "
        "Default: $TWICE_LEDGER, or ledger.sqlite beside the journal's folder.",
    )
    option("command", metavar="COMMAND", nargs=argparse.REMAINDER, help="Such as: python app.py")
    given = parser.parse_args(arguments)

    from twice._run import run

    command = given.command[1:] if given.command[:1] == ["--"] else given.command
    return run(command, given.journal, given.forward, guard=given.guard, ledger=given.ledger)


def _other_release() -> str | None:
    """Both distributions hold this package, so the one installed last overwrites the other's."""
    installed = Path(__file__).parents[1].glob("twice-*.dist-info")
    releases = {folder.stem.removeprefix("twice-") for folder in installed}
    return None if twice.__version__ in releases else max(releases, default=None)


def _refuse(reason: str) -> int:
    print(f"twice: {reason}", file=sys.stderr)
    return 2
