"""The list of commands.

Each is a function, or a Typer of its own, that has the command's name and is in a file of that
name. The file is imported only when the command runs, so that `twice --help` answers at once.
"""

from importlib import import_module
from inspect import cleandoc
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import twice

# A command's own help is this line, and then its function's docstring.
COMMANDS = {
    "demo": "Record the sample cases, print what they show, and open the dashboard.",
    "run": "Record an app, and its child processes, with no edit to it.",
    "audit": "Audit a case and print what was found.",
    "show": "Tell one thread's story: its findings, timeline, effects and checkpoints.",
    "destinations": "List where the app wrote to, with the references and amount read of each.",
    "claims": "List the guard's open claims, and settle or release one.",
    "dashboard": "Open cases in the browser, and follow their evidence as it grows.",
    "lab": "Run the refund desk under every fault, with guards off and on.",
    "compare": "Compare two threads step by step, or two cases or code versions by rule.",
    "review": "Record what people decided about findings, and sign that off.",
    "report": "Write a report, a workpaper, a post-incident draft or an evidence pack.",
    "verify": "Check a pack's digests and journal chains, audit it again, and compare.",
    "drill": "Run a graph under every fault, and count what reaches the outside world.",
    "collect": "Receive OTLP/HTTP spans and workers' journals into a case.",
    "watch": "Audit a case as it grows, and tell people of each new or worse finding.",
    "serve": "Run the team server: the collector, the watcher and the dashboard.",
    "prune": "Compact a case's closed journals, and drop old threads that are settled.",
    "forget": "Erase one thread from all that Twice holds.",
}


def load(name: str) -> Any:
    module = import_module(f"twice_cli.{name}")
    command, holder = getattr(module, name), typer.Typer(rich_markup_mode=None)
    if isinstance(command, typer.Typer):
        holder.add_typer(command, name=name, help=COMMANDS[name])
    else:
        about = f"{COMMANDS[name]}\n\n{cleandoc(command.__doc__ or '')}"
        holder.command(name, help=about, **getattr(module, "OPTIONS", {}))(command)
    return typer.main.get_group(holder).commands[name]


class _Loading(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            self.commands[args[0]] = load(args[0])
        return super().resolve_command(ctx, args)


app = typer.Typer(
    cls=_Loading,
    help="Audit LangGraph runs: what ran twice, why, and what it cost.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # Typer's own tracebacks print local variables, which may hold a password.
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"twice {twice.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


for _name, _summary in COMMANDS.items():
    app.command(_name, short_help=_summary)(lambda: None)
